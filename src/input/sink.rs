//! What a reader gives to its caller: records through a `Sink`, and a `Reading` that describes the input.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::fault::Fault;
use super::options::Format;
use super::source::Stamp;
use crate::error::Result;
use crate::record::Head;

/// A range of lines that the sink wants all or none of. It ends where a record does.
#[derive(Clone, Copy, Debug)]
pub struct LineSpan {
    pub last_line: u64,
    /// If false, the records and bad records of these lines are dropped and not counted.
    pub is_wanted: bool,
}

/// Where a reader puts an input's records. Keys and labels are within the limits of `record`.
/// An `Err` is the store's own failure: the reader stops at once and passes it on.
pub trait Sink {
    /// Is called before any record, with the hashes of the input's first bytes. Returns whether any records
    /// are wanted.
    fn begin(&mut self, _head: &Reading) -> Result<bool> {
        Ok(true)
    }

    /// Whether the input may have to be read again. If so, a named pipe is copied to a temporary file as it
    /// is read.
    fn may_read_again(&self) -> bool {
        false
    }

    /// Takes a record whose value is in memory.
    fn record(&mut self, head: Head<'_>, value: &[u8]) -> Result<()>;

    /// Takes a record whose value is the next `size` bytes of `from`. The inner error is that of
    /// `from` (`UnexpectedEof` if it ends early), and then nothing of the record is kept.
    fn stream(&mut self, head: Head<'_>, size: u64, from: &mut dyn Read) -> Result<io::Result<()>>;

    /// Takes back the record that `stream` has just taken, because it has turned out to be bad. It must not
    /// follow `record`.
    fn retract(&mut self);

    /// The span that holds `line`, which is the first line of a record past the last span. A format
    /// without lines asks once, for line 1.
    fn span(&mut self, _line: u64) -> LineSpan {
        LineSpan { last_line: u64::MAX, is_wanted: true }
    }

    /// Is called at most once, before the first record that could still change if the file grew. That is a
    /// last line with no newline, or the row in which a quote opens and is not closed.
    fn open_record(&mut self) {}
}

/// What reading one input showed.
#[derive(Debug, Default)]
pub struct Reading {
    /// `None` if it failed before the format was known.
    pub format: Option<Format>,
    /// The file as it was when opened.
    pub stamp: Option<Stamp>,
    /// A hash of its device, inode and creation time, where the system gives them.
    pub file: Option<u64>,
    pub is_compressed: bool,
    /// The digest of the whole content; `None` if it could not be read to its end. Under `--from files` it
    /// covers the key too.
    pub digest: Option<Digest>,
    /// The digest of what was read, also if a fault stopped the reading.
    pub digest_so_far: Digest,
    /// The hashes of its start at doubling lengths; see `FIRST_MARK`.
    pub marks: Vec<u32>,
    /// One for each of the prefix lengths asked for that the content reaches.
    pub prefixes: Vec<Digest>,
    /// Whether it is text, which can grow by lines.
    pub is_text: bool,
    /// How many lines at the start of a text are final. The others could still change if the file grew, as a
    /// last line with no newline can.
    pub closed_lines: u64,
    /// How many bytes of a text come before its first record or bad record.
    pub preamble: u64,
    pub bad_records: u64,
    /// The first 100 of them.
    pub rejected: Vec<BadRecord>,
    /// A header row, as written.
    pub header: Option<String>,
    /// Whether that row was taken for the header only by default, with nothing in the input to tell it from a
    /// record.
    pub header_is_assumed: bool,
    /// Lines for the user, such as how many links a tar held.
    pub notes: Vec<String>,
    /// Why the input is to be left out. The sink has then got only the whole records before the fault.
    pub fault: Option<Fault>,
}

/// A rejected record. The reason quotes none of its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BadRecord {
    /// Its line, or its number in a format without lines; from 1.
    pub line: u64,
    pub reason: String,
}
