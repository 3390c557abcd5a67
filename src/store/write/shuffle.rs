//! Shuffle files: runs cut into partitions, on their way to a reduce.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::scratch::Scratch;
use crate::error::{Error, Result};
use crate::format::document;
use crate::format::index::Extent;
use crate::format::names::Txn;
use crate::format::seal::Seal;
use crate::parallel::{self, lock};
use crate::route::Layout;
use crate::store::files::{Files, Writing};
use crate::store::run_writer::RunWriter;
use crate::store::scan::Run;
use crate::store::sealed::SealedFile;

/// A store with fewer reducers has each cut further, so that this many threads can reduce it.
const LEAST_PARTITIONS: u32 = 64;

/// So many partitions let `threads` reduce at once. Bucket `b` belongs to partition `b % partitions`, and
/// partition `p` to reducer `p % reducers`. Of any two such numbers, the lower divides the higher.
pub fn partitions(layout: Layout, threads: usize) -> u32 {
    let wanted = (threads as u64).max(LEAST_PARTITIONS.into()).min(layout.buckets.into()) as u32;
    layout.reducers * wanted.div_ceil(layout.reducers).next_power_of_two()
}

/// A shuffle file and its index.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shuffle {
    pub name: String,
    txn: Txn,
    /// Whether it lies in the [`Scratch`] folder, and not in the store.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_scratch: bool,
    partitions: u32,
    /// Each with its partition, and sorted by that.
    parts: Vec<(u32, Extent)>,
}

impl Shuffle {
    pub fn bytes(&self) -> u64 {
        self.parts.iter().map(|(_, extent)| extent.length).sum()
    }

    /// Forgets all but one reducer's share.
    pub fn narrow(&mut self, layout: Layout, reducer: u32) {
        self.parts.retain(|&(partition, _)| layout.reducer(partition) == reducer);
        self.parts.shrink_to_fit();
    }

    fn share(&self, partition: u32) -> &[(u32, Extent)] {
        let start = self.parts.partition_point(|&(owner, _)| owner < partition);
        let end = self.parts.partition_point(|&(owner, _)| owner <= partition);
        &self.parts[start..end]
    }
}

/// Finished shuffle files, in the order in which they were finished, and where they lie.
pub struct Shuffled {
    pub shuffles: Vec<Shuffle>,
    store: Files,
    scratch: Option<Scratch>,
}

impl Shuffled {
    pub fn in_store(store: &Files, shuffles: Vec<Shuffle>) -> Self {
        Self { shuffles, store: store.clone(), scratch: None }
    }

    pub fn bytes(&self) -> u64 {
        self.shuffles.iter().map(Shuffle::bytes).sum()
    }

    /// The files' writers may have had different numbers of threads, so the coarsest cut counts.
    fn coarsest_cut(&self) -> u32 {
        self.shuffles.iter().map(|shuffle| shuffle.partitions).min().unwrap_or(1)
    }

    /// Those that have records.
    pub fn partitions(&self) -> Vec<u32> {
        let (cut, parts) = (self.coarsest_cut(), self.shuffles.iter().flat_map(|shuffle| &shuffle.parts));
        Vec::from_iter(BTreeSet::from_iter(parts.map(|(partition, _)| partition % cut)))
    }

    /// Deletes the scratch folder, even if a checkpoint names it.
    pub fn discard(self) {
        self.scratch.into_iter().for_each(Scratch::discard);
    }

    /// One partition's runs, in input order.
    pub fn runs(&self, partition: u32) -> Vec<Run> {
        let (cut, mut runs) = (self.coarsest_cut(), Vec::new());
        for shuffle in &self.shuffles {
            let files = place(&self.store, self.scratch.as_ref(), shuffle.is_scratch);
            let file = Arc::new(
                SealedFile::new(files, (shuffle.name.clone(), Seal::scratch(shuffle.txn))).read_once(),
            );
            for own in (partition..shuffle.partitions).step_by(cut as usize) {
                let extents = Vec::from_iter(shuffle.share(own).iter().map(|&(_, extent)| extent));
                runs.extend(Run::all_of(&file, &extents));
            }
        }
        // The sort is stable, so a run that goes on in the next file stays in order.
        runs.sort_by_key(Run::id);
        runs
    }
}

