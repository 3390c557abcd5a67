//! What reading an input showed, and why it may have stopped.

use std::io;

use serde::{Deserialize, Serialize};

use super::{Digest, Format, Stamp};
use crate::error::Error;
use crate::text::printable;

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

/// A rejected record. The reason quotes none of its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BadRecord {
    /// Its line, or its number in a format without lines; from 1.
    pub line: u64,
    pub reason: String,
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

/// What is wrong with an input as a whole. It passes through `Read` inside an `io::Error`, so that a
/// failing disk is not taken for corruption by the decoder above it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{detail}")]
pub struct Fault {
    pub reason: Reason,
    /// The cause, its offset and the remedy. It goes into the ledger, so it quotes no content.
    pub detail: String,
    /// Content that shows the cause, such as the first line, escaped and short. For stderr only.
    pub excerpt: Option<String>,
}

impl Fault {
    pub(super) fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into(), excerpt: None }
    }

    pub(super) fn corrupt(detail: impl Into<String>) -> Self {
        Self::new(Reason::Corrupt, detail)
    }

    pub(super) fn wrong_format(detail: impl Into<String>) -> Self {
        Self::new(Reason::WrongFormat, detail)
    }

    /// Adds the start of the first line of `content` as the excerpt.
    pub(super) fn showing(self, content: &[u8]) -> Self {
        const SHOWN: usize = 100;
        let line = content.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let excerpt = match line.split_at_checked(SHOWN) {
            Some((start, [_, ..])) => printable(start) + "...",
            _ => printable(line),
        };
        Self { excerpt: Some(excerpt).filter(|text| !text.is_empty()), ..self }
    }

    /// The fault inside `error`. Any other error is a complaint about the data, which `describe` words.
    pub(super) fn or_corrupt(error: io::Error, describe: impl FnOnce(&str) -> String) -> Self {
        error.downcast().unwrap_or_else(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::corrupt(describe("ends early")),
            _ => Self::corrupt(describe(&format!("is damaged ({error})"))),
        })
    }
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        Self::other(fault)
    }
}

/// A complaint about data, to which the caller adds the format and the offset.
pub(super) fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

pub(super) fn ends_early() -> io::Error {
    io::ErrorKind::UnexpectedEof.into()
}

/// Why a parser stopped before the end.
#[derive(Debug)]
pub(super) enum Stop {
    Input(io::Error),
    Store(Box<Error>),
}

pub(super) type Parsed<T = ()> = Result<T, Stop>;

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Input(error)
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Input(fault.into())
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Store(Box::new(error))
    }
}
