//! Why the reading of an input may stop.

use std::io;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::text::{printable, shortened};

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
    /// A line that shows the cause with some content, escaped and short. For stderr only.
    pub excerpt: Option<String>,
}

impl Fault {
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into(), excerpt: None }
    }

    pub(super) fn corrupt(detail: impl Into<String>) -> Self {
        Self::new(Reason::Corrupt, detail)
    }

    pub(super) fn wrong_format(detail: impl Into<String>) -> Self {
        Self::new(Reason::WrongFormat, detail)
    }

    /// An empty file whose name promises `what`, which is never empty.
    pub(super) fn empty(what: &str) -> Self {
        Self::new(
            Reason::Empty,
            format!("it has 0 bytes, which is not valid {what}; fetch or write it again"),
        )
    }

    pub(super) fn unreadable(what: &str, cause: &io::Error) -> Self {
        let remedy = match cause.kind() {
            io::ErrorKind::PermissionDenied => "check its permissions",
            io::ErrorKind::NotFound => "check the path",
            _ => "the next pack tries it again",
        };
        Self::new(Reason::Unreadable, format!("{what}: {cause}; {remedy}"))
    }

    pub fn changed() -> Self {
        Self::new(Reason::Changed, "it changed while it was read; pack it again when it is complete")
    }

    /// Adds the start of the first line of `content` as the excerpt, unless it is binary.
    pub(super) fn showing(self, content: &[u8]) -> Self {
        const SHOWN: usize = 100;
        let start = content.get(..SHOWN).unwrap_or(content);
        let line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let more = if line.len() == SHOWN && content.len() > SHOWN { "..." } else { "" };
        let is_shown = !line.is_empty() && !start.contains(&0);
        Self { excerpt: is_shown.then(|| format!("it starts: {}{more}", printable(line))), ..self }
    }

    /// Adds the first few `names` of its columns or fields as the excerpt.
    pub(super) fn listing(self, what: &str, names: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        const SHOWN: usize = 40;
        let mut names = names.into_iter();
        let mut shown: Vec<_> = names.by_ref().take(SHOWN).map(|name| shortened(name.as_ref())).collect();
        shown.extend(names.next().map(|_| "...".into()));
        Self { excerpt: (!shown.is_empty()).then(|| format!("its {what} are: {}", shown.join(", "))), ..self }
    }

    /// The fault that `error` carries, if it carries one.
    pub(super) fn inside(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }

    /// The fault that `error` carries. Any other error means corrupt data, and `describe` makes its message
    /// from a phrase such as "ends early".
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

/// An error for invalid data. A caller further up adds the format and the offset to its message.
pub(super) fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

pub(super) fn ends_early() -> io::Error {
    io::ErrorKind::UnexpectedEof.into()
}

/// Why a parser stopped before the end.
#[derive(Debug)]
pub(super) enum ParseError {
    /// The input is at fault, and only it is left out.
    Input(io::Error),
    /// The sink has failed, and the command stops.
    Store(Box<Error>),
}

pub(super) type ParseResult<T = ()> = Result<T, ParseError>;

impl From<io::Error> for ParseError {
    fn from(error: io::Error) -> Self {
        Self::Input(error)
    }
}

impl From<Fault> for ParseError {
    fn from(fault: Fault) -> Self {
        Self::Input(fault.into())
    }
}

impl From<Error> for ParseError {
    fn from(error: Error) -> Self {
        Self::Store(Box::new(error))
    }
}
