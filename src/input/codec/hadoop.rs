//! Hadoop's framing of raw Snappy and LZ4. It has no magic and no checksum.
//!
//! ```text
//! block = decoded size: i32, chunk...     as many chunks as add up to that size
//! chunk = length: i32, compressed bytes
//! ```

use std::io::{self, BufRead, Read};
use std::ops::Range;

use super::member::Decompressor;
use crate::format::compress::room;
use crate::input::fault::invalid;
use crate::input::stream::{append_exactly, read_array};

/// A chunk is at most the writer's buffer, which is 256 KiB unless configured otherwise.
const LARGEST_CHUNK: usize = 64 << 20;

/// Decodes a chunk into the start of the buffer, to at most the given size, and gives its size.
type DecodeChunk = fn(&[u8], usize, &mut Vec<u8>) -> io::Result<usize>;

pub struct HadoopBlocks {
    expand: DecodeChunk,
    left_in_block: usize,
    chunk: Vec<u8>,
    decoded: Vec<u8>,
    pending: Range<usize>,
}

/// Whether `head` could start a block. Text cannot: read as a size or a chunk's length, its bytes give far
/// too large a number.
pub fn is_start(head: &[u8]) -> bool {
    matches!(head, [0..=4, ..] | [..=0x7f, _, _, _, 0..=4, ..])
}

impl HadoopBlocks {
    pub fn snappy() -> Self {
        Self::new(|chunk, most, into| {
            let size = snap::raw::decompress_len(chunk).map_err(|_| invalid("invalid chunk"))?;
            let room = room(into, size.min(most));
            snap::raw::Decoder::new().decompress(chunk, room).map_err(|_| invalid("invalid chunk"))
        })
    }

    pub fn lz4() -> Self {
        Self::new(|chunk, most, into| {
            lz4_flex::block::decompress_into(chunk, room(into, most)).map_err(|_| invalid("invalid chunk"))
        })
    }

    fn new(expand: DecodeChunk) -> Self {
        Self { expand, left_in_block: 0, chunk: Vec::new(), decoded: Vec::new(), pending: 0..0 }
    }

    fn decode_chunk(&mut self, from: &mut dyn BufRead) -> io::Result<()> {
        let length = read_size(from)?;
        if length > LARGEST_CHUNK {
            return Err(invalid("impossible chunk length"));
        }
        self.chunk.clear();
        append_exactly(from, length as u64, &mut self.chunk)?;
        // Neither codec can expand a byte to more than 255.
        let most = self.left_in_block.min(LARGEST_CHUNK).min(length.saturating_mul(255));
        self.pending = 0..(self.expand)(&self.chunk, most, &mut self.decoded)?;
        self.left_in_block -= self.pending.len();
        Ok(())
    }
}

impl Decompressor for HadoopBlocks {
    fn start(&mut self, _: &mut dyn BufRead) -> io::Result<()> {
        (self.left_in_block, self.pending) = (0, 0..0);
        Ok(())
    }

    /// All blocks count as one member, since a block starts with zeros that look like padding.
    fn decode(&mut self, from: &mut dyn BufRead, into: &mut [u8]) -> io::Result<usize> {
        while self.pending.is_empty() {
            if self.left_in_block > 0 {
                self.decode_chunk(from)?;
            } else if from.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.left_in_block = read_size(from)?;
            }
        }
        let count = self.decoded.get(self.pending.clone()).unwrap_or_default().read(into)?;
        self.pending.start += count;
        Ok(count)
    }
}

fn read_size(from: &mut dyn BufRead) -> io::Result<usize> {
    i32::from_be_bytes(read_array(from)?).try_into().map_err(|_| invalid("negative size"))
}
