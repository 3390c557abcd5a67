//! Reading one generation of a store.

use std::ffi::{OsStr, OsString};
use std::io;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::iterators::{Items, KeyIter, Records, ShardScan, Value};
use crate::context::{Cancel, Context};
use crate::error::{Error, Result};
use crate::ops::select::{Selection, Shard};
use crate::record::Record;
use crate::store::{
    Depth, Files, KeyValues, Keys, Location, Pick, Prefetch, Snapshot, lookup_each, lookup_one,
};

/// Names one commit of one store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Generation {
    /// The store's id, which tells it from another store that has taken its place.
    pub store_id: u64,
    /// The commit's number, from 1.
    pub number: u32,
}

/// One generation of a store. It stays as it is while writers go on.
///
/// Threads may share it, and never wait for each other. A clone is cheap and shares what has been
/// opened. A forked child may go on using it.
#[derive(Clone)]
pub struct Store {
    snapshot: Arc<Snapshot>,
    context: Context,
    location: Arc<OsStr>,
    may_map: bool,
    key_count: Arc<OnceBox<u64>>,
}

impl std::fmt::Debug for Store {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Store").field("generation", &self.generation()).finish_non_exhaustive()
    }
}

impl Store {
    pub(super) fn connect(
        location: &OsStr,
        at: Option<Generation>,
        context: Context,
        may_map: bool,
    ) -> Result<Self> {
        let files = Files::connect(location)?;
        let absolute = std::path::absolute(location).ok().filter(|_| !files.is_remote());
        let location = absolute.map_or_else(|| location.to_owned(), OsString::from);
        let snapshot = match at {
            Some(generation) => Snapshot::open_at(files, generation.store_id, generation.number)?,
            None => Snapshot::open(files)?,
        };
        Ok(Self::of(snapshot, context, location.into(), may_map))
    }

    /// For a storage that no location names.
    #[cfg(test)]
    pub(crate) fn of_snapshot(snapshot: Snapshot, context: Context) -> Self {
        let location = OsString::from(snapshot.files.storage.location()).into();
        Self::of(snapshot, context, location, true)
    }

    fn of(snapshot: Snapshot, context: Context, location: Arc<OsStr>, may_map: bool) -> Self {
        let snapshot = Arc::new(snapshot.with_cache(context.memory / 8, may_map));
        Self { snapshot, context, location, may_map, key_count: Arc::default() }
    }

    /// Its URL, or its folder as an absolute path.
    pub fn location(&self) -> &OsStr {
        &self.location
    }

    /// Whether it lies on S3 or HDFS, where any read may wait for the network.
    pub fn is_remote(&self) -> bool {
        self.snapshot.files.is_remote()
    }

    /// How many buckets it has, which is the most [`Shard`]s that can all hold keys.
    pub fn bucket_count(&self) -> u32 {
        self.snapshot.layout().buckets
    }

    /// Which commit it reads. See [`Options::open_at`](crate::Options::open_at).
    pub fn generation(&self) -> Generation {
        Generation { store_id: self.snapshot.commit.shape.store_id, number: self.snapshot.commit.number }
    }

    /// Moves on to the newest commit, and says whether that is another. Clones and iterators stay where they are.
    pub fn refresh(&mut self) -> Result<bool> {
        let newest = Snapshot::open(self.snapshot.files.clone())?;
        let is_new = newest.commit.txn != self.snapshot.commit.txn;
        if is_new {
            *self = Self::of(newest, self.context.clone(), self.location.clone(), self.may_map);
        }
        Ok(is_new)
    }

    /// A clone whose calls can be cancelled apart from others. See [`Options::cancel_when`](crate::Options::cancel_when).
    #[must_use]
    pub fn cancel_when(&self, is_cancelled: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        let context = Context { cancel: Cancel(Some(Arc::new(is_cancelled))), ..self.context.clone() };
        Self { context, ..self.clone() }
    }

