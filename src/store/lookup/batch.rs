//! Looking up a batch of keys.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::gather::Prefetch;
use super::hits::Hits;
use super::keys::Keys;
use super::window::{self, Window};
use crate::context::Context;
use crate::error::Result;
use crate::parallel;
use crate::route::Place;
use crate::store::index::{Hit, Matches};
use crate::store::open_segment::OpenSegment;
use crate::store::snapshot::Snapshot;

/// A larger batch shares its reads so well that maps would only swell the process.
const SMALL_BATCH: usize = 4096;
/// Where each key needs a page of its own, a search takes only so many, so that cold reads can overlap.
const SCATTERED_KEYS: usize = 8;

/// Hands `answer` the keys in order, as many at a time as fit in memory.
pub fn lookup_batch(
    prefetch: Prefetch,
    snapshot: &Snapshot,
    keys: &Keys,
    context: &Context,
    mut answer: impl FnMut(&Window<'_>) -> Result<()>,
) -> Result<()> {
    let (mut start, mut count) = (0, keys.len());
    while start < keys.len() {
        context.cancel.check()?;
        let end = keys.len().min(start + count);
        let most_hits = if end - start == 1 { usize::MAX } else { context.memory / 8 / size_of::<Hit>() };
        match search(snapshot, keys, start..end, most_hits, context)? {
            Some(hits) => {
                let roomy = hits.matches.memory() / size_of::<Hit>() < most_hits / 4
                    && hits.segments.len() < most_segments(context) / 2;
                window::read(prefetch, snapshot, keys, &hits, context, &mut answer)?;
                (start, count) = (end, if roomy { keys.len().min(count * 2) } else { count });
            }
            None => count = (end - start).div_ceil(2),
        }
    }
    Ok(())
}

/// With very many buckets, the open segments of a batch take more memory than its hits.
fn most_segments(context: &Context) -> usize {
    context.memory / 4 / OpenSegment::MEMORY
}

/// `None` if the keys have more than `most_hits`, or lie in too many segments.
fn search(
    snapshot: &Snapshot,
    keys: &Keys,
    range: Range<usize>,
    most_hits: usize,
    context: &Context,
) -> Result<Option<Hits>> {
    let (layout, threads) = (snapshot.layout(), snapshot.files.overlap(context));
    let mut places: Vec<(Place, u32)> =
        range.clone().map(|key| (layout.place(keys.get(key)), key as u32)).collect();
    places.sort_unstable_by_key(|(place, _)| u64::from(place.bucket) << 32 | u64::from(place.fingerprint));
    let groups = || places.chunk_by(|one, next| one.0.bucket == next.0.bucket);
    snapshot.read_lists(threads, groups().map(|group| layout.reducer(group[0].0.bucket)))?;

    let should_map = keys.len() <= SMALL_BATCH && snapshot.should_map();
    let (mut segments, mut searches) = (Vec::new(), Vec::new());
    for group in groups() {
        for segment in snapshot.open_segments(group[0].0.bucket, should_map)?.iter() {
            let is_scattered =
                !snapshot.files.is_remote() && (group.len() as u64) * 2 <= segment.entry_pages();
            let shares = group.chunks(if is_scattered { SCATTERED_KEYS } else { group.len() });
            searches.extend(shares.map(|share| (segments.len() as u32, share)));
            segments.push(segment.clone());
        }
        if segments.len() > most_segments(context) && range.len() > 1 {
            return Ok(None);
        }
    }

    let total = AtomicUsize::new(0);
    let found = parallel::map(threads, &searches, |&(segment, share)| {
        segments[segment as usize].search(share.len(), &snapshot.cache_budget, |search| {
            let mut matches = Matches::default();
            for places in share.chunks(16).take_while(|_| total.load(Relaxed) <= most_hits) {
                let before = matches.memory();
                for &(place, key) in places {
                    let hit = Hit { segment, key, ..Hit::default() };
                    search.find(place.fingerprint, || keys.get(key as usize), hit, &mut matches)?;
                }
                total.fetch_add((matches.memory() - before) / size_of::<Hit>(), Relaxed);
            }
            Ok(matches)
        })
    })?;
    Ok((total.into_inner() <= most_hits).then(|| Hits::new(range, segments, found)))
}
