//! Reading the blocks of many hits once each, in file order and on all cores, and copying out the wanted records.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::block_reader::{Block, BlockReader, ReadLimits};
use super::hits::{Hits, OVERHEAD};
use super::keys::Keys;
use super::pick::Pick;
use crate::context::Context;
use crate::error::Result;
use crate::format::block::Header;
use crate::format::codec::Codec;
use crate::format::index::BlockRef;
use crate::format::records::{self, LARGEST_RECORD};
use crate::parallel::{self, Threads, lock};
use crate::route::Layout;
use crate::store::files::damage;
use crate::store::index::Hit;
use crate::store::open_segment::OpenSegment;
use crate::store::prefetch;

/// Threads take memory for copies in pieces of this size.
pub const SLAB: usize = 2 * LARGEST_RECORD;
/// Before each copy: its length, and its position.
const PREFIX: usize = 8;
const _: () = assert!(OVERHEAD == PREFIX + size_of::<AtomicU64>() + size_of::<WantedBlock>());
/// A block this long that only one key needs is cheaper to read when its turn comes.
const LONG_BLOCK: usize = 16 << 10;

/// Which blocks are read ahead of their turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Prefetch {
    AllBlocks,
    /// Only those that have no summary, since the others may well be passed over.
    OutsideSpans,
}

impl Prefetch {
    #[inline]
    pub fn of(pick: &Pick) -> Self {
        if pick.is_everything() { Self::AllBlocks } else { Self::OutsideSpans }
    }
}

/// One key's records in one block, without the key that leads them.
pub struct KeyRecords<'a> {
    pub bytes: &'a [u8],
    pub position: Position,
}

/// Where they start in the block's records, with the length of the block's header and its codec.
#[derive(Clone, Copy)]
pub struct Position(u32);

impl Position {
    #[inline]
    pub fn new(start: usize, header: &Header) -> Self {
        Self((start as u32) << 8 | ((header.length - header.stored) as u32) << 2 | header.codec as u32)
    }

    pub fn start(self) -> usize {
        (self.0 >> 8) as usize
    }

    pub fn header_length(self) -> usize {
        (self.0 >> 2 & 63) as usize
    }

    pub fn codec(self) -> Codec {
        Codec::ALL[(self.0 & 3).min(2) as usize]
    }
}

pub struct Gathered<'a> {
    copies: &'a [u8],
    /// For each hit, where its copy starts; 0 if there is none.
    offsets: Vec<AtomicU64>,
    mean_length: usize,
    /// The bytes of all copies.
    pub used: usize,
    /// How many hits there was no room for.
    pub left_out: usize,
}

impl Gathered<'_> {
    #[inline]
    fn at(&self, hit: usize) -> Option<&[u8]> {
        let offset = self.offsets.get(hit)?.load(Relaxed) as usize;
        Some(&self.copies[offset.checked_sub(PREFIX)?..])
    }

    /// Hits are asked for in order, so this also starts loading one that comes later.
    #[inline]
    pub fn get(&self, hit: usize) -> Option<KeyRecords<'_>> {
        self.at(hit + 8).inspect(|later| prefetch::start(later, self.mean_length));
        let (prefix, rest) = self.at(hit)?.split_at(PREFIX);
        let [length, position] = bytemuck::pod_read_unaligned::<[u32; 2]>(prefix);
        Some(KeyRecords { bytes: &rest[..length as usize], position: Position(position) })
    }
}

#[derive(Clone, Copy)]
struct WantedBlock {
    block: BlockRef,
    key: u32,
    /// Its place among the hits that are gathered.
    hit: u32,
}

pub struct Gatherer<'a> {
    pub batch: &'a Keys,
    pub hits: &'a Hits,
    pub layout: Layout,
    pub context: &'a Context,
    pub prefetch: Prefetch,
    pub is_remote: bool,
}

/// One thread's part of the memory for copies.
#[derive(Default)]
struct Slab<'a> {
    offset: usize,
    rest: &'a mut [u8],
}

/// What the threads of one gathering share.
struct CopySpace<'a> {
    /// The memory that no thread has taken yet.
    slabs: Mutex<std::iter::Enumerate<std::slice::ChunksMut<'a, u8>>>,
    offsets: &'a [AtomicU64],
    used: AtomicUsize,
    left_out: AtomicUsize,
}

