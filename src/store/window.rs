//! Reading the values of many keys in the order asked, without reading a block once for each.
//!
//! A window's blocks are read in file order, on all cores, and the wanted records are copied to
//! memory. Whatever is not there, because it is large, did not fit or is damaged, is read when its
//! turn comes. So a key of any size streams, and damage is met in order.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::files::{OpenFile, SealedFile, damage};
use super::lookup::{Hit, Hits, Keys};
use super::snapshot::Snapshot;
use crate::arena::{self, prefetch};
use crate::context::Context;
use crate::error::Result;
use crate::format::block::{self, LARGEST_HEADER};
use crate::format::codec::{Codec, Decompressor, room};
use crate::format::dead::Dead;
use crate::format::index::BlockRef;
use crate::format::records::{self, LARGEST_RECORD, Records};
use crate::parallel::{self, lock};
use crate::record::Record;

/// The usual plain size of a block. A longer one holds a single record.
const BLOCK: usize = 4096 + LARGEST_HEADER;
/// Threads take memory for copies in pieces of this size.
const SLAB: usize = 2 * LARGEST_RECORD;
/// Before each copy: its length, its offset in its block, and the block's codec.
const PREFIX: usize = 12;
/// The first window is this small, and shows how much memory a hit takes.
const TRIAL_HITS: usize = 4096;
/// What a hit takes in a window besides its copy.
const BOOKKEEPING: usize = size_of::<Want>() + 8;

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
    copies: &'a [u8],
    /// For each hit of the window, where its copy starts; 0 if there is none.
    copied: &'a [AtomicU64],
}

#[derive(Clone, Copy)]
struct Want {
    block: BlockRef,
    key: u32,
    /// Its place in the window's hits.
    hit: u32,
}

pub(super) fn read(
    snapshot: &Snapshot,
    batch: &Keys,
    hits: &Hits,
    context: &Context,
    answer: &mut impl FnMut(&Window<'_>) -> Result<()>,
) -> Result<()> {
    let threads = snapshot.files.request_threads(context);
    let budget =
        (context.memory - context.memory / 8).saturating_sub(hits.all.len() * size_of::<Hit>()).max(SLAB);
    let mut copies = arena::pages(budget)?;
    // A large block serves one key, so reading it early pays only where that adds overlap.
    let largest = if snapshot.files.is_remote() || hits.keys.len() < threads { usize::MAX } else { BLOCK };
    let (mut start, mut bytes_per_hit) = (hits.keys.start, None);
    while start < hits.keys.end {
        let guess = |key: usize| guess_bytes(&hits.all[hits.of(key..key + 1)], largest, bytes_per_hit);
        let keys =
            start..fill(start..hits.keys.end, bytes_per_hit.map_or(TRIAL_HITS * BLOCK, |_| budget), guess);
        let own = &hits.all[hits.of(keys.clone())];
        let copied: Vec<AtomicU64> = own.iter().take(budget / BLOCK * 32).map(|_| 0.into()).collect();
        let room = (budget - copied.len() * BOOKKEEPING).max(SLAB);
        let fetcher = Fetcher { snapshot, batch, files: &hits.files, copied: &copied };
        let used = fetcher.fetch(&own[..copied.len()], largest, &mut copies[..room], threads)?;

        let known: usize =
            keys.clone().map(|key| guess_bytes(&hits.all[hits.of(key..key + 1)], largest, Some(0))).sum();
        let unknown = keys
            .clone()
            .map(|key| guess_bytes(&hits.all[hits.of(key..key + 1)], largest, Some(1)))
            .sum::<usize>()
            - known;
        bytes_per_hit =
            Some(((used + own.len() * BOOKKEEPING).saturating_sub(known) / unknown.max(1)).max(64) * 17 / 16);
        start = keys.end;
        answer(&Window { keys, batch, hits, dead: &snapshot.commit.dead, copies: &copies, copied: &copied })?;
    }
    Ok(())
}

/// The end of the first of `keys` whose sizes fit in `room`; there is at least one.
fn fill(keys: Range<usize>, room: usize, size: impl Fn(usize) -> usize) -> usize {
    let mut total = size(keys.start);
    let mut full = |&key: &usize| {
        total += size(key);
        total > room
    };
    (keys.start + 1..keys.end).find(&mut full).unwrap_or(keys.end)
}

/// How much memory a key's hits will take. Where it goes on from one block into the next, it
/// probably fills that.
fn guess_bytes(hits: &[Hit], largest: usize, bytes_per_hit: Option<usize>) -> usize {
    let mut ends = [0; 2];
    let guess = |hit: &Hit| {
        let goes_on = ends[0] != 0 && ends[1] == hit.block.offset();
        ends = [if ends[1] == hit.block.offset() { ends[1] } else { 0 }, hit.block.end()];
        BOOKKEEPING
            + match hit.block.length() {
                length if length > largest => 0,
                length if goes_on || length > BLOCK => length.max(BLOCK),
                _ => bytes_per_hit.unwrap_or(BLOCK),
            }
    };
    hits.iter().map(guess).sum()
}

struct Fetcher<'a> {
    snapshot: &'a Snapshot,
    batch: &'a Keys,
    files: &'a [SealedFile],
    copied: &'a [AtomicU64],
}

