//! Cuts CSV into rows and cells, in place. It is strict about quotes: a lenient reader lets one stray
//! quote swallow the rows after it without a word.

use std::io;

use memchr::memchr;

use super::quotes::{closing_quote, undouble};
use crate::input::Fault;
use crate::input::format::lines::{Extent, Lines, without_line_end};
use crate::input::records::{Records, TOO_LONG};

const STRAY_QUOTE: &str = "a quoted cell is not closed where it should be";

pub struct Rows<'s, 'a> {
    pub lines: Lines<'s, 'a>,
    pub delimiter: u8,
    /// Up to this position a row has been tried and failed, so none is tried again at that length.
    single_lines_until: u64,
}

/// Where the end of a line lies.
#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Outside,
    Inside,
    Broken,
}

impl<'s, 'a> Rows<'s, 'a> {
    pub fn new(lines: Lines<'s, 'a>, delimiter: u8) -> Self {
        Self { lines, delimiter, single_lines_until: 0 }
    }

    /// The next row, without its line end. Broken and over-long rows are rejected on the way.
    #[inline(always)]
    pub fn next(&mut self, records: &mut Records) -> io::Result<Option<&[u8]>> {
        let end = loop {
            records.line = self.lines.count + 1;
            match self.lines.extent(0)? {
                Extent::EndsAt(_) if self.lines.pass_mark() => {}
                Extent::EndsAt(end) => {
                    match scan(self.lines.stream.peek(end), Quoting::Outside, self.delimiter) {
                        Quoting::Outside => break end,
                        quoting => match self.extend(end, quoting, records)? {
                            Some(end) => break end,
                            None => continue,
                        },
                    }
                }
                Extent::TooLong => self.reject_long_row(records)?,
                Extent::NoLine => return Ok(None),
            }
        };
        self.lines.count += 1;
        Ok(Some(without_line_end(self.lines.stream.advance(end))))
    }

    /// Finds the end of a row whose first line ends inside quotes. If it has none, that line alone is bad.
    fn extend(
        &mut self,
        first_end: usize,
        mut quoting: Quoting,
        records: &mut Records,
    ) -> io::Result<Option<usize>> {
        let position = self.lines.stream.position();
        let (mut start, mut end, mut more_lines) = (0, first_end, 0);
        while quoting == Quoting::Inside && position >= self.single_lines_until {
            (start, end) = match self.lines.extent(end)? {
                Extent::EndsAt(next) => (end, next),
                Extent::TooLong => return self.reject_long_row(records).map(|()| None),
                Extent::NoLine => break,
            };
            quoting = scan(self.lines.stream.peek(end).split_at(start).1, quoting, self.delimiter);
            more_lines += 1;
        }
        if quoting == Quoting::Outside {
            self.lines.count += more_lines;
            return Ok(Some(end));
        }
        self.single_lines_until = self.single_lines_until.max(position + start as u64);
        self.lines.count += 1;
        records.reject_text(STRAY_QUOTE, self.lines.stream.advance(first_end), |_| {
            Some("check the delimiter, -d")
        });
        Ok(None)
    }

    /// Passes over a row without holding it. Its quotes are only counted.
    #[cold]
    fn reject_long_row(&mut self, records: &mut Records) -> io::Result<()> {
        let mut is_inside = false;
        while !self.lines.stream.at_end()? {
            let buffered = self.lines.stream.buffered();
            let length = memchr(b'\n', buffered).map_or(buffered.len(), |length| length + 1);
            let piece = self.lines.stream.advance(length);
            is_inside ^= memchr::memchr_iter(b'"', piece).count() % 2 == 1;
            self.lines.count += u64::from(piece.ends_with(b"\n"));
            if piece.ends_with(b"\n") && !is_inside {
                break;
            }
        }
        if is_inside {
            let line = records.line;
            return Err(Fault::corrupt(format!(
                "the quote that opens in line {line} is never closed; mend that line"
            ))
            .into());
        }
        records.reject(TOO_LONG);
        Ok(())
    }
}

/// The rows of a sample, the last perhaps cut short.
pub fn rows_of(text: &[u8], delimiter: u8) -> impl Iterator<Item = &[u8]> {
    let (mut rest, mut length, mut quoting) = (text, 0, Quoting::Outside);
    text.split_inclusive(|&byte| byte == b'\n').filter_map(move |line| {
        length += line.len();
        quoting = scan(line, quoting, delimiter);
        if quoting == Quoting::Inside {
            return None;
        }
        quoting = Quoting::Outside;
        rest.split_off(..std::mem::take(&mut length)).map(without_line_end)
    })
}

/// Follows the quotes through one line. A quote opens a cell only at its start.
#[inline]
fn scan(line: &[u8], mut quoting: Quoting, delimiter: u8) -> Quoting {
    let mut at = 0;
    let next_quote =
        |quoting, rest| if quoting == Quoting::Inside { closing_quote(rest) } else { memchr(b'"', rest) };
    while let Some(distance) = next_quote(quoting, line.get(at..).unwrap_or_default()) {
        let (before, quote_and_after) = line.split_at(at + distance);
        at += distance + 1;
        match (quoting, quote_and_after) {
            (Quoting::Inside, [_, next, b'"', ..]) if *next == delimiter => at += 2,
            (Quoting::Inside, [_, next, ..]) if *next == delimiter => quoting = Quoting::Outside,
            (Quoting::Inside, [_, after @ ..]) if without_line_end(after).is_empty() => {
                return Quoting::Outside;
            }
            (Quoting::Inside, _) => return Quoting::Broken,
            _ if before.last().is_none_or(|&last| last == delimiter) => quoting = Quoting::Inside,
            _ => {}
        }
    }
    quoting
}

/// The cells of a row, as written.
#[inline]
pub fn cells(row: &[u8], delimiter: u8) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(row);
    std::iter::from_fn(move || {
        let row = rest?;
        let quoted = quoted_length(row);
        let length = memchr(delimiter, row.split_at(quoted).1).map_or(row.len(), |length| quoted + length);
        rest = row.get(length + 1..);
        row.get(..length)
    })
}

#[inline]
fn quoted_length(row: &[u8]) -> usize {
    let [b'"', inside @ ..] = row else { return 0 };
    closing_quote(inside).map_or(row.len(), |inner| inner + 2)
}

/// What a cell says. `buffer` is used only where it has doubled quotes.
#[inline]
pub fn unquoted<'c>(cell: &'c [u8], buffer: &'c mut Vec<u8>) -> &'c [u8] {
    let [b'"', inside @ .., b'"'] = cell else { return cell };
    if memchr(b'"', inside).is_none() {
        return inside;
    }
    undouble(inside, buffer);
    buffer
}
