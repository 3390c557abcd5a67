//! A commit, which names all files of one generation of the store, and the lists that it points to.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::codec::Compression;
use super::dead::Dead;
use super::index::LARGEST_FILE;
use super::names::{self, Txn};
use super::records::INPUT_NUMBERS;
use super::seal::{FileKind, Seal};
pub use super::segment::{InBundle, List, Segment, Totals};
use super::{FORMAT_VERSION, Malformed, OUT_OF_RANGE, document};
use crate::route::Layout;

pub const BLOCK_SIZES: RangeInclusive<u32> = 512..=256 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub format_version: u32,
    /// Features that a reader must know. There are none yet.
    pub requires: Vec<String>,
    /// From 1. Number 0 only marks a folder in which a store is being made.
    pub number: u32,
    /// Tells a writer, after an unclear failure, whether a commit is its own.
    pub txn: Txn,
    #[serde(flatten)]
    pub shape: Shape,
    pub compression: Compression,
    /// How many bytes of records make a block, if the user has chosen that.
    #[serde(default)]
    pub block_size: Option<u32>,
    /// Of live records.
    #[serde(flatten)]
    pub totals: Totals,
    /// No input has this number or a higher one.
    pub next_input: u64,
    pub dead: Dead,
    /// By reducer; one whose buckets are all empty has none.
    pub lists: BTreeMap<u32, FileRef>,
    /// Oldest first.
    pub ledger: Vec<FileRef>,
    /// The ledger's files of older stretches, oldest first.
    #[serde(default)]
    pub archive: Vec<FileRef>,
    /// When a pack last changed the store, in nanoseconds since 1970.
    #[serde(default)]
    pub last_pack: Option<i64>,
    /// The number of the last commit that erased something.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_erasure: Option<u32>,
    /// As the ledger has it. Format 1 did not repeat it here.
    #[serde(default)]
    pub health: Option<Health>,
    /// By input format, the option that chose the key in the last pack.
    pub key_options: BTreeMap<String, String>,
    pub jobs: Vec<Job>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub skipped_inputs: u64,
    pub damaged_inputs: u64,
    pub salvaged_inputs: u64,
    pub banned_keys: u64,
}

/// All it takes to name and check a store's data files and indexes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub store_id: u64,
    #[serde(flatten)]
    pub layout: Layout,
}

impl Shape {
    pub fn file(&self, kind: FileKind, bucket: u32, txn: Txn) -> (String, Seal) {
        let extension = if kind == FileKind::Index { "idx" } else { "data" };
        let name = names::bucket_file(self.layout.reducer(bucket), bucket, txn, extension);
        (name, Seal::new(kind, self.store_id, self.layout.buckets, bucket, txn))
    }
}

/// A list or a ledger file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileRef {
    pub txn: Txn,
    pub size: u64,
    pub crc32: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: Txn,
    /// Names the file that says how it ended; `None` while it is open.
    pub result: Option<Txn>,
}

#[derive(Debug)]
pub enum Unreadable {
    Malformed(Malformed),
    /// Sound, but it needs this version or feature.
    TooNew(String),
}

impl Commit {
    pub fn empty(layout: Layout) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            requires: Vec::new(),
            number: 0,
            txn: Txn::new(0),
            shape: Shape { store_id: names::random_id(), layout },
            compression: Compression::default(),
            block_size: None,
            totals: Totals::default(),
            next_input: 0,
            dead: Dead::default(),
            lists: BTreeMap::new(),
            ledger: Vec::new(),
            archive: Vec::new(),
            last_pack: None,
            last_erasure: None,
            health: None,
            key_options: BTreeMap::new(),
            jobs: Vec::new(),
        }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        /// The fields that every version keeps.
        #[derive(Deserialize)]
        struct Needs {
            format_version: u32,
            requires: Vec<String>,
        }
        let commit: Result<Self, _> = document::decode(bytes);
        let needs = match &commit {
            Ok(commit) => Needs { format_version: commit.format_version, requires: commit.requires.clone() },
            Err(_) => document::decode(bytes).map_err(Unreadable::Malformed)?,
        };
        if needs.format_version > FORMAT_VERSION {
            return Err(Unreadable::TooNew(format!("format version {}", needs.format_version)));
        }
        if let Some(feature) = needs.requires.first() {
            return Err(Unreadable::TooNew(format!("the feature {feature:?}")));
        }
        let commit = commit.map_err(Unreadable::Malformed)?;
        if commit.is_valid() { Ok(commit) } else { Err(Unreadable::Malformed(OUT_OF_RANGE)) }
    }

    fn is_valid(&self) -> bool {
        let layout = self.shape.layout;
        layout.check().is_ok()
            && self.next_input <= INPUT_NUMBERS
            && self.dead.is_valid()
            && self.block_size.is_none_or(|size| BLOCK_SIZES.contains(&size))
            && self.lists.keys().all(|&reducer| reducer < layout.reducers)
            && self
                .lists
                .values()
                .chain(&self.ledger)
                .chain(&self.archive)
                .all(|file| file.size <= LARGEST_FILE)
    }

    pub fn decode_list(&self, reducer: u32, bytes: &[u8]) -> Result<List, Malformed> {
        let (list, layout): (List, _) = (document::from_json(bytes)?, self.shape.layout);
        let is_valid = |(&bucket, segments): (&u32, &Vec<Segment>)| {
            let is_own = bucket < layout.buckets && layout.reducer(bucket) == reducer;
            is_own && !segments.is_empty() && segments.iter().all(Segment::is_valid)
        };
        if list.iter().all(is_valid) { Ok(list) } else { Err(OUT_OF_RANGE) }
    }

    /// A lookup decompresses a whole block, so small ones are the fastest to read. But zstd builds its
    /// tables anew for each block, and large ones take it a third less time and a seventh less room.
    pub fn block_size(&self) -> usize {
        let usual = if matches!(self.compression, Compression::Zstd(_)) { 32 << 10 } else { 2 << 10 };
        self.block_size.unwrap_or(usual) as usize
    }

    /// The ledger's files by name, and then those of its archive.
    pub fn ledger_files(&self) -> impl Iterator<Item = (String, FileRef)> {
        let name = if self.format_version == 1 { names::format_1_ledger } else { names::ledger };
        self.ledger.iter().chain(&self.archive).map(move |&file| (name(file.txn), file))
    }

    pub fn job(&self, id: Txn) -> Option<Job> {
        self.jobs.iter().copied().find(|job| job.id == id)
    }

    /// Whether a file with this in its name can be one of this commit's.
    pub fn may_name(&self, txn: Txn) -> bool {
        txn.commit <= self.number && !self.has_open_job_for(txn)
    }

    /// Whether a file with this in its name is one of a job that has yet to end.
    pub fn has_open_job_for(&self, txn: Txn) -> bool {
        self.open_jobs().any(|job| job.commit == txn.commit)
    }

    pub fn open_jobs(&self) -> impl Iterator<Item = Txn> {
        self.jobs.iter().filter(|job| job.result.is_none()).map(|job| job.id)
    }
}
