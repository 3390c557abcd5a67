//! Deflate in zlib's wrapping, as in Hadoop's `.deflate` files and its `DefaultCodec`.

use std::io::{self, BufRead};

use flate2::{Decompress, FlushDecompress, Status};

use super::member::Decompressor;
use crate::input::fault::{ends_early, invalid};

pub struct Zlib(Decompress);

impl Zlib {
    pub fn new() -> Self {
        Self(Decompress::new(true))
    }
}

/// The method is deflate, and the header is a multiple of 31.
pub fn is_start(head: &[u8]) -> bool {
    match *head {
        [method, flags, ..] => method & 0x8f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0,
        _ => head == [0x78],
    }
}

impl Decompressor for Zlib {
    fn start(&mut self, _: &mut dyn BufRead) -> io::Result<()> {
        self.0.reset(true);
        Ok(())
    }

    fn decode(&mut self, from: &mut dyn BufRead, into: &mut [u8]) -> io::Result<usize> {
        inflate(&mut self.0, from, into)
    }
}

/// Gives 0 at the end of the deflate stream.
pub fn inflate(state: &mut Decompress, from: &mut dyn BufRead, into: &mut [u8]) -> io::Result<usize> {
    loop {
        // If `from` fails, what can still be decoded is returned first. `from` repeats its error on the next
        // call.
        let (bytes, failure) =
            from.fill_buf().map_or_else(|error| (&[][..], Some(error)), |bytes| (bytes, None));
        let (read_before, written_before) = (state.total_in(), state.total_out());
        let status = state.decompress(bytes, into, FlushDecompress::None);
        let read = state.total_in().saturating_sub(read_before) as usize;
        let written = (state.total_out() - written_before) as usize;
        from.consume(read);
        match status {
            // The decoder repeats its error on the next call too.
            _ if written > 0 => return Ok(written),
            Ok(Status::StreamEnd) => return Ok(0),
            Ok(_) if read > 0 => {}
            Ok(_) => return Err(failure.unwrap_or_else(ends_early)),
            Err(error) => return Err(invalid(error.message().unwrap_or("invalid compressed data"))),
        }
    }
}
