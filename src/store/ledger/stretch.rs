//! The part of an input that one read has added, and that comes and goes as a whole.

use serde::{Deserialize, Serialize};

use super::erased::Tombstone;
use crate::format::commit::Totals;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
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
    /// A correction has taken its place
    Replaced,
    /// Taken out by rm
    Removed,
}

impl Status {
    /// Whether an input with this status has records in the store.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Packed | Self::Salvaged | Self::Damaged)
    }

    /// Whether reading a sound copy of the input would do the store good.
    pub fn needs_mending(self) -> bool {
        matches!(self, Self::Salvaged | Self::Damaged)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    /// The input number that its records carry.
    pub number: u64,
    /// Counts the reads that have changed the input, from 0.
    pub version: u32,
    /// Half of the hash of the input's whole content at that read.
    pub end: u64,
    pub status: Status,
    /// How many lines come before it, and how many up to its end. An open one has no end.
    pub lines: (u64, u64),
    /// It runs to the end of the input, and is read again with whatever follows: an unended line, or
    /// all of an input whose lines were not counted.
    pub is_open: bool,
    /// The input's time when it was read, and the time of that read, in nanoseconds since 1970.
    pub modified: Option<i64>,
    pub packed_at: Option<i64>,
    pub options: String,
    /// How many records it gave, whatever has become of them.
    pub read: u64,
    /// Of its records in the store.
    pub totals: Totals,
    pub tombstones: Vec<Tombstone>,
}

impl Stretch {
    /// The time that retention goes by.
    pub fn time(&self) -> Option<i64> {
        self.modified.or(self.packed_at)
    }

    /// Whether `rm`, or a ban, has kept any of its keys out of the store.
    pub fn has_lost_keys(&self) -> bool {
        !self.tombstones.is_empty() || (self.status == Status::Packed && self.totals.records < self.read)
    }

    /// Whether it is in the store, and neither `rm` nor a ban has kept anything out of it.
    pub fn is_untouched(&self) -> bool {
        self.status.is_live() && !self.has_lost_keys()
    }

    /// Whether all lines of `other` are its own.
    pub fn covers(&self, other: &Self) -> bool {
        self.lines.0 <= other.lines.0 && (self.is_open || (!other.is_open && other.lines.1 <= self.lines.1))
    }

    /// Notes that its records have left the store.
    pub fn retire(&mut self, status: Status) {
        (self.status, self.totals) = (status, Totals::default());
        // A removed input that is let back in stays without the keys that it had lost.
        self.tombstones.retain(|_| status == Status::Removed);
    }

    /// Notes that this commit of this store erases keys from it.
    pub fn add_tombstone(&mut self, scope: u64, commit: u32) {
        if !self.tombstones.iter().any(|earlier| earlier.scope == scope && earlier.records >= self.read) {
            self.tombstones.push(Tombstone { scope, commit, records: self.read });
        }
    }

    /// Takes in the next stretch if both are out of the store, so that expired data leaves no long trail.
    pub(super) fn absorb(&mut self, next: &Self) -> bool {
        let joins = match next.status {
            Status::Replaced => !self.status.is_live(),
            Status::Removed => self.status == Status::Removed && !next.is_open,
            _ => false,
        };
        if joins {
            let (start, read) = (self.lines.0, self.read.saturating_add(next.read));
            let mut tombstones = [&self.tombstones[..], &next.tombstones].concat();
            tombstones.retain(|_| next.status == Status::Removed);
            tombstones.sort_by_key(|tombstone| (tombstone.scope, tombstone.commit));
            tombstones.dedup_by_key(|tombstone| tombstone.scope);
            tombstones
                .iter_mut()
                .filter(|one| one.scope != Tombstone::EVERY_KEY)
                .for_each(|one| one.records = read);
            *self = Self { lines: (start, next.lines.1), read, tombstones, ..next.clone() };
        }
        joins
    }
}