impl Gatherer<'_> {
    /// Leaves out the blocks that are damaged, and the hits for which `memory` has no room.
    pub fn gather<'m>(&self, hits: &[Hit], memory: &'m mut [u8]) -> Result<Gathered<'m>> {
        let (hits, too_many) = hits.split_at(hits.len().min(memory.len() / OVERHEAD / 2));
        let offsets: Vec<AtomicU64> = hits.iter().map(|_| 0.into()).collect();
        let Threads { at_first, at_most } = self.context.overlap(self.is_remote);
        let at_most = at_most.min(memory.len() / SLAB / 4).max(1);
        let at_first = if self.is_remote { at_first } else { at_first.min(hits.len().div_ceil(16)) };
        let threads = Threads { at_first: at_first.clamp(1, at_most), at_most };
        let by_segment = self.sort(hits);
        // A part is one request, or where those are cheap, enough work to be worth taking.
        let least = if self.is_remote { 1 } else { (hits.len() / at_most / 8).clamp(1, 1024) };
        let (limits, mut parts) = (ReadLimits::for_gathering(self.is_remote), Vec::new());
        for (segment, wants) in self.hits.segments.iter().zip(&by_segment) {
            let mut rest = wants.as_slice();
            while !rest.is_empty() {
                let before = least.min(rest.len()) - 1;
                let count = before + limits.count(rest[before..].iter().map(|want| want.block));
                parts.extend(rest.split_off(..count).map(|wants| (segment, wants)));
            }
        }
        let for_copies = memory.len() - hits.len() * (OVERHEAD - PREFIX);
        let slabs = Mutex::new(memory[..for_copies].chunks_mut(SLAB).enumerate());
        let space = CopySpace { slabs, offsets: &offsets, used: 0.into(), left_out: too_many.len().into() };
        parallel::map_with(
            threads,
            &parts,
            <(BlockReader, Slab)>::default,
            |(reader, slab), &(segment, wants)| {
                self.context.cancel.check()?;
                damage(self.copy(segment, wants, reader, slab, &space)).map(drop)
            },
        )?;
        let (used, left_out) = (space.used.into_inner(), space.left_out.into_inner());
        Ok(Gathered { copies: memory, offsets, mean_length: used / hits.len().max(1), used, left_out })
    }

    /// The hits that are worth gathering, by segment and then by block.
    fn sort(&self, hits: &[Hit]) -> Vec<Vec<WantedBlock>> {
        let mut counts = vec![0; self.hits.segments.len()];
        hits.iter().for_each(|hit| counts[hit.segment as usize] += 1);
        let mut by_segment: Vec<Vec<WantedBlock>> = counts.into_iter().map(Vec::with_capacity).collect();
        let mut number = 0;
        while let Some(hit) = hits.get(number) {
            match hit.span_blocks() {
                None => by_segment[hit.segment as usize].push(WantedBlock {
                    block: hit.block,
                    key: hit.key,
                    hit: number as u32,
                }),
                Some(blocks) if self.prefetch == Prefetch::OutsideSpans => number += blocks,
                Some(_) => {}
            }
            number += 1;
        }
        // With few keys or slow reads, only gathering makes the reads overlap.
        let gathers_all = self.is_remote || self.hits.keys.len() < self.context.threads;
        let unsorted = Mutex::new(by_segment.iter_mut());
        parallel::on_threads(self.context.threads.min(hits.len().div_ceil(4096)), || {
            for wants in std::iter::from_fn(|| lock(&unsorted).next()) {
                wants.sort_unstable_by_key(|want| want.block);
                if !gathers_all && wants.iter().any(|want| want.block.length() >= LONG_BLOCK) {
                    let blocks = wants.chunk_by(|one, next| one.block == next.block);
                    let worthwhile =
                        blocks.filter(|same| same.len() > 1 || same[0].block.length() < LONG_BLOCK);
                    *wants = worthwhile.flatten().copied().collect();
                }
            }
        });
        by_segment
    }

    fn copy<'m>(
        &self,
        segment: &Arc<OpenSegment>,
        mut wants: &[WantedBlock],
        reader: &mut BlockReader,
        slab: &mut Slab<'m>,
        space: &CopySpace<'m>,
    ) -> Result<()> {
        // Keys lie all over memory, and a loop that does nothing else waits for many at once.
        let mut keys =
            Vec::from_iter(wants.iter().map(|want| (0, self.batch.get(want.key as usize), want.hit)));
        keys.iter().for_each(|(_, key, _)| prefetch::line(key));
        let (mut used, mut keys) = (0, keys.as_mut_slice());
        'blocks: while let Some(same_block) = wants.chunk_by(|one, next| one.block == next.block).next()
            && let Some(keys) = keys.split_off_mut(..same_block.len())
            && slab.make_room(1, space)
        {
            let (place, later) = (same_block[0].block, &wants[same_block.len()..]);
            keys.iter().for_each(|&(.., hit)| prefetch::line(&space.offsets[hit as usize..]));
            let limits = ReadLimits::for_gathering(self.is_remote);
            let Block { records: block, header } =
                reader.read(segment, place, later.iter().map(|want| want.block), limits)?;
            if keys.len() > 1 {
                // In the block's own order, one pass over it finds them all.
                keys.iter_mut()
                    .for_each(|(fingerprint, key, _)| *fingerprint = self.layout.place(key).fingerprint);
                keys.sort_unstable();
            }
            let mut from = 0;
            for &mut (_, key, hit) in keys {
                let found =
                    records::find(block, &mut from, key).map_err(segment.data.damaged_at(place.offset()))?;
                let size = PREFIX + found.len();
                let Some(copy) =
                    slab.make_room(size, space).then(|| slab.rest.split_off_mut(..size)).flatten()
                else {
                    break 'blocks;
                };
                let prefix = [found.len() as u32, Position::new(found.start, &header).0];
                copy[..PREFIX].copy_from_slice(bytemuck::bytes_of(&prefix));
                copy[PREFIX..].copy_from_slice(&block[found]);
                space.offsets[hit as usize].store((slab.offset + PREFIX) as u64, Relaxed);
                (slab.offset, used) = (slab.offset + size, used + size);
            }
            wants = later;
        }
        space.used.fetch_add(used, Relaxed);
        space.left_out.fetch_add(wants.len(), Relaxed);
        Ok(())
    }
}

impl<'m> Slab<'m> {
    #[inline]
    fn make_room(&mut self, size: usize, space: &CopySpace<'m>) -> bool {
        if self.rest.len() < size {
            let next = lock(&space.slabs).next();
            *self = next.map(|(number, rest)| Self { offset: number * SLAB, rest }).unwrap_or_default();
        }
        self.rest.len() >= size
    }
}
