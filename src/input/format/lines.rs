//! Lines, borrowed from the stream's buffer. A line that damage has cut short is never given out.

use std::io::{self, BufRead, Read};

use memchr::{memchr, memchr_iter, memrchr};

use crate::input::emitter::{Emitter, TOO_LONG};
use crate::input::fault::{Fault, ParseResult};
use crate::input::rules::ReadRules;
use crate::input::stream::{Stream, skip_while};

pub const BOM: &[u8] = "\u{feff}".as_bytes();

/// How much of a text's start is looked at to tell what it is.
pub const SAMPLE: usize = 64 << 10;

/// This many NULs at the end of a text mean that data was never written. It is the size of a disk's smallest
/// block.
const LOST_NULS: u64 = 512;

pub struct Lines<'s, 'a> {
    pub stream: &'s mut Stream<'a>,
    pub limit: usize,
    is_binary: bool,
    pub comments: Vec<&'s [u8]>,
    /// For each byte, whether a line that starts with it may have something to skip: a comment, a byte-order
    /// mark or NULs.
    may_skip: [bool; 256],
}

/// Where a line ends, counted from the stream's position.
pub enum LineEnd {
    /// After its newline, or at the end of the input.
    EndsAt(usize),
    TooLong,
    NoLine,
}

/// What the lines that start with `#` are, in a format that is known by them.
#[derive(Clone, Copy, PartialEq)]
pub enum Directives {
    Comments,
    /// Some name the columns: W3C logs, Zeek and VCF.
    Headers,
}

/// Recognises the formats in which `#` starts a directive. In other text such a line is a record, since a key
/// may be a hashtag or a colour.
pub fn directives(text: &mut Stream) -> Option<Directives> {
    if text.peek(1) != b"#" {
        return None;
    }
    let mut lines = text.peek(SAMPLE).split(|&byte| byte == b'\n').peekable();
    let mut found = None;
    while let Some(line @ [b'#', ..]) = lines.next() {
        let starts = |markers: &[&str]| markers.iter().any(|marker| line.starts_with(marker.as_bytes()));
        let next_is_hashtag =
            lines.peek().is_some_and(|next| next.starts_with(b"#") && !next.starts_with(b"#types"));
        if starts(&["#Fields:", "#separator ", "#CHROM\tPOS", "##fileformat=VCF"])
            || (starts(&["#fields\t"]) && !next_is_hashtag)
        {
            return Some(Directives::Headers);
        } else if starts(&["#Software:", "#Version:", "##gff-version"]) {
            found = Some(Directives::Comments);
        } else if line.contains(&b'\t') {
            break;
        }
    }
    found
}

impl<'s, 'a> Lines<'s, 'a> {
    /// Starts after the lines that `--skip-lines` passes over, and gives no comments or directives.
    pub fn new(stream: &'s mut Stream<'a>, rules: &'s ReadRules, records: &mut Emitter) -> io::Result<Self> {
        let hash = directives(stream).map(|_| &b"#"[..]);
        let comments = rules.options.comment.iter().map(String::as_bytes).chain(hash).collect();
        let mut lines = Self::with_comments(stream, rules, comments);
        let skipped = rules.options.skip_lines.unwrap_or(0);
        // A JSON document may be one endless line.
        if rules.array.is_none() || skipped > 0 {
            lines.check_has_newlines()?;
        }
        while records.lines < skipped && lines.skip_line(records)? {}
        Ok(lines)
    }

    /// For a parser of directives: lines that start with `#` are given too, and `--skip-lines` is left to it.
    pub fn with_directives(stream: &'s mut Stream<'a>, rules: &'s ReadRules) -> io::Result<Self> {
        let comments = rules.options.comment.iter().map(String::as_bytes);
        let mut lines =
            Self::with_comments(stream, rules, comments.filter(|prefix| !prefix.starts_with(b"#")).collect());
        lines.check_has_newlines()?;
        Ok(lines)
    }

    fn with_comments(stream: &'s mut Stream<'a>, rules: &ReadRules, comments: Vec<&'s [u8]>) -> Self {
        let mut may_skip = [false; 256];
        let starts = comments.iter().copied().chain([BOM, b"\0"]).filter_map(<[u8]>::first);
        for &first in starts {
            may_skip.get_mut(usize::from(first)).into_iter().for_each(|slot| *slot = true);
        }
        Self { stream, limit: rules.limit, is_binary: rules.is_binary, comments, may_skip }
    }

