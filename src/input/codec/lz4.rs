//! LZ4 frames. The library's decoder owns its reader, so it is fed through a queue, a block at a time.

use std::io::{self, BufRead, Cursor, Read};
use std::ops::Range;

use lz4_flex::frame::FrameDecoder;

use super::member::Decompressor;
use crate::format::compress::room;
use crate::input::fault::{ends_early, invalid};
use crate::input::stream::{append_exactly, read_array};

const MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];
const HAS_DICTIONARY: u8 = 1;
const HAS_CONTENT_CHECKSUM: u8 = 4;
const HAS_CONTENT_SIZE: u8 = 8;
const HAS_BLOCK_CHECKSUMS: u8 = 16;
const IS_STORED: u32 = 1 << 31;
const LARGEST_BLOCK: u32 = 4 << 20;

pub struct Lz4 {
    decoder: FrameDecoder<Cursor<Vec<u8>>>,
    flags: u8,
    /// Decoded bytes that the decoder still holds.
    pending: usize,
    is_done: bool,
}

impl Lz4 {
    pub fn new() -> Self {
        Self { decoder: FrameDecoder::new(Cursor::default()), flags: 0, pending: 0, is_done: false }
    }

    fn bytes_if(&self, flag: u8, count: u64) -> u64 {
        if self.flags & flag == 0 { 0 } else { count }
    }

    fn decode_block(&mut self, from: &mut dyn BufRead) -> io::Result<()> {
        let word = read_array(from)?;
        self.is_done = word == [0; 4];
        let length = match u32::from_le_bytes(word) & !IS_STORED {
            _ if self.is_done => self.bytes_if(HAS_CONTENT_CHECKSUM, 4),
            size @ ..=LARGEST_BLOCK => u64::from(size) + self.bytes_if(HAS_BLOCK_CHECKSUMS, 4),
            _ => return Err(invalid("impossible block size")),
        };
        let queue = self.decoder.get_mut().get_mut();
        queue.extend(word);
        append_exactly(from, length, queue)?;
        self.pending = self.decoder.fill_buf()?.len();
        let queue = self.decoder.get_mut();
        queue.get_mut().clear();
        queue.set_position(0);
        Ok(())
    }
}

impl Decompressor for Lz4 {
    fn start(&mut self, from: &mut dyn BufRead) -> io::Result<()> {
        *self = Self::new();
        match read_array(from)? {
            MAGIC => {
                [self.flags] = read_array(from)?;
                let rest = 2 + self.bytes_if(HAS_CONTENT_SIZE, 8) + self.bytes_if(HAS_DICTIONARY, 4);
                let queue = self.decoder.get_mut().get_mut();
                queue.extend(MAGIC.into_iter().chain([self.flags]));
                append_exactly(from, rest, queue)
            }
            [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                self.is_done = true;
                let skippable = u32::from_le_bytes(read_array(from)?).into();
                let skipped = io::copy(&mut from.take(skippable), &mut io::sink())?;
                if skipped == skippable { Ok(()) } else { Err(ends_early()) }
            }
            _ => Err(invalid("invalid header")),
        }
    }

    fn decode(&mut self, from: &mut dyn BufRead, into: &mut [u8]) -> io::Result<usize> {
        while self.pending == 0 {
            if self.is_done {
                return Ok(0);
            }
            self.decode_block(from)?;
        }
        let count = self.decoder.read(into)?;
        self.pending -= count;
        Ok(count)
    }
}

/// What `lz4 -l` writes: a magic, and blocks after their lengths. It has no end mark and no checksum.
#[derive(Default)]
pub struct LegacyLz4 {
    block: Vec<u8>,
    decoded: Vec<u8>,
    pending: Range<usize>,
}

impl LegacyLz4 {
    const MAGIC: usize = 0x184c_2102;
    const BLOCK: usize = 8 << 20;
}

impl Decompressor for LegacyLz4 {
    fn start(&mut self, _: &mut dyn BufRead) -> io::Result<()> {
        self.pending = 0..0;
        Ok(())
    }

    /// Joined files count as one member, since nothing marks the end of one.
    fn decode(&mut self, from: &mut dyn BufRead, into: &mut [u8]) -> io::Result<usize> {
        while self.pending.is_empty() {
            if from.fill_buf()?.is_empty() {
                return Ok(0);
            }
            match u32::from_le_bytes(read_array(from)?) as usize {
                Self::MAGIC => {}
                length if length > lz4_flex::block::get_maximum_output_size(Self::BLOCK) => {
                    return Err(invalid("impossible block size"));
                }
                length => {
                    self.block.clear();
                    append_exactly(from, length as u64, &mut self.block)?;
                    let room = room(&mut self.decoded, Self::BLOCK.min(255 * length));
                    let size = lz4_flex::block::decompress_into(&self.block, room);
                    self.pending = 0..size.map_err(|_| invalid("invalid block"))?;
                }
            }
        }
        let count = self.decoded.get(self.pending.clone()).unwrap_or_default().read(into)?;
        self.pending.start += count;
        Ok(count)
    }
}
