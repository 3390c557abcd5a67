//! gzip (RFC 1952), BGZF included. The header and the trailer are read here and not by flate2, so that one
//! inflate state serves all members and inputs, and so that each kind of damage has its own message.

use std::io::{self, BufRead};

use crc32fast::Hasher;
use flate2::Decompress;

use super::member::Decompressor;
use super::zlib;
use crate::input::fault::{ends_early, invalid};
use crate::input::stream::{append_exactly, read_array};

const HAS_HEADER_CRC: u8 = 2;
const HAS_EXTRA: u8 = 4;
const HAS_NAME: u8 = 8;
const HAS_COMMENT: u8 = 16;
const RESERVED: u8 = 0xe0;

pub struct Gzip {
    inflate: Decompress,
    crc: Hasher,
    is_bgzf: bool,
}

impl Gzip {
    pub fn new() -> Self {
        Self { inflate: Decompress::new(false), crc: Hasher::new(), is_bgzf: false }
    }
}

impl Decompressor for Gzip {
    fn start(&mut self, from: &mut dyn BufRead) -> io::Result<()> {
        let header: [u8; 10] = read_array(from)?;
        let flags = match header {
            [0x1f, 0x8b, 8, flags, ..] if flags & RESERVED == 0 => flags,
            _ => return Err(invalid("invalid header")),
        };
        self.crc.reset();
        self.crc.update(&header);
        let mut extra = Vec::new();
        if flags & HAS_EXTRA != 0 {
            let length = read_array(from)?;
            append_exactly(from, u16::from_le_bytes(length).into(), &mut extra)?;
            self.crc.update(&length);
            self.crc.update(&extra);
        }
        self.is_bgzf = extra.starts_with(b"BC\x02\0");
        for _ in 0..(flags & (HAS_NAME | HAS_COMMENT)).count_ones() {
            skip_string(from, &mut self.crc)?;
        }
        if flags & HAS_HEADER_CRC != 0
            && u16::from_le_bytes(read_array(from)?) != self.crc.clone().finalize() as u16
        {
            return Err(invalid("wrong header checksum"));
        }
        self.crc.reset();
        self.inflate.reset(false);
        Ok(())
    }

    fn decode(&mut self, from: &mut dyn BufRead, into: &mut [u8]) -> io::Result<usize> {
        let count = zlib::inflate(&mut self.inflate, from, into)?;
        if count > 0 {
            self.crc.update(into.split_at(count).0);
        } else if u32::from_le_bytes(read_array(from)?) != self.crc.clone().finalize() {
            return Err(invalid("wrong checksum"));
        } else if u32::from_le_bytes(read_array(from)?) != self.inflate.total_out() as u32 {
            return Err(invalid("wrong length"));
        }
        Ok(count)
    }

    fn check_last(&self) -> io::Result<()> {
        if self.is_bgzf && self.inflate.total_out() > 0 {
            return Err(invalid("no BGZF end marker, so it was cut between blocks"));
        }
        Ok(())
    }
}

fn skip_string(from: &mut dyn BufRead, crc: &mut Hasher) -> io::Result<()> {
    loop {
        let piece = from.fill_buf()?.split_inclusive(|&byte| byte == 0).next().ok_or_else(ends_early)?;
        crc.update(piece);
        let (count, is_last) = (piece.len(), piece.ends_with(&[0]));
        from.consume(count);
        if is_last {
            return Ok(());
        }
    }
}
