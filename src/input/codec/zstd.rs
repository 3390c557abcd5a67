//! Zstandard frames.

use std::io::{self, BufRead};

use zstd::stream::raw::{DParameter, Decoder, Operation};

use super::{Codec, window_too_large};
use crate::input::reading::ends_early;

pub struct Zstd {
    decoder: Decoder<'static>,
    is_done: bool,
}

impl Zstd {
    pub fn new(window: usize) -> io::Result<Self> {
        let mut decoder = Decoder::new()?;
        decoder.set_parameter(DParameter::WindowLogMax(window.ilog2().min(31)))?;
        Ok(Self { decoder, is_done: false })
    }
}

impl Codec for Zstd {
    fn start(&mut self, _: &mut dyn BufRead) -> io::Result<()> {
        self.is_done = false;
        self.decoder.reinit()
    }

    fn decode(&mut self, from: &mut dyn BufRead, into: &mut [u8]) -> io::Result<usize> {
        while !self.is_done {
            let step = self.decoder.run_on_buffers(from.fill_buf()?, into).map_err(|error| {
                // The library's errors differ only in their text.
                if error.to_string().contains("too much memory") { window_too_large("zstd") } else { error }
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
}
