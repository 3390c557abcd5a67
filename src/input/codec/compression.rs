//! The kinds of compression, and how each is known.

use std::io;

use super::member::Codec;
use super::{bzip2, gzip, hadoop, lz4, xz, zlib, zstd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    Lz4,
    LegacyLz4,
    Zlib,
    HadoopSnappy,
    HadoopLz4,
}

impl Compression {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
            Self::Lz4 | Self::LegacyLz4 | Self::HadoopLz4 => "lz4",
            Self::Zlib => "deflate",
            Self::HadoopSnappy => "snappy",
        }
    }

    pub(super) fn codec(self, window: usize) -> io::Result<Box<dyn Codec>> {
        Ok(match self {
            Self::Gzip => Box::new(gzip::Gzip::new()),
            Self::Zstd => Box::new(zstd::Zstd::new(window)?),
            Self::Bzip2 => Box::new(bzip2::Bzip2::new()),
            Self::Xz => Box::new(xz::Xz::new(window)),
            Self::Lz4 => Box::new(lz4::Lz4::new()),
            Self::LegacyLz4 => Box::<lz4::Legacy>::default(),
            Self::Zlib => Box::new(zlib::Zlib::new()),
            Self::HadoopSnappy => Box::new(hadoop::Blocks::snappy()),
            Self::HadoopLz4 => Box::new(hadoop::Blocks::lz4()),
        })
    }

    pub fn by_ending(ending: &str) -> Option<Self> {
        use Compression::*;
        const ENDINGS: &[(Compression, &[&str])] = &[
            (Gzip, &["gz", "tgz", "gzip", "bgz"]),
            (Zstd, &["zst", "tzst", "zstd"]),
            (Bzip2, &["bz2", "tbz", "tbz2"]),
            (Xz, &["xz", "txz"]),
            (HadoopLz4, &["lz4"]),
            (HadoopSnappy, &["snappy"]),
            (Zlib, &["deflate"]),
        ];
        let fits = |endings: &[&str]| endings.iter().any(|known| known.eq_ignore_ascii_case(ending));
        ENDINGS.iter().find(|(_, endings)| fits(endings)).map(|(compression, _)| *compression)
    }

    /// Magic bytes decide. The name is needed where there are none, and where a cut left too few.
    pub(super) fn detect(head: &[u8], named: Option<Self>) -> Option<Self> {
        let is_cut = |magic: &[u8]| head.starts_with(magic) || magic.starts_with(head);
        match head {
            [] => None,
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            [0x04, 0x22, 0x4d, 0x18, ..] => Some(Self::Lz4),
            [0x02, 0x21, 0x4c, 0x18, ..] => Some(Self::LegacyLz4),
            // A skippable frame, which zstd and lz4 share.
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] if named == Some(Self::HadoopLz4) => Some(Self::Lz4),
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ if bzip2::is_start(head) => Some(Self::Bzip2),
            _ => named.filter(|named| match named {
                Self::Gzip => is_cut(b"\x1f\x8b"),
                Self::Zstd => is_cut(b"\x28\xb5\x2f\xfd"),
                Self::Bzip2 => is_cut(b"BZh"),
                Self::Xz => is_cut(b"\xfd7zXZ"),
                Self::Zlib => zlib::is_start(head),
                Self::Lz4 | Self::LegacyLz4 | Self::HadoopLz4 | Self::HadoopSnappy => hadoop::is_start(head),
            }),
        }
    }
}
