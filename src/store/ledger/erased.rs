//! What keeps removed records out when their input is read again, because it has grown or was damaged.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Hash128;

/// The last time that a plain `rm` took a key out of a store.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Erasure {
    pub store: u64,
    pub commit: u32,
    pub key: Hash128,
}

/// Says of an input that its first `records` lack every key that `store` has erased from `commit` on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thinning {
    pub store: u64,
    pub commit: u32,
    pub records: u64,
}

/// The commit of each erasure, by store and key. Merging brings those of other stores.
#[derive(Default)]
pub struct Erased(HashMap<(u64, Hash128), u32>);

impl Erased {
    /// False if it was known already.
    pub(super) fn add(&mut self, Erasure { store, commit, key }: Erasure) -> bool {
        let last = self.0.entry((store, key)).or_default();
        std::mem::replace(last, commit.max(*last)) < commit
    }

    pub fn all(&self) -> impl Iterator<Item = Erasure> {
        self.0.iter().map(|(&(store, key), &commit)| Erasure { store, commit, key })
    }

    /// Whether the `nth` record, from 1, of an input with these thinnings was erased.
    pub fn holds(&self, thinnings: &[Thinning], nth: u64, key: &[u8]) -> bool {
        let key = Hash128::of(key);
        let has_erased = |thinning: &Thinning| self.0.get(&(thinning.store, key)) >= Some(&thinning.commit);
        thinnings.iter().any(|thinning| nth <= thinning.records && has_erased(thinning))
    }
}