    /// Says that the records start here, and passes over the lines that the sink does not want.
    pub fn begin(&mut self, records: &mut Emitter) -> io::Result<()> {
        records.set_preamble(self.stream.position());
        self.skip_to_record(records)?;
        records.set_preamble(self.stream.position());
        while !self.stream.at_end()?
            && let unwanted @ 1.. = records.unwanted_lines()
        {
            let text = self.stream.buffered();
            let count = unwanted.min(memchr_iter(b'\n', text).count() as u64);
            let last = if count < unwanted {
                memrchr(b'\n', text)
            } else {
                memchr_iter(b'\n', text).nth(count as usize - 1)
            };
            match last {
                Some(last) => {
                    self.stream.consume(last + 1);
                    records.lines += count;
                }
                None => drop(self.skip_line(records)?),
            }
        }
        Ok(())
    }

    /// The next line, without its line end. Lines that are too long are rejected on the way.
    #[inline(always)]
    pub fn next(&mut self, records: &mut Emitter) -> io::Result<Option<&[u8]>> {
        loop {
            match self.next_line_end(records)? {
                LineEnd::EndsAt(end) => return Ok(Some(self.take(end, 1, records))),
                LineEnd::TooLong => {
                    self.skip_line(records)?;
                    records.reject(TOO_LONG);
                }
                LineEnd::NoLine => return Ok(None),
            }
        }
    }

    /// The fast path: gives `take` the buffered lines, until one may have something to skip, is too long, or
    /// makes `take` return false. That line is not consumed.
    #[inline(always)]
    pub fn take_plain(
        &mut self,
        records: &mut Emitter,
        mut take: impl FnMut(&[u8], &mut Emitter) -> ParseResult<bool>,
    ) -> ParseResult {
        let (text, mut start) = (self.stream.buffered(), 0);
        while let Some(rest @ [first, ..]) = text.get(start..)
            && self.may_skip.get(usize::from(*first)) == Some(&false)
            && let Some(length) = memchr(b'\n', rest).filter(|&length| length <= self.limit)
        {
            records.line = records.lines + 1;
            if !take(without_returns(rest.split_at(length).0), records)? {
                break;
            }
            records.lines += 1;
            start += length + 1;
        }
        self.stream.consume(start);
        Ok(())
    }

    /// Moves to where the next record starts, and finds the end of that line.
    #[inline(always)]
    pub fn next_line_end(&mut self, records: &mut Emitter) -> io::Result<LineEnd> {
        let first = self.stream.buffered().first();
        if first.is_none_or(|&first| self.may_skip.get(usize::from(first)) == Some(&true)) {
            self.skip_to_record(records)?;
        }
        records.line = records.lines + 1;
        self.line_end(0)
    }

    /// Consumes `count` lines, which end at `end`, and gives them without the last line end.
    #[inline(always)]
    pub fn take(&mut self, end: usize, count: u64, records: &mut Emitter) -> &[u8] {
        records.lines += count;
        let text = self.stream.advance(end);
        if !text.ends_with(b"\n") {
            records.leave_open();
        }
        without_line_end(text)
    }

    #[cold]
    fn skip_to_record(&mut self, records: &mut Emitter) -> io::Result<()> {
        while self.is_at_comment(records)? && self.skip_line(records)? {}
        Ok(())
    }

    /// Consumes the byte-order marks that joining files leaves at the start of a line, and the NULs that
    /// truncating a log leaves there. Returns whether a comment follows.
    pub fn is_at_comment(&mut self, records: &mut Emitter) -> io::Result<bool> {
        while !self.is_binary {
            match self.stream.peek(BOM.len()) {
                BOM => self.stream.consume(BOM.len()),
                [0, ..] => {
                    let count = skip_while(self.stream, |byte| byte == 0)?;
                    if count >= LOST_NULS && self.stream.at_end()? {
                        records.line = records.lines + 1;
                        records.leave_open();
                        records
                            .reject("the text ends in NUL bytes, as when a download or a write has stopped");
                    } else {
                        records.nuls += count;
                    }
                }
                _ => break,
            }
        }
        Ok(self.comments.iter().any(|prefix| self.stream.peek(prefix.len()) == *prefix))
    }

