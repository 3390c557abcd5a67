//! Reading the blocks of many hits once each, in file order and on all cores, and copying out the wanted records.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::block_reader::{BlockReader, within_reach};
use super::data_file::DataFile;
use super::lookup::{Hit, Hits, Keys};
use crate::error::Result;
use crate::format::codec::Codec;
use crate::format::index::BlockRef;
use crate::format::records::{self, LARGEST_RECORD};
use crate::parallel::{self, lock};
use crate::route::Layout;
use crate::store::files::damage;
use crate::store::memory::prefetch;

/// Threads take memory for copies in pieces of this size.
pub const SLAB: usize = 2 * LARGEST_RECORD;
/// Before each copy: its length, and its offset in its block with the block's codec.
const PREFIX: usize = 8;
/// What a hit takes besides its records.
pub const OVERHEAD: usize = PREFIX + size_of::<AtomicU64>() + size_of::<Want>();
/// A block this long that only one key needs is cheaper to read when its turn comes.
const LONG_BLOCK: usize = 16 << 10;

/// One key's records in one block, without the key that leads them.
pub struct Found<'a> {
    pub bytes: &'a [u8],
    pub offset_in_block: usize,
    pub codec: Codec,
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
    pub fn get(&self, hit: usize) -> Option<Found<'_>> {
        self.at(hit + 8).inspect(|later| prefetch(later, self.mean_length));
        let (prefix, rest) = self.at(hit)?.split_at(PREFIX);
        let [length, place] = bytemuck::pod_read_unaligned::<[u32; 2]>(prefix).map(|number| number as usize);
        Some(Found { bytes: &rest[..length], offset_in_block: place >> 2, codec: Codec::ALL[place & 3] })
    }
}

#[derive(Clone, Copy)]
struct Want {
    block: BlockRef,
    key: u32,
    /// Its place among the hits that are gathered.
    hit: u32,
}

pub struct Gatherer<'a> {
    pub batch: &'a Keys,
    pub hits: &'a Hits,
    pub layout: Layout,
    pub threads: usize,
    pub is_remote: bool,
}

/// One thread's part of the memory for copies.
#[derive(Default)]
struct Slab<'a> {
    offset: usize,
    rest: &'a mut [u8],
}

/// What the threads of one gathering share.
struct Room<'a> {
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
        let threads = if self.is_remote { self.threads } else { self.threads.min(hits.len().div_ceil(16)) };
        let threads = threads.min(memory.len() / SLAB / 4).max(1);
        let by_file = self.sort(hits, threads);
        let mut parts = Vec::new();
        for (data, wants) in self.hits.files.iter().zip(&by_file) {
            let mut rest = wants.as_slice();
            while !rest.is_empty() {
                // A part is one request, or where those are cheap, enough work to be worth taking.
                let least = if self.is_remote {
                    1
                } else {
                    (hits.len() / threads / 8).clamp(1, 1024).min(rest.len())
                };
                let count = least - 1
                    + within_reach(&data.file, rest[least - 1..].iter().map(|want| want.block)).count();
                parts.extend(rest.split_off(..count).map(|wants| (data, wants)));
            }
        }
        let for_copies = memory.len() - hits.len() * (OVERHEAD - PREFIX);
        let slabs = Mutex::new(memory[..for_copies].chunks_mut(SLAB).enumerate());
        let room = Room { slabs, offsets: &offsets, used: 0.into(), left_out: too_many.len().into() };
        parallel::map_with(
            threads,
            &parts,
            <(BlockReader, Slab)>::default,
            |(reader, slab), &(data, wants)| damage(self.copy(data, wants, reader, slab, &room)).map(drop),
        )?;
        let (used, left_out) = (room.used.into_inner(), room.left_out.into_inner());
        Ok(Gathered { copies: memory, offsets, mean_length: used / hits.len().max(1), used, left_out })
    }

    /// The hits that are worth gathering, by file and then by block.
    fn sort(&self, hits: &[Hit], threads: usize) -> Vec<Vec<Want>> {
        let mut counts = vec![0; self.hits.files.len()];
        hits.iter().for_each(|hit| counts[hit.file as usize] += 1);
        let mut by_file: Vec<Vec<Want>> = counts.into_iter().map(Vec::with_capacity).collect();
        for (number, hit) in (0..).zip(hits) {
            by_file[hit.file as usize].push(Want { block: hit.block, key: hit.key, hit: number });
        }
        // With few keys or slow reads, only gathering makes the reads overlap.
        let gathers_all = self.is_remote || self.hits.keys.len() < self.threads;
        let unsorted = Mutex::new(by_file.iter_mut());
        parallel::on_threads(threads.min(hits.len().div_ceil(4096)), || {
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
        by_file
    }

    fn copy<'f, 'm>(
        &self,
        data: &'f DataFile,
        mut wants: &[Want],
        reader: &mut BlockReader<'f>,
        slab: &mut Slab<'m>,
        room: &Room<'m>,
    ) -> Result<()> {
        let (mut used, mut sorted) = (0, Vec::new());
        'blocks: while let Some(same_block) = wants.chunk_by(|one, next| one.block == next.block).next() {
            let (place, later) = (same_block[0].block, &wants[same_block.len()..]);
            if !slab.make_room(1, room) {
                break;
            }
            later.iter().take(same_block.len()).for_each(|want| self.batch.prefetch(want.key as usize));
            let (block, codec) = reader.read(data, place, later.iter().map(|want| want.block))?;
            // In the block's own order, one pass over it finds them all.
            sorted.clear();
            sorted.extend(same_block.iter().map(|want| {
                let key = self.batch.get(want.key as usize);
                (self.layout.place(key).fingerprint, key, want.hit)
            }));
            sorted.sort_unstable();
            let mut from = 0;
            for &(_, key, hit) in &sorted {
                let found =
                    records::find(block, &mut from, key).map_err(data.file.damaged_at(place.offset()))?;
                let size = PREFIX + found.len();
                let Some(copy) =
                    slab.make_room(size, room).then(|| slab.rest.split_off_mut(..size)).flatten()
                else {
                    break 'blocks;
                };
                let prefix = [found.len() as u32, (found.start as u32) << 2 | codec as u32];
                copy[..PREFIX].copy_from_slice(bytemuck::bytes_of(&prefix));
                copy[PREFIX..].copy_from_slice(&block[found]);
                room.offsets[hit as usize].store((slab.offset + PREFIX) as u64, Relaxed);
                (slab.offset, used) = (slab.offset + size, used + size);
            }
            wants = later;
        }
        room.used.fetch_add(used, Relaxed);
        room.left_out.fetch_add(wants.len(), Relaxed);
        Ok(())
    }
}

impl<'m> Slab<'m> {
    #[inline]
    fn make_room(&mut self, size: usize, room: &Room<'m>) -> bool {
        if self.rest.len() < size {
            let next = lock(&room.slabs).next();
            *self = next.map(|(number, rest)| Self { offset: number * SLAB, rest }).unwrap_or_default();
        }
        self.rest.len() >= size
    }
}
