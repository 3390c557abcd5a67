//! Cuts a table into rows, without copying them. It is strict about quotes, because in a lenient reader one
//! stray quote silently swallows the rows after it.

use std::io;

use memchr::{memchr, memchr_iter, memmem, memrchr};

use super::dialect::{Dialect, Quoting, ends_with_escape};
use crate::input::emitter::{Emitter, TOO_LONG};
use crate::input::fault::Fault;
use crate::input::format::lines::{LineEnd, Lines, is_blank, without_line_end};

const STRAY_QUOTE: &str = "a quoted cell is not closed where it should be";
const ESCAPED_QUOTE: &str =
    r"a quoted cell is not closed where it should be; if \ escapes its quotes, add --escape '\'";
const IN_BROKEN_CELL: &str = "it seems to lie in the cell with the stray quote above it";
const ESCAPED_LINE_END: &str =
    r"it ends in \ and seems to go on in the next line; if so add --escape '\', and if not, --escape none";

/// After this many lines that all look like rows, a cell with a stray quote is taken to have ended before them.
const ROW_LIKE_LINES: usize = 50;

/// A line with the wrong number of cells is counted as part of that cell only if fewer than this many
/// row-like lines came before it.
const FEW_ROW_LIKE_LINES: usize = 3;

/// How far a quote in TSV is followed in search of the one that closes it.
const LONGEST_QUOTED_TSV: usize = 1 << 20;

pub struct RowReader<'s, 'a> {
    pub lines: Lines<'s, 'a>,
    dialect: Dialect,
    /// How many cells a row usually has; 0 if that is not known.
    cells: usize,
    /// Whether a backslash may be an escape that `--escape` has not named.
    suspects_escapes: bool,
    /// A quote was followed up to this position and never closed. Rows before it are not followed over
    /// several lines again, which keeps the work linear.
    single_lines_until: u64,
}

impl<'s, 'a> RowReader<'s, 'a> {
    pub fn new(lines: Lines<'s, 'a>, dialect: Dialect, cells: usize, suspects_escapes: bool) -> Self {
        Self { lines, dialect, cells, suspects_escapes, single_lines_until: 0 }
    }

    /// The next row, without its line end. Broken and over-long rows are rejected on the way.
    #[inline(always)]
    pub fn next(&mut self, records: &mut Emitter) -> io::Result<Option<&[u8]>> {
        let (end, count) = loop {
            let found = match self.lines.next_line_end(records)? {
                LineEnd::EndsAt(end) => {
                    let line = self.lines.stream.buffered().get(..end).unwrap_or_default();
                    match self.dialect.scan(line, Quoting::Outside) {
                        _ if self.dialect.suspects_quotes(line) => {
                            match self.join_quoted_lines(end, records)? {
                                None => self.check_backslash(end, records)?,
                                joined => joined,
                            }
                        }
                        Quoting::Outside
                            if !matches!(line, [.., b'\\', b'\n'] | [.., b'\\', b'\r', b'\n']) =>
                        {
                            break (end, 1);
                        }
                        Quoting::Outside => self.check_backslash(end, records)?,
                        quoting => self.extend(end, quoting, records)?,
                    }
                }
                LineEnd::TooLong => self.reject_long_row(records).map(|()| None)?,
                LineEnd::NoLine => return Ok(None),
            };
            if let Some(found) = found {
                break found;
            }
        };
        Ok(Some(self.lines.take(end, count, records)))
    }

    fn text(&mut self, start: usize, end: usize) -> &[u8] {
        self.lines.stream.peek(end).split_at(start).1
    }

