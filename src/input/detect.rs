//! Tells an input's format from its first bytes and its name.

use super::codec::InputCodec;
use super::fault::Fault;
use super::format::is_cdb;
use super::magic::{self, MAGIC_LENGTH};
use super::options::Format;
use super::rules::ReadRules;
use super::stream::Stream;

/// The format that options, magic bytes or the name give. Without one, the input is text of some kind.
pub fn declared_format(content: &mut Stream, name: &str, rules: &ReadRules) -> Option<Format> {
    let head = content.peek(MAGIC_LENGTH);
    match (rules.options.from, magic::container(head)) {
        // Here `--from` names the format of the rows inside the SequenceFile.
        (Some(Format::Tsv | Format::Csv | Format::Jsonl), Some(Format::Seq))
            if head.starts_with(b"SEQ\x06") =>
        {
            Some(Format::Seq)
        }
        (Some(Format::Dump), Some(Format::Parquet)) => Some(Format::Parquet),
        (Some(format), _) | (None, Some(format)) => Some(format),
        _ if rules.array.is_some() => Some(Format::Jsonl),
        _ if rules.pattern.is_some() => Some(Format::Tsv),
        _ => by_name(name).or_else(|| is_cdb(head).then_some(Format::Cdb)),
    }
}

/// The format that a name's extension gives, ignoring what compression and log rotation add:
/// `a.csv-20270101.gz`, `a.csv.1`.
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
            "parquet" | "parq" => return Some(Format::Parquet),
            _ if word.is_empty() || InputCodec::by_ending(ending).is_some() => {}
            _ => break,
        }
    }
    None
}

/// JSON Lines if the first line that will be read starts with a brace, else TSV.
pub fn text_format(text: &mut Stream, rules: &ReadRules) -> Format {
    let options = &rules.options;
    let skipped = options.skip_lines.unwrap_or(0) as usize;
    let head =
        text.peek(if skipped == 0 && options.comment.is_empty() { MAGIC_LENGTH } else { 128 * MAGIC_LENGTH });
    let is_comment = |line: &[u8]| options.comment.iter().any(|prefix| line.starts_with(prefix.as_bytes()));
    let lines = head.split(|&byte| byte == b'\n').skip(skipped).filter(|line| !is_comment(line));
    let first = lines.filter_map(|line| line.trim_ascii_start().first()).next();
    if first == Some(&b'{') { Format::Jsonl } else { Format::Tsv }
}

/// Refuses binary formats and web pages, which would give a few plausible records if they were cut into
/// lines.
pub fn check_is_text(text: &mut Stream, rules: &ReadRules) -> Result<(), Fault> {
    let head = text.peek(MAGIC_LENGTH);
    let from = rules.options.from;
    // Hive's text may start with `SEQ` and its delimiter, which is also the magic of an old SequenceFile.
    let container = magic::container(head).filter(|&container| container != Format::Seq || head.contains(&0));
    let detail = if let Some((from, _)) = from.zip(container) {
        format!("it is not {from} but {}; leave --from out", magic::looks_like(head))
    } else if rules.is_binary {
        return Ok(());
    } else if let Some(kind) = magic::foreign_format(head) {
        format!("it looks like {kind}; leave it out with --exclude, or store it whole with --from files")
    } else if let Some(order) = magic::utf16_order(head) {
        format!("it looks like UTF-16 with no byte-order mark; if it is, add --encoding utf-16{order}")
    } else if let Some(kind) = magic::unlikely_text(head).filter(|_| from.is_none()) {
        format!(
            "it looks like {kind}; leave it out with --exclude, store it whole with --from files, or if it is \
             text, name its format with --from"
        )
    } else {
        return Ok(());
    };
    Err(Fault::wrong_format(detail).showing(head))
}
