//! Tells an input's format from its first bytes and its name.

use super::codec::Compression;
use super::format::{is_cdb, is_seq, is_tar, is_warc};
use super::rules::Rules;
use super::stream::Stream;
use super::{Fault, Format};

/// How many bytes are looked at: a tar header.
pub const HEAD: usize = 512;

/// The format that options, magic bytes or the name give. Without one, the input is text of some kind.
pub fn declared_format(content: &mut Stream, name: &str, rules: &Rules) -> Option<Format> {
    rules.options.from.or_else(|| by_magic(content.peek(HEAD))).or_else(|| {
        if rules.array.is_some() {
            Some(Format::Jsonl)
        } else if rules.pattern.is_some() {
            Some(Format::Tsv)
        } else {
            by_name(name).or_else(|| is_cdb(content.peek(HEAD)).then_some(Format::Cdb))
        }
    })
}

fn by_magic(head: &[u8]) -> Option<Format> {
    if is_tar(head) {
        Some(Format::Tar)
    } else if is_seq(head) {
        Some(Format::Seq)
    } else {
        is_warc(head).then_some(Format::Warc)
    }
}

/// Looks through the endings that compression and log rotation add: `a.csv-20270101.gz`, `a.csv.1`.
fn by_name(name: &str) -> Option<Format> {
    for ending in name.split_once('.')?.1.rsplit('.') {
        let word = ending.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-' || c == '_');
        match word.to_ascii_lowercase().as_str() {
            "tsv" | "tab" => return Some(Format::Tsv),
            "csv" => return Some(Format::Csv),
            "jsonl" | "ndjson" | "json" => return Some(Format::Jsonl),
            "tar" | "tgz" | "tbz" | "txz" | "tzst" => return Some(Format::Tar),
            "seq" | "sequencefile" => return Some(Format::Seq),
            "warc" | "wet" | "wat" => return Some(Format::Warc),
            _ if word.is_empty() || Compression::by_ending(ending).is_some() => {}
            _ => break,
        }
    }
    None
}

/// JSON Lines if the first line that will be read starts with a brace, else TSV.
pub fn text_format(text: &mut Stream, rules: &Rules) -> Format {
    let skipped = rules.options.skip_lines.unwrap_or(0) as usize;
    let head = text.peek(if skipped == 0 { HEAD } else { 128 * HEAD });
    let rest = head.splitn(skipped.saturating_add(1), |&byte| byte == b'\n').last().unwrap_or_default();
    if rest.trim_ascii_start().starts_with(b"{") { Format::Jsonl } else { Format::Tsv }
}

/// Refuses what would give a few plausible records if it were cut into lines.
pub fn check_is_text(text: &mut Stream, rules: &Rules) -> Result<(), Fault> {
    if rules.is_binary {
        return Ok(());
    }
    let head = text.peek(HEAD);
    let order = match head {
        [1..=255, 0, 1..=255, 0, ..] => Some("le"),
        [0, 1..=255, 0, 1..=255, ..] => Some("be"),
        _ => None,
    };
    let detail = if let Some(order) = order {
        format!("it looks like UTF-16 with no byte-order mark; if it is, add --encoding utf-16{order}")
    } else if let Some(kind) = foreign_kind(head).filter(|_| rules.options.from.is_none()) {
        format!(
            "it looks like {kind}; leave it out with --exclude, name its format with --from, or store it whole with --from files"
        )
    } else {
        return Ok(());
    };
    Err(Fault::wrong_format(detail).showing(head))
}

/// What content that is not what it should be looks like, for a message.
pub fn looks_like(head: &[u8]) -> &'static str {
    match by_magic(head) {
        Some(Format::Tar) => "a tar archive",
        Some(Format::Seq) => "a SequenceFile",
        Some(_) => "a WARC file",
        None => foreign_kind(head).unwrap_or(if has_controls(head) { "binary data" } else { "plain text" }),
    }
}

fn foreign_kind(head: &[u8]) -> Option<&'static str> {
    const MAGIC: &[(&[u8], &str)] = &[
        (b"PK\x03\x04", "a zip archive or an Excel workbook"),
        (b"\xd0\xcf\x11\xe0", "an Excel or Word file"),
        (b"PAR1\x15", "a Parquet file"),
        (b"Obj\x01", "an Avro file"),
        (b"SQLite format 3\0", "an SQLite database"),
        (b"%PDF-", "a PDF file"),
        (b"\x89PNG", "a PNG image"),
        (b"\xff\xd8\xff", "a JPEG image"),
        (b"7z\xbc\xaf", "a 7z archive"),
        (b"\xff\x06\0\0sNaPpY", "Snappy's own framing, which is not Hadoop's"),
        (b"\x02\x21\x4c\x18", "lz4's legacy framing"),
        (b"<!doctype html", "an HTML page"),
        (b"<html", "an HTML page"),
        (b"<?xml", "an XML page"),
        (b"<Error>", "an XML page"),
    ];
    let start = head.trim_ascii_start();
    let known = MAGIC
        .iter()
        .find(|(magic, _)| start.get(..magic.len()).is_some_and(|start| start.eq_ignore_ascii_case(magic)));
    known.map(|(_, kind)| *kind).or_else(|| {
        // Values may hold any bytes, so only the first key is evidence.
        let key = start.split(|byte| b"\t\n".contains(byte)).next().unwrap_or_default();
        let is_utf8 = str::from_utf8(key).map_or_else(|error| error.error_len().is_none(), |_| true);
        (key.contains(&0) || (!is_utf8 && has_controls(head))).then_some("binary data")
    })
}

fn has_controls(bytes: &[u8]) -> bool {
    bytes.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
}
