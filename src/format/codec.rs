//! Compressing and decompressing the records of a block.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Malformed;

/// How one block is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// As it is.
    None = 0,
    /// As a zstd frame.
    Zstd = 1,
    /// As an LZ4 block.
    Lz4 = 2,
}

impl Codec {
    /// By number.
    pub(crate) const ALL: [Self; 3] = [Self::None, Self::Zstd, Self::Lz4];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Zstd => "zstd",
            Self::Lz4 => "lz4",
        }
    }
}

/// How a store compresses new blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Compression {
    /// Not at all.
    None,
    /// At this level, from 1 to 22. It gives the smallest stores.
    Zstd(i32),
    /// It gives the fastest lookups.
    Lz4,
}

impl Default for Compression {
    fn default() -> Self {
        Self::Zstd(1)
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => write!(out, "none"),
            Self::Zstd(level) => write!(out, "zstd:{level}"),
            Self::Lz4 => write!(out, "lz4"),
        }
    }
}

impl FromStr for Compression {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        match text.to_ascii_lowercase().as_str() {
            "none" => Ok(Self::None),
            "lz4" => Ok(Self::Lz4),
            "zstd" => Ok(Self::default()),
            other => other
                .strip_prefix("zstd:")
                .and_then(|level| level.parse().ok())
                .filter(|level| (1..=22).contains(level))
                .map(Self::Zstd)
                .ok_or(Malformed("choose zstd, zstd:LEVEL (1 to 22), lz4 or none")),
        }
    }
}

impl From<Compression> for String {
    fn from(compression: Compression) -> Self {
        compression.to_string()
    }
}

impl TryFrom<String> for Compression {
    type Error = Malformed;

    fn try_from(text: String) -> Result<Self, Malformed> {
        text.parse()
    }
}

/// After this many blocks in a row have not shrunk, only one in `RETRY_EVERY` is tried.
const PATIENCE: u32 = 8;
const RETRY_EVERY: u32 = 32;

pub struct Compressor {
    compression: Compression,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    packed: Vec<u8>,
    failures: u32,
}

impl Compressor {
    pub fn new(compression: Compression) -> Self {
        let zstd = match compression {
            Compression::Zstd(level) => zstd::bulk::Compressor::new(level).ok(),
            _ => None,
        };
        Self { compression, zstd, packed: Vec::new(), failures: 0 }
    }

    pub fn has_given_up(&self) -> bool {
        self.failures >= PATIENCE
    }

    /// Compresses `bytes` in place if that is worth it, and returns the codec and the new length.
    pub fn shrink(&mut self, bytes: &mut [u8]) -> (Codec, usize) {
        let resting = self.has_given_up() && !self.failures.is_multiple_of(RETRY_EVERY);
        let attempt = if resting { None } else { self.compress(bytes) };
        if let Some((codec, length)) = attempt
            && length < bytes.len() - bytes.len() / 32
            && let (Some(to), Some(from)) = (bytes.get_mut(..length), self.packed.get(..length))
        {
            to.copy_from_slice(from);
            self.failures = 0;
            return (codec, length);
        }
        // A few bytes never shrink, which says nothing about the next block.
        self.failures = self.failures.wrapping_add(u32::from(resting || bytes.len() >= 512));
        (Codec::None, bytes.len())
    }

    fn compress(&mut self, bytes: &[u8]) -> Option<(Codec, usize)> {
        let packed = room(&mut self.packed, lz4_flex::block::get_maximum_output_size(bytes.len()) + 512);
        match self.compression {
            Compression::None => None,
            Compression::Zstd(_) => {
                Some((Codec::Zstd, self.zstd.as_mut()?.compress_to_buffer(bytes, packed).ok()?))
            }
            Compression::Lz4 => Some((Codec::Lz4, lz4_flex::block::compress_into(bytes, packed).ok()?)),
        }
    }
}

#[derive(Default)]
pub struct BlockDecompressor {
    zstd: Option<zstd::bulk::Decompressor<'static>>,
}

impl BlockDecompressor {
    /// Fills all of `plain`.
    pub fn expand(&mut self, codec: Codec, packed: &[u8], plain: &mut [u8]) -> Result<(), Malformed> {
        let length = match codec {
            Codec::None => None,
            Codec::Zstd => self.zstd.get_or_insert_default().decompress_to_buffer(packed, plain).ok(),
            Codec::Lz4 => lz4_flex::block::decompress_into(packed, plain).ok(),
        };
        if length == Some(plain.len()) { Ok(()) } else { Err(Malformed("a block does not decompress")) }
    }
}

/// The first `length` bytes of a reused buffer, which grows but is never cleared.
pub fn room(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    if buffer.len() < length {
        buffer.reserve_exact(length - buffer.len());
        buffer.resize(length, 0);
    }
    buffer.split_at_mut(length).0
}
