//! What the ledger knows of one input.

use serde::{Deserialize, Serialize};

use super::Thinning;
use crate::format::commit::Totals;
use crate::input::{BadRecord, Digest, Format, Reason, Stamp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// All of its sound records are in the store
    #[default]
    Packed,
    /// None of it is in the store
    Skipped,
    /// The records before its damage are in the store, unverified
    Salvaged,
    /// The store has lost some of its records; pack it again
    Damaged,
    /// A later input has taken its place
    Replaced,
    /// Taken out by rm --input
    Removed,
}

impl Status {
    /// Whether an input with this status has records in the store.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Packed | Self::Salvaged | Self::Damaged)
    }
}

/// 128 bits, written as hex because JSON parsers round large numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Hash128(#[serde(with = "hex")] [u8; 16]);

impl Hash128 {
    pub fn of(bytes: &[u8]) -> Self {
        Self(twox_hash::XxHash3_128::oneshot(bytes).to_be_bytes())
    }
}

/// What tells an input from others, whatever its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Content {
    pub length: u64,
    hash: Hash128,
}

impl From<Digest> for Content {
    fn from(digest: Digest) -> Self {
        Self { length: digest.length, hash: Hash128(digest.hash.to_be_bytes()) }
    }
}

impl From<Content> for Digest {
    fn from(content: Content) -> Self {
        Self { length: content.length, hash: u128::from_be_bytes(content.hash.0) }
    }
}

/// A path at which an input was last seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Name {
    pub path: String,
    pub stamp: Option<Stamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The number that its records carry.
    pub number: u64,
    /// The last commit that changed this entry.
    pub commit: u32,
    /// `None` for a pipe with no name, and where the path was erased.
    pub name: Option<Name>,
    pub status: Status,
    pub format: Option<Format>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub options: String,
    /// Of the decompressed bytes, or for a salvaged input, of the records that were kept.
    pub content: Option<Content>,
    pub text: bool,
    /// How many records it gave, whatever has become of them.
    pub read: u64,
    /// Of its records in the store.
    pub totals: Totals,
    /// Apart, since most entries have none of it and a ledger is held in memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub more: Option<Box<More>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct More {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    pub bad_records: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<BadRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// Other paths that hold the same file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<Name>,
    /// Paths that it has moved from, from which rotated logs take their names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former: Vec<String>,
    /// It was replaced by a longer version of itself, so its records are still in the store.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub outgrown: bool,
    /// An id that it shares with the versions that it has replaced, or that have replaced it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<u64>,
    /// For a salvaged input, whose content no other can be compared with, the hash of its first record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_record: Option<Hash128>,
    /// Which of its records `rm` has taken out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub thinnings: Vec<Thinning>,
    /// Where the path is the key, the key's hash, so that `rm` can erase the path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Hash128>,
    /// For a merged input, the store that packed it and its number there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<(u64, u64)>,
}

static NOTHING_MORE: More = More {
    reason: None,
    detail: None,
    bad_records: 0,
    rejected: Vec::new(),
    header: None,
    copies: Vec::new(),
    former: Vec::new(),
    outgrown: false,
    family: None,
    first_record: None,
    thinnings: Vec::new(),
    key: None,
    origin: None,
};

impl Entry {
    pub fn more(&self) -> &More {
        self.more.as_deref().unwrap_or(&NOTHING_MORE)
    }

    pub fn more_mut(&mut self) -> &mut More {
        self.more.get_or_insert_default()
    }

    pub fn path(&self) -> Option<&str> {
        self.name.as_ref().map(|name| name.path.as_str())
    }

    /// Every path that holds it.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.name.iter().chain(&self.more().copies)
    }

    /// Whether it was packed with any records, though they may have been removed or lost since.
    pub fn had_records(&self) -> bool {
        self.status.is_live() && self.read > 0
    }

    /// Whether damage to the store may have cost it records, which packing it again would bring back.
    pub fn awaits_repacking(&self) -> bool {
        self.status == Status::Damaged || (self.status == Status::Salvaged && self.totals.records < self.read)
    }

    /// Its thinnings, unless an input with this first record cannot be another version of it.
    pub fn thinnings_for(&self, first_record: Option<Hash128>) -> &[Thinning] {
        let more = self.more();
        if more.first_record.is_none() || more.first_record == first_record { &more.thinnings } else { &[] }
    }

    pub fn is_thinned(&self) -> bool {
        !self.more().thinnings.is_empty()
    }

    /// Notes that this commit of this store erases keys from it.
    pub fn thin(&mut self, store: u64, commit: u32) {
        let records = self.read;
        let thinnings = &mut self.more_mut().thinnings;
        if !thinnings.iter().any(|earlier| (earlier.scope, earlier.records) == (store, records)) {
            thinnings.push(Thinning { scope: store, commit, records });
        }
    }

    /// Gives it a status under which it has no records.
    pub fn retire(&mut self, status: Status) {
        (self.status, self.totals) = (status, Totals::default());
    }

    /// Forgets all that may spell out a key. The content's hash stays, so the file is still known.
    pub fn erase_names(&mut self) {
        self.name = None;
        self.more = self.more.take().map(|more| {
            Box::new(More {
                origin: more.origin,
                reason: more.reason,
                family: more.family,
                ..More::default()
            })
        });
    }
}