fn place<'a>(store: &'a Files, scratch: Option<&'a Scratch>, is_scratch: bool) -> &'a Files {
    scratch.filter(|_| is_scratch).map_or(store, |scratch| &scratch.files)
}

pub struct Shuffler {
    store: Files,
    folder: String,
    pub(super) partitions: u32,
    scratch: Option<Scratch>,
    /// Partition `p` is written to lane `p % lanes.len()`, so the pieces of a run stay in order.
    lanes: Vec<Mutex<Lane>>,
    /// The files that are complete. A save holds this lock throughout, and writers never take it.
    finished: Mutex<Finished>,
}

/// Its lock is held while a piece is written.
#[derive(Default)]
struct Lane {
    /// Only the last is still written to. Those before it were begun while the scratch folder had room.
    open: Vec<(Shuffle, Writing)>,
    /// After a failed write, the open file is of no use. Every thread gives the cause, since any may be heard first.
    failure: Option<Error>,
}

#[derive(Default)]
struct Finished {
    shuffles: Vec<Shuffle>,
    /// The files in the store that hold the indexes of the first `saved` of them.
    indexes: Vec<String>,
    saved: usize,
}

/// What a checkpoint says of a shuffle. It stays small, since each index is written only once.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedShuffle {
    indexes: Vec<String>,
    scratch: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Indexes<T> {
    shuffles: T,
}

impl Shuffler {
    /// For a map of a job. Each reduce is likely to have as many `threads` as the map, and gets a partition for each.
    pub fn for_job(store: &Files, folder: String, layout: Layout, threads: usize) -> Self {
        Self::new(store, folder, partitions(layout, threads * layout.reducers as usize), threads)
    }

    /// Writes into a folder of the store, with a file for each of `threads`.
    pub(super) fn new(store: &Files, folder: String, partitions: u32, threads: usize) -> Self {
        let lanes = (0..threads).map(|_| Mutex::default()).collect();
        Self { store: store.clone(), folder, partitions, scratch: None, lanes, finished: Mutex::default() }
    }

    /// Carries on from `saved`, and writes to the scratch folder that `scratch` opens for as long as that has room.
    pub(super) fn resume(
        self,
        saved: SavedShuffle,
        scratch: impl FnOnce(Option<&str>) -> Option<Scratch>,
    ) -> Result<Self> {
        let scratch = scratch(saved.scratch.as_deref());
        let mut shuffles = Vec::new();
        for name in &saved.indexes {
            shuffles.extend(self.store.document::<Indexes<Vec<Shuffle>>>(name)?.shuffles);
        }
        // The checkpoint may be that of another machine, or older than the last cleaning of its folder.
        for shuffle in shuffles.iter().filter(|shuffle| shuffle.is_scratch) {
            let size = scratch.as_ref().map(|scratch| scratch.files.size(&shuffle.name)).transpose()?;
            if size != Some(shuffle.bytes()) {
                return Err(Error::damaged(&shuffle.name, "it is not on this machine"));
            }
        }
        let finished = Finished { saved: shuffles.len(), shuffles, indexes: saved.indexes };
        Ok(Self { scratch, finished: Mutex::new(finished), ..self })
    }

    fn place(&self, is_scratch: bool) -> &Files {
        place(&self.store, self.scratch.as_ref(), is_scratch)
    }

