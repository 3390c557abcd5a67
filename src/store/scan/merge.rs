//! Reading sorted runs as one sorted stream, in which each key's values are together and in input order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::Write;
use std::sync::{Arc, Mutex};

use super::cursor::{Common, Cursor};
use super::observer::BlockObserver;
use super::run::Run;
use crate::context::{Cancel, Context};
use crate::error::{Error, Result};
use crate::format::block::RunId;
use crate::format::compress::BlockDecompressor;
use crate::format::index::Extent;
use crate::format::names::Txn;
use crate::format::records::Stored;
use crate::format::seal::Seal;
use crate::parallel::{self, lock};
use crate::route::{Layout, Place};
use crate::store::files::Files;
use crate::store::run_writer::{Blocking, Piece, RunWriter};

/// What one merge may use.
pub struct MergeLimits {
    memory: usize,
    /// How many reads may be under way.
    pub requests: usize,
    cancel: Cancel,
}

impl MergeLimits {
    /// For a merge on each of the context's threads, with one in so many `parts` of its memory.
    pub fn new(files: &Files, context: &Context, parts: usize) -> Self {
        let requests = files.request_threads(context) / context.threads;
        Self { memory: context.memory_per_thread() / parts, requests, cancel: context.cancel.clone() }
    }
}

/// Visits the records of `runs`, which are in input order.
#[inline]
pub fn merge(
    runs: Vec<Run>,
    layout: Layout,
    limits: &MergeLimits,
    observer: &mut dyn BlockObserver,
    mut visit: impl FnMut(Place, &Stored<'_>) -> Result<()>,
) -> Result<()> {
    let mut merge = Merge::new(runs, layout, limits, observer)?;
    while merge.step(observer, &mut visit)? {}
    Ok(())
}

/// A merge that goes on a step at a time.
pub struct Merge {
    cursors: Vec<Cursor>,
    common: Common,
    requests: usize,
    /// Whether the observer has seen the blocks already, on their way to a temporary file.
    is_observed: bool,
    /// The cursors whose next key lies beyond `place`.
    heap: BinaryHeap<Reverse<(Place, usize)>>,
    place: Option<Place>,
    key: Vec<u8>,
    /// The others, in input order, and how many of them are past `key`.
    tied: Vec<usize>,
    passed: usize,
}

impl Merge {
    /// If the runs are too many for its memory, groups of them are first merged into a temporary file.
    pub fn new(
        mut runs: Vec<Run>,
        layout: Layout,
        limits: &MergeLimits,
        observer: &mut dyn BlockObserver,
    ) -> Result<Self> {
        let mut observer = Some(observer);
        while runs.len() > 2 && runs.iter().map(Run::cost).sum::<usize>() > limits.memory {
            runs = merge_groups(runs, layout, limits, observer.take().unwrap_or(&mut ()))?;
        }
        let is_observed = observer.is_none();
        Ok(Self { is_observed, ..Self::at_once(runs, layout, limits, observer.unwrap_or(&mut ()))? })
    }

    fn at_once(
        runs: Vec<Run>,
        layout: Layout,
        limits: &MergeLimits,
        observer: &mut dyn BlockObserver,
    ) -> Result<Self> {
        let spare = limits.memory.saturating_sub(runs.iter().map(Run::cost).sum()) / runs.len().max(1);
        let mut common =
            Common { layout, decompressor: BlockDecompressor::default(), cancel: limits.cancel.clone() };
        let mut cursors: Vec<Cursor> = runs.into_iter().map(|run| Cursor::new(run, spare)).collect();
        if limits.requests > 1 {
            top_up(&mut cursors, limits.requests)?;
        } else if let [first, others @ ..] = &mut cursors[..] {
            first.scanner.top_up()?;
            if first.scanner.is_cold {
                others.iter_mut().for_each(|cursor| cursor.scanner.announce());
            }
        }
        let mut heap = BinaryHeap::new();
        for (number, cursor) in cursors.iter_mut().enumerate() {
            cursor.read_key(&mut common, observer)?;
            heap.extend(cursor.place.map(|place| Reverse((place, number))));
        }
        let (key, tied, requests) = (Vec::new(), Vec::new(), limits.requests);
        Ok(Self { cursors, common, requests, is_observed: false, heap, place: None, key, tied, passed: 0 })
    }

    /// Visits the next key's records in one block. False at the end.
    #[inline]
    pub fn step(
        &mut self,
        observer: &mut dyn BlockObserver,
        mut visit: impl FnMut(Place, &Stored<'_>) -> Result<()>,
    ) -> Result<bool> {
        let Some((number, place)) = self.next_cursor() else { return Ok(false) };
        self.cursors[number].visit_key(|stored| visit(place, stored))?;
        if self.requests > 1 && self.cursors[number].may_have_to_wait() {
            top_up(&mut self.cursors, self.requests)?;
        }
        let mut nobody = ();
        let observer = if self.is_observed { &mut nobody } else { observer };
        self.cursors[number].read_key(&mut self.common, observer)?;
        Ok(true)
    }

    #[inline]
    fn next_cursor(&mut self) -> Option<(usize, Place)> {
        let Self { cursors, heap, place, key, tied, passed, .. } = self;
        while let Some(&number) = tied.get(*passed) {
            if cursors[number].place == *place && cursors[number].key() == key {
                return Some((number, (*place)?));
            }
            *passed += 1;
        }
        tied.retain(|&number| {
            let next = cursors[number].place;
            heap.extend(next.filter(|_| next != *place).map(|next| Reverse((next, number))));
            next == *place
        });
        if tied.is_empty() {
            *place = heap.peek().map(|least| least.0.0);
            while heap.peek().is_some_and(|next| Some(next.0.0) == *place) {
                tied.extend(heap.pop().map(|next| next.0.1));
            }
        }
        // Of equal keys this is the first.
        let (first, least) =
            tied.iter().map(|&number| cursors[number].key()).enumerate().min_by_key(|&(_, key)| key)?;
        least.clone_into(key);
        *passed = first;
        Some((tied[first], (*place)?))
    }
}

fn merge_groups(
    runs: Vec<Run>,
    layout: Layout,
    limits: &MergeLimits,
    observer: &mut dyn BlockObserver,
) -> Result<Vec<Run>> {
    let failed = |cause| {
        Error::io("use a temporary file in", std::env::temp_dir().as_os_str().as_encoded_bytes(), cause)
    };
    let (temporary, seal) = (Arc::new(tempfile::tempfile().map_err(failed)?), Seal::scratch(Txn::new(0)));
    let file = Arc::new(runs[0].file.temporary(seal, temporary.clone()));
    let mut writer = RunWriter::new(Blocking::for_scratch())?;
    let mut extents = Vec::<Extent>::new();
    let mut write = |writer: &mut RunWriter| {
        writer.take(&seal, extents.last().map_or(0, Extent::end), |piece: Piece<'_>| {
            piece.extent.join(&mut extents);
            temporary.as_ref().write_all(piece.bytes).map_err(failed)
        })
    };
    let mut runs = runs.into_iter().peekable();
    for sequence in 0.. {
        let (mut count, mut cost) = (0, 0);
        let mut fits = |run: &Run| {
            (count, cost) = (count + 1, cost + run.cost());
            count <= 2 || cost <= limits.memory
        };
        let group: Vec<Run> = std::iter::from_fn(|| runs.next_if(&mut fits)).collect();
        if group.is_empty() {
            break;
        }
        writer.start(RunId { sequence, ..RunId::default() });
        let mut merge = Merge::at_once(group, layout, limits, observer)?;
        let mut push = |place: Place, stored: &Stored<'_>| {
            writer.push(place.fingerprint, stored);
            if writer.is_full() { write(&mut writer) } else { Ok(()) }
        };
        while merge.step(observer, &mut push)? {}
        write(&mut writer)?;
    }
    Ok(Run::all_of(&file, &extents))
}

/// Where reads are slow, reads ahead at once for all cursors that are running low. Keys are spread
/// evenly, so when one has to wait, most of the others soon would.
fn top_up(cursors: &mut [Cursor], requests: usize) -> Result<()> {
    let low: Vec<&mut Cursor> = cursors.iter_mut().filter(|cursor| cursor.is_low()).collect();
    let (threads, low) = (requests.min(low.len()), Mutex::new(low.into_iter()));
    let work = || std::iter::from_fn(|| lock(&low).next()).try_for_each(|cursor| cursor.scanner.top_up());
    parallel::on_threads(threads, work).into_iter().collect()
}
