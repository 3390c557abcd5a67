//! The sidecar index: which blocks hold which keys, and where the runs lie.
//!
//! ```text
//! header | pages of entries | pages of blocks | checksum u32, extent ...
//! page:   checksum u32 | up to 511 words of 64 bits
//! entry:  fingerprint << 32 | the number of a block's word
//! block:  offset << 20 | length
//!     or  offset << 20 | 1 << 19 | length of a summary, and then that summary, in words
//! extent: commit u32 | task u32 | sequence u32 | largest block u32 | offset u64 | length u64
//! ```
//!
//! Blocks are in input order and entries are sorted, so a key's entries are in input order too.
//! A summary stands for all blocks of a span.

use serde::{Deserialize, Serialize};

use super::block::{LARGEST_BLOCK, RunId};
use super::seal::{CHECKSUM, Seal};

/// An entry or a block as it is stored.
pub type Word = [u8; 8];

pub const PAGE_WORDS: usize = 511;
pub const PAGE: usize = CHECKSUM + PAGE_WORDS * size_of::<Word>();
pub const EXTENT: usize = 32;

const LENGTH_BITS: u32 = 20;
const SUMMARY: usize = 1 << (LENGTH_BITS - 1);
const _: () = assert!(LARGEST_BLOCK < SUMMARY);

/// No data file grows past this: 16 TiB.
pub const LARGEST_FILE: u64 = 1 << (64 - LENGTH_BITS);

/// A word of the table of blocks: as a rule, a block's offset and length in its data file. These sort by offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockRef(u64);

impl BlockRef {
    pub fn new(offset: u64, length: usize) -> Self {
        Self(offset << LENGTH_BITS | length as u64)
    }

    pub fn offset(self) -> u64 {
        self.0 >> LENGTH_BITS
    }

    pub fn length(self) -> usize {
        (self.0 & ((1 << LENGTH_BITS) - 1)) as usize
    }

    pub fn end(self) -> u64 {
        self.offset() + self.length() as u64
    }

    /// The word that leads a summary.
    pub fn summary(offset: u64, length: usize) -> Self {
        Self::new(offset, SUMMARY | length)
    }

    /// `None` for a block.
    pub fn summary_length(self) -> Option<usize> {
        self.length().checked_sub(SUMMARY)
    }

    /// How many words it takes in the table, with its summary.
    pub fn words(self) -> usize {
        1 + self.summary_length().unwrap_or(0).div_ceil(size_of::<Word>())
    }

    pub fn moved_by(self, distance: u64) -> Self {
        Self::new(self.offset() + distance, self.length())
    }
}

/// Adds the summary of the span at `offset` to a table of blocks.
pub fn push_summary(table: &mut Vec<BlockRef>, offset: u64, mut summary: Vec<u8>) {
    table.push(BlockRef::summary(offset, summary.len()));
    summary.resize(summary.len().next_multiple_of(size_of::<Word>()), 0);
    table.extend(summary.as_chunks().0.iter().map(|&word| BlockRef::from(word)));
}

/// Picks the entries of a sparse index from all those of one run. It keeps the first of each block,
/// and the last if the next block starts with the same fingerprint.
#[derive(Default)]
pub struct SparseFilter<B> {
    /// The entry before, and whether it was kept.
    last: Option<(u32, B, bool)>,
}

impl<B: Copy + PartialEq> SparseFilter<B> {
    #[inline]
    pub fn offer(&mut self, fingerprint: u32, block: B, mut keep: impl FnMut(u32, B)) {
        let is_first = self.last.is_none_or(|(_, last, _)| last != block);
        match self.last.replace((fingerprint, block, is_first)) {
            Some((last, before, false)) if is_first && last == fingerprint => keep(last, before),
            _ => {}
        }
        if is_first {
            keep(fingerprint, block);
        }
    }
}

/// Says that a block holds a key with this fingerprint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct IndexEntry(u64);

impl IndexEntry {
    pub fn new(fingerprint: u32, block: u32) -> Self {
        Self(u64::from(fingerprint) << 32 | u64::from(block))
    }

    pub fn fingerprint(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn block(self) -> u32 {
        self.0 as u32
    }

    /// The same entry where so many other blocks come first.
    pub fn counted_from(self, first_block: u32) -> Self {
        Self::new(self.fingerprint(), self.block().wrapping_add(first_block))
    }
}

macro_rules! stored_as_word {
    ($($type:ty),*) => {$(
        impl From<Word> for $type {
            fn from(word: Word) -> Self {
                Self(u64::from_le_bytes(word))
            }
        }

        impl From<$type> for Word {
            fn from(value: $type) -> Self {
                value.0.to_le_bytes()
            }
        }
    )*};
}

stored_as_word!(IndexEntry, BlockRef);

/// The length of the pages that hold so many words.
pub fn pages_length(words: u64) -> u64 {
    let checksums = words.div_ceil(PAGE_WORDS as u64) * CHECKSUM as u64;
    words.saturating_mul(size_of::<Word>() as u64).saturating_add(checksums)
}

/// Adds pages to `out`, for writing at `offset`.
pub fn encode_pages(words: &[impl Copy + Into<Word>], seal: &Seal, offset: u64, out: &mut Vec<u8>) {
    let mut body = Vec::<Word>::new();
    for (page, offset) in words.chunks(PAGE_WORDS).zip((offset..).step_by(PAGE)) {
        body.clear();
        body.extend(page.iter().map(|&word| word.into()));
        seal.wrap(offset, body.as_flattened(), out);
    }
}

/// Blocks of one run that lie end to end. A run is one or more of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub run: RunId,
    /// The plain length of its largest block, which tells a reader what memory it will need.
    pub largest: u32,
    pub offset: u64,
    pub length: u64,
}

impl Extent {
    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.length)
    }

    /// Grows by `next` if that carries on from here, and says whether it does.
    pub fn take_in(&mut self, next: Self) -> bool {
        let carries_on = self.run == next.run && self.end() == next.offset;
        if carries_on {
            self.length += next.length;
            self.largest = self.largest.max(next.largest);
        }
        carries_on
    }

    /// Adds this to `extents`, as a part of the last if it can be.
    pub fn join(self, extents: &mut Vec<Self>) {
        if !extents.last_mut().is_some_and(|last| last.take_in(self)) {
            extents.push(self);
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let RunId { commit, task, sequence } = self.run;
        out.extend([commit, task, sequence, self.largest].map(u32::to_le_bytes).as_flattened());
        out.extend([self.offset, self.length].map(u64::to_le_bytes).as_flattened());
    }

    pub fn decode(bytes: &[u8; EXTENT]) -> Self {
        let [narrow, wide]: [[u8; 16]; 2] = bytemuck::cast(*bytes);
        let [commit, task, sequence, largest] =
            bytemuck::cast::<_, [[u8; 4]; 4]>(narrow).map(u32::from_le_bytes);
        let [offset, length] = bytemuck::cast::<_, [[u8; 8]; 2]>(wide).map(u64::from_le_bytes);
        Self { run: RunId { commit, task, sequence }, largest, offset, length }
    }
}
