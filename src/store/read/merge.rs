//! Reading sorted runs as one sorted stream, in which each key's values are together and in input order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::Write;
use std::sync::{Arc, Mutex};

use super::cursor::{Cursor, Run, Shared};
use super::watch::Watch;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::block::RunId;
use crate::format::codec::Decompressor;
use crate::format::index::Extent;
use crate::format::names::Txn;
use crate::format::records::Stored;
use crate::format::seal::Seal;
use crate::parallel::{self, lock};
use crate::route::{Layout, Place};
use crate::store::files::Files;
use crate::store::write::run_writer::{Blocking, Piece, RunWriter};

/// What one merge may use.
#[derive(Clone, Copy)]
pub struct Means {
    memory: usize,
    /// How many reads may be under way.
    requests: usize,
}

impl Means {
    /// For a merge on each of the context's threads, with one in so many `parts` of its memory.
    pub fn new(files: &Files, context: &Context, parts: usize) -> Self {
        let requests = files.request_threads(context) / context.threads;
        Self { memory: context.memory_per_thread() / parts, requests }
    }
}

/// Visits the records of `runs`, which are in input order. If they are too many for its memory, groups
/// of them are first merged into a temporary file.
pub fn merge(
    mut runs: Vec<Run>,
    layout: Layout,
    means: Means,
    watch: &mut dyn Watch,
    visit: impl FnMut(Place, &Stored<'_>) -> Result<()>,
) -> Result<()> {
    let mut watch = Some(watch);
    while runs.len() > 2 && runs.iter().map(Run::cost).sum::<usize>() > means.memory {
        runs = merge_groups(runs, layout, means, watch.take().unwrap_or(&mut ()))?;
    }
    merge_at_once(runs, layout, means, watch.unwrap_or(&mut ()), visit)
}

fn merge_groups(runs: Vec<Run>, layout: Layout, means: Means, watch: &mut dyn Watch) -> Result<Vec<Run>> {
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
            count <= 2 || cost <= means.memory
        };
        let group: Vec<Run> = std::iter::from_fn(|| runs.next_if(&mut fits)).collect();
        if group.is_empty() {
            break;
        }
        writer.start(RunId { sequence, ..RunId::default() });
        merge_at_once(group, layout, means, watch, |place, stored| {
            writer.push(place.fingerprint, stored);
            if writer.is_full() { write(&mut writer) } else { Ok(()) }
        })?;
        write(&mut writer)?;
    }
    Ok(Run::all_of(&file, &extents))
}

fn merge_at_once(
    runs: Vec<Run>,
    layout: Layout,
    means: Means,
    watch: &mut dyn Watch,
    mut visit: impl FnMut(Place, &Stored<'_>) -> Result<()>,
) -> Result<()> {
    let spare = means.memory.saturating_sub(runs.iter().map(Run::cost).sum()) / runs.len().max(1);
    let mut shared = Shared { layout, decompressor: Decompressor::default(), watch };
    let mut cursors: Vec<Cursor> = runs.into_iter().map(|run| Cursor::new(run, spare)).collect();
    let reads_ahead = means.requests > 1;
    if reads_ahead {
        top_up(&mut cursors, means.requests)?;
    }
    let mut heap = BinaryHeap::new();
    for (number, cursor) in cursors.iter_mut().enumerate() {
        cursor.read_key(&mut shared)?;
        heap.extend(cursor.place.map(|place| Reverse((place, number))));
    }
    // The runs whose next key has the least place, in input order.
    let (mut tied, mut key) = (Vec::new(), Vec::new());
    while let Some(Reverse((place, first))) = heap.pop() {
        tied.push(first);
        while heap.peek().is_some_and(|next| next.0.0 == place) {
            tied.extend(heap.pop().map(|next| next.0.1));
        }
        while let Some(least) = tied.iter().map(|&number| cursors[number].key()).min() {
            least.clone_into(&mut key);
            for &number in &tied {
                while cursors[number].place == Some(place) && cursors[number].key() == key {
                    cursors[number].visit_key(|stored| visit(place, stored))?;
                    if reads_ahead && cursors[number].may_have_to_wait() {
                        top_up(&mut cursors, means.requests)?;
                    }
                    cursors[number].read_key(&mut shared)?;
                }
            }
            tied.retain(|&number| {
                let next = cursors[number].place;
                heap.extend(next.filter(|&next| next != place).map(|next| Reverse((next, number))));
                next == Some(place)
            });
        }
    }
    Ok(())
}

/// Where reads are slow, reads ahead at once for all cursors that are running low. Keys are spread
/// evenly, so when one has to wait, most of the others soon would.
fn top_up(cursors: &mut [Cursor], requests: usize) -> Result<()> {
    let low: Vec<&mut Cursor> = cursors.iter_mut().filter(|cursor| cursor.is_low()).collect();
    let (threads, low) = (requests.min(low.len()), Mutex::new(low.into_iter()));
    let work = || std::iter::from_fn(|| lock(&low).next()).try_for_each(Cursor::top_up);
    parallel::on_threads(threads, work).into_iter().collect()
}
