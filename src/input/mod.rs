//! Finding, decompressing and parsing inputs. Nothing here knows of a store.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::record::Head;

/// Where a reader puts an input's records. Keys and labels are within the limits of `record`.
/// An `Err` is the store's own failure: the reader stops at once and passes it on.
pub trait Sink {
    /// Takes a record whose value is at hand.
    fn record(&mut self, head: Head<'_>, value: &[u8]) -> Result<()>;

    /// Takes a record whose value is the next `size` bytes of `from`. The inner error is that of
    /// `from` (`UnexpectedEof` if it ends early), and then nothing of the record is kept.
    fn stream(&mut self, head: Head<'_>, size: u64, from: &mut dyn Read) -> Result<io::Result<()>>;

    /// Takes back the record that `stream` has just taken, which has turned out to be bad.
    fn retract(&mut self);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Tsv,
    Jsonl,
    Csv,
    Tar,
    Webdataset,
    Seq,
    Warc,
    Cdb,
    Files,
    Dump,
}

/// Which files a pack takes.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct FindOptions {
    /// Files, folders, s3:// or hdfs:// paths, or - for stdin
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<OsString>,
}

/// How inputs are read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct ReadOptions {
    #[arg(long, value_name = "FORMAT")]
    pub from: Option<Format>,
}

impl ReadOptions {
    /// The options that change which records an input gives, in one fixed spelling; empty for none.
    pub fn signature(&self) -> String {
        todo!()
    }

    /// The option that chose the key, as a user would type it: `--key user.id`.
    pub fn key_option(&self) -> Option<String> {
        todo!()
    }
}

/// Where an input's bytes come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    File(PathBuf),
    Remote(String),
    /// A FIFO or device named outright, which can be read only once.
    Pipe(PathBuf),
    Stdin,
}

/// One thing to read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub source: Source,
    /// Its name in the ledger: an absolute path, a URL, or `--name`. `None` for a pipe with no name.
    pub path: Option<String>,
    /// Its name in messages: the path as the user gave it, not yet escaped.
    pub shown: String,
    /// Its key under `--from files`.
    pub key: Option<Vec<u8>>,
    /// `None` for a pipe, or where the file could not be examined.
    pub stamp: Option<Stamp>,
}

/// What tells, without reading a file, that it is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    /// Nanoseconds since 1970.
    pub modified: i64,
}

pub struct Found {
    /// In input order.
    pub inputs: Vec<Input>,
    /// Lines for the user, such as how many hidden files were left out.
    pub notes: Vec<String>,
}

/// Lists the inputs, never entering the folder or URL `store`.
pub fn find(_find: &FindOptions, _read: &ReadOptions, _store: &str, _threads: usize) -> Result<Found> {
    todo!()
}

/// Why an input was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Corrupt,
    Empty,
    Unreadable,
    WrongFormat,
    Changed,
    Duplicate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub reason: Reason,
    /// The cause, its offset and the remedy. It goes into the ledger, so it quotes no content.
    pub detail: String,
    /// Content that shows the cause, such as the first line, escaped and short. For stderr only.
    pub excerpt: Option<String>,
}

/// A rejected record. The reason quotes none of its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BadRecord {
    /// Its line, or its number in a format without lines; from 1.
    pub line: u64,
    pub reason: String,
}

/// The length and XXH3-128 of decompressed content, or of its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest {
    pub length: u64,
    pub hash: u128,
}

/// What reading one input showed.
#[derive(Debug, Default)]
pub struct Reading {
    /// `None` if it failed before the format was known.
    pub format: Option<Format>,
    /// The file as it was when opened.
    pub stamp: Option<Stamp>,
    /// Of all that was read; `None` if the bytes could not be read to their end. Under
    /// `--from files` it covers the key too.
    pub digest: Option<Digest>,
    /// One for each of the prefix lengths asked for that the content reaches.
    pub prefixes: Vec<Digest>,
    /// Whether it is text, which can grow by lines.
    pub is_text: bool,
    pub bad_records: u64,
    /// The first 100 of them.
    pub rejected: Vec<BadRecord>,
    /// A header row, as written.
    pub header: Option<String>,
    /// Lines for the user, such as how many links a tar held.
    pub notes: Vec<String>,
    /// With a fault, the sink got only whole records that lay before it.
    pub fault: Option<Fault>,
}

/// Reads inputs one after another, reusing its buffers. Each worker has one.
pub struct Reader {}

impl Reader {
    /// Refuses options that are invalid or contradict each other.
    pub fn new(_options: &ReadOptions) -> Result<Self> {
        todo!()
    }

    /// Reads an input to its end. `prefixes` are ascending lengths at which to take a digest too, and
    /// `progress` is told of bytes taken from the source. With no sink, records are not parsed: only
    /// the format, the digests and faults of the bytes themselves are found.
    pub fn read(
        &mut self,
        _input: &Input,
        _prefixes: &[u64],
        _sink: Option<&mut dyn Sink>,
        _progress: &dyn Fn(u64),
    ) -> Result<Reading> {
        todo!()
    }

    /// Whether the file or URL with this ledger path exists and its decompressed content starts with `prefix`.
    pub fn starts_with(&mut self, _path: &str, _prefix: Digest) -> bool {
        todo!()
    }

    /// The stamp that the file or URL with this ledger path has now.
    pub fn stamp_of(&mut self, _path: &str) -> Option<Stamp> {
        todo!()
    }
}