    /// The end and the number of lines of a row whose first line ends inside a cell. `None` if it is rejected.
    fn extend(
        &mut self,
        first_end: usize,
        mut quoting: Quoting,
        records: &mut Emitter,
    ) -> io::Result<Option<(usize, u64)>> {
        if quoting == Quoting::Escaped
            && self.dialect.has_quotes
            && self.is_whole_without_escapes(first_end)?
        {
            return Ok(Some((first_end, 1)));
        }
        let (position, dialect) = (self.lines.stream.position(), self.dialect);
        let (mut start, mut end, mut count) = (0, first_end, 1);
        while matches!(quoting, Quoting::Inside | Quoting::Escaped) && position >= self.single_lines_until {
            (start, end) = match self.lines.line_end(end)? {
                LineEnd::EndsAt(next) => (end, next),
                LineEnd::TooLong => return self.reject_long_row(records).map(|()| None),
                LineEnd::NoLine => {
                    records.leave_open();
                    break;
                }
            };
            quoting = dialect.scan(self.text(start, end), quoting);
            count += 1;
        }
        if matches!(quoting, Quoting::Outside | Quoting::Escaped) {
            return Ok(Some((end, count)));
        }
        self.single_lines_until = self.single_lines_until.max(position + start as u64);
        let has_escapes = self.suspects_escapes && memmem::find(self.text(0, end), b"\\\"").is_some();
        let inner_lines = self.lines_in_broken_cell(first_end)?;
        let (reason, line) =
            (if has_escapes { ESCAPED_QUOTE } else { STRAY_QUOTE }, self.lines.take(first_end, 1, records));
        records.reject_text(
            reason,
            line,
            if has_escapes { |_| None } else { |_| Some("check the delimiter, -d") },
        );
        for _ in 0..inner_lines {
            let LineEnd::EndsAt(end) = self.lines.line_end(0)? else { break };
            records.line = records.lines + 1;
            if !is_blank(self.lines.take(end, 1, records), dialect.delimiter) {
                records.reject(IN_BROKEN_CELL);
            }
        }
        Ok(None)
    }

    /// The end and the number of lines of a row of TSV that has a line end in quotes. Lines that each have
    /// all their cells are rows, whatever quotes they hold.
    #[cold]
    fn join_quoted_lines(
        &mut self,
        first_end: usize,
        records: &mut Emitter,
    ) -> io::Result<Option<(usize, u64)>> {
        let (plain, quoted, cells) = (self.dialect, self.dialect.with_quotes(), self.cells);
        let (mut start, mut end, mut count, mut quoting) = (0, first_end, 1, Quoting::Outside);
        let mut are_rows = true;
        loop {
            let line = self.text(start, end);
            are_rows &= plain.count(line) == cells;
            quoting = quoted.scan(line, quoting);
            if quoting != Quoting::Inside {
                break;
            }
            match self.lines.line_end_within(end, LONGEST_QUOTED_TSV.min(self.lines.limit))? {
                LineEnd::EndsAt(next) => (start, end, count) = (end, next, count + 1),
                LineEnd::TooLong => break,
                LineEnd::NoLine => {
                    records.leave_open();
                    break;
                }
            }
        }
        let is_one_row = quoting == Quoting::Outside && count > 1 && !are_rows;
        Ok((is_one_row && quoted.count(without_line_end(self.text(0, end))) == cells).then_some((end, count)))
    }

    /// Whether a line that ends with the escape, and the line after it, are rows as they stand.
    fn is_whole_without_escapes(&mut self, end: usize) -> io::Result<bool> {
        let (literal, cells) = (self.dialect.with_escapes_only_in_quotes(), self.cells);
        let next = if let LineEnd::EndsAt(next) = self.lines.line_end(end)? { next } else { end };
        let (line, next) = self.text(0, next).split_at(end);
        let count = |line| literal.count(without_line_end(line));
        Ok((cells == 0 || count(line) == cells)
            && (next.is_empty() || (count(next) == count(line) && count(line) > 1)))
    }