    /// Consumes a line of any length, and says whether it had an end.
    pub fn skip_line(&mut self, records: &mut Emitter) -> io::Result<bool> {
        records.line = records.lines + 1;
        while !self.stream.at_end()? {
            let buffered = self.stream.buffered();
            let (newline, all) = (memchr(b'\n', buffered), buffered.len());
            self.stream.consume(newline.map_or(all, |newline| newline + 1));
            if newline.is_some() {
                records.lines += 1;
                return Ok(true);
            }
        }
        records.leave_open();
        Ok(false)
    }

    /// Finds the end of the line that starts `start` bytes ahead, and consumes nothing.
    #[inline(always)]
    pub fn line_end(&mut self, start: usize) -> io::Result<LineEnd> {
        match memchr(b'\n', self.stream.buffered().get(start..).unwrap_or_default()) {
            Some(length) if start + length <= self.limit => Ok(LineEnd::EndsAt(start + length + 1)),
            _ => self.line_end_within(start, self.limit),
        }
    }

    #[cold]
    pub fn line_end_within(&mut self, start: usize, limit: usize) -> io::Result<LineEnd> {
        let mut searched = start;
        let end = loop {
            let buffered = self.stream.buffered();
            if let Some(length) = memchr(b'\n', buffered.get(searched..).unwrap_or_default()) {
                break searched + length + 1;
            }
            searched = buffered.len();
            if searched > limit + 2 {
                return Ok(LineEnd::TooLong);
            }
            if !self.stream.fetch()? {
                break searched;
            }
        };
        Ok(match without_line_end(self.stream.peek(end)).len() {
            _ if end == start => LineEnd::NoLine,
            length if length > limit => LineEnd::TooLong,
            _ => LineEnd::EndsAt(end),
        })
    }

    /// Refuses a text whose lines end in carriage returns but for the last, since all of it would be read as
    /// one line.
    fn check_has_newlines(&mut self) -> io::Result<()> {
        // The first line is held only if it has to be, since it may be too long to use.
        if memchr(b'\r', self.stream.peek(SAMPLE)).is_none() {
            return Ok(());
        }
        let LineEnd::EndsAt(end) = self.line_end(0)? else { return Ok(()) };
        let start = self.stream.peek(end + 16).trim_ascii_end();
        if memchr(b'\n', start).is_none() && memchr(b'\r', start).is_some() {
            return Err(carriage_returns(start).into());
        }
        Ok(())
    }
}

/// Whether all lines end in carriage returns alone, as Excel for the Mac can write them.
pub fn has_only_returns(text: &mut Stream) -> bool {
    const LOOKED_AT: usize = 4 << 20;
    [512, SAMPLE, LOOKED_AT].into_iter().all(|length| memchr(b'\n', text.peek(length)).is_none())
        // A line that is still being written may stop at the first half of its CRLF.
        && memchr(b'\r', text.peek(LOOKED_AT).trim_ascii_end()).is_some()
}

/// Replaces each carriage return with a newline.
pub struct ReturnsToNewlines<R>(pub R);

impl<R: Read> Read for ReturnsToNewlines<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(into)?;
        into.iter_mut().take(count).filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(count)
    }
}

pub fn carriage_returns(text: &[u8]) -> Fault {
    Fault::wrong_format(r"some of its lines end in carriage returns alone; convert them with tr '\r' '\n'")
        .showing(text)
}

#[inline]
pub fn without_line_end(line: &[u8]) -> &[u8] {
    without_returns(line.trim_suffix(b"\n"))
}

#[inline]
fn without_returns(line: &[u8]) -> &[u8] {
    // Writing CRLF to a file in Windows' text mode doubles the carriage return.
    line.trim_suffix(b"\r").trim_suffix(b"\r")
}

/// Whether a line holds only white space and empty cells.
pub fn is_blank(line: &[u8], delimiter: u8) -> bool {
    line.iter().all(|&byte| byte == delimiter || byte.is_ascii_whitespace())
}
