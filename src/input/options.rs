//! The options that say how inputs are read, as the user gave them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::{parse_size, quoted, word};

pub(super) const DEFAULT_MAX_RECORD_SIZE: u64 = 256 << 20;

// clap would take a plain doc comment on a struct for the help of its command.
#[doc = concat!("How inputs are read.")]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default)]
#[cfg_attr(feature = "cli", command(next_help_heading = "Reading inputs"))]
pub struct ReadOptions {
    /// The inputs' format [default: by magic bytes, then by name, then jsonl if it starts with "{", else tsv]
    #[cfg_attr(feature = "cli", arg(long, value_name = "FORMAT"))]
    pub from: Option<Format>,

    /// The key: a column's number (from 1) or name, a JSON or Parquet path such as user.id, or a WARC header.
    /// If repeated, the first one present wins
    #[cfg_attr(feature = "cli", arg(short, long, value_name = "FIELD"))]
    pub key: Vec<String>,

    /// Store only this field as the value. If repeated, each is a value labelled with its field. For WARC,
    /// "body" stores the record without its WARC header
    #[cfg_attr(feature = "cli", arg(long, value_name = "FIELD"))]
    pub value: Vec<String>,

    /// For log lines: the first group of this regular expression is the key, and the line is the value
    #[cfg_attr(feature = "cli", arg(long, value_name = "RE", allow_hyphen_values = true))]
    pub key_regex: Option<String>,

    /// For log lines: join a line that has no key, such as one of a stack trace, to the record before it
    #[cfg_attr(feature = "cli", arg(long))]
    pub multiline: bool,

    /// The JSON array whose elements are the records: Records for CloudTrail, "." for the top level
    #[cfg_attr(feature = "cli", arg(long, value_name = "PATH"))]
    pub records: Option<String>,

    /// Take only values with this label, such as jpg or conversion. May repeat
    #[cfg_attr(feature = "cli", arg(long, value_name = "LABEL"))]
    pub label: Vec<String>,

    /// Give all values this label, in place of any other
    #[cfg_attr(feature = "cli", arg(long, value_name = "LABEL"))]
    pub set_label: Option<String>,

    /// The value is encoded binary: store the bytes that it stands for
    #[cfg_attr(feature = "cli", arg(long, value_name = "ENCODING"))]
    pub decode: Option<Decode>,

    /// The character between columns [default: a tab for tsv, a comma for csv]
    #[cfg_attr(feature = "cli", arg(short, long, value_name = "C", value_parser = parse_delimiter))]
    pub delimiter: Option<u8>,

    /// The character that escapes a quote, a delimiter or a line end: '\' for Spark's CSV and MySQL's
    /// exports. With "none", no row is suspected of having escapes
    #[cfg_attr(feature = "cli", arg(long, value_name = "C", value_parser = parse_escape))]
    pub escape: Option<Escape>,

    /// Pass over lines that start with this, such as '#'. May repeat
    #[cfg_attr(feature = "cli", arg(long, value_name = "PREFIX", allow_hyphen_values = true))]
    pub comment: Vec<String>,

    /// The first row names the columns [default for csv, and for tsv when a column is given by name]
    #[cfg_attr(feature = "cli", arg(long, conflicts_with = "no_header"))]
    pub header: bool,

    /// The first row is a record like the others
    #[cfg_attr(feature = "cli", arg(long))]
    pub no_header: bool,

    /// Pass over this many lines at the start of each text input, such as a title
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub skip_lines: Option<u64>,

    /// Convert text to UTF-8 from this encoding (windows-1252, utf-16le, shift_jis, ...), or take any bytes
    /// as keys with "binary"
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub encoding: Option<String>,

    /// The longest line, row or JSON element; a longer one is a bad record [default: 256M]
    #[cfg_attr(feature = "cli", arg(long, value_name = "SIZE", value_parser = parse_size))]
    pub max_record_size: Option<u64>,
}

/// How an input's bytes are cut into records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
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
    /// The rows of a Parquet table
    Parquet,
}

