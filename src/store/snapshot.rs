//! One generation of a store, which stays as it is whatever writers do.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::files::Files;
use super::head;
use super::index::Index;
use super::memory::take;
use super::open_segment::OpenSegment;
use super::scan::{Depth, Run, Slice};
use super::sealed::SealedFile;
use crate::error::{Error, Refusal, Result};
use crate::format::commit::{Commit, List, Segment};
use crate::format::names;
use crate::format::seal::FileKind;
use crate::parallel::{self, Threads};
use crate::route::Layout;
use crate::storage::Lock;

/// Mapping costs more than a few reads, so a process that asks for one key is better off without.
const LOOKUPS_BEFORE_MAPPING: u32 = 2;

/// A reducer's buckets, by their place in it, once they have been looked up.
type OpenBuckets = Box<[OnceBox<Vec<Arc<OpenSegment>>>]>;

/// Threads that race to fill a cell each do the work, and none waits. So a fork leaves none locked.
pub struct Snapshot {
    pub files: Files,
    pub commit: Commit,
    /// By reducer, read on first use.
    lists: Vec<OnceBox<(List, OpenBuckets)>>,
    /// How much more memory may be kept from one lookup to the next.
    pub(super) cache_budget: AtomicU64,
    may_map: bool,
    /// Counts small lookups, up to where files are mapped.
    lookups: AtomicU32,
    /// Keeps clean-up away from this generation's files.
    _pin: Option<Lock>,
}

impl Snapshot {
    /// Opens the newest generation.
    pub fn open(files: Files) -> Result<Self> {
        let mut missing = None;
        loop {
            let commit = match head::newest(&files)? {
                Some(head) if head.commit.number > 0 => head.commit,
                Some(_) => return Err(Error::NoStore(files.location())),
                None => return Err(head::missing(&files)?),
            };
            let name = names::commit(commit.number);
            let pin = match files.file_system().map(|local| local.pin(&name)).transpose() {
                Ok(pin) => pin,
                Err(cause) if cause.kind() != ErrorKind::NotFound => {
                    return Err(files.failed("lock", &name)(cause));
                }
                // Missing twice, it is lost and the manifest stands in; once, a writer has moved on.
                Err(_) if missing.replace(commit.number) == Some(commit.number) => None,
                Err(_) => continue,
            };
            return Ok(Self { _pin: pin, ..Self::of(files, commit) });
        }
    }

