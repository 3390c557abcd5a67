//! What parsers hand their records to: it checks them, counts the bad ones and feeds the sink.

use std::fmt::Display;
use std::io::{self, Read};

use super::fault::{Fault, Parsed, ends_early};
use super::options::Format;
use super::reading::{BadRecord, Reading};
use super::rules::ReadRules;
use super::stream::Stream;
use crate::error::Result;
use crate::record::{CHUNK, Head, Kind, MAX_KEY, MAX_LABEL};
use crate::text::counted;

/// How many bad records of an input are listed.
const LISTED: usize = 100;

pub(super) const TOO_LONG: &str = "it is longer than --max-record-size";

/// A range of lines that the sink wants all or none of. It ends where a record does.
#[derive(Clone, Copy, Debug)]
pub struct LineSpan {
    pub last_line: u64,
    /// If not, its records and bad records are dropped, and not counted.
    pub is_wanted: bool,
}

/// Where a reader puts an input's records. Keys and labels are within the limits of `record`.
/// An `Err` is the store's own failure: the reader stops at once and passes it on.
pub trait Sink {
    /// Is shown what the input's first bytes have given, and says whether it wants any records.
    fn begin(&mut self, _head: &Reading) -> Result<bool> {
        Ok(true)
    }

    /// Whether the input may have to be read once more, for which a pipe is copied to a temporary file.
    fn may_read_again(&self) -> bool {
        false
    }

    /// Takes a record whose value is at hand.
    fn record(&mut self, head: Head<'_>, value: &[u8]) -> Result<()>;

    /// Takes a record whose value is the next `size` bytes of `from`. The inner error is that of
    /// `from` (`UnexpectedEof` if it ends early), and then nothing of the record is kept.
    fn stream(&mut self, head: Head<'_>, size: u64, from: &mut dyn Read) -> Result<io::Result<()>>;

    /// Takes back the record that `stream` has just taken, which has turned out to be bad.
    fn retract(&mut self);

    /// The span that holds `line`, which is the first line of a record past the last span. A format
    /// without lines asks once, for line 1.
    fn span(&mut self, _line: u64) -> LineSpan {
        LineSpan { last_line: u64::MAX, is_wanted: true }
    }

    /// Says that more text could still change the records from here on. That is the last record, or all
    /// after a quote that is not closed.
    fn open_record(&mut self) {}
}

/// Takes the records of one input from its parser. Parsers call it `records`.
pub(super) struct Emitter<'a> {
    sink: &'a mut dyn Sink,
    rules: &'a ReadRules,
    reading: &'a mut Reading,
    /// The first line, or the number, of the record at hand.
    pub line: u64,
    /// How many lines have been consumed.
    pub lines: u64,
    /// How many NULs have been passed over between lines.
    pub nuls: u64,
    span: LineSpan,
    /// Records before this line are wanted, so the sink need not be asked about them.
    quiet_until: u64,
    /// The first line that could still change if the file grew, and whether the sink has been told.
    open: (u64, bool),
    /// Whether the sink has declined any lines, as it does those that were packed before.
    has_skipped: bool,
    taken: u64,
    /// How many values `--label` has left out.
    unlabelled: u64,
    /// What to report if no record turns out to be sound.
    if_none: Option<Fault>,
}

impl<'a> Emitter<'a> {
    pub fn new(sink: &'a mut dyn Sink, rules: &'a ReadRules, reading: &'a mut Reading) -> Self {
        Self {
            sink,
            rules,
            reading,
            line: 0,
            lines: 0,
            nuls: 0,
            span: LineSpan { last_line: 0, is_wanted: true },
            quiet_until: 0,
            open: (u64::MAX, false),
            has_skipped: false,
            taken: 0,
            unlabelled: 0,
            if_none: None,
        }
    }

    /// Whether the sink wants the record at hand.
    #[inline(always)]
    pub fn is_wanted(&mut self) -> bool {
        self.line < self.quiet_until || self.ask_sink()
    }

    #[cold]
    fn ask_sink(&mut self) -> bool {
        if self.line.max(1) > self.span.last_line {
            self.span = self.sink.span(if self.reading.is_text { self.line } else { 1 });
            self.has_skipped |= !self.span.is_wanted;
            if !self.reading.is_text {
                self.span.last_line = u64::MAX;
            }
        }
        let (open, is_told) = &mut self.open;
        if self.span.is_wanted {
            if self.line >= *open && !std::mem::replace(is_told, true) {
                self.sink.open_record();
            }
            self.quiet_until =
                self.span.last_line.saturating_add(1).min(if *is_told { u64::MAX } else { *open });
        }
        self.span.is_wanted
    }

    /// How many of the lines that come next are not wanted.
    pub fn unwanted_lines(&mut self) -> u64 {
        self.line = self.lines + 1;
        if self.is_wanted() { 0 } else { self.span.last_line.saturating_sub(self.lines) }
    }

