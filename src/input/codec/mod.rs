//! Compression: a file for each codec, and one set of rules for what lies between and after members.

mod bzip2;
mod gzip;
mod hadoop;
mod lz4;
mod member;
mod xz;
mod zlib;
mod zstd;

use std::io::{self, BufRead};

use self::member::{Decompressor, Members};
use super::fault::Fault;
use super::magic::{MAGIC_LENGTH, is_parquet, mismatch};
use super::stream::Stream;

/// A codec's state and the buffer for its output, kept from one input to the next.
pub struct Layer {
    codec: Option<(InputCodec, Box<dyn Decompressor>)>,
    buffer: Vec<u8>,
    /// The most history that a zstd or xz stream may ask to have kept.
    window: usize,
}

impl Layer {
    pub fn new(max_record_size: usize) -> Self {
        Self { codec: None, buffer: Vec::new(), window: max_record_size.max(128 << 20) }
    }

    /// What `from` decompresses to. Messages count its first byte as `offset`.
    pub fn open<'a>(
        &'a mut self,
        compression: InputCodec,
        from: impl BufRead + 'a,
        offset: u64,
    ) -> io::Result<Stream<'a>> {
        let kept = self.codec.take().filter(|(kept, codec)| *kept == compression && codec.is_reusable());
        let codec = kept.map_or_else(|| compression.decompressor(self.window), |(_, codec)| Ok(codec))?;
        let (_, codec) = self.codec.insert((compression, codec));
        let mut stream =
            Stream::new(Members::new(compression.name(), codec.as_mut(), from, offset), &mut self.buffer);
        stream.is_decompressed = true;
        Ok(stream)
    }
}

/// A `Layer` for each time that an input may be compressed.
pub struct Layers([Layer; 3]);

impl Layers {
    pub fn new(max_record_size: usize) -> Self {
        Self(std::array::from_fn(|_| Layer::new(max_record_size)))
    }
}

/// Returns the decompressed content, and how many layers of compression it had. A file that is named as
/// compressed and is not is refused. A pipe is not, since its `--name` may be that of a file that was
/// decompressed on the way.
pub fn decompress<'a>(
    mut stream: Stream<'a>,
    name: &str,
    is_pipe: bool,
    layers: &'a mut Layers,
) -> io::Result<(Stream<'a>, usize)> {
    let mut endings = name.split_once('.').into_iter().flat_map(|(_, endings)| endings.rsplit('.'));
    let mut layers = layers.0.iter_mut();
    let mut count = 0;
    loop {
        // A name such as `a.parquet.gzip` means the codec of its pages.
        let named = endings.next().and_then(InputCodec::by_ending).filter(|_| !is_parquet(stream.peek(16)));
        let Some(compression) = InputCodec::detect(stream.peek(16), named) else {
            return match named.filter(|_| count == 0 && !is_pipe) {
                Some(named) => Err(misnamed(&mut stream, named).into()),
                None => Ok((stream, count)),
            };
        };
        let Some(layer) = layers.next() else {
            stream.drain()?;
            return Err(
                Fault::wrong_format("it is compressed more than 3 times over; decompress it first").into()
            );
        };
        stream = layer.open(compression, stream, 0)?;
        count += 1;
    }
}

fn misnamed(raw: &mut Stream, named: InputCodec) -> Fault {
    let name = named.name();
    let fault = match raw.peek(MAGIC_LENGTH) {
        [] => Fault::empty(name),
        head => mismatch(&format!("named as {name}"), head, "fetch it again, or rename it"),
    };
    raw.check().err().unwrap_or(fault)
}

/// The ways in which an input can be compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputCodec {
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

impl InputCodec {
    fn name(self) -> &'static str {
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

    fn decompressor(self, window: usize) -> io::Result<Box<dyn Decompressor>> {
        Ok(match self {
            Self::Gzip => Box::new(gzip::Gzip::new()),
            Self::Zstd => Box::new(zstd::Zstd::new(window)?),
            Self::Bzip2 => Box::new(bzip2::Bzip2::new()),
            Self::Xz => Box::new(xz::Xz::new(window)),
            Self::Lz4 => Box::new(lz4::Lz4::new()),
            Self::LegacyLz4 => Box::<lz4::LegacyLz4>::default(),
            Self::Zlib => Box::new(zlib::Zlib::new()),
            Self::HadoopSnappy => Box::new(hadoop::HadoopBlocks::snappy()),
            Self::HadoopLz4 => Box::new(hadoop::HadoopBlocks::lz4()),
        })
    }

    pub fn by_ending(ending: &str) -> Option<Self> {
        use InputCodec::*;
        const ENDINGS: &[(InputCodec, &[&str])] = &[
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

    /// Goes by magic bytes. The codec `named` by the extension is used if it has no magic bytes, or if the
    /// file is too short to hold them all.
    fn detect(head: &[u8], named: Option<Self>) -> Option<Self> {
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