/// One thread's part of the memory for copies.
#[derive(Default)]
struct Slab<'a> {
    offset: usize,
    rest: &'a mut [u8],
}

impl Fetcher<'_> {
    /// Returns how many bytes were copied.
    fn fetch(&self, hits: &[Hit], largest: usize, copies: &mut [u8], threads: usize) -> Result<usize> {
        let mut counts = vec![0; self.files.len()];
        hits.iter().for_each(|hit| counts[hit.file as usize] += 1);
        let mut by_file: Vec<Vec<Want>> = counts.into_iter().map(Vec::with_capacity).collect();
        for (number, hit) in (0..).zip(hits).filter(|(_, hit)| hit.block.length() <= largest) {
            by_file[hit.file as usize].push(Want { block: hit.block, key: hit.key, hit: number });
        }
        let remote = self.snapshot.files.is_remote();
        let threads = if remote { threads } else { threads.min(hits.len().div_ceil(64)) };
        let unsorted = Mutex::new(by_file.iter_mut());
        parallel::on_threads(threads.min(hits.len().div_ceil(TRIAL_HITS)), || {
            let next = || lock(&unsorted).next();
            std::iter::from_fn(next).for_each(|wants| wants.sort_unstable_by_key(|want| want.block));
        });

        let mut parts = Vec::new();
        for (file, wants) in self.files.iter().zip(&by_file) {
            let reach = Reach::of(file);
            let mut rest = wants.as_slice();
            while !rest.is_empty() {
                // A part is one request, or where those are cheap, enough work to be worth taking.
                let least =
                    if remote { 1 } else { (hits.len() / threads / 8).clamp(1, 1024).min(rest.len()) };
                let count = least - 1 + reach.count(rest[least - 1..].iter().map(|want| want.block));
                parts.extend(rest.split_off(..count).map(|wants| (file, wants)));
            }
        }
        let slabs = Mutex::new((0..).step_by(SLAB).zip(copies.chunks_mut(SLAB)));
        let next_slab = || lock(&slabs).next().map(|(offset, rest)| Slab { offset, rest });
        let used = parallel::map_with(
            threads,
            &parts,
            <(BlockReader, Slab)>::default,
            |(reader, slab), &(file, wants)| {
                damage(self.copy(file, wants, reader, slab, &next_slab)).map(Result::unwrap_or_default)
            },
        )?;
        Ok(used.iter().sum())
    }

    fn copy<'f, 's>(
        &self,
        file: &'f SealedFile,
        wants: &[Want],
        reader: &mut BlockReader<'f>,
        slab: &mut Slab<'s>,
        next_slab: &impl Fn() -> Option<Slab<'s>>,
    ) -> Result<usize> {
        let (mut used, mut done, mut sorted) = (0, 0, Vec::new());
        for same_block in wants.chunk_by(|one, next| one.block == next.block) {
            if slab.rest.is_empty() {
                let Some(next) = next_slab() else { break };
                *slab = next;
            }
            same_block.iter().for_each(|want| prefetch(self.batch.get(want.key as usize)));
            let (block, codec) = reader.read(file, wants[done..].iter().map(|want| want.block))?;
            done += same_block.len();
            // In the block's own order, one pass over it finds them all.
            sorted.clear();
            sorted.extend(same_block.iter().map(|want| {
                let key = self.batch.get(want.key as usize);
                (self.snapshot.layout().place(key).fingerprint, key, want.hit)
            }));
            sorted.sort_unstable();
            let mut from = 0;
            for &(_, key, hit) in &sorted {
                let found =
                    records::find(block, from, key).map_err(file.damaged_at(same_block[0].block.offset()))?;
                let found = found.unwrap_or(from..from);
                from = found.start;
                if slab.rest.len() < PREFIX + found.len() {
                    *slab = next_slab().unwrap_or_default();
                }
                let Some(copy) = slab.rest.split_off_mut(..PREFIX + found.len()) else { return Ok(used) };
                let prefix = [found.len() as u32, found.start as u32, codec as u32];
                copy[..PREFIX].copy_from_slice(bytemuck::bytes_of(&prefix));
                copy[PREFIX..].copy_from_slice(&block[found]);
                self.copied[hit as usize].store((slab.offset + PREFIX) as u64, Relaxed);
                slab.offset += copy.len();
                used += copy.len();
            }
        }
        Ok(used)
    }
}

