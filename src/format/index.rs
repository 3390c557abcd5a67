//! The sidecar index: which blocks hold which keys, and where the runs lie.
//!
//! ```text
//! header | page ... | checksum u32, extent ...
//! page:   checksum u32 | up to 341 entries
//! entry:  fingerprint u32 | offset << 20 | length, as u64
//! extent: commit u32 | task u32 | sequence u32 | largest block u32 | offset u64 | length u64
//! ```
//!
//! Entries are sorted by fingerprint and then in input order.

use serde::{Deserialize, Serialize};

use super::block::{LARGEST_BLOCK, RunId};
use super::seal::{CHECKSUM, Seal};

pub const ENTRY: usize = 12;
pub const PAGE: usize = 4096;
pub const PAGE_ENTRIES: usize = (PAGE - CHECKSUM) / ENTRY;
pub const EXTENT: usize = 32;

const LENGTH_BITS: u32 = 20;
const _: () = assert!(LARGEST_BLOCK < 1 << LENGTH_BITS);

/// No data file grows past this: 16 TiB.
pub const LARGEST_FILE: u64 = 1 << (64 - LENGTH_BITS);

/// A block's offset and length in its data file. These sort by offset.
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
}

/// Says that a block holds a key with this fingerprint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Entry {
    fingerprint: [u8; 4],
    block: [u8; 8],
}

impl Entry {
    #[inline]
    pub fn new(fingerprint: u32, block: BlockRef) -> Self {
        Self { fingerprint: fingerprint.to_le_bytes(), block: block.0.to_le_bytes() }
    }

    #[inline]
    pub fn fingerprint(&self) -> u32 {
        u32::from_le_bytes(self.fingerprint)
    }

    #[inline]
    pub fn block(&self) -> BlockRef {
        BlockRef(u64::from_le_bytes(self.block))
    }
}

/// The length of the pages that hold so many entries.
pub fn pages_length(entries: u64) -> u64 {
    let checksums = entries.div_ceil(PAGE_ENTRIES as u64) * CHECKSUM as u64;
    entries.saturating_mul(ENTRY as u64).saturating_add(checksums)
}

/// Adds pages to `out`, for writing at `offset`.
pub fn encode_pages(entries: &[Entry], seal: &Seal, offset: u64, out: &mut Vec<u8>) {
    for (page, offset) in entries.chunks(PAGE_ENTRIES).zip((offset..).step_by(PAGE)) {
        seal.wrap(offset, bytemuck::cast_slice(page), out);
    }
}

/// The entries in the body of a page.
pub fn entries(body: &[u8]) -> &[Entry] {
    bytemuck::try_cast_slice(body).unwrap_or_default()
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

    /// Adds this to `extents`, joined to the last if it carries on from there.
    pub fn join(self, extents: &mut Vec<Self>) {
        match extents.last_mut() {
            Some(last) if last.run == self.run && last.end() == self.offset => {
                last.length += self.length;
                last.largest = last.largest.max(self.largest);
            }
            _ => extents.push(self),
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
