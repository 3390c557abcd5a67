//! What keeps removed records out when their bytes are read again.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::format::hash::Hash128;

/// The last time that `rm` took a key out of a store.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Erasure {
    /// The store's id, or for one that came by a merge, an id that the merge made up.
    pub scope: u64,
    pub commit: u32,
    pub key: Hash128,
}

/// Says of a stretch that its first `records` lack every key erased in `scope` from `commit` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tombstone {
    pub scope: u64,
    pub commit: u32,
    pub records: u64,
}

impl Tombstone {
    /// The scope in which all keys are erased, for records that were removed along with their stretch.
    pub const EVERY_KEY: u64 = u64::MAX;
}

/// The commit of each erasure, by scope and key.
#[derive(Default)]
pub struct Erased(HashMap<(u64, Hash128), u32>);

impl Erased {
    /// False if it was known already.
    pub(super) fn add(&mut self, Erasure { scope, commit, key }: Erasure) -> bool {
        let last = self.0.entry((scope, key)).or_default();
        std::mem::replace(last, commit.max(*last)) < commit
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Erasure> {
        self.0.iter().map(|(&(scope, key), &commit)| Erasure { scope, commit, key })
    }

    /// The erasures that any of these tombstones stands for.
    pub fn bearing_on(&self, tombstones: impl IntoIterator<Item = Tombstone>) -> Vec<Erasure> {
        let mut since = HashMap::<u64, u32>::default();
        for tombstone in tombstones {
            let first = since.entry(tombstone.scope).or_insert(u32::MAX);
            *first = tombstone.commit.min(*first);
        }
        self.all()
            .filter(|erasure| since.get(&erasure.scope).is_some_and(|&first| erasure.commit >= first))
            .collect()
    }

    /// Whether the `nth` record, from 1, of a stretch with these tombstones was erased, if it has this key.
    pub fn holds(&self, tombstones: &[Tombstone], nth: u64, key: Hash128) -> bool {
        let has_erased = |tombstone: &Tombstone| {
            tombstone.scope == Tombstone::EVERY_KEY
                || self.0.get(&(tombstone.scope, key)) >= Some(&tombstone.commit)
        };
        tombstones.iter().any(|tombstone| nth <= tombstone.records && has_erased(tombstone))
    }
}
