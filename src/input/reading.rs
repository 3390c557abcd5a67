//! What reading an input showed.

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::fault::Fault;
use super::options::Format;
use super::source::Stamp;

/// What reading one input showed.
#[derive(Debug, Default)]
pub struct Reading {
    /// `None` if it failed before the format was known.
    pub format: Option<Format>,
    /// The file as it was when opened.
    pub stamp: Option<Stamp>,
    /// Stands for its device, inode and time of birth, where the system gives them.
    pub file: Option<u64>,
    pub is_compressed: bool,
    /// Of all that was read; `None` if the bytes could not be read to their end. Under
    /// `--from files` it covers the key too.
    pub digest: Option<Digest>,
    /// Of what came before a fault.
    pub digest_so_far: Digest,
    pub marks: Vec<u32>,
    /// One for each of the prefix lengths asked for that the content reaches.
    pub prefixes: Vec<Digest>,
    /// Whether it is text, which can grow by lines.
    pub is_text: bool,
    /// How many lines at the start of a text are dealt with for good: all but those that more text could
    /// still change, such as a last line with no newline.
    pub closed_lines: u64,
    /// How many bytes of a text come before its first record or bad record.
    pub preamble: u64,
    pub bad_records: u64,
    /// The first 100 of them.
    pub rejected: Vec<BadRecord>,
    /// A header row, as written.
    pub header: Option<String>,
    /// Whether it is the header only by default, and nothing in the input tells it from a record.
    pub header_is_assumed: bool,
    /// Lines for the user, such as how many links a tar held.
    pub notes: Vec<String>,
    /// With a fault, the sink got only whole records that lay before it.
    pub fault: Option<Fault>,
}

/// A rejected record. The reason quotes none of its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BadRecord {
    /// Its line, or its number in a format without lines; from 1.
    pub line: u64,
    pub reason: String,
}
