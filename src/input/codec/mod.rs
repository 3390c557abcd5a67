//! Compression: a file for each codec, and one set of rules for what lies between and after members.

mod bzip2;
mod compression;
mod decoder;
mod gzip;
mod hadoop;
mod lz4;
mod member;
mod xz;
mod zlib;
mod zstd;

use std::io::{self, BufRead};

pub use self::compression::Compression;
use self::decoder::Decoder;
use self::member::Codec;
use super::fault::{Fault, Reason};
use super::magic::{HEAD, is_parquet, looks_like};
use super::stream::Stream;

/// A codec's state and the buffer for its output, kept from one input to the next.
pub struct Layer {
    codec: Option<(Compression, Box<dyn Codec>)>,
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
        compression: Compression,
        from: impl BufRead + 'a,
        offset: u64,
    ) -> io::Result<Stream<'a>> {
        let kept = self.codec.take().filter(|(kept, codec)| *kept == compression && codec.is_reusable());
        let codec = kept.map_or_else(|| compression.codec(self.window), |(_, codec)| Ok(codec))?;
        let (_, codec) = self.codec.insert((compression, codec));
        let mut stream =
            Stream::new(Decoder::new(compression, codec.as_mut(), from, offset), &mut self.buffer);
        stream.is_decompressed = true;
        Ok(stream)
    }
}

/// As many layers as an input may have.
pub struct Layers([Layer; 3]);

impl Layers {
    pub fn new(max_record_size: usize) -> Self {
        Self(std::array::from_fn(|_| Layer::new(max_record_size)))
    }
}

/// Takes off all compression, and says how many layers there were. A pipe's name may be that of a file
/// that was decompressed on the way, so it promises nothing.
pub fn unwrap<'a>(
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
        let named = endings.next().and_then(Compression::by_ending).filter(|_| !is_parquet(stream.peek(16)));
        let Some(compression) = Compression::detect(stream.peek(16), named) else {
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

fn misnamed(raw: &mut Stream, named: Compression) -> Fault {
    let name = named.name();
    let fault = match raw.peek(HEAD) {
        [] => Fault::new(
            Reason::Empty,
            format!("it has 0 bytes, which is not valid {name}; fetch or write it again"),
        ),
        head => {
            let kind = looks_like(head);
            Fault::wrong_format(format!(
                "it is named as {name} but looks like {kind}; fetch it again, or rename it"
            ))
            .showing(head)
        }
    };
    raw.check().err().unwrap_or(fault)
}
