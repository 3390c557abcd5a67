//! What keeps removed records out when their input is read again, because it has grown or was damaged.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Entry, Hash128};

/// The last time that a plain `rm` took a key out of a store.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Erasure {
    /// The store's id, or for one that came by a merge, an id that the merge made up.
    pub scope: u64,
    pub commit: u32,
    pub key: Hash128,
}

/// Says of an input that its first `records` lack every key erased in `scope` from `commit` on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thinning {
    pub scope: u64,
    pub commit: u32,
    pub records: u64,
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

    /// The erasures that any of these entries may need.
    pub fn bearing_on<'a>(&self, entries: impl Iterator<Item = &'a Entry>) -> impl Iterator<Item = Erasure> {
        let mut since = HashMap::<u64, u32>::default();
        for thinning in
            entries.filter(|entry| entry.status.is_live()).flat_map(|entry| &entry.more().thinnings)
        {
            let first = since.entry(thinning.scope).or_insert(u32::MAX);
            *first = thinning.commit.min(*first);
        }
        let all = self.0.iter().map(|(&(scope, key), &commit)| Erasure { scope, commit, key });
        all.filter(move |erasure| since.get(&erasure.scope).is_some_and(|&first| erasure.commit >= first))
    }

    /// Whether the `nth` record, from 1, of an input with these thinnings was erased.
    #[inline]
    pub fn holds(&self, thinnings: &[Thinning], nth: u64, key: &[u8]) -> bool {
        if thinnings.is_empty() {
            return false;
        }
        let key = Hash128::of(key);
        let has_erased = |thinning: &Thinning| self.0.get(&(thinning.scope, key)) >= Some(&thinning.commit);
        thinnings.iter().any(|thinning| nth <= thinning.records && has_erased(thinning))
    }
}
