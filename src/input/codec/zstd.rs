//! Zstandard frames, with the dictionary that a `.warc.zst` file brings in a skippable frame.

use std::io::{self, BufRead, Read};

use zstd::stream::raw::{DParameter, Decoder, Operation};

use super::member::{Decompressor, window_too_large};
use crate::input::fault::{Fault, ends_early, invalid};
use crate::input::stream::{append_exactly, read_array};

const FRAME: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const DICTIONARY_FRAME: [u8; 4] = [0x5d, 0x2a, 0x4d, 0x18];
const DICTIONARY: [u8; 4] = [0x37, 0xa4, 0x30, 0xec];

/// Far more than the 8 MiB that the WARC specification asks readers to allow.
const LARGEST_DICTIONARY: u64 = 128 << 20;

pub struct Zstd {
    decoder: Decoder<'static>,
    window: usize,
    has_dictionary: bool,
    is_done: bool,
}

impl Zstd {
    pub fn new(window: usize) -> io::Result<Self> {
        Ok(Self { decoder: decoder(window, &[])?, window, has_dictionary: false, is_done: false })
    }

    /// Reads the rest of a dictionary frame. It is ignored if it holds no dictionary, since other programs
    /// may use the same frame type.
    fn read_dictionary(&mut self, from: &mut dyn BufRead) -> io::Result<()> {
        let size = u32::from_le_bytes(read_array(from)?).into();
        if size > LARGEST_DICTIONARY {
            return Err(invalid("impossible dictionary size"));
        }
        let mut dictionary = Vec::new();
        append_exactly(from, size, &mut dictionary)?;
        if dictionary.starts_with(&FRAME) {
            let frame = std::mem::take(&mut dictionary);
            zstd::Decoder::with_buffer(&frame[..])?.take(LARGEST_DICTIONARY).read_to_end(&mut dictionary)?;
        }
        if dictionary.starts_with(&DICTIONARY) {
            (self.decoder, self.has_dictionary) = (decoder(self.window, &dictionary)?, true);
        }
        Ok(())
    }
}

fn decoder(window: usize, dictionary: &[u8]) -> io::Result<Decoder<'static>> {
    let mut decoder = Decoder::with_dictionary(dictionary)?;
    decoder.set_parameter(DParameter::WindowLogMax(window.ilog2().min(31)))?;
    Ok(decoder)
}

impl Decompressor for Zstd {
    fn start(&mut self, from: &mut dyn BufRead) -> io::Result<()> {
        let magic = read_array(from)?;
        self.is_done = magic == DICTIONARY_FRAME;
        if self.is_done {
            return self.read_dictionary(from);
        }
        self.decoder.reinit()?;
        self.decoder.run_on_buffers(&magic, &mut []).map(drop)
    }

    fn decode(&mut self, from: &mut dyn BufRead, into: &mut [u8]) -> io::Result<usize> {
        while !self.is_done {
            // The library's errors differ only in their text.
            let step = self.decoder.run_on_buffers(from.fill_buf()?, into).map_err(|error| {
                match error.to_string() {
                    text if text.contains("too much memory") => window_too_large("zstd"),
                    text if text.contains("Dictionary mismatch") => {
                        let detail =
                            "it needs a zstd dictionary that it does not hold; decompress it with zstd -d -D";
                        Fault::wrong_format(detail).into()
                    }
                    _ => error,
                }
            })?;
            from.consume(step.bytes_read);
            self.is_done = step.remaining == 0;
            if step.bytes_written > 0 {
                return Ok(step.bytes_written);
            }
            if step.bytes_read == 0 && !self.is_done {
                return Err(ends_early());
            }
        }
        Ok(0)
    }

    fn is_reusable(&self) -> bool {
        !self.has_dictionary
    }
}
