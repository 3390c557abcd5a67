//! LZ4 frames. The library's decoder owns its reader, so it is fed through a queue, a block at a time.

use std::io::{self, BufRead, Cursor, Read};

use lz4_flex::frame::FrameDecoder;

use super::Codec;
use crate::input::reading::{ends_early, invalid};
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

impl Codec for Lz4 {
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