    /// Streams the values of a key to `visit`, in input order, and returns how many they were.
    /// A long value comes in several [`Record`]s. An error from `visit` comes back as [`Error::Output`].
    ///
    /// ```
    /// # use blobpack::{Head, Store};
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path();
    /// # blobpack::write(path, |writer| writer.add(Head::blob(b"photo"), &vec![7; 1 << 20]))?;
    /// use std::io::Write;
    ///
    /// let mut copy = Vec::new();
    /// let values = Store::open(path)?.get(b"photo", |record| copy.write_all(record.bytes))?;
    /// assert_eq!((values, copy.len()), (1, 1 << 20));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn get(&self, key: &[u8], visit: impl FnMut(&Record<'_>) -> io::Result<()>) -> Result<u64> {
        self.read(key, &Pick::ALL, visit)
    }

    /// [`Self::get`] for some of the values, or some of their bytes. It reads little more than those.
    pub fn read(
        &self,
        key: &[u8],
        pick: &Pick,
        mut visit: impl FnMut(&Record<'_>) -> io::Result<()>,
    ) -> Result<u64> {
        self.lookup(Prefetch::of(pick), key, |values| {
            values.read(pick, |record| visit(record).map_err(Error::Output))
        })
    }

    /// The picked values of a key, in memory.
    ///
    /// ```
    /// # use blobpack::{Head, Pick, Store};
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path();
    /// blobpack::write(path, |writer| ["a", "b", "c"].iter().try_for_each(|value| writer.add(Head::text(b"k"), value.as_bytes())))?;
    /// assert_eq!(Store::open(path)?.values(b"k", &Pick::nth(2))?[0].bytes, b"b");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn values(&self, key: &[u8], pick: &Pick) -> Result<Vec<Value>> {
        let mut all: Vec<Value> = Vec::new();
        self.read(key, pick, |record| {
            match all.last_mut().filter(|_| !record.starts_value()) {
                Some(value) => value.bytes.extend_from_slice(record.bytes),
                None => all.push(Value::starting_with(record)),
            }
            Ok(())
        })?;
        Ok(all)
    }

    /// How many values [`Self::read`] would give, without reading large or many ones.
    pub fn count(&self, key: &[u8], pick: &Pick) -> Result<u64> {
        self.lookup(Prefetch::OutsideSpans, key, |values| values.count(pick))
    }

    /// Whether the key has a value.
    pub fn contains(&self, key: &[u8]) -> Result<bool> {
        Ok(self.count(key, &Pick::nth(1))? > 0)
    }

    /// Tells `visit` the size and the place of each of a key's values, in input order, without reading large ones.
    pub fn locate(&self, key: &[u8], mut visit: impl FnMut(u64, Location<'_>)) -> Result<()> {
        self.lookup(Prefetch::OutsideSpans, key, |values| {
            values.locate(|_, record, location| {
                visit(record.size(), location);
                Ok(())
            })
        })
    }

    #[inline]
    fn lookup<T>(
        &self,
        prefetch: Prefetch,
        key: &[u8],
        answer: impl FnMut(&mut KeyValues<'_>) -> Result<T>,
    ) -> Result<T> {
        lookup_one(prefetch, &self.snapshot, key, &self.context, answer)
            .map_err(|error| self.snapshot.explain(error))
    }

    /// [`Self::read`] for many keys, on all threads and with each block read once. `visit` is called on this
    /// thread, in the order of the keys, with each one's number from 0. An absent key gets no call.
    ///
    /// ```
    /// # use blobpack::{Head, Pick, Store};
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path();
    /// # blobpack::write(path, |writer| writer.add(Head::text(b"a"), b"one"))?;
    /// let mut sizes = [0; 2];
    /// Store::open(path)?.get_many(&["nobody", "a"].into_iter().collect(), &Pick::ALL, |number, record| {
    ///     sizes[number] += record.bytes.len();
    ///     Ok(())
    /// })?;
    /// assert_eq!(sizes, [0, 3]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn get_many(
        &self,
        keys: &Keys,
        pick: &Pick,
        mut visit: impl FnMut(usize, &Record<'_>) -> io::Result<()>,
    ) -> Result<()> {
        let read = lookup_each(Prefetch::of(pick), &self.snapshot, keys, &self.context, |number, values| {
            self.context.cancel.check()?;
            values.read(pick, |record| visit(number, record).map_err(Error::Output)).map(drop)
        });
        read.map_err(|error| self.snapshot.explain(error))
    }

    /// [`Self::get_many`] with the keys in no fixed order, which for very many takes less time and memory.
    /// Each key's values still come together, and in input order.
    pub fn get_many_unordered(
        &self,
        keys: &Keys,
        pick: &Pick,
        mut visit: impl FnMut(usize, &Record<'_>) -> io::Result<()>,
    ) -> Result<()> {
        // Buckets share no block, so a few at a time read nothing twice.
        for numbers in keys.by_buckets(self.snapshot.layout(), self.context.threads) {
            let some = numbers.iter().map(|&number| keys.get(number)).collect();
            self.get_many(&some, pick, |number, record| visit(numbers[number], record))?;
        }
        Ok(())
    }

    /// How many values it holds. The commit says so, and nothing is read.
    pub fn record_count(&self) -> u64 {
        self.snapshot.commit.totals.records
    }

    /// How many keys it holds. The first call reads all but the large values, on all threads.
    pub fn key_count(&self) -> Result<u64> {
        let count = || {
            let counts =
                Selection::default()
                    .fold_keys(&self.snapshot, &self.context, |count: &mut u64, _| *count += 1)?;
            Ok(Box::new(counts.into_iter().sum()))
        };
        self.key_count.get_or_try_init(count).copied()
    }

    /// A shard's keys in the order of [`Self::keys`], read on all threads into one compact list.
    pub fn key_list(&self, shard: Shard) -> Result<Keys> {
        let by_bucket = Selection::of(shard).fold_keys(&self.snapshot, &self.context, Keys::push)?;
        let mut keys = Keys::default();
        by_bucket.into_iter().for_each(|more| keys.extend(more.iter()));
        Ok(keys)
    }

    /// Each key of a shard once, in an order that is the same for each reader of the generation.
    pub fn keys(&self, shard: Shard) -> KeyIter {
        KeyIter::new(self.start_scan(shard, Depth::Heads))
    }

    /// Each value of a shard with its key: keys as in [`Self::keys`], and each key's values in input order.
    pub fn records(&self, shard: Shard) -> Records {
        Records::new(self.start_scan(shard, Depth::Values))
    }

    /// Each key of a shard with all its values.
    ///
    /// ```
    /// # use blobpack::{Head, Shard, Store};
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path();
    /// # blobpack::write(path, |writer| writer.add(Head::text(b"a"), b"one").and(writer.add(Head::text(b"a"), b"two")))?;
    /// for item in Store::open(path)?.items(Shard::ALL) {
    ///     let (key, values) = item?;
    ///     assert_eq!((key, values.len()), (b"a".to_vec(), 2));
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn items(&self, shard: Shard) -> Items {
        Items::new(self.records(shard))
    }

    /// Streams every record to `visit`, in the order of [`Self::records`] and with no value held whole.
    pub fn scan(&self, mut visit: impl FnMut(&Record<'_>) -> io::Result<()>) -> Result<()> {
        let mut scan = self.start_scan(Shard::ALL, Depth::Values);
        while scan.step(|record| visit(record).map_err(Error::Output))? {}
        Ok(())
    }

    fn start_scan(&self, shard: Shard, depth: Depth) -> ShardScan {
        ShardScan::new(self.snapshot.clone(), &self.context, shard, depth)
    }
}
