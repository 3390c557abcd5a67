//! Cutting sorted records into blocks, a piece of a run at a time.

use std::ops::Range;

use memmap2::MmapMut;

use crate::error::{Error, Result};
use crate::format::block::{self, LARGEST_BLOCK, RunId};
use crate::format::codec::{Compression, Compressor};
use crate::format::commit::{Commit, Totals};
use crate::format::index::{BlockRef, Entry, Extent, LARGEST_FILE};
use crate::format::records::{self, Stored};
use crate::format::seal::Seal;
use crate::storage::ALIGNMENT;
use crate::store::memory;

/// A piece is written when it and its entries reach this size.
const PIECE: usize = 2 << 20;

/// How blocks are made.
#[derive(Clone, Copy)]
pub struct Blocking {
    pub compression: Compression,
    pub block_size: usize,
}

/// For records that do not compress, where a larger block would save nothing.
const SMALL_BLOCK: usize = 4 << 10;

impl Blocking {
    pub fn of(commit: &Commit) -> Self {
        Self { compression: commit.compression, block_size: commit.block_size() }
    }

    /// Scratch data is read once and in order.
    pub fn for_scratch() -> Self {
        Self { compression: Compression::Lz4, block_size: 32 << 10 }
    }
}

/// Blocks that are ready to be written.
pub struct Piece<'a> {
    pub bytes: &'a [u8],
    /// The same, with zeros up to a multiple of [`ALIGNMENT`].
    pub padded: &'a [u8],
    pub extent: Extent,
    /// Sorted by fingerprint within each bucket.
    pub entries: &'a [Entry],
    pub blocks: &'a [BlockRef],
    pub totals: Totals,
}

pub struct RunWriter {
    compressor: Compressor,
    usual_block_size: usize,
    block_size: usize,
    run: RunId,
    buffer: MmapMut,
    length: usize,
    /// Where the records of the open block lie; empty if there is none.
    block: Range<usize>,
    /// Where its last key lies.
    key: Range<usize>,
    fingerprints: Vec<u32>,
    blocks: Vec<BlockRef>,
    entries: Vec<Entry>,
    largest: usize,
    totals: Totals,
}

impl RunWriter {
    pub fn new(blocking: Blocking) -> Result<Self> {
        Ok(Self {
            compressor: Compressor::new(blocking.compression),
            usual_block_size: blocking.block_size,
            block_size: blocking.block_size,
            run: RunId::default(),
            buffer: memory::pages(PIECE + 2 * LARGEST_BLOCK + ALIGNMENT)?,
            length: 0,
            block: 0..0,
            key: 0..0,
            fingerprints: Vec::new(),
            blocks: Vec::new(),
            entries: Vec::new(),
            largest: 0,
            totals: Totals::default(),
        })
    }

    /// Starts the next piece, dropping what is left of the last.
    pub fn start(&mut self, run: RunId) {
        (self.run, self.length, self.block, self.largest, self.totals) = (run, 0, 0..0, 0, Totals::default());
        self.fingerprints.clear();
        self.blocks.clear();
        self.entries.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0 && self.block.is_empty()
    }

    pub fn has_given_up_compressing(&self) -> bool {
        self.compressor.has_given_up()
    }

    /// No more may be pushed until the piece has been taken.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.length + size_of_val(&*self.entries) >= PIECE
    }

    #[inline(always)]
    pub fn push(&mut self, fingerprint: u32, stored: &Stored<'_>) {
        let mut key = stored.record.head.key;
        if self.block.is_empty() || self.block.len() + key.len() + stored.body.len() >= self.block_size {
            self.close_block();
            let start = self.length + self.run.header_length();
            self.block = start..start;
        }
        if self.fingerprints.last() != Some(&fingerprint) {
            self.fingerprints.push(fingerprint);
        } else if self.buffer[self.key.clone()] == *key {
            key = &[];
        }
        self.block.end += records::copy(key, stored.body, &mut self.buffer[self.block.end..]);
        if !key.is_empty() {
            let end = self.block.end - stored.body.len();
            self.key = end - key.len()..end;
        }
        self.totals.count(&stored.record);
    }

    /// Finishes the open block, if any, and returns the length of the piece.
    pub fn close_block(&mut self) -> usize {
        if !self.block.is_empty() {
            let length =
                block::finish(&mut self.buffer[self.length..self.block.end], self.run, &mut self.compressor);
            let block = self.blocks.len() as u32;
            self.entries
                .extend(self.fingerprints.drain(..).map(|fingerprint| Entry::new(fingerprint, block)));
            self.blocks.push(BlockRef::new(self.length as u64, length));
            self.largest = self.largest.max(self.block.len());
            self.length += length;
            // Where nothing shrinks, a large block only slows lookups.
            self.block_size =
                if self.compressor.has_given_up() { SMALL_BLOCK } else { self.usual_block_size };
            self.block = 0..0;
        }
        self.length
    }

    /// Ties the piece to the place where it will lie, hands it to `write`, and starts the next.
    pub fn take<T>(
        &mut self,
        seal: &Seal,
        offset: u64,
        write: impl FnOnce(Piece<'_>) -> Result<T>,
    ) -> Result<T> {
        let length = self.close_block();
        if offset + length as u64 >= LARGEST_FILE {
            return Err(Error::Refused(
                "a data file would pass 16 TiB; spread the store with `blobpack compact --buckets N`".into(),
            ));
        }
        for block in &mut self.blocks {
            let start = block.offset();
            block::bind(&mut self.buffer[start as usize..], seal, offset + start);
            *block = BlockRef::new(offset + start, block.length());
        }
        let padded = &mut self.buffer[..length.next_multiple_of(ALIGNMENT)];
        padded[length..].fill(0);
        let extent = Extent { run: self.run, largest: self.largest as u32, offset, length: length as u64 };
        let written = write(Piece {
            bytes: &padded[..length],
            padded,
            extent,
            entries: &self.entries,
            blocks: &self.blocks,
            totals: self.totals,
        });
        self.start(self.run);
        written
    }
}