impl Format {
    pub(super) fn is_text(self) -> bool {
        matches!(self, Self::Tsv | Self::Jsonl | Self::Csv | Self::Dump)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        to.pad(&word(self))
    }
}

/// The escape character of a table, after which a quote, a delimiter or a line end is plain text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Escape {
    /// There is none, however much a row looks as if there were.
    None,
    /// This one.
    By(u8),
}

/// How binary values are written in text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Decode {
    /// Four characters for three bytes
    Base64,
    /// Two hex digits for each byte
    Hex,
}

impl ReadOptions {
    /// The options that change which records an input gives, in one fixed spelling; empty for none.
    /// Ledgers hold it, so the spelling must never change.
    pub(crate) fn signature(&self) -> String {
        let mut labels: Vec<_> = self.label.iter().map(|label| label.to_ascii_lowercase()).collect();
        labels.sort();
        labels.dedup();
        let decode = self.decode.map(|decode| if decode == Decode::Hex { "hex" } else { "base64" });
        let encoding = self.encoding.as_deref().map(|label| {
            encoding_rs::Encoding::for_label(label.as_bytes()).map_or(label, |known| known.name())
        });
        let size = self.max_record_size.filter(|&size| size != DEFAULT_MAX_RECORD_SIZE);
        let escape = self.escape.map(|escape| match escape {
            Escape::None => "none".into(),
            Escape::By(byte) => char::from(byte).to_string(),
        });
        let words = [
            spelled("--from", self.from),
            spelled("--key", &self.key),
            spelled("--value", &self.value),
            spelled("--key-regex", &self.key_regex),
            spelled("--records", &self.records),
            spelled("--label", labels),
            spelled("--decode", decode),
            spelled("--delimiter", self.delimiter.map(|byte| [byte].escape_ascii().to_string())),
            self.header.then(|| "--header".into()).into_iter().collect(),
            self.no_header.then(|| "--no-header".into()).into_iter().collect(),
            spelled("--skip-lines", self.skip_lines.filter(|&count| count > 0)),
            spelled("--encoding", encoding.map(str::to_ascii_lowercase)),
            spelled("--max-record-size", size),
            spelled("--set-label", &self.set_label),
            spelled("--escape", escape),
            spelled("--comment", self.comment.iter().collect::<std::collections::BTreeSet<_>>()),
            self.multiline.then(|| "--multiline".into()).into_iter().collect(),
        ];
        words.concat().join(" ")
    }

    /// The option that chose the key, as a user would type it: `--key user.id`.
    pub(crate) fn key_option(&self) -> Option<String> {
        let words = [spelled("--key", &self.key), spelled("--key-regex", &self.key_regex)].concat();
        (!words.is_empty()).then(|| words.join(" "))
    }
}

/// The option with each of its values, quoted for a shell.
fn spelled(option: &str, values: impl IntoIterator<Item: ToString>) -> Vec<String> {
    values.into_iter().map(|value| format!("{option} {}", quoted(&value.to_string()))).collect()
}

fn parse_escape(text: &str) -> Result<Escape, &'static str> {
    match text.as_bytes() {
        b"none" => Ok(Escape::None),
        // A doubled quote is always understood.
        b"\"" => Ok(Escape::None),
        br"\\" => Ok(Escape::By(b'\\')),
        &[byte] if byte.is_ascii_punctuation() => Ok(Escape::By(byte)),
        _ => Err(r"an escape is one punctuation mark, such as '\', or none"),
    }
}

fn parse_delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Some(b'\t'),
        [b'\\', b'x', digits @ ..] => hex::FromHex::from_hex(digits).ok().map(|[byte]: [u8; 1]| byte),
        [byte] => Some(*byte),
        _ => None,
    }
    .filter(|byte| byte.is_ascii() && !b"\r\n\"".contains(byte))
    .ok_or_else(|| {
        r"a delimiter is one ASCII character, such as ';', '\t' or '\x01', but no quote or line end".into()
    })
}
