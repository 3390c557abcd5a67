//! What parsers hand their records to: it checks them, counts the bad ones and feeds the sink.

use std::fmt::Display;
use std::io::{self, Read};

use super::reading::Parsed;
use super::rules::Rules;
use super::stream::Stream;
use super::{BadRecord, Fault, Reading};
use crate::error::Result;
use crate::record::{CHUNK, Head, Kind, MAX_KEY, MAX_LABEL};
use crate::text::counted;

/// How many bad records of an input are listed.
const LISTED: usize = 100;

pub(super) const TOO_LONG: &str = "it is longer than --max-record-size";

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

/// The records of one input.
pub(super) struct Records<'a> {
    sink: &'a mut dyn Sink,
    rules: &'a Rules,
    reading: &'a mut Reading,
    /// The line or number of the record at hand.
    pub line: u64,
    taken: u64,
    unwanted: u64,
    /// What to report if no record turns out to be sound.
    if_none: Option<Fault>,
}

impl<'a> Records<'a> {
    pub fn new(sink: &'a mut dyn Sink, rules: &'a Rules, reading: &'a mut Reading) -> Self {
        Self { sink, rules, reading, line: 0, taken: 0, unwanted: 0, if_none: None }
    }

    /// Why a key found in text cannot be used.
    #[inline]
    pub fn check_text_key(&self, key: &[u8]) -> Result<(), &'static str> {
        check_key(key)?;
        if key.is_ascii() || self.rules.is_binary || str::from_utf8(key).is_ok() {
            return Ok(());
        }
        Err(KEY_NOT_UTF8)
    }

    /// Whether `--label` lets this label through.
    pub fn wants(&self, label: &[u8]) -> bool {
        let wanted = &self.rules.options.label;
        wanted.is_empty() || wanted.iter().any(|wanted| wanted.as_bytes().eq_ignore_ascii_case(label))
    }

    /// Whether a record with this head is to be taken. If not, it has been counted.
    pub fn admits(&mut self, head: Head<'_>) -> bool {
        if !self.wants(head.label) {
            self.unwanted += 1;
        } else if head.label.len() > MAX_LABEL {
            self.reject("the label is longer than 255 bytes");
        } else if let Err(reason) = check_key(head.key) {
            self.reject(reason);
        } else {
            return true;
        }
        false
    }

    /// Takes a record that has passed `admits` or `check_text_key`, as do the next two.
    #[inline]
    pub fn put(&mut self, head: Head<'_>, value: &[u8]) -> Parsed {
        self.taken += 1;
        Ok(self.sink.record(head, value)?)
    }

    pub fn stream(&mut self, head: Head<'_>, size: u64, from: &mut dyn Read) -> Parsed {
        self.sink.stream(head, size, from)??;
        self.taken += 1;
        Ok(())
    }

    /// Takes the next `size` bytes as the value, straight from the buffer if they are few.
    pub fn put_next(&mut self, head: Head<'_>, size: u64, from: &mut Stream) -> Parsed {
        if size <= CHUNK as u64 {
            self.put(head, from.exactly(size as usize)?)
        } else {
            self.stream(head, size, from)
        }
    }

    /// Takes back what `stream` has just taken.
    pub fn retract(&mut self) {
        self.taken -= 1;
        self.sink.retract();
    }

    #[cold]
    pub fn reject(&mut self, reason: impl Display) {
        self.reject_text(reason, b"", |_| None);
    }

    /// Rejects a record of text. Should all records be bad, the first is shown, with `advise`'s remedy.
    #[cold]
    pub fn reject_text(
        &mut self,
        reason: impl Display,
        text: &[u8],
        advise: fn(&[u8]) -> Option<&'static str>,
    ) {
        self.reading.bad_records += 1;
        if self.reading.rejected.len() < LISTED {
            self.reading.rejected.push(BadRecord { line: self.line, reason: reason.to_string() });
        }
        if self.if_none.is_none() && self.taken == 0 {
            let format = self.reading.format.map(|format| format!(" as {format}")).unwrap_or_default();
            let advice = advise(text).map(|advice| format!("; {advice}")).unwrap_or_default();
            let detail = format!("no record can be read{format}: in the first, {reason}{advice}");
            self.if_none = Some(Fault::wrong_format(detail).showing(text));
        }
    }

    pub fn has_rejected(&self) -> bool {
        self.reading.bad_records > 0
    }

    pub fn set_header(&mut self, row: &[u8]) {
        self.reading.header = Some(String::from_utf8_lossy(row).into_owned());
    }

    pub fn note(&mut self, note: String) {
        self.reading.notes.push(note);
    }

    /// Fails if there were records, but only bad ones.
    pub fn finish(mut self) -> Result<(), Fault> {
        if self.taken == 0 && self.unwanted > 0 {
            self.note(format!("--label matches none of its {}", counted(self.unwanted, "value")));
        }
        self.if_none.filter(|_| self.taken + self.unwanted == 0).map_or(Ok(()), Err)
    }
}

pub(super) fn unlabelled(key: &[u8], kind: Kind) -> Head<'_> {
    Head { key, label: b"", kind }
}

#[inline]
fn check_key(key: &[u8]) -> Result<(), &'static str> {
    match key.len() {
        0 => Err("the key is empty"),
        1..=MAX_KEY => Ok(()),
        _ => Err(KEY_TOO_LONG),
    }
}

pub(super) const KEY_NOT_UTF8: &str =
    "the key is not UTF-8; name the encoding with --encoding, such as windows-1252 or binary";
pub(super) const KEY_TOO_LONG: &str = "the key is longer than 65,535 bytes";
