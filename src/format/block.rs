//! The block: a few records that are compressed, checked and read together.
//!
//! ```text
//! checksum u32 | 0xB0 + form | stored length u24 | plain length u24 | run id: 3 varints | stored bytes
//! ```
//!
//! With its marker, its position-bound checksum and its run id, a block can be found and put in
//! its place again when all that lies before it is lost.

use serde::{Deserialize, Serialize};

use super::codec::Codec;
use super::compress::{BlockDecompressor, BlockForm, Compressor, room};
use super::records::LARGEST_RECORD;
use super::seal::{CHECKSUM, Seal};
use super::{Malformed, varint};

const MARKER: u8 = 0xB0;
const FIXED: usize = CHECKSUM + 7;
pub const LARGEST_HEADER: usize = FIXED + 3 * 5;
pub const LARGEST_BLOCK: usize = LARGEST_HEADER + LARGEST_RECORD;

const NO_BLOCK: Malformed = Malformed("a block's header is not valid");
/// A copy of the store that has gone its own way may have another sound block at the same offset.
pub const FOREIGN_BLOCK: Malformed = Malformed("a block is not the one that was indexed");

/// Runs that are sorted by this are in input order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunId {
    pub commit: u32,
    /// The position of the task's first input.
    pub task: u32,
    pub sequence: u32,
}

impl RunId {
    /// The length of the header of this run's blocks.
    pub fn header_length(&self) -> usize {
        let length = |number: u32| (number | 1).ilog2() as usize / 7 + 1;
        FIXED + length(self.commit) + length(self.task) + length(self.sequence)
    }
}

/// Turns room for a header, followed by records, into a block, and returns its length and codec.
/// The checksum is not complete until [`bind`].
pub fn finish(bytes: &mut [u8], run: RunId, compressor: &mut Compressor) -> (usize, Codec) {
    let (header, records) = bytes.split_at_mut(run.header_length());
    let (form, stored) = compressor.shrink(records);
    let (fixed, mut id) = header.split_at_mut(FIXED);
    let fields = u64::from(MARKER + form.number()) | (stored as u64) << 8 | (records.len() as u64) << 32;
    fixed.split_at_mut(CHECKSUM).1.copy_from_slice(&fields.to_le_bytes()[..7]);
    [run.commit, run.task, run.sequence].into_iter().for_each(|number| varint::put(&mut id, number.into()));
    let length = header.len() + stored;
    let (checksum, body) = bytes.split_at_mut(length).0.split_at_mut(CHECKSUM);
    checksum.copy_from_slice(&crc32fast::hash(body).to_le_bytes());
    (length, form.codec())
}

/// Ties a finished block to its file and offset.
pub fn bind(block: &mut [u8], seal: &Seal, offset: u64) {
    if let Some(checksum) = block.first_chunk_mut() {
        *checksum = seal.bind(u32::from_le_bytes(*checksum), offset);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub codec: Codec,
    form: BlockForm,
    pub run: RunId,
    /// Of the whole block.
    pub length: usize,
    pub stored: usize,
    pub plain: usize,
}

impl Header {
    /// Reads a header, which is not to be trusted until [`open`] has checked the block.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let (&[_, _, _, _, marker, s0, s1, s2, p0, p1, p2], mut rest) =
            bytes.split_first_chunk().ok_or(NO_BLOCK)?;
        let form = *BlockForm::ALL.get(usize::from(marker.wrapping_sub(MARKER))).ok_or(NO_BLOCK)?;
        let codec = form.codec();
        let stored = u32::from_le_bytes([s0, s1, s2, 0]) as usize;
        let plain = u32::from_le_bytes([p0, p1, p2, 0]) as usize;
        if stored == 0
            || stored > plain
            || plain > LARGEST_RECORD
            || (codec == Codec::None && stored != plain)
        {
            return Err(NO_BLOCK);
        }
        let mut number = || varint::take(&mut rest).and_then(|number| number.try_into().ok()).ok_or(NO_BLOCK);
        let run = RunId { commit: number()?, task: number()?, sequence: number()? };
        Ok(Self { codec, form, run, length: bytes.len() - rest.len() + stored, stored, plain })
    }

    /// The records of an opened block, given the same `bytes` and `plain` as [`open`].
    #[inline]
    pub fn records<'a>(&self, bytes: &'a [u8], plain: &'a [u8]) -> &'a [u8] {
        let records = match self.codec {
            Codec::None => bytes.get(self.length - self.stored..self.length),
            _ => plain.get(..self.plain),
        };
        records.unwrap_or_default()
    }
}

/// Checks the block at the front of `bytes`, and decompresses it into `plain` if need be.
pub fn open(
    bytes: &[u8],
    seal: &Seal,
    offset: u64,
    crc: impl FnOnce(&[u8]) -> u32,
    decompressor: &mut BlockDecompressor,
    plain: &mut Vec<u8>,
) -> Result<Header, Malformed> {
    let header = Header::parse(bytes)?;
    let block = bytes.get(..header.length).ok_or(Malformed("a block is cut short"))?;
    seal.open_with(offset, block, crc)?;
    if header.codec != Codec::None {
        let packed = block.split_at(header.length - header.stored).1;
        decompressor.expand(header.form, packed, room(plain, header.plain))?;
    }
    Ok(header)
}
