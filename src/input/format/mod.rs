//! The parsers: a file for each format. Each takes a `Stream` and gives what it finds to `Records`.

mod cdb;
mod columns;
mod csv;
mod decode;
mod files;
mod json;
mod lines;
mod pattern;
mod seq;
mod tar;
mod tsv;
mod warc;

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub(super) use self::cdb::is_cdb;
pub(super) use self::json::{Fields as JsonFields, Path as JsonPath};
pub(super) use self::seq::is_seq;
pub(super) use self::tar::is_tar;
pub(super) use self::warc::is_warc;
use super::reading::Parsed;
use super::records::Records;
use super::rules::Rules;
use super::stream::Stream;

/// How an input's bytes are cut into records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Lines of a key, a tab and a value
    Tsv,
    /// A JSON object on each line
    Jsonl,
    /// Rows under a header, with quoting
    Csv,
    /// Members by their path
    Tar,
    /// A tar whose members are grouped by name and labelled by extension
    Webdataset,
    /// Hadoop SequenceFile
    Seq,
    /// Web archive records by their URI
    Warc,
    /// The text that cdb -d prints
    Cdb,
    /// Each file is one value, by its path
    Files,
    /// What blobpack writes with --to jsonl
    Dump,
}

impl Format {
    pub(super) fn is_text(self) -> bool {
        matches!(self, Self::Tsv | Self::Jsonl | Self::Csv | Self::Dump)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| to.pad(value.get_name()))
    }
}

/// `key` and `size` are those of the input as a whole, which `files` needs.
pub(super) fn read(
    format: Format,
    from: &mut Stream,
    key: &[u8],
    size: Option<u64>,
    rules: &Rules,
    to: &mut Records,
) -> Parsed {
    match (format, &rules.pattern, &rules.array) {
        (_, Some(regex), _) => pattern::read(from, regex, rules, to),
        (_, _, Some(path)) => json::read_documents(from, path, rules, to),
        (Format::Tsv, ..) => tsv::read(from, rules, to),
        (Format::Jsonl, ..) => json::read_lines(from, rules, to),
        (Format::Dump, ..) => json::read_dump(from, rules, to),
        (Format::Csv, ..) => csv::read(from, rules, to),
        (Format::Tar, ..) => tar::read(from, tar::by_path, to),
        (Format::Webdataset, ..) => tar::read(from, tar::by_sample, to),
        (Format::Seq, ..) => seq::read(from, rules, to),
        (Format::Warc, ..) => warc::read(from, rules, to),
        (Format::Cdb, ..) => cdb::read(from, to),
        (Format::Files, ..) => files::read(from, key, size, rules, to),
    }
}
