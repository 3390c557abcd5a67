//! Cutting sorted records into blocks, a piece of a run at a time.
//!
//! A key's records stay in one block if they fit in one. If not, they get blocks of their own,
//! which the index describes as spans. So a reader need never read a neighbour to count them.

use std::ops::Range;

use memmap2::MmapMut;

use crate::error::{Refusal, Result};
use crate::format::block::{self, LARGEST_BLOCK, RunId};
use crate::format::codec::Compression;
use crate::format::commit::{Commit, Totals};
use crate::format::compress::Compressor;
use crate::format::index::{self, BlockRef, Extent, IndexEntry, LARGEST_FILE};
use crate::format::records::{self, Stored};
use crate::format::seal::Seal;
use crate::format::span::Span;
use crate::storage::ALIGNMENT;
use crate::store::memory;

/// A piece is written when it and its entries reach this size.
const PIECE: usize = 2 << 20;
/// The least size of the blocks of a key that has outgrown one.
const LONG_KEY_BLOCK: usize = 32 << 10;

/// How blocks are made.
#[derive(Clone, Copy)]
pub struct Blocking {
    pub compression: Compression,
    pub block_size: usize,
    pub tries_columns: bool,
}

/// For records that do not compress, where a larger block would save nothing.
const SMALL_BLOCK: usize = 4 << 10;

impl Blocking {
    pub fn of(commit: &Commit) -> Self {
        Self { compression: commit.compression, block_size: commit.block_size(), tries_columns: false }
    }

    /// Scratch data is read once and in order.
    pub fn for_scratch() -> Self {
        Self { compression: Compression::Lz4, block_size: 32 << 10, tries_columns: false }
    }
}

/// Blocks that are ready to be written.
pub struct Piece<'a> {
    pub bytes: &'a [u8],
    /// The same, with zeros up to a multiple of [`ALIGNMENT`].
    pub padded: &'a [u8],
    pub extent: Extent,
    /// Sorted by fingerprint within each bucket.
    pub entries: &'a [IndexEntry],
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
    /// The length that they must stay below; 0 if the block takes no more.
    limit: usize,
    /// Where its last key lies, and where that key's records start.
    key: Range<usize>,
    group_start: usize,
    fingerprints: Vec<u32>,
    /// How many of those the block had before its last key.
    fingerprints_before: usize,
    /// The last key, if it has outgrown a block.
    long_key: Vec<u8>,
    carried: Vec<u8>,
    /// The span that the last block belongs to, with its fingerprint and offset.
    span: Option<(Span, u32, usize)>,
    block_starts: Vec<usize>,
    /// The table of blocks.
    blocks: Vec<BlockRef>,
    entries: Vec<IndexEntry>,
    largest: usize,
    totals: Totals,
}

impl RunWriter {
    pub fn new(blocking: Blocking) -> Result<Self> {
        Ok(Self {
            compressor: Compressor::new(blocking.compression, blocking.tries_columns),
            usual_block_size: blocking.block_size,
            block_size: blocking.block_size,
            run: RunId::default(),
            buffer: memory::pages(PIECE + 4 * LARGEST_BLOCK + ALIGNMENT)?,
            length: 0,
            block: 0..0,
            limit: 0,
            key: 0..0,
            group_start: 0,
            fingerprints: Vec::new(),
            fingerprints_before: 0,
            long_key: Vec::new(),
            carried: Vec::new(),
            span: None,
            block_starts: Vec::new(),
            blocks: Vec::new(),
            entries: Vec::new(),
            largest: 0,
            totals: Totals::default(),
        })
    }

    /// Starts the next piece, dropping what is left of the last.
    pub fn start(&mut self, run: RunId) {
        (self.run, self.length, self.block, self.largest, self.totals) = (run, 0, 0..0, 0, Totals::default());
        (self.limit, self.span) = (0, None);
        self.fingerprints.clear();
        self.block_starts.clear();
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
        let key = stored.record.head.key;
        let mut repeats =
            self.fingerprints.last() == Some(&fingerprint) && self.buffer[self.key.clone()] == *key;
        if self.block.len() + key.len() + stored.body.len() >= self.limit
            || stored.record.chunk.is_some()
            || !(repeats || self.long_key.is_empty())
        {
            repeats = self.change_block(fingerprint, stored, repeats);
        }
        let start = self.block.end;
        self.block.end +=
            records::copy(if repeats { &[] } else { key }, stored.body, &mut self.buffer[start..]);
        if !repeats {
            let end = self.block.end - stored.body.len();
            (self.key, self.group_start) = (end - key.len()..end, start);
            self.fingerprints_before = self.fingerprints.len();
            if self.fingerprints.last() != Some(&fingerprint) {
                self.fingerprints.push(fingerprint);
            }
        }
        self.totals.count(&stored.record);
    }

