//! The header of a SequenceFile.
//!
//! ```text
//! "SEQ" 6, key class, value class, compressed?, in blocks?, [codec class], metadata, sync marker
//! ```

use std::io;

use super::writable::{Class, length, read_int, read_length};
use crate::input::codec::InputCodec;
use crate::input::fault::{Fault, ends_early, invalid};
use crate::input::magic::looks_like;
use crate::input::stream::{Stream, read_array};
use crate::text::printable;

const LONGEST_CLASS_NAME: u64 = 1024;

pub struct SeqHeader {
    pub key: Class,
    pub key_class: String,
    pub value: Class,
    pub layout: SeqLayout,
    pub sync: [u8; 16],
}

#[derive(Clone, Copy)]
pub enum SeqLayout {
    Plain,
    /// Each value is compressed by itself.
    Records(InputCodec),
    Blocks(InputCodec),
}

impl SeqHeader {
    pub fn read(from: &mut Stream) -> io::Result<Self> {
        check_version(from.peek(512))?;
        from.advance(4);
        let key_class = class_name(from)?;
        let (key, key_class) = (Class::named(key_class), printable(key_class));
        let value = Class::named(class_name(from)?);
        let layout = match read_array(from)? {
            [0, 0] => SeqLayout::Plain,
            [1, 0] => SeqLayout::Records(compression(class_name(from)?)?),
            [1, 1] => SeqLayout::Blocks(compression(class_name(from)?)?),
            _ => return Err(invalid("invalid header")),
        };
        for _ in 0..2 * length(read_int(from)?.into())? {
            let metadata = read_length(from)?;
            from.pass_over(metadata)?;
        }
        Ok(Self { key, key_class, value, layout, sync: read_array(from)? })
    }
}

fn check_version(head: &[u8]) -> io::Result<()> {
    let fault = match head {
        [b'S', b'E', b'Q', 6, ..] => return Ok(()),
        [b'S', b'E', b'Q', version @ 1..=5, ..] => Fault::wrong_format(format!(
            "it is a SequenceFile of version {version}; have Hadoop write it again as version 6"
        )),
        _ if b"SEQ".starts_with(head) => return Err(ends_early()),
        _ => {
            let kind = looks_like(head);
            Fault::wrong_format(format!(
                "it is not a SequenceFile but looks like {kind}; name its format with --from"
            ))
            .showing(head)
        }
    };
    Err(fault.into())
}

fn class_name<'s>(from: &'s mut Stream) -> io::Result<&'s [u8]> {
    let length = read_length(from)?;
    let name = from.exactly(length.min(LONGEST_CLASS_NAME) as usize)?;
    let is_name = length < LONGEST_CLASS_NAME
        && str::from_utf8(name).is_ok_and(|name| !name.contains(char::is_control));
    if is_name { Ok(name) } else { Err(invalid("invalid class name")) }
}

fn compression(class: &[u8]) -> Result<InputCodec, Fault> {
    Ok(match class.strip_prefix(b"org.apache.hadoop.io.compress.").unwrap_or_default() {
        b"DefaultCodec" | b"DeflateCodec" => InputCodec::Zlib,
        b"GzipCodec" => InputCodec::Gzip,
        b"BZip2Codec" => InputCodec::Bzip2,
        b"ZStandardCodec" => InputCodec::Zstd,
        b"SnappyCodec" => InputCodec::HadoopSnappy,
        b"Lz4Codec" => InputCodec::HadoopLz4,
        _ => {
            let class = printable(class);
            let detail = format!(
                "its codec {class} is not supported; write it again with deflate, gzip, bzip2, zstd, snappy or lz4"
            );
            return Err(Fault::wrong_format(detail));
        }
    })
}
