//! Lines, borrowed from the stream's buffer. A line that damage has cut short is never given out.

use std::io::{self, BufRead};

use memchr::memchr;

use crate::input::Fault;
use crate::input::records::{Records, TOO_LONG};
use crate::input::rules::Rules;
use crate::input::stream::Stream;

const MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Lines<'s, 'a> {
    pub stream: &'s mut Stream<'a>,
    limit: usize,
    is_binary: bool,
    /// How many lines have been consumed.
    pub count: u64,
}

/// Where a line ends, counted from the stream's position.
pub enum Extent {
    /// After its newline, or at the end of the input.
    EndsAt(usize),
    TooLong,
    NoLine,
}

impl<'s, 'a> Lines<'s, 'a> {
    /// Starts after the lines that `--skip-lines` passes over.
    pub fn new(stream: &'s mut Stream<'a>, rules: &Rules) -> io::Result<Self> {
        let mut lines = Self { stream, limit: rules.limit, is_binary: rules.is_binary, count: 0 };
        let skipped = rules.options.skip_lines.unwrap_or(0);
        // A JSON document may be one endless line.
        if rules.array.is_none() || skipped > 0 {
            lines.check_has_newlines()?;
        }
        while lines.count < skipped && lines.stream.skip_until(b'\n')? > 0 {
            lines.count += 1;
        }
        Ok(lines)
    }

    /// The next line, without its line end. Lines that are too long are rejected on the way.
    #[inline(always)]
    pub fn next(&mut self, records: &mut Records) -> io::Result<Option<&[u8]>> {
        loop {
            records.line = self.count + 1;
            match self.extent(0)? {
                Extent::EndsAt(_) if self.pass_mark() => {}
                Extent::EndsAt(end) => {
                    self.count += 1;
                    return Ok(Some(without_line_end(self.stream.advance(end))));
                }
                Extent::TooLong => self.reject_long_line(records)?,
                Extent::NoLine => return Ok(None),
            }
        }
    }

    /// Consumes a byte-order mark at the start of a line, where joining files has left it.
    #[inline(always)]
    pub fn pass_mark(&mut self) -> bool {
        let has_mark = self.stream.buffered().starts_with(MARK) && !self.is_binary;
        if has_mark {
            self.stream.consume(MARK.len());
        }
        has_mark
    }

    /// Finds the end of the line that starts `start` bytes ahead, and consumes nothing.
    #[inline(always)]
    pub fn extent(&mut self, start: usize) -> io::Result<Extent> {
        match memchr(b'\n', self.stream.buffered().get(start..).unwrap_or_default()) {
            Some(length) if start + length <= self.limit => Ok(Extent::EndsAt(start + length + 1)),
            _ => self.extent_after_fetching(start),
        }
    }

    #[cold]
    fn extent_after_fetching(&mut self, start: usize) -> io::Result<Extent> {
        let mut searched = start;
        let end = loop {
            let buffered = self.stream.buffered();
            if let Some(length) = memchr(b'\n', buffered.get(searched..).unwrap_or_default()) {
                break searched + length + 1;
            }
            searched = buffered.len();
            if searched > self.limit + 2 {
                return Ok(Extent::TooLong);
            }
            if !self.stream.fetch()? {
                break searched;
            }
        };
        Ok(match without_line_end(self.stream.peek(end)).len() {
            _ if end == start => Extent::NoLine,
            length if length > self.limit => Extent::TooLong,
            _ => Extent::EndsAt(end),
        })
    }

    /// With carriage returns for line ends, all of the input would pass for one line.
    fn check_has_newlines(&mut self) -> io::Result<()> {
        let Extent::EndsAt(end) = self.extent(0)? else { return Ok(()) };
        let start = self.stream.peek(end + 16).trim_ascii_end();
        if memchr(b'\n', start).is_none() && memchr(b'\r', start).is_some() {
            return Err(carriage_returns(start).into());
        }
        Ok(())
    }

    #[cold]
    pub fn reject_long_line(&mut self, records: &mut Records) -> io::Result<()> {
        self.stream.skip_until(b'\n')?;
        self.count += 1;
        records.reject(TOO_LONG);
        Ok(())
    }
}

pub fn carriage_returns(text: &[u8]) -> Fault {
    Fault::wrong_format(r"its lines end in carriage returns alone; convert them with tr '\r' '\n'")
        .showing(text)
}

#[inline]
pub fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    // Writing CRLF to a file in Windows' text mode doubles the carriage return.
    line.strip_suffix(b"\r").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

/// Whether a line holds only white space and empty cells.
pub fn is_blank(line: &[u8], delimiter: u8) -> bool {
    line.iter().all(|&byte| byte == delimiter || byte.is_ascii_whitespace())
}
