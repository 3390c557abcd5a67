//! The parsers: a file or a folder for each format. Each takes a `Stream` and gives what it finds to `Emitter`.

mod cdb;
mod decode;
mod files;
mod json;
mod lines;
mod multiline;
pub mod parquet;
mod pattern;
mod seq;
mod table;
mod tar;
mod warc;

pub(super) use self::cdb::is_cdb;
pub(super) use self::lines::{ReturnsToNewlines, has_only_returns};
use super::emitter::Emitter;
use super::fault::ParseResult;
use super::options::Format;
use super::rules::ReadRules;
use super::stream::Stream;

/// Runs the parser of any format but Parquet, which is not read as a stream. `key` and `size` are those of
/// the input as a whole, which `--from files` needs.
pub(super) fn read(
    format: Format,
    from: &mut Stream,
    key: &[u8],
    size: Option<u64>,
    rules: &ReadRules,
    to: &mut Emitter,
) -> ParseResult {
    match (format, &rules.pattern, &rules.array) {
        (Format::Seq, ..) => seq::read(from, rules, to),
        (_, Some(regex), _) => pattern::read(from, regex, rules, to),
        (_, _, Some(path)) => json::read_documents(from, path, rules, to),
        (Format::Tsv | Format::Csv, ..) => table::read(from, format, rules, to),
        (Format::Jsonl, ..) => json::read_lines(from, rules, to),
        (Format::Dump, ..) => json::read_dump(from, rules, to),
        (Format::Tar, ..) => tar::read(from, tar::by_path, to),
        (Format::Webdataset, ..) => tar::read(from, tar::by_sample, to),
        (Format::Warc, ..) => warc::read(from, rules, to),
        (Format::Cdb, ..) => cdb::read(from, to),
        (Format::Files, ..) => files::read(from, key, size, rules, to),
        (Format::Parquet, ..) => unreachable!("Parquet is read in ranges"),
    }
}