    /// How many lines after the first belong to a row whose quotes are broken. They go on up to a closing
    /// quote that has no opening one, or for as long as the lines cannot be rows.
    #[cold]
    fn lines_in_broken_cell(&mut self, first_end: usize) -> io::Result<u64> {
        let (dialect, cells) = (self.dialect, self.cells);
        let first = without_line_end(self.text(0, first_end));
        let seems_closed = memrchr(b'"', first).map(|at| first.split_at(at)).is_some_and(|(before, last)| {
            before.last().is_some_and(|&byte| byte != dialect.delimiter)
                && last.get(1).is_none_or(|&byte| byte == dialect.delimiter)
        });
        let (mut end, mut inner, mut row_like) = (first_end, 0, 0);
        for number in 1.. {
            let LineEnd::EndsAt(next) = self.lines.line_end(end)? else { break };
            let line = without_line_end(self.text(std::mem::replace(&mut end, next), next));
            let (quoting, fits) =
                (dialect.scan(line, Quoting::Outside), cells == 0 || dialect.count(line) == cells);
            let is_quoted = |cell: &[u8]| dialect.is_quoted(cell);
            let closes = (line.starts_with(b"\"")
                && line.get(1).is_none_or(|&byte| byte == dialect.delimiter)
                && (quoting != Quoting::Outside || !fits))
                || (quoting != Quoting::Broken
                    && dialect.cells(line).any(|cell| cell.ends_with(b"\"") && !is_quoted(cell)));
            if closes {
                (inner, row_like) = (number, 0);
                if memchr_iter(b'"', line).count() % 2 == 1 {
                    break;
                }
            } else if quoting == Quoting::Inside
                || (quoting == Quoting::Outside && fits && dialect.cells(line).any(is_quoted))
            {
                break;
            } else if !fits
                && quoting == Quoting::Outside
                && !seems_closed
                && row_like < FEW_ROW_LIKE_LINES
                && !line.is_empty()
            {
                (inner, row_like) = (number, 0);
            } else {
                row_like += 1;
                if row_like == ROW_LIKE_LINES {
                    break;
                }
            }
        }
        Ok(inner)
    }

    /// A line that ends in a backslash is a row, unless the cells show that it is only the start of one.
    #[cold]
    fn check_backslash(
        &mut self,
        first_end: usize,
        records: &mut Emitter,
    ) -> io::Result<Option<(usize, u64)>> {
        let (dialect, usual) = (self.dialect, self.cells);
        let (mut start, mut end, mut count, mut second) = (0, first_end, 1, None);
        let mut joined = dialect.count(self.text(0, first_end));
        while self.suspects_escapes
            && ends_with_escape(self.text(start, end))
            && let LineEnd::EndsAt(next) = self.lines.line_end(end)?
        {
            (start, end, count) = (end, next, count + 1);
            let line = self.text(start, end);
            let cells = dialect.count(line);
            joined += cells - 1;
            // Lines that all end in a backslash and all have their cells are rows.
            if second.is_none() && cells == usual {
                break;
            }
            second = second.or((!without_line_end(line).is_empty()).then_some(cells));
            if usual > 0 && joined > usual && second != Some(1) {
                break;
            }
        }
        if second.is_none_or(|cells| cells > 1 && joined != usual) || (usual == 0 && second != Some(1)) {
            return Ok(Some((first_end, 1)));
        }
        let row = self.lines.take(end, count, records);
        records.reject_text(ESCAPED_LINE_END, row, |_| None);
        Ok(None)
    }

    /// Passes over a row without holding it. Its quotes are only counted.
    #[cold]
    fn reject_long_row(&mut self, records: &mut Emitter) -> io::Result<()> {
        let Dialect { has_quotes, escape, .. } = self.dialect;
        let (mut is_inside, mut is_escaped, mut is_ended, mut count) = (false, false, false, 0);
        while !is_ended && !self.lines.stream.at_end()? {
            let buffered = self.lines.stream.buffered();
            let length = memchr(b'\n', buffered).map_or(buffered.len(), |length| length + 1);
            let piece = self.lines.stream.advance(length);
            count += u64::from(piece.ends_with(b"\n"));
            for &byte in piece {
                is_inside ^= byte == b'"' && has_quotes && !is_escaped;
                is_ended = byte == b'\n' && !is_inside && !is_escaped;
                is_escaped = Some(byte) == escape && !is_escaped;
            }
        }
        if is_inside {
            let detail =
                format!("the quote that opens in line {} is never closed; mend that line", records.line);
            return Err(Fault::corrupt(detail).into());
        }
        records.lines += count;
        if !is_ended {
            records.leave_open();
        }
        records.reject(TOO_LONG);
        Ok(())
    }
}