    pub(super) fn append(&self, partition: u32, writer: &mut RunWriter) -> Result<()> {
        let length = writer.close_block() as u64;
        with_lane(&self.lanes[partition as usize % self.lanes.len()], |open| {
            let is_scratch = self.scratch.as_ref().is_some_and(|scratch| scratch.reserve(length));
            if open.last().is_none_or(|(shuffle, _)| shuffle.is_scratch != is_scratch) {
                let txn = Txn::new(0);
                let name = format!("{}/{:016x}.shuffle", self.folder, txn.random);
                let file = self.place(is_scratch).create(&name)?;
                open.push((
                    Shuffle { name, txn, is_scratch, partitions: self.partitions, parts: Vec::new() },
                    file,
                ));
            }
            let last = open.len() - 1;
            let (shuffle, file) = &mut open[last];
            writer.take(&Seal::scratch(shuffle.txn), file.length, |piece| {
                let last = shuffle.parts.last_mut().filter(|(owner, _)| *owner == partition);
                if !last.is_some_and(|(_, last)| last.take_in(piece.extent)) {
                    shuffle.parts.push((partition, piece.extent));
                }
                file.write(piece.bytes)
            })
        })
    }

    /// Takes the open files from their lanes, which go on with new ones, and finishes them.
    fn close(&self, finished: &mut Finished) -> Result<()> {
        let closed = parallel::map(self.lanes.len(), &self.lanes, |lane| {
            let finish = |(mut shuffle, file): (Shuffle, Writing)| {
                shuffle.parts.sort_by_key(|&(partition, extent)| (partition, extent.run));
                file.finish().map(|()| shuffle)
            };
            let open = with_lane(lane, |open| Ok(std::mem::take(open)))?;
            open.into_iter().map(finish).collect::<Result<Vec<_>>>()
        });
        // Files are lost with a failure, so no later save may pass for a whole one.
        let closed = closed.inspect_err(|failure| {
            self.lanes.iter().for_each(|lane| lock(lane).failure = Some(copy_of(failure)));
        })?;
        finished.shuffles.extend(closed.into_iter().flatten());
        Ok(())
    }

    /// Syncs all that is written so far. Other threads may go on writing.
    pub(super) fn save(&self) -> Result<SavedShuffle> {
        let finished = &mut *lock(&self.finished);
        self.close(finished)?;
        let new = &finished.shuffles[finished.saved..];
        if let Some(first) = new.first() {
            let index = format!("{}.json", first.name);
            self.store.write(&index, &document::encode(&Indexes { shuffles: new }))?;
            let names = |is_scratch: bool| {
                new.iter()
                    .filter(move |shuffle| shuffle.is_scratch == is_scratch)
                    .map(|shuffle| shuffle.name.clone())
            };
            if let Some(scratch) = &self.scratch {
                scratch.files.sync(&Vec::from_iter(names(true)))?;
            }
            self.store.sync(&Vec::from_iter(names(false).chain([index.clone()])))?;
            finished.indexes.push(index);
            finished.saved = finished.shuffles.len();
        }
        Ok(SavedShuffle {
            indexes: finished.indexes.clone(),
            scratch: self.scratch.as_ref().map(Scratch::keep),
        })
    }

    /// The files are not synced.
    pub(super) fn finish(self) -> Result<Shuffled> {
        self.close(&mut lock(&self.finished))?;
        Ok(Shuffled {
            shuffles: parallel::unlock(self.finished).shuffles,
            store: self.store,
            scratch: self.scratch,
        })
    }
}

/// Runs `work` on a lane's open files, unless an earlier write to them has failed.
fn with_lane<T>(
    lane: &Mutex<Lane>,
    work: impl FnOnce(&mut Vec<(Shuffle, Writing)>) -> Result<T>,
) -> Result<T> {
    let mut lane = lock(lane);
    if let Some(failure) = &lane.failure {
        return Err(copy_of(failure));
    }
    work(&mut lane.open).inspect_err(|failure| lane.failure = Some(copy_of(failure)))
}

fn copy_of(error: &Error) -> Error {
    match error {
        Error::Io { action, path, cause } => {
            Error::Io { action, path: path.clone(), cause: io::Error::new(cause.kind(), cause.to_string()) }
        }
        other => Error::Aborted(other.to_string()),
    }
}
