//! Reading the values of many keys in the order asked, without reading a block once for each.
//!
//! A window is as many keys as have their records gathered in memory at once. Whatever is not
//! there, because it is large, did not fit or is damaged, is read when its turn comes. So a key of
//! any size streams, and damage is met in order.

use std::ops::Range;

use super::block_reader::BlockReader;
use super::gather::{self, Found, Gathered, Gatherer};
use super::lookup::{Hits, Keys};
use crate::context::Context;
use crate::error::Result;
use crate::format::codec::Codec;
use crate::format::dead::Dead;
use crate::format::records::{self, Records};
use crate::record::Record;
use crate::store::memory;
use crate::store::snapshot::Snapshot;

/// Where a value lies.
pub struct Origin<'a> {
    pub data_file: &'a str,
    pub block_offset: u64,
    /// In the block's decompressed records.
    pub offset_in_block: usize,
    pub codec: Codec,
}

pub struct Window<'a> {
    /// Numbers in the batch of keys.
    pub keys: Range<usize>,
    batch: &'a Keys,
    hits: &'a Hits,
    dead: &'a Dead,
    gathered: Gathered<'a>,
}

pub(super) fn read(
    snapshot: &Snapshot,
    batch: &Keys,
    hits: &Hits,
    context: &Context,
    answer: &mut impl FnMut(&Window<'_>) -> Result<()>,
) -> Result<()> {
    let (files, dead) = (&snapshot.files, &snapshot.commit.dead);
    let gatherer = Gatherer {
        batch,
        hits,
        layout: snapshot.layout(),
        threads: files.request_threads(context),
        is_remote: files.is_remote(),
    };
    let budget = context.memory.saturating_sub(batch.memory() + hits.memory()).max(gather::SLAB);
    let mut copies = memory::pages(budget)?;
    // How the memory that keys really take compares with the guess.
    let (mut start, mut scale) = (hits.keys.start, 1.0);
    while start < hits.keys.end {
        let (keys, guess) = hits.first_within(start..hits.keys.end, (budget as f64 / scale) as usize);
        let own = &hits.all[hits.of(keys.clone())];
        let gathered = gatherer.gather(own, &mut copies)?;
        let share = (own.len() - gathered.left_out).max(1) as f64 / own.len().max(1) as f64;
        let needed = gathered.used as f64 / share + (own.len() * gather::OVERHEAD) as f64;
        // Each hit that is left out costs a block of its own, so with many a smaller window is faster.
        if share < 0.98 && keys.len() > 1 {
            scale = (1.1 * needed / guess as f64).max(1.25 * scale).max(1.25 * budget as f64 / guess as f64);
            continue;
        }
        (start, scale) = (keys.end, (1.03 * needed / guess as f64).clamp(0.25, 4.0 * scale));
        answer(&Window { keys, batch, hits, dead, gathered })?;
    }
    Ok(())
}

impl<'a> Window<'a> {
    pub fn key(&self, number: usize) -> &'a [u8] {
        self.batch.get(number)
    }

    /// Whether any block may hold a key, live or dead.
    pub fn may_hold(&self, number: usize) -> bool {
        !self.hits.of(number..number + 1).is_empty()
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
            blocks: BlockReader::default(),
        }
    }
}

/// One thread's means of reading a window.
pub struct ValueReader<'a> {
    window: &'a Window<'a>,
    first_hit: usize,
    blocks: BlockReader<'a>,
}

impl ValueReader<'_> {
    /// Visits a key's live records, in input order. It may be called again for the same key.
    #[inline]
    pub fn each(
        &mut self,
        number: usize,
        mut visit: impl FnMut(&Record<'_>, Origin<'_>) -> Result<()>,
    ) -> Result<()> {
        let Window { hits, dead, gathered, .. } = self.window;
        let (key, range) = (self.window.key(number), hits.of(number..number + 1));
        for at in range.clone() {
            let hit = hits.all[at];
            let data = &hits.files[hit.file as usize];
            let (file, block_offset) = (&data.file, hit.block.offset());
            let Found { bytes, offset_in_block, codec } = match gathered.get(at - self.first_hit) {
                Some(found) => found,
                None => {
                    let same_file =
                        hits.all[at + 1..range.end].iter().take_while(|next| next.file == hit.file);
                    let (block, codec) =
                        self.blocks.read(data, hit.block, same_file.map(|next| next.block))?;
                    let found = records::find(block, &mut 0, key).map_err(file.damaged_at(block_offset))?;
                    Found { offset_in_block: found.start, bytes: &block[found], codec }
                }
            };
            let mut records = Records::after_key(key, bytes);
            while let Some(stored) = records.next().map_err(file.damaged_at(block_offset))? {
                if !dead.holds(&stored.record) {
                    let offset_in_block =
                        offset_in_block + (stored.record.bytes.as_ptr().addr() - bytes.as_ptr().addr());
                    visit(
                        &stored.record,
                        Origin { data_file: &file.name, block_offset, offset_in_block, codec },
                    )?;
                }
            }
        }
        Ok(())
    }
}
