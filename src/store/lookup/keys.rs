//! Many keys in two allocations.

use crate::route::Layout;

/// With fewer, a batch spends much of its time starting and ending.
const KEYS_PER_THREAD: usize = 6000;

/// A list of keys. It takes eight bytes a key besides their own, and reading it writes to no memory,
/// so forked processes go on sharing it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Keys {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Keys {
    /// Adds a key at the end.
    pub fn push(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
    }

    /// How many keys there are.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there is no key.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The key with this number, from 0.
    ///
    /// # Panics
    ///
    /// If there are not so many.
    #[inline]
    pub fn get(&self, number: usize) -> &[u8] {
        &self.bytes[number.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[number]]
    }

    /// The keys, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|number| self.get(number))
    }

    /// Their numbers, in groups that share no bucket and are each enough work for so many threads.
    pub(crate) fn by_buckets(&self, layout: Layout, threads: usize) -> Vec<Vec<usize>> {
        let count = (self.len() / (KEYS_PER_THREAD * threads)).min(layout.buckets as usize / threads).max(1);
        let mut groups = vec![Vec::new(); count];
        for (number, key) in self.iter().enumerate() {
            groups[layout.place(key).bucket as usize % count].push(number);
        }
        groups
    }

    /// Whether a batch has taken its share of `memory`.
    pub(crate) fn is_full(&self, memory: usize) -> bool {
        self.bytes.len() + self.len() * 32 >= memory / 6
    }

    pub(super) fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.ends)
    }
}

impl<K: AsRef<[u8]>> Extend<K> for Keys {
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        keys.into_iter().for_each(|key| self.push(key.as_ref()));
    }
}

impl<K: AsRef<[u8]>> FromIterator<K> for Keys {
    fn from_iter<I: IntoIterator<Item = K>>(keys: I) -> Self {
        let mut all = Self::default();
        all.extend(keys);
        all
    }
}