    /// Opens the generation with this number, which must be the newest or one that is still kept.
    pub fn open_at(files: Files, store_id: u64, generation: u32) -> Result<Self> {
        let name = names::commit(generation);
        let pin = match files.file_system().map(|local| local.pin(&name)).transpose() {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                return Err(files.failed("lock", &name)(cause));
            }
            pin => pin.ok().flatten(),
        };
        let found = match head::read_commit(&files, &name)? {
            Some(commit) => Self { _pin: pin, ..Self::of(files, commit) },
            None => Self::open(files)?,
        };
        match found.commit.number {
            _ if found.commit.shape.store_id != store_id => Err(Error::Moved(found.files.location())),
            number if number == generation => Ok(found),
            number if number > generation => {
                Err(Error::Expired { store: found.files.location(), generation })
            }
            newest => Err(Refusal::NoSuchGeneration { generation, newest }.into()),
        }
    }

    /// Lets lookups keep so much memory, and map files, for the lookups that follow.
    pub fn with_cache(self, memory: usize, may_map: bool) -> Self {
        Self { cache_budget: (memory as u64).into(), may_map: may_map && !self.files.is_remote(), ..self }
    }

    /// Tells damage from a store that has been moved, or a generation that has been cleared away.
    pub fn explain(&self, error: Error) -> Error {
        match &error {
            Error::Damaged { file, .. } => self.why_missing(file).unwrap_or(error),
            _ => error,
        }
    }

    /// `None` if the file is there, or ought to be.
    pub fn why_missing(&self, file: &str) -> Option<Error> {
        self.files.storage.stat(file).err().filter(|cause| cause.kind() == ErrorKind::NotFound)?;
        let (store, Commit { number: generation, shape, .. }) = (self.files.location(), &self.commit);
        match head::newest(&self.files).ok()?.map(|head| head.commit) {
            Some(newest) if newest.shape.store_id == shape.store_id => {
                let is_unprotected = self._pin.is_none() && newest.number > *generation;
                is_unprotected.then_some(Error::Expired { store, generation: *generation })
            }
            _ => Some(Error::Moved(store)),
        }
    }

    /// For a writer, whose lock keeps the generation there.
    pub fn of(files: Files, commit: Commit) -> Self {
        let lists = (0..commit.shape.layout.reducers).map(|_| OnceBox::new()).collect();
        Self { files, commit, lists, cache_budget: 0.into(), may_map: false, lookups: 0.into(), _pin: None }
    }

    pub fn layout(&self) -> Layout {
        self.commit.shape.layout
    }

    pub fn list(&self, reducer: u32) -> Result<&List> {
        Ok(&self.reducer(reducer)?.0)
    }

    #[inline]
    fn reducer(&self, reducer: u32) -> Result<&(List, OpenBuckets)> {
        self.lists[reducer as usize].get_or_try_init(|| {
            let Layout { buckets, reducers, .. } = self.layout();
            let open = (0..buckets.div_ceil(reducers)).map(|_| OnceBox::new()).collect();
            Ok(Box::new((self.read_list(reducer)?, open)))
        })
    }

    /// Reads these reducers' lists side by side, unless they are known.
    pub fn read_lists(&self, threads: impl Into<Threads>, reducers: impl Iterator<Item = u32>) -> Result<()> {
        let unknown: BTreeSet<u32> =
            reducers.filter(|&reducer| self.lists[reducer as usize].get().is_none()).collect();
        parallel::map(threads, &Vec::from_iter(unknown), |&reducer| self.list(reducer).map(drop)).map(drop)
    }

    fn read_list(&self, reducer: u32) -> Result<List> {
        let mut list: List = match self.commit.lists.get(&reducer) {
            Some(&file) => {
                let name = names::list(reducer, file.txn);
                self.commit
                    .decode_list(reducer, &self.files.read_either(&name, file)?)
                    .map_err(|fault| Error::damaged(&name, fault))?
            }
            None => List::new(),
        };
        // Parsing leaves room for four segments in each bucket, and most have one.
        list.values_mut().for_each(Vec::shrink_to_fit);
        Ok(list)
    }

    pub fn segments(&self, bucket: u32) -> Result<&[Segment]> {
        Ok(self.list(self.layout().reducer(bucket))?.get(&bucket).map_or(&[], Vec::as_slice))
    }

    /// The wanted buckets that are not empty, in order.
    pub fn buckets(
        &self,
        threads: impl Into<Threads>,
        wanted: impl Fn(u32) -> bool,
    ) -> Result<Vec<(u32, &[Segment])>> {
        let Layout { buckets, reducers, .. } = self.layout();
        let concerned = |&reducer: &u32| (reducer..buckets).step_by(reducers as usize).any(&wanted);
        let reducers: Vec<u32> = self.commit.lists.keys().copied().filter(concerned).collect();
        let lists = parallel::map(threads, &reducers, |&reducer| self.list(reducer))?;
        let all = lists.into_iter().flatten().map(|(&bucket, segments)| (bucket, segments.as_slice()));
        let mut found: Vec<_> = all.filter(|&(bucket, _)| wanted(bucket)).collect();
        found.sort_by_key(|&(bucket, _)| bucket);
        Ok(found)
    }

    pub fn data(&self, bucket: u32, segment: &Segment) -> SealedFile {
        self.file(FileKind::Data, bucket, segment)
    }

    pub fn index(&self, bucket: u32, segment: &Segment) -> Index {
        Index::new(self.file(FileKind::Index, bucket, segment), segment)
    }

    fn file(&self, kind: FileKind, bucket: u32, segment: &Segment) -> SealedFile {
        let (txn, part) = match kind {
            FileKind::Index => (segment.index, segment.end..segment.bundled_bytes()),
            _ => (segment.data, 0..segment.end),
        };
        let (name, seal) = self.commit.shape.file(kind, bucket, txn);
        let Some(bundle) = segment.bundle else { return SealedFile::new(&self.files, (name, seal)) };
        let (name, start) =
            (names::bundle(self.layout().reducer(bucket), bundle.txn), u64::from(bundle.offset));
        SealedFile::new(&self.files, (name, seal)).within(start + part.start..start + part.end)
    }

    /// Counts a small lookup, and says whether there have been enough for mapped files to pay.
    #[inline]
    pub(super) fn should_map(&self) -> bool {
        // Threads share the count, so it is not written to once it has served.
        let is_due = self.lookups.load(Relaxed) >= LOOKUPS_BEFORE_MAPPING;
        if !is_due {
            self.lookups.fetch_add(1, Relaxed);
        }
        is_due && self.may_map
    }

    /// A bucket's segments, for a lookup.
    #[inline]
    pub(super) fn open_segments(&self, bucket: u32, should_map: bool) -> Result<Cow<'_, [Arc<OpenSegment>]>> {
        let layout = self.layout();
        let slot = &self.reducer(layout.reducer(bucket))?.1[(bucket / layout.reducers) as usize];
        let kept = match slot.get() {
            Some(kept) => kept,
            None => {
                let open = |segment| {
                    Arc::new(OpenSegment::new(self.data(bucket, segment), self.index(bucket, segment)))
                };
                let segments: Vec<_> = self.segments(bucket)?.iter().map(open).collect();
                let size = (segments.len() * OpenSegment::MEMORY) as u64;
                if !take(&self.cache_budget, size) {
                    return Ok(segments.into());
                }
                slot.get_or_init(|| Box::new(segments))
            }
        };
        if should_map {
            kept.iter().for_each(|segment| segment.map_once());
        }
        Ok(kept.into())
    }

    /// The runs of some of a bucket's segments, in input order.
    pub fn runs(&self, bucket: u32, segments: &[Segment]) -> Result<Vec<Run>> {
        self.runs_for(&Slice::whole(bucket), Depth::Values, segments, 1)
    }

    /// As much of them as a scan of a slice needs, with up to so many of the indexes read at once.
    pub fn runs_for(
        &self,
        slice: &Slice,
        depth: Depth,
        segments: &[Segment],
        requests: usize,
    ) -> Result<Vec<Run>> {
        let first = self.segments(slice.bucket)?.first();
        let of_segment = |segment: &Segment| -> Result<_> {
            let mut runs =
                slice.runs(self.data(slice.bucket, segment), &self.index(slice.bucket, segment), depth)?;
            runs.iter_mut().for_each(|run| run.is_of_first_segment = first == Some(segment));
            Ok(runs)
        };
        Ok(parallel::map(requests, segments, of_segment)?.into_iter().flatten().collect())
    }
}