    /// Opens a block for a record, and says whether that block holds its key already.
    fn change_block(&mut self, fingerprint: u32, stored: &Stored<'_>, repeats: bool) -> bool {
        let key = stored.record.head.key;
        let size = if stored.record.chunk.is_some() { LARGEST_BLOCK } else { key.len() + stored.body.len() };
        if repeats && self.group_start > self.block.start {
            self.carry_over(fingerprint);
            if self.block.len() + size < self.limit {
                return true;
            }
        }
        if repeats {
            key.clone_into(&mut self.long_key);
        } else if self.long_key != key {
            self.long_key.clear();
        }
        self.open_block();
        if size >= self.block_size || stored.record.chunk.is_some() {
            self.limit = 0;
        } else if !self.long_key.is_empty() {
            // No other key's lookup has to read these, and fewer blocks make a shorter summary.
            self.limit = self.limit.max(LONG_KEY_BLOCK);
        }
        false
    }

    /// Moves the last key's records to a new block.
    fn carry_over(&mut self, fingerprint: u32) {
        self.buffer[self.group_start..self.block.end].clone_into(&mut self.carried);
        let key = self.key.start - self.group_start..self.key.end - self.group_start;
        self.block.end = self.group_start;
        self.fingerprints.truncate(self.fingerprints_before);
        self.open_block();
        let start = self.block.start;
        self.block.end += self.carried.len();
        self.buffer[self.block.clone()].copy_from_slice(&self.carried);
        (self.key, self.group_start) = (start + key.start..start + key.end, start);
        self.fingerprints.push(fingerprint);
    }

    fn open_block(&mut self) {
        let start = self.close_block() + self.run.header_length();
        (self.block, self.limit) = (start..start, self.block_size);
    }

    /// Finishes the open block, if any, and returns the length of the piece.
    pub fn close_block(&mut self) -> usize {
        if self.block.is_empty() {
            return self.length;
        }
        let span =
            if self.fingerprints.len() == 1 { Span::of(&self.buffer[self.block.clone()]) } else { None };
        let (length, codec) =
            block::finish(&mut self.buffer[self.length..self.block.end], self.run, &mut self.compressor);
        match span.map(|span| span.stored(length, codec)) {
            Some(span) if self.span.as_mut().is_some_and(|(open, ..)| open.take_in(&span)) => {}
            Some(span) => {
                self.close_span();
                self.span = Some((span, self.fingerprints[0], self.length));
            }
            None => {
                self.close_span();
                let block = self.blocks.len() as u32;
                self.entries
                    .extend(self.fingerprints.iter().map(|&fingerprint| IndexEntry::new(fingerprint, block)));
                self.blocks.push(BlockRef::new(self.length as u64, length));
            }
        }
        self.fingerprints.clear();
        self.block_starts.push(self.length);
        self.largest = self.largest.max(self.block.len());
        self.length += length;
        // Where nothing shrinks, a large block only slows lookups.
        let most = if self.compressor.has_given_up() { SMALL_BLOCK } else { usize::MAX };
        self.block_size = self.usual_block_size.min(most);
        (self.block, self.limit) = (0..0, 0);
        self.length
    }

    fn close_span(&mut self) {
        if let Some((span, fingerprint, offset)) = self.span.take() {
            self.entries.push(IndexEntry::new(fingerprint, self.blocks.len() as u32));
            index::push_summary(&mut self.blocks, offset as u64, span.summary());
        }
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
            return Err(Refusal::DataFileFull.into());
        }
        self.close_span();
        for &start in &self.block_starts {
            block::bind(&mut self.buffer[start..], seal, offset + start as u64);
        }
        let mut at = 0;
        while let Some(word) = self.blocks.get_mut(at) {
            *word = word.moved_by(offset);
            at += word.words();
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
