//! Looking up one key, on the caller's thread and in buffers that the thread keeps.

use std::cell::Cell;

use super::batch::lookup_batch;
use super::block_reader::{FETCHED_AHEAD, ReadLimits};
use super::gather::Prefetch;
use super::hit_reader::{HitReader, KeyHits};
use super::keys::Keys;
use super::values::KeyValues;
use crate::context::Context;
use crate::error::Result;
use crate::store::index::{Hit, Matches};
use crate::store::prefetch;
use crate::store::snapshot::Snapshot;

/// What a huge key has made a thread take beyond this is given back.
const MOST_KEPT: usize = 1 << 20;
/// The processor finds its own way through more bytes than this.
const MOST_PREFETCHED: usize = 20 << 10;

#[derive(Default)]
struct Buffers {
    matches: Matches,
    reader: HitReader,
}

thread_local! {
    /// Empty during a lookup, so that one made from its visitor gets buffers of its own.
    static BUFFERS: Cell<Option<Box<Buffers>>> = const { Cell::new(None) };
}

/// Whether these keys are read sooner one by one than as a batch.
pub fn is_few(snapshot: &Snapshot, keys: &Keys) -> bool {
    keys.len() <= 16 && !snapshot.files.is_remote()
}

/// Hands `answer` each key's number and values, in order and on this thread.
pub fn lookup_each(
    prefetch: Prefetch,
    snapshot: &Snapshot,
    keys: &Keys,
    context: &Context,
    mut answer: impl FnMut(usize, &mut KeyValues<'_>) -> Result<()>,
) -> Result<()> {
    if is_few(snapshot, keys) {
        let mut keys = keys.iter().enumerate();
        return keys.try_for_each(|(number, key)| {
            lookup_one(prefetch, snapshot, key, context, |values| answer(number, values))
        });
    }
    lookup_batch(prefetch, snapshot, keys, context, |window| {
        let mut reader = window.reader();
        window.keys.clone().try_for_each(|number| answer(number, &mut reader.values(number)))
    })
}

#[inline]
pub fn lookup_one<T>(
    prefetch: Prefetch,
    snapshot: &Snapshot,
    key: &[u8],
    context: &Context,
    mut answer: impl FnMut(&mut KeyValues<'_>) -> Result<T>,
) -> Result<T> {
    if snapshot.files.is_remote() {
        // There the time is all waiting, which a batch overlaps.
        let mut answered = None;
        lookup_batch(prefetch, snapshot, &Keys::from_iter([key]), context, |window| {
            answer(&mut window.reader().values(0)).map(|result| answered = Some(result))
        })?;
        return Ok(answered.expect("each key is in one window"));
    }
    let place = snapshot.layout().place(key);
    let segments = snapshot.open_segments(place.bucket, snapshot.should_map())?;
    let mut buffers = BUFFERS.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let Buffers { matches, reader } = &mut *buffers;
    matches.clear();
    for (number, segment) in (0..).zip(segments.iter()) {
        let hit = Hit { segment: number, ..Hit::default() };
        segment.search(1, &snapshot.cache_budget, |search| {
            search.find(place.fingerprint, || key, hit, matches)
        })?;
    }
    // The blocks lie far apart, so it pays to wait for their memory side by side.
    let mut room = MOST_PREFETCHED;
    for hit in matches.hits.iter().filter(|hit| hit.span_blocks().is_none()) {
        let length = hit.block.length().min(FETCHED_AHEAD);
        let Some(left) = room.checked_sub(length) else { break };
        segments[hit.segment as usize]
            .mapped(hit.block)
            .inspect(|bytes| prefetch::all_for_one_use(&bytes[..length]));
        room = left;
    }
    let hits = KeyHits {
        key,
        hits: &matches.hits,
        summaries: &matches.summaries,
        segments: &segments,
        gathered: None,
        dead: &snapshot.commit.dead,
        limits: ReadLimits::LOCAL,
        cancel: &context.cancel,
    };
    let result = answer(&mut KeyValues::new(hits, reader));
    reader.close();
    if matches.memory() <= MOST_KEPT {
        let _ = BUFFERS.try_with(|kept| kept.set(Some(buffers)));
    }
    result
}