    /// Says that more text could change the record at hand, and all after it.
    #[cold]
    pub fn leave_open(&mut self) {
        if self.reading.is_text {
            self.open.0 = self.open.0.min(self.line);
            self.quiet_until = 0;
        }
    }

    /// Why a key found in text cannot be used.
    #[inline(always)]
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
    #[inline]
    pub fn admits(&mut self, head: Head<'_>) -> bool {
        if !self.wants(head.label) {
            self.unlabelled += 1;
        } else if head.label.len() > MAX_LABEL {
            self.reject("the label is longer than 255 bytes");
        } else if let Err(reason) = check_key(head.key) {
            self.reject(reason);
        } else {
            return true;
        }
        false
    }

    #[inline(always)]
    fn relabelled<'h>(&self, head: Head<'h>) -> Head<'h>
    where
        'a: 'h,
    {
        let rules: &'a ReadRules = self.rules;
        rules.options.set_label.as_ref().map_or(head, |label| Head { label: label.as_bytes(), ..head })
    }

    /// Takes a record that has passed `admits` or `check_text_key`, as do the next two.
    #[inline(always)]
    pub fn put(&mut self, head: Head<'_>, value: &[u8]) -> Parsed {
        if self.is_wanted() {
            self.taken += 1;
            self.sink.record(self.relabelled(head), value)?;
        }
        Ok(())
    }

    pub fn stream(&mut self, head: Head<'_>, size: u64, from: &mut dyn Read) -> Parsed {
        if self.is_wanted() {
            self.sink.stream(self.relabelled(head), size, from)??;
            self.taken += 1;
        } else if io::copy(&mut from.take(size), &mut io::sink())? < size {
            return Err(ends_early().into());
        }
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
        if self.span.is_wanted {
            self.taken -= 1;
            self.sink.retract();
        }
    }

    #[cold]
    pub fn reject(&mut self, reason: impl Display) {
        self.reject_with(reason, |fault| fault);
    }

    /// Rejects a record of text. Should all records be bad, the first is shown, with `advise`'s remedy.
    #[cold]
    pub fn reject_text(
        &mut self,
        reason: impl Display,
        text: &[u8],
        advise: fn(&[u8]) -> Option<&'static str>,
    ) {
        self.reject_with(reason, |fault| match advise(text) {
            Some(advice) => Fault::wrong_format(format!("{fault}; {advice}")).showing(text),
            None => fault.showing(text),
        });
    }

    /// Rejects a line that has no key, and says which option would make sense of it.
    #[cold]
    pub fn reject_keyless(
        &mut self,
        reason: impl Display,
        line: &[u8],
        advise: fn(&[u8]) -> Option<&'static str>,
    ) {
        let may_go_on =
            (self.taken > 0 || self.has_skipped) && self.reading.is_text && self.rules.may_join_lines();
        let remedy = match line {
            [b'#', ..] if self.reading.is_text => "; if it is a comment, add --comment '#'",
            [b'/', b'/', ..] if self.reading.is_text => "; if it is a comment, add --comment //",
            _ if may_go_on => "; if it belongs to the line before, add --multiline",
            _ => "",
        };
        self.reject_text(format_args!("{reason}{remedy}"), line, advise);
    }

    /// `explain` adds to what is reported if no record is sound.
    #[cold]
    pub fn reject_with(&mut self, reason: impl Display, explain: impl FnOnce(Fault) -> Fault) {
        if !self.is_wanted() {
            return;
        }
        self.reading.bad_records += 1;
        if self.reading.rejected.len() < LISTED {
            self.reading.rejected.push(BadRecord { line: self.line, reason: reason.to_string() });
        }
        if self.if_none.is_none() && self.taken == 0 {
            let format = self.reading.format.map(|format| format!(" as {format}")).unwrap_or_default();
            let detail = format!("no record can be read{format}: in the first, {reason}");
            self.if_none = Some(explain(Fault::wrong_format(detail)));
        }
    }

    pub fn set_format(&mut self, format: Format) {
        self.reading.format = Some(format);
    }

    pub fn set_header(&mut self, row: &[u8], is_assumed: bool) {
        self.reading.header = Some(String::from_utf8_lossy(row).into_owned());
        self.reading.header_is_assumed = is_assumed;
    }

    pub fn set_preamble(&mut self, bytes: u64) {
        self.reading.preamble = bytes;
    }

    pub fn note(&mut self, note: String) {
        self.reading.notes.push(note);
    }

    /// Fails if there were records, but only bad ones.
    pub fn finish(mut self) -> Result<(), Fault> {
        self.reading.closed_lines = self.lines.min(self.open.0.saturating_sub(1));
        if self.taken == 0 && self.unlabelled > 0 {
            self.note(format!("--label matches none of its {}", counted(self.unlabelled, "value")));
        }
        if self.nuls > 0 && !self.has_skipped {
            self.note(format!("passed over {} outside its lines", counted(self.nuls, "NUL byte")));
        }
        self.if_none.filter(|_| self.taken + self.unlabelled == 0 && !self.has_skipped).map_or(Ok(()), Err)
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
