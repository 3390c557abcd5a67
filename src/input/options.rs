//! The options that say how inputs are read, as the user gave them.

use serde::{Deserialize, Serialize};

use super::Format;
use crate::text::{parse_size, quoted};

pub(super) const DEFAULT_MAX_RECORD_SIZE: u64 = 256 << 20;

// How inputs are read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Reading inputs")]
pub struct ReadOptions {
    /// The inputs' format [default: by magic bytes, then by name, then jsonl if it starts with "{", else tsv]
    #[arg(long, value_name = "FORMAT")]
    pub from: Option<Format>,

    /// The key: a column's number (from 1) or name, a JSON path such as user.id, or a WARC header. If
    /// repeated, the first one present wins
    #[arg(short, long, value_name = "FIELD")]
    pub key: Vec<String>,

    /// Store only this field as the value. For WARC, "body" stores the record without its WARC header
    #[arg(long, value_name = "FIELD")]
    pub value: Option<String>,

    /// For log lines: the first group of this regular expression is the key, and the line is the value
    #[arg(long, value_name = "RE", allow_hyphen_values = true)]
    pub key_regex: Option<String>,

    /// The JSON array whose elements are the records: Records for CloudTrail, "." for the top level
    #[arg(long, value_name = "PATH")]
    pub records: Option<String>,

    /// Take only values with this label, such as jpg or conversion. May repeat
    #[arg(long, value_name = "LABEL")]
    pub label: Vec<String>,

    /// The value is encoded binary: store the bytes that it stands for
    #[arg(long, value_name = "ENCODING")]
    pub decode: Option<Decode>,

    /// The character between columns [default: a tab for tsv, a comma for csv]
    #[arg(short, long, value_name = "C", value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,

    /// The first row names the columns [default for csv, and for tsv when a column is given by name]
    #[arg(long, conflicts_with = "no_header")]
    pub header: bool,

    /// The first row is a record like the others
    #[arg(long)]
    pub no_header: bool,

    /// Pass over this many lines at the start of each text input, such as a title
    #[arg(long, value_name = "N")]
    pub skip_lines: Option<u64>,

    /// Convert text to UTF-8 from this encoding (windows-1252, utf-16le, shift_jis, ...), or take any bytes
    /// as keys with "binary"
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,

    /// The longest line, row or JSON element; a longer one is a bad record [default: 256M]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_record_size: Option<u64>,
}

/// How binary values are written in text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Decode {
    Base64,
    Hex,
}

impl ReadOptions {
    /// The options that change which records an input gives, in one fixed spelling; empty for none.
    /// Ledgers hold it, so the spelling must never change.
    pub fn signature(&self) -> String {
        let mut labels: Vec<_> = self.label.iter().map(|label| label.to_ascii_lowercase()).collect();
        labels.sort();
        labels.dedup();
        let decode = self.decode.map(|decode| if decode == Decode::Hex { "hex" } else { "base64" });
        let encoding = self.encoding.as_deref().map(|label| {
            encoding_rs::Encoding::for_label(label.as_bytes()).map_or(label, |known| known.name())
        });
        let size = self.max_record_size.filter(|&size| size != DEFAULT_MAX_RECORD_SIZE);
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
        ];
        words.concat().join(" ")
    }

    /// The option that chose the key, as a user would type it: `--key user.id`.
    pub fn key_option(&self) -> Option<String> {
        let words = [spelled("--key", &self.key), spelled("--key-regex", &self.key_regex)].concat();
        (!words.is_empty()).then(|| words.join(" "))
    }
}

/// The option with each of its values, quoted for a shell.
fn spelled(option: &str, values: impl IntoIterator<Item: ToString>) -> Vec<String> {
    values.into_iter().map(|value| format!("{option} {}", quoted(&value.to_string()))).collect()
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