impl<'a> Window<'a> {
    pub fn key(&self, number: usize) -> &'a [u8] {
        self.batch.get(number)
    }

    /// Whether any block may hold a key, live or dead.
    pub fn may_hold(&self, number: usize) -> bool {
        !self.hits.of(number..number + 1).is_empty()
    }

    /// The keys, cut into parts of about a megabyte of values that threads can answer side by side.
    pub fn parts(&self) -> Vec<Range<usize>> {
        let size =
            |key: usize| 64 + guess_bytes(&self.hits.all[self.hits.of(key..key + 1)], usize::MAX, Some(256));
        let mut rest = self.keys.clone();
        let next = || {
            let part = rest.start..fill(Some(rest.clone()).filter(|rest| !rest.is_empty())?, 1 << 20, size);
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

    #[inline]
    fn copy_offset(&self, hit: usize) -> Option<usize> {
        self.copied.get(hit).map(|offset| offset.load(Relaxed) as usize).filter(|&offset| offset != 0)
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
        let window = self.window;
        let range = window.hits.of(number..number + 1);
        for at in range.clone() {
            if let Some(ahead) = window.copy_offset(at - self.first_hit + 8) {
                prefetch(&window.copies[ahead - PREFIX..]);
            }
            let hit = window.hits.all[at];
            let (file, block_offset) = (&window.hits.files[hit.file as usize], hit.block.offset());
            let (bytes, start, codec) = match window.copy_offset(at - self.first_hit) {
                Some(offset) => {
                    let [length, start, codec] =
                        bytemuck::pod_read_unaligned::<[u32; 3]>(&window.copies[offset - PREFIX..offset]);
                    (&window.copies[offset..][..length as usize], start as usize, Codec::ALL[codec as usize])
                }
                None => {
                    let same_file =
                        window.hits.all[at..range.end].iter().take_while(|next| next.file == hit.file);
                    let (block, codec) = self.blocks.read(file, same_file.map(|next| next.block))?;
                    let found =
                        records::find(block, 0, window.key(number)).map_err(file.damaged_at(block_offset))?;
                    let found = found.unwrap_or_default();
                    (&block[found.clone()], found.start, codec)
                }
            };
            let mut records = Records::new(bytes);
            while let Some(stored) = records.next().map_err(file.damaged_at(block_offset))? {
                if !window.dead.holds(&stored.record) {
                    let offset_in_block =
                        start + (stored.record.bytes.as_ptr().addr() - bytes.as_ptr().addr());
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

/// How far one read goes to take in further blocks.
#[derive(Clone, Copy)]
struct Reach {
    gap: u64,
    length: u64,
}

impl Reach {
    fn of(file: &SealedFile) -> Self {
        if file.is_remote() {
            Self { gap: 64 << 10, length: 2 << 20 }
        } else {
            Self { gap: 4 << 10, length: 256 << 10 }
        }
    }

    /// Those at the front of `blocks` that one read covers.
    fn take(self, blocks: impl Iterator<Item = BlockRef>) -> impl Iterator<Item = BlockRef> {
        let mut covered: Option<Range<u64>> = None;
        blocks.take_while(move |block| {
            let range = covered.get_or_insert(block.offset()..block.end());
            let near = (range.start..=range.end + self.gap).contains(&block.offset())
                && block.offset() - range.start < self.length;
            range.end = range.end.max(block.end());
            near
        })
    }

    fn count(self, blocks: impl Iterator<Item = BlockRef>) -> usize {
        self.take(blocks).count()
    }
}

#[derive(Default)]
struct BlockReader<'a> {
    file: Option<OpenFile<'a>>,
    buffer: Vec<u8>,
    buffered: Range<u64>,
    decompressor: Decompressor,
    plain: Vec<u8>,
}

impl<'a> BlockReader<'a> {
    /// The records of the first of `blocks`. The others are read along with it if they lie close.
    fn read(
        &mut self,
        file: &'a SealedFile,
        blocks: impl Iterator<Item = BlockRef> + Clone,
    ) -> Result<(&[u8], Codec)> {
        let block = blocks.clone().next().unwrap_or_default();
        let open = match &mut self.file {
            Some(open) if std::ptr::eq(open.file, file) => open,
            other => {
                (*other, self.buffered) = (None, 0..0);
                other.insert(file.open()?)
            }
        };
        if block.offset() < self.buffered.start || block.end() > self.buffered.end {
            let end = Reach::of(file).take(blocks).map(BlockRef::end).fold(block.end(), u64::max);
            self.buffered = 0..0;
            open.read(block.offset(), room(&mut self.buffer, (end - block.offset()) as usize))?;
            self.buffered = block.offset()..end;
        }
        let bytes = &self.buffer[(block.offset() - self.buffered.start) as usize..][..block.length()];
        let opened = block::open(bytes, &file.seal, block.offset(), &mut self.decompressor, &mut self.plain);
        let header = opened.map_err(file.damaged_at(block.offset()))?;
        Ok((header.records(bytes, &self.plain), header.codec))
    }
}
