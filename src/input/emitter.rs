//! What parsers hand their records to: it checks them, counts the bad ones and feeds the sink.

use std::fmt::Display;
use std::io::{self, Read};

use super::fault::{Fault, ParseResult, ends_early};
use super::options::Format;
use super::rules::ReadRules;
use super::sink::{BadRecord, LineSpan, Reading, Sink};
use super::stream::Stream;
use crate::record::{CHUNK, Head, Kind, MAX_KEY, MAX_LABEL};
use crate::text::counted;

/// How many bad records of an input are listed.
const LISTED: usize = 100;

pub(super) const TOO_LONG: &str = "it is longer than --max-record-size";
pub(super) const KEY_NOT_UTF8: &str =
    "the key is not UTF-8; name the encoding with --encoding, such as windows-1252 or binary";
pub(super) const KEY_TOO_LONG: &str = "the key is longer than 65,535 bytes";

/// Takes the records of one input from its parser. Parsers call it `records`.
pub(super) struct Emitter<'a> {
    sink: &'a mut dyn Sink,
    rules: &'a ReadRules,
    reading: &'a mut Reading,
    /// The first line of the current record, or its number in a format without lines.
    pub line: u64,
    /// How many lines have been consumed.
    pub lines: u64,
    /// How many NUL bytes between lines have been skipped.
    pub nuls: u64,
    /// Whether `--multiline` could be added, and would have an effect.
    pub may_join_lines: bool,
    /// The sink's latest answer about which lines it wants.
    span: LineSpan,
    /// Records before this line are wanted, so the sink need not be asked about them.
    wanted_until: u64,
    /// The first line whose record could still change if the file grew.
    first_open_line: u64,
    /// Whether `Sink::open_record` has been called.
    has_reported_open: bool,
    /// Whether the sink has declined any lines, as it does those that were packed before.
    has_skipped: bool,
    /// How many records the sink has been given.
    taken: u64,
    /// How many values `--label` has left out.
    filtered: u64,
    /// The fault to report if every record turns out to be bad.
    fault_if_all_bad: Option<Fault>,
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
            may_join_lines: rules.may_join_lines(),
            span: LineSpan { last_line: 0, is_wanted: true },
            wanted_until: 0,
            first_open_line: u64::MAX,
            has_reported_open: false,
            has_skipped: false,
            taken: 0,
            filtered: 0,
            fault_if_all_bad: None,
        }
    }

    /// Whether the sink wants the current record.
    #[inline(always)]
    pub fn is_wanted(&mut self) -> bool {
        self.line < self.wanted_until || self.ask_sink()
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
        if self.span.is_wanted {
            if self.line >= self.first_open_line && !self.has_reported_open {
                self.has_reported_open = true;
                self.sink.open_record();
            }
            let next_open = if self.has_reported_open { u64::MAX } else { self.first_open_line };
            self.wanted_until = self.span.last_line.saturating_add(1).min(next_open);
        }
        self.span.is_wanted
    }

    /// How many of the lines that come next are not wanted.
    pub fn unwanted_lines(&mut self) -> u64 {
        self.line = self.lines + 1;
        if self.is_wanted() { 0 } else { self.span.last_line.saturating_sub(self.lines) }
    }

    /// Notes that the current record, and all after it, could change if the file grew.
    #[cold]
    pub fn leave_open(&mut self) {
        if self.reading.is_text {
            self.first_open_line = self.first_open_line.min(self.line);
            self.wanted_until = 0;
        }
    }

    /// Checks the length and the encoding of a key found in text. The error is the reason to reject the
    /// record.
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

    /// Whether a record with this head passes `--label` and the limits on keys and labels. If not, it has
    /// been counted as filtered or bad.
    #[inline]
    pub fn admits(&mut self, head: Head<'_>) -> bool {
        if !self.wants(head.label) {
            self.filtered += 1;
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

    /// Gives a record to the sink. It must have passed `admits` or `check_text_key`.
    #[inline(always)]
    pub fn put(&mut self, head: Head<'_>, value: &[u8]) -> ParseResult {
        if self.is_wanted() {
            self.taken += 1;
            self.sink.record(self.relabelled(head), value)?;
        }
        Ok(())
    }

    /// Like `put`, for a value that is the next `size` bytes of `from`.
    pub fn stream(&mut self, head: Head<'_>, size: u64, from: &mut dyn Read) -> ParseResult {
        if self.is_wanted() {
            self.sink.stream(self.relabelled(head), size, from)??;
            self.taken += 1;
        } else if io::copy(&mut from.take(size), &mut io::sink())? < size {
            return Err(ends_early().into());
        }
        Ok(())
    }

    /// Like `stream`, but a small value is taken straight from the buffer.
    pub fn put_next(&mut self, head: Head<'_>, size: u64, from: &mut Stream) -> ParseResult {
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

    /// Rejects a record of text. If all records turn out to be bad, the fault shows the first one's `text`
    /// and the remedy that `advise` gives for it.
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
        let may_be_continuation =
            (self.taken > 0 || self.has_skipped) && self.reading.is_text && self.may_join_lines;
        let remedy = match line {
            [b'#', ..] if self.reading.is_text => "; if it is a comment, add --comment '#'",
            [b'/', b'/', ..] if self.reading.is_text => "; if it is a comment, add --comment //",
            _ if may_be_continuation => "; if it belongs to the line before, add --multiline",
            _ => "",
        };
        self.reject_text(format_args!("{reason}{remedy}"), line, advise);
    }

    /// Counts and lists a bad record. `explain` adds to the fault that is reported if all records turn out to
    /// be bad.
    #[cold]
    pub fn reject_with(&mut self, reason: impl Display, explain: impl FnOnce(Fault) -> Fault) {
        if !self.is_wanted() {
            return;
        }
        self.reading.bad_records += 1;
        if self.reading.rejected.len() < LISTED {
            self.reading.rejected.push(BadRecord { line: self.line, reason: reason.to_string() });
        }
        if self.fault_if_all_bad.is_none() && self.taken == 0 {
            let format = self.reading.format.map(|format| format!(" as {format}")).unwrap_or_default();
            let detail = format!("no record can be read{format}: in the first, {reason}");
            self.fault_if_all_bad = Some(explain(Fault::wrong_format(detail)));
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
        self.reading.closed_lines = self.lines.min(self.first_open_line.saturating_sub(1));
        if self.taken == 0 && self.filtered > 0 {
            self.note(format!("--label matches none of its {}", counted(self.filtered, "value")));
        }
        if self.nuls > 0 && !self.has_skipped {
            self.note(format!("passed over {} outside its lines", counted(self.nuls, "NUL byte")));
        }
        self.fault_if_all_bad
            .filter(|_| self.taken + self.filtered == 0 && !self.has_skipped)
            .map_or(Ok(()), Err)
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
