//! Feeds lines to a `LineParser`. With `--multiline`, a line that has no key belongs to the record before it.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::lines::{LineEnd, Lines, is_blank};
use crate::input::emitter::{Emitter, TOO_LONG};
use crate::input::fault::{Fault, ParseResult, Reason};
use crate::input::rules::ReadRules;

/// The lines of Java's and Python's stack traces that are not indented. `^(\S+)` would find a key in them.
static TRACE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let starts = r"Caused by: |Traceback \(most recent call last\)|During handling of the above exception|The above exception was";
    Regex::new(&format!(r"(?-u)^({starts}|[\w.$]+(Exception|Error)(: |$))")).ok()
});

/// Finds the key in a line, and makes its records.
pub trait LineParser {
    fn has_key(&mut self, line: &[u8]) -> bool;

    /// Takes the record `text`, whose key is in its `first` line.
    fn take_joined(&mut self, first: &[u8], text: &[u8], records: &mut Emitter) -> ParseResult;
}

/// The lines so far of the current record, with newlines between them.
#[derive(Default)]
struct JoinedLines {
    /// The number of its first line; 0 if there is no record yet.
    line: u64,
    text: Vec<u8>,
    first_length: usize,
    /// Its length up to the end of its last line that is not blank.
    length: usize,
    is_too_long: bool,
}

/// Makes a record of each line that is not blank, or with `--multiline`, of each group of lines.
pub fn read(
    mut lines: Lines,
    rules: &ReadRules,
    parser: &mut impl LineParser,
    records: &mut Emitter,
) -> ParseResult {
    if rules.options.multiline {
        return read_joined(lines, parser, records);
    }
    while let Some(line) = lines.next(records)? {
        if !is_blank(line, b' ') {
            parser.take_joined(line, line, records)?;
        }
    }
    Ok(())
}

/// Joins each line that has no key to the record before it.
pub fn read_joined(mut lines: Lines, parser: &mut impl LineParser, records: &mut Emitter) -> ParseResult {
    let limit = lines.limit;
    let mut joined = JoinedLines::default();
    let ending = loop {
        let line = match lines.next_line_end(records) {
            Ok(LineEnd::EndsAt(end)) => {
                // A line with no end may yet turn out to belong to the record before it.
                if !lines.stream.peek(end).ends_with(b"\n") {
                    joined.leave_open(records);
                }
                lines.take(end, 1, records)
            }
            Ok(LineEnd::TooLong) => {
                let is_new = joined.is_start(lines.stream.peek(limit), parser);
                if is_new || joined.line == 0 {
                    joined.flush(parser, records)?;
                    joined.line = records.lines + 1;
                }
                joined.is_too_long = true;
                match lines.skip_line(records) {
                    Ok(_) => continue,
                    Err(error) => break Err(error),
                }
            }
            Ok(LineEnd::NoLine) => break Ok(()),
            Err(error) => break Err(error),
        };
        if joined.is_start(line, parser) {
            joined.flush(parser, records)?;
            joined.text.extend_from_slice(line);
            (joined.line, joined.first_length, joined.length) = (records.lines, line.len(), line.len());
        } else if joined.line > 0 {
            joined.add(line, limit);
        } else if !is_blank(line, b' ') {
            parser.take_joined(line, line, records)?;
        }
    };
    joined.leave_open(records);
    // After damage the last record may be incomplete, so it is dropped. A file that has only grown is read up
    // to its last whole line.
    let is_complete = match &ending {
        Ok(()) => true,
        Err(error) => Fault::inside(error).is_some_and(|fault| fault.reason == Reason::Changed),
    };
    if is_complete {
        joined.flush(parser, records)?;
    }
    Ok(ending?)
}

impl JoinedLines {
    fn is_start(&self, line: &[u8], parser: &mut impl LineParser) -> bool {
        let is_indented = |line: &[u8]| line.first().is_some_and(u8::is_ascii_whitespace);
        let is_trace = || TRACE.as_ref().is_some_and(|trace| trace.is_match(line));
        let is_continuation =
            self.line > 0 && ((is_indented(line) && !is_indented(&self.text)) || is_trace());
        !is_continuation && parser.has_key(line)
    }

    fn add(&mut self, line: &[u8], limit: usize) {
        let fits = self.text.len() + 1 + line.len() <= limit;
        if fits {
            self.text.push(b'\n');
            self.text.extend_from_slice(line);
        }
        if !is_blank(line, b' ') {
            (self.length, self.is_too_long) = (self.text.len(), self.is_too_long || !fits);
        }
    }

    fn leave_open(&self, records: &mut Emitter) {
        if self.line > 0 {
            let line = std::mem::replace(&mut records.line, self.line);
            records.leave_open();
            records.line = line;
        }
    }

    fn flush(&mut self, parser: &mut impl LineParser, records: &mut Emitter) -> ParseResult {
        if self.line > 0 {
            records.line = self.line;
            if self.is_too_long {
                records.reject(TOO_LONG);
            } else {
                parser.take_joined(
                    self.text.split_at(self.first_length).0,
                    self.text.split_at(self.length).0,
                    records,
                )?;
            }
        }
        self.text.clear();
        (self.line, self.first_length, self.length, self.is_too_long) = (0, 0, 0, false);
        Ok(())
    }
}
