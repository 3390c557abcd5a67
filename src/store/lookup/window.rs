//! Reading the values of many keys in the order asked, without reading a block once for each.
//!
//! A window is as many keys as have their records gathered in memory at once. Whatever is not
//! there, because it is large, did not fit or is damaged, is read when its turn comes. So a key of
//! any size streams, and damage is met in order.

use std::ops::Range;

use super::block_reader::ReadLimits;
use super::gather::{self, Gathered, Gatherer, Prefetch};
use super::hit_reader::{HitReader, KeyHits, Location};
use super::hits::{Hits, OVERHEAD};
use super::keys::Keys;
use super::values::KeyValues;
use crate::context::{Cancel, Context};
use crate::error::Result;
use crate::format::dead::Dead;
use crate::record::Record;
use crate::store::memory;
use crate::store::snapshot::Snapshot;

pub struct Window<'a> {
    /// Numbers in the batch of keys.
    pub keys: Range<usize>,
    batch: &'a Keys,
    hits: &'a Hits,
    dead: &'a Dead,
    gathered: Gathered<'a>,
    limits: ReadLimits,
    cancel: &'a Cancel,
}

pub(super) fn read(
    prefetch: Prefetch,
    snapshot: &Snapshot,
    batch: &Keys,
    hits: &Hits,
    context: &Context,
    answer: &mut impl FnMut(&Window<'_>) -> Result<()>,
) -> Result<()> {
    let (is_remote, dead) = (snapshot.files.is_remote(), &snapshot.commit.dead);
    let gatherer = Gatherer { batch, hits, layout: snapshot.layout(), context, prefetch, is_remote };
    let (limits, cancel) = (ReadLimits::for_streaming(is_remote, context), &context.cancel);
    let budget = context.memory.saturating_sub(batch.memory() + hits.memory()).max(gather::SLAB);
    // Each thread starts on a slab of its own, and a small batch would leave huge pages nearly empty.
    let is_small =
        hits.first_within(hits.keys.clone(), if is_remote { 16 << 20 } else { 4 << 20 }).0 == hits.keys;
    let mut copies = if is_small { memory::small_pages(budget) } else { memory::pages(budget) }?;
    // How the memory that keys really take compares with the guess.
    let (mut start, mut scale) = (hits.keys.start, 1.0);
    while start < hits.keys.end {
        let (keys, guess) = hits.first_within(start..hits.keys.end, (budget as f64 / scale) as usize);
        let own = &hits.matches.hits[hits.of(keys.clone())];
        let gathered = gatherer.gather(own, &mut copies)?;
        let share = (own.len() - gathered.left_out).max(1) as f64 / own.len().max(1) as f64;
        let needed = gathered.used as f64 / share + (own.len() * OVERHEAD) as f64;
        // Each hit that is left out costs a block of its own, so with many a smaller window is faster.
        if share < 0.98 && keys.len() > 1 {
            scale = (1.1 * needed / guess as f64).max(1.25 * scale).max(1.25 * budget as f64 / guess as f64);
            continue;
        }
        (start, scale) = (keys.end, (1.03 * needed / guess as f64).clamp(0.25, 4.0 * scale));
        answer(&Window { keys, batch, hits, dead, gathered, limits, cancel })?;
    }
    Ok(())
}

impl<'a> Window<'a> {
    pub fn key(&self, number: usize) -> &'a [u8] {
        self.batch.get(number)
    }

    /// False if the key has no record, live or dead.
    pub fn may_hold(&self, number: usize) -> bool {
        self.reader().values(number).is_stored().unwrap_or(true)
    }

    /// The keys, cut into parts that threads can answer side by side.
    pub fn parts(&self) -> Vec<Range<usize>> {
        let mut rest = self.keys.clone();
        let next = || {
            let (part, _) =
                self.hits.first_within(Some(rest.clone()).filter(|rest| !rest.is_empty())?, 512 << 10);
            rest.start = part.end;
            Some(part)
        };
        std::iter::from_fn(next).collect()
    }

    pub fn reader(&'a self) -> ValueReader<'a> {
        ValueReader {
            window: self,
            first_hit: self.hits.of(self.keys.clone()).start,
            reader: HitReader::default(),
        }
    }
}

/// One thread's reader of a window.
pub struct ValueReader<'a> {
    window: &'a Window<'a>,
    first_hit: usize,
    reader: HitReader,
}

impl ValueReader<'_> {
    /// It may be called again for the same key.
    #[inline]
    pub fn values(&mut self, number: usize) -> KeyValues<'_> {
        let &Window { hits, dead, ref gathered, limits, cancel, .. } = self.window;
        let range = hits.of(number..number + 1);
        let key = KeyHits {
            key: self.window.key(number),
            gathered: Some((gathered, range.start - self.first_hit)),
            hits: &hits.matches.hits[range],
            summaries: &hits.matches.summaries,
            segments: &hits.segments,
            dead,
            limits,
            cancel,
        };
        KeyValues::new(key, &mut self.reader)
    }

    /// Visits a key's live records, in input order.
    #[inline]
    pub fn each(
        &mut self,
        number: usize,
        visit: impl FnMut(&Record<'_>, Location<'_>) -> Result<()>,
    ) -> Result<()> {
        self.values(number).each(visit)
    }
}
