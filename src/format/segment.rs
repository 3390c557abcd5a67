//! A segment, as a reducer's list describes it.

use std::collections::BTreeMap;
use std::ops::{AddAssign, SubAssign};

use serde::{Deserialize, Serialize};

use super::index::{EXTENT, LARGEST_FILE, pages_length};
use super::names::Txn;
use super::seal::{CHECKSUM, HEADER};
use crate::record::Record;

/// How much some records are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// A value counts once, however many chunks it has.
    pub records: u64,
    /// Before compression.
    pub value_bytes: u64,
}

impl Totals {
    #[inline]
    pub(crate) fn count(&mut self, record: &Record<'_>) {
        self.records += u64::from(record.starts_value());
        self.value_bytes += record.bytes.len() as u64;
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.records = self.records.saturating_add(other.records);
        self.value_bytes = self.value_bytes.saturating_add(other.value_bytes);
    }
}

impl SubAssign for Totals {
    fn sub_assign(&mut self, other: Self) {
        self.records = self.records.saturating_sub(other.records);
        self.value_bytes = self.value_bytes.saturating_sub(other.value_bytes);
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |mut sum, one| {
            sum += one;
            sum
        })
    }
}

/// One reducer's buckets, each with its segments in input order. Empty buckets are left out.
pub type List = BTreeMap<u32, Vec<Segment>>;

/// A byte range of a data file, and its index.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub data: Txn,
    pub start: u64,
    pub end: u64,
    pub index: Txn,
    pub entries: u64,
    /// How many entries are left out because the order of the others implies them.
    #[serde(default)]
    pub omitted: u64,
    /// The words in its table of blocks.
    pub blocks: u32,
    pub extents: u32,
    /// Dead records count too.
    pub totals: Totals,
    /// `None` if its data file and its index are files of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bundle: Option<InBundle>,
}

/// Where a small segment lies in a bundle: its data file from `offset` on, and then its index.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct InBundle {
    pub txn: Txn,
    pub offset: u32,
    /// Of the whole bundle.
    pub size: u32,
}

impl Segment {
    pub(super) fn is_valid(&self) -> bool {
        [HEADER as u64, self.start, self.end, LARGEST_FILE].is_sorted()
            && self.index_bytes() <= LARGEST_FILE
            && self.bundle.is_none_or(|at| u64::from(at.offset) + self.bundled_bytes() <= at.size.into())
    }

    /// What it takes up in a bundle.
    pub fn bundled_bytes(&self) -> u64 {
        self.end + self.index_bytes()
    }

    /// Whether a bucket of these segments has each key's values together.
    pub fn is_one_run(segments: &[Self]) -> bool {
        matches!(segments, [only] if only.extents == 1)
    }

    /// Whether its index names only the first fingerprint of each block.
    pub fn is_sparse(&self) -> bool {
        self.omitted > 0
    }

    pub fn data_bytes(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    /// Of several segments.
    pub fn total_data_bytes(segments: &[Self]) -> u64 {
        segments.iter().map(Self::data_bytes).sum()
    }

    pub fn index_bytes(&self) -> u64 {
        let extents = CHECKSUM as u64 + u64::from(self.extents) * EXTENT as u64;
        pages_length(self.entries).saturating_add(HEADER as u64 + pages_length(self.blocks.into()) + extents)
    }
}
