//! What an input's first bytes show it to be.

use tar::Header;

use super::fault::Fault;
use super::options::Format;

/// How many bytes are looked at: a tar header.
pub const MAGIC_LENGTH: usize = 512;

pub const NAME_THE_FORMAT: &str = "name its format with --from";

/// The container that starts with `head`, if it is one that can be read.
pub fn container(head: &[u8]) -> Option<Format> {
    if is_tar(head) {
        Some(Format::Tar)
    } else if is_seq(head) {
        Some(Format::Seq)
    } else if is_parquet(head) {
        Some(Format::Parquet)
    } else {
        is_warc(head).then_some(Format::Warc)
    }
}

/// Old archives have no magic bytes, and are recognised by the header's checksum.
pub fn is_tar(head: &[u8]) -> bool {
    let Some(block) = head.get(..MAGIC_LENGTH).filter(|block| block.contains(&0)) else { return false };
    let bytes =
        block.iter().enumerate().map(|(at, &byte)| if (148..156).contains(&at) { b' ' } else { byte });
    let header = Header::from_byte_slice(block);
    header.as_ustar().is_some()
        || header.as_gnu().is_some()
        || header.cksum().is_ok_and(|sum| sum == bytes.map(u32::from).sum::<u32>())
}

pub fn is_seq(head: &[u8]) -> bool {
    matches!(head, [b'S', b'E', b'Q', 1..=6, ..])
}

/// A header in Thrift follows the magic, which tells it from a text whose first key is `PAR1`.
pub fn is_parquet(head: &[u8]) -> bool {
    head.starts_with(b"PAR1\x15")
}

/// Whether `text` starts with a version line such as `WARC/1.1`.
pub fn is_warc(text: &[u8]) -> bool {
    let Some(rest) = text.strip_prefix(b"WARC/") else { return false };
    let digits = rest.iter().take_while(|&&byte| byte.is_ascii_digit() || byte == b'.').count();
    digits > 0 && matches!(rest.split_at(digits).1, [b'\n', ..] | [b'\r', b'\n', ..])
}

/// The fault for content that is not what it should be: "it is `claim` but looks like ...; `remedy`".
pub fn mismatch(claim: &str, head: &[u8], remedy: &str) -> Fault {
    Fault::wrong_format(format!("it is {claim} but looks like {}; {remedy}", looks_like(head))).showing(head)
}

/// Describes content for a message, as in "a tar archive" or "plain text".
pub fn looks_like(head: &[u8]) -> &'static str {
    match container(head) {
        Some(Format::Tar) => "a tar archive",
        Some(Format::Seq) => "a SequenceFile",
        Some(Format::Parquet) => "a Parquet file",
        Some(_) => "a WARC file",
        None if has_controls(head) => foreign_format(head).unwrap_or("binary data"),
        None => foreign_format(head).or_else(|| unlikely_text(head)).unwrap_or("plain text"),
    }
}

/// A binary format that blobpack does not read.
pub fn foreign_format(head: &[u8]) -> Option<&'static str> {
    const MAGIC: &[(&[u8], &str)] = &[
        (b"PK\x03\x04", "a zip archive or an Excel workbook"),
        (b"\xd0\xcf\x11\xe0", "an Excel or Word file"),
        (b"ARROW1\0\0", "an Arrow file"),
        (b"Obj\x01\x02", "an Avro file"),
        (b"Obj\x01\x03", "an Avro file"),
        (b"Obj\x01\x04", "an Avro file"),
        (b"Obj\x01\x06", "an Avro file"),
        (b"Obj\x01\x08", "an Avro file"),
        (b"SQLite format 3\0", "an SQLite database"),
        (b"%PDF-", "a PDF file"),
        (b"\x89PNG", "a PNG image"),
        (b"\xff\xd8\xff", "a JPEG image"),
        (b"7z\xbc\xaf", "a 7z archive"),
        (b"\xff\x06\0\0sNaPpY", "Snappy's own framing, which is not Hadoop's"),
    ];
    let known = MAGIC.iter().find(|(magic, _)| head.starts_with(magic)).map(|(_, kind)| *kind);
    // These magic bytes could also start a text, but a text has no NUL so near its start.
    let has_nul = || head.iter().take(64).any(|&byte| byte == 0);
    known.or_else(|| match head {
        [b'O', b'R', b'C', ..] if has_nul() => Some("an ORC file"),
        [b'R', b'C', b'F', 1, ..] if has_nul() => Some("an RCFile"),
        _ => None,
    })
}

/// Describes content that is probably not lines of records: a web page or binary data.
pub fn unlikely_text(head: &[u8]) -> Option<&'static str> {
    const PAGES: &[(&[u8], &str)] = &[
        (b"<!doctype html", "an HTML page"),
        (b"<html", "an HTML page"),
        (b"<?xml", "an XML page"),
        (b"<Error>", "an XML page"),
    ];
    let start = head.trim_ascii_start();
    let page = PAGES
        .iter()
        .find(|(magic, _)| start.get(..magic.len()).is_some_and(|start| start.eq_ignore_ascii_case(magic)));
    page.map(|(_, kind)| *kind).or_else(|| {
        // Values may hold any bytes, so only the first key is evidence.
        let key = start.split(|byte| b"\t\n".contains(byte)).next().unwrap_or_default();
        let is_utf8 = str::from_utf8(key).map_or_else(|error| error.error_len().is_none(), |_| true);
        (key.contains(&0) || (!is_utf8 && has_controls(head))).then_some("binary data")
    })
}

/// The byte order of what looks like UTF-16 with no byte-order mark.
pub fn utf16_order(head: &[u8]) -> Option<&'static str> {
    match head {
        [1..=255, 0, 1..=255, 0, ..] => Some("le"),
        [0, 1..=255, 0, 1..=255, ..] => Some("be"),
        _ => None,
    }
}

fn has_controls(bytes: &[u8]) -> bool {
    bytes.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
}
