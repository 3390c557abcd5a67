//! `--multiline`: a line that has no key belongs to the record before it.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::lines::{Extent, Lines, is_blank};
use crate::input::fault::{Fault, Parsed, Reason};
use crate::input::records::{Records, TOO_LONG};

/// The lines of Java's and Python's stack traces that are not indented. `^(\S+)` would find a key in them.
static TRACE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let starts = r"Caused by: |Traceback \(most recent call last\)|During handling of the above exception|The above exception was";
    Regex::new(&format!(r"(?-u)^({starts}|[\w.$]+(Exception|Error)(: |$))")).ok()
});

/// Makes records of lines.
pub trait Taker {
    fn has_key(&mut self, line: &[u8]) -> bool;

    /// The key is in the `first` line of `text`.
    fn take_joined(&mut self, first: &[u8], text: &[u8], records: &mut Records) -> Parsed;
}

/// The lines so far of the last record, with newlines between them.
#[derive(Default)]
struct Held {
    line: u64,
    text: Vec<u8>,
    first_length: usize,
    /// Up to the end of its last line that is not blank.
    length: usize,
    is_too_long: bool,
}

pub fn read(mut lines: Lines, limit: usize, taker: &mut impl Taker, records: &mut Records) -> Parsed {
    let mut held = Held::default();
    let ending = loop {
        let line = match lines.next_extent(records) {
            Ok(Extent::EndsAt(end)) => {
                // A line with no end may yet turn out to belong to the record before it.
                if !lines.stream.peek(end).ends_with(b"\n") {
                    held.leave_open(records);
                }
                lines.take(end, 1, records)
            }
            Ok(Extent::TooLong) => {
                let is_new = held.is_start(lines.stream.peek(limit), taker);
                if is_new || held.line == 0 {
                    held.give(taker, records)?;
                    held.line = records.lines + 1;
                }
                held.is_too_long = true;
                match lines.skip_line(records) {
                    Ok(_) => continue,
                    Err(error) => break Err(error),
                }
            }
            Ok(Extent::NoLine) => break Ok(()),
            Err(error) => break Err(error),
        };
        if held.is_start(line, taker) {
            held.give(taker, records)?;
            held.text.extend_from_slice(line);
            (held.line, held.first_length, held.length) = (records.lines, line.len(), line.len());
        } else if held.line > 0 {
            held.add(line, limit);
        } else if !is_blank(line, b' ') {
            taker.take_joined(line, line, records)?;
        }
    };
    held.leave_open(records);
    // Damage may have cut it short, whereas a file that grows is read up to its last whole line.
    let fault =
        ending.as_ref().err().map(|error| error.get_ref().and_then(|inner| inner.downcast_ref::<Fault>()));
    if fault.is_none_or(|fault| fault.is_some_and(|fault| fault.reason == Reason::Changed)) {
        held.give(taker, records)?;
    }
    Ok(ending?)
}

impl Held {
    fn is_start(&self, line: &[u8], taker: &mut impl Taker) -> bool {
        let is_indented = |line: &[u8]| line.first().is_some_and(u8::is_ascii_whitespace);
        let is_trace = || TRACE.as_ref().is_some_and(|trace| trace.is_match(line));
        let goes_on = self.line > 0 && ((is_indented(line) && !is_indented(&self.text)) || is_trace());
        !goes_on && taker.has_key(line)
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

    fn leave_open(&self, records: &mut Records) {
        if self.line > 0 {
            let line = std::mem::replace(&mut records.line, self.line);
            records.leave_open();
            records.line = line;
        }
    }

    fn give(&mut self, taker: &mut impl Taker, records: &mut Records) -> Parsed {
        if self.line > 0 {
            records.line = self.line;
            if self.is_too_long {
                records.reject(TOO_LONG);
            } else {
                taker.take_joined(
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
