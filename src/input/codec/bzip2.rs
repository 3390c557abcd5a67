//! bzip2 streams.

use std::io::{self, BufRead};

use bzip2::{Decompress, Status};

use super::member::Decompressor;
use crate::input::fault::{ends_early, invalid};

/// The library cannot reset its state, so each member gets a new one. It is `None` between members.
pub struct Bzip2(Option<Decompress>);

impl Bzip2 {
    pub fn new() -> Self {
        Self(None)
    }
}

/// Text can start with `BZh` too, so the magic bytes of a block, or of the stream's end, must follow.
pub fn is_start(head: &[u8]) -> bool {
    matches!(head, [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
        if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P\x90"))
}

impl Decompressor for Bzip2 {
    fn start(&mut self, _: &mut dyn BufRead) -> io::Result<()> {
        self.0 = Some(Decompress::new(false));
        Ok(())
    }

    fn decode(&mut self, from: &mut dyn BufRead, into: &mut [u8]) -> io::Result<usize> {
        while let Some(state) = &mut self.0 {
            let (read_before, written_before) = (state.total_in(), state.total_out());
            let status = state.decompress(from.fill_buf()?, into);
            let (read, written) = (state.total_in() - read_before, state.total_out() - written_before);
            from.consume(read as usize);
            match status.map_err(|_| invalid("invalid data or wrong checksum"))? {
                Status::StreamEnd => self.0 = None,
                _ if read + written == 0 => return Err(ends_early()),
                _ => {}
            }
            if written > 0 {
                return Ok(written as usize);
            }
        }
        Ok(0)
    }
}
