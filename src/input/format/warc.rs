//! Web archives. A record is a header, `Content-Length` bytes of block and two line ends. That length is
//! believed only if the next record, or the end, lies where it says.

use std::io::{self, BufRead, Read};

use memchr::{memchr, memmem};

use crate::input::emitter::Emitter;
use crate::input::fault::{ParseResult, ends_early, invalid};
use crate::input::magic::{MAGIC_LENGTH, NAME_THE_FORMAT, is_warc, mismatch};
use crate::input::rules::ReadRules;
use crate::input::stream::{Stream, skip_while};
use crate::record::{Head, Kind};

/// A block up to this size is held in memory, so that if its length is wrong, the records that it covers can
/// still be read.
const LONGEST_HELD: u64 = 8 << 20;

const WRONG_LENGTH: &str = "its Content-Length is wrong";

const LONGEST_HEADER: usize = 1 << 20;

/// How many bytes after a block are looked at, for its line ends and the start of the next header.
const LOOKAHEAD: usize = 96;

const VERSION: &[u8] = b"WARC/";

const NEXT_RECORD: &[u8] = b"\nWARC/";

pub fn read(from: &mut Stream, rules: &ReadRules, records: &mut Emitter) -> ParseResult {
    skip_while(from, |byte| byte.is_ascii_whitespace())?;
    let head = from.peek(MAGIC_LENGTH);
    if !head.starts_with(VERSION) && !VERSION.starts_with(head) {
        return Err(mismatch("not a WARC file", head, NAME_THE_FORMAT).into());
    }
    let mut header = Vec::new();
    while !from.at_end()? {
        records.line += 1;
        let outcome = match header_length(from)? {
            _ if from.peek(VERSION.len()) != VERSION => Err("it has no version line"),
            Some(length) => {
                header.clear();
                header.extend_from_slice(from.peek(length));
                read_record(from, &header, rules, records)?
            }
            None => Err("its header has no end"),
        };
        if let Err(reason) = outcome {
            find_next_record(from)?;
            records.reject(reason);
        }
        skip_while(from, |byte| byte.is_ascii_whitespace())?;
    }
    Ok(())
}

/// Reads one record. The inner error says why its end is not known. The stream is then still at its start, or
/// at least before the next record.
fn read_record(
    from: &mut Stream,
    header: &[u8],
    rules: &ReadRules,
    records: &mut Emitter,
) -> ParseResult<Result<(), &'static str>> {
    let Some(size) = content_length(header).filter(|&size| size < 1 << 62) else {
        return Ok(Err("it has no valid Content-Length"));
    };
    // A whole record is stored with the standard's two line ends, however many it had.
    let closing = if header.ends_with(b"\r\n") { &b"\r\n\r\n"[..] } else { b"\n\n" };
    let line_end = closing.split_at(closing.len() / 2).0;
    let record_length = header.len() + size.min(LONGEST_HELD) as usize;
    let after = from.peek(record_length + LOOKAHEAD).get(record_length..);
    if !after.is_some_and(|after| size > LONGEST_HELD || closes_block(after, line_end)) {
        return Ok(Err(WRONG_LENGTH));
    }
    let fields = WarcFields::of(header, rules);
    if size > LONGEST_HELD {
        from.consume(header.len());
        let is_sound =
            stream_record(LongBlock::new(from, size, line_end), header, closing, &fields, records)?;
        return Ok(if is_sound { Ok(()) } else { Err(WRONG_LENGTH) });
    }
    let closed = from.peek(record_length + closing.len());
    let record = closed.split_at(record_length).0;
    for (head, part) in fields.admit(records) {
        match part {
            WarcValue::Whole if closed.split_at(record_length).1 == closing => records.put(head, closed),
            WarcValue::Whole => records.put(head, &[record, closing].concat()),
            WarcValue::Body => records.put(head, record.split_at(header.len()).1),
            WarcValue::Field(text) => records.put(head, text),
        }?;
    }
    from.consume(record_length);
    Ok(Ok(()))
}

/// Says whether the length was right. If not, nothing of the record is kept.
fn stream_record(
    mut block: LongBlock,
    header: &[u8],
    closing: &[u8],
    fields: &WarcFields,
    records: &mut Emitter,
) -> ParseResult<bool> {
    let (size, parts) = (block.left(), fields.admit(records));
    let streamed = parts.iter().find(|(_, part)| !matches!(part, WarcValue::Field(_)));
    match streamed {
        Some(&(head, WarcValue::Whole)) => {
            let size = size + (header.len() + closing.len()) as u64;
            records.stream(head, size, &mut header.chain(&mut block).chain(closing))?;
        }
        Some(&(head, _)) => records.stream(head, size, &mut block)?,
        None => {}
    }
    let is_sound = block.finish();
    if !matches!(is_sound, Ok(true)) {
        streamed.inspect(|_| records.retract());
        return Ok(is_sound?);
    }
    for (head, part) in parts {
        if let WarcValue::Field(text) = part {
            records.put(head, text)?;
        }
    }
    Ok(true)
}

/// The length of the header at the stream's position, with its empty line; `None` if it has no end.
fn header_length(from: &mut Stream) -> io::Result<Option<usize>> {
    let mut length = 0;
    loop {
        let rest = from.buffered().split_at(length).1;
        match memchr(b'\n', rest) {
            _ if length > LONGEST_HEADER => return Ok(None),
            Some(line) if length > 0 && ends_with_version(rest.split_at(line + 1).0) => return Ok(None),
            Some(line) if line == 0 || rest.starts_with(b"\r\n") => return Ok(Some(length + line + 1)),
            Some(line) => length += line + 1,
            None if rest.len() > LONGEST_HEADER => return Ok(None),
            None if from.fetch()? => {}
            None => return Ok(None),
        }
    }
}

/// Whether the next record's version line starts within this line, which shows that the header was cut short.
/// After a slash, `WARC/1.0` is only part of a URI.
fn ends_with_version(line: &[u8]) -> bool {
    let start = line.len().saturating_sub(16);
    let version = memmem::rfind(line.split_at(start).1, VERSION).map(|at| line.split_at(start + at));
    version.is_some_and(|(before, version)| is_warc(version) && !before.ends_with(b"/"))
}

/// The value of the first field of this name, with continuation lines joined by a space.
fn field(header: &[u8], name: &str) -> Option<Vec<u8>> {
    let mut lines = header.split(|&byte| byte == b'\n');
    let first = lines.find_map(|line| {
        let (start, rest) = line.split_at_checked(name.len())?;
        rest.trim_ascii_start().strip_prefix(b":").filter(|_| start.eq_ignore_ascii_case(name.as_bytes()))
    })?;
    let continued = lines.take_while(|line| matches!(line, [b' ' | b'\t', ..]));
    let pieces: Vec<_> = [first]
        .into_iter()
        .chain(continued)
        .map(<[u8]>::trim_ascii)
        .filter(|piece| !piece.is_empty())
        .collect();
    Some(pieces.join(&b' '))
}

fn content_length(header: &[u8]) -> Option<u64> {
    str::from_utf8(&field(header, "Content-Length")?).ok()?.parse().ok()
}

/// The first of the `names` that the header has, without angle brackets.
fn key_in<'n>(header: &[u8], names: impl IntoIterator<Item = &'n str>) -> Option<Vec<u8>> {
    let value = names.into_iter().find_map(|name| field(header, name).filter(|value| !value.is_empty()))?;
    Some(match value.as_slice() {
        [b'<', inside @ .., b'>'] => inside.to_vec(),
        _ => value,
    })
}

/// Whether a block may end before `after`: line ends follow, and then a header or the end of the input.
/// The standard has two line ends, and some writers put one or three.
fn closes_block(after: &[u8], line_end: &[u8]) -> bool {
    let is_closed_by = |line_end: &[u8]| {
        let mut next = after;
        while let Some(rest) = next.strip_prefix(line_end) {
            next = rest;
        }
        let is_last = after.len() < LOOKAHEAD && (next.trim_ascii().is_empty() || VERSION.starts_with(next));
        let count = (after.len() - next.len()) / line_end.len();
        (count > 0 && (next.starts_with(VERSION) || is_last)) || (count == 2 && has_damaged_version(next))
    };
    // Line ends of the other kind count only if there are two. A single one is what remains when the length
    // is wrong by one or three bytes.
    is_closed_by(line_end)
        || ([&b"\r\n\r\n"[..], b"\n\n"].iter().any(|two| after.starts_with(two))
            && (is_closed_by(b"\r\n") || is_closed_by(b"\n")))
}

/// Whether `text` is a header with a damaged first line. Then that record is bad, and the one before it is
/// not.
fn has_damaged_version(text: &[u8]) -> bool {
    let second = memchr(b'\n', text).filter(|&length| length > 1).and_then(|length| text.get(length + 1..));
    second.is_some_and(|line| line.starts_with(b"WARC-"))
        && memmem::find(text, VERSION).is_none_or(|at| at > 16)
}

/// Moves to the next version line, which need not start a line if the record before it was cut. An input
/// that ends first, and not as a record does, was cut short.
fn find_next_record(from: &mut Stream) -> io::Result<()> {
    from.consume(usize::from(from.buffered().starts_with(VERSION)));
    loop {
        let buffered = from.buffered();
        if let Some(at) = memmem::find(buffered, VERSION) {
            from.consume(at);
            if is_warc(from.peek(LOOKAHEAD)) {
                return Ok(());
            }
            from.consume(1);
            continue;
        }
        from.consume(buffered.len().saturating_sub(VERSION.len()));
        if !from.fetch()? {
            let end = from.advance(VERSION.len());
            let is_closed = end.ends_with(b"\r\n\r\n") || end.ends_with(b"\n\n");
            return if is_closed { Ok(()) } else { Err(ends_early()) };
        }
    }
}

/// What `--key`, `--value` and `--label` make of a record's header.
struct WarcFields<'r> {
    rules: &'r ReadRules,
    key: Option<Vec<u8>>,
    warc_type: Vec<u8>,
    /// One for each `--value`; `None` where the header is missing.
    parts: Vec<Option<WarcValue>>,
}

/// What is stored of a record.
enum WarcValue {
    Whole,
    Body,
    Field(Vec<u8>),
}

impl<'r> WarcFields<'r> {
    fn of(header: &[u8], rules: &'r ReadRules) -> Self {
        let key = match rules.options.key.as_slice() {
            [] => key_in(header, ["WARC-Target-URI", "WARC-Record-ID"]),
            names => key_in(header, names.iter().map(String::as_str)),
        };
        let part = |name: &String| match name.eq_ignore_ascii_case("body") {
            true => Some(WarcValue::Body),
            false => field(header, name).map(WarcValue::Field),
        };
        let mut parts: Vec<_> = rules.options.value.iter().map(part).collect();
        if parts.is_empty() {
            parts.push(Some(WarcValue::Whole));
        }
        Self { rules, key, warc_type: field(header, "WARC-Type").unwrap_or_default(), parts }
    }

    /// The values to store, each with its head. Those that are left out have been counted as filtered or bad.
    fn admit(&self, records: &mut Emitter) -> Vec<(Head<'_>, &WarcValue)> {
        let head =
            Head { key: self.key.as_deref().unwrap_or_default(), label: &self.warc_type, kind: Kind::Blob };
        let mut taken = Vec::new();
        if self.key.is_none() && records.wants(head.label) {
            records.reject("it has no header to take the key from");
        } else if records.admits(head) {
            for (number, part) in self.parts.iter().enumerate() {
                let label = if self.parts.len() > 1 { self.rules.label(number) } else { head.label };
                match part {
                    Some(part @ WarcValue::Field(_)) => {
                        taken.push((Head { label, kind: Kind::Text, ..head }, part))
                    }
                    Some(part) => taken.push((Head { label, ..head }, part)),
                    None => {
                        records.reject(self.rules.about_value(number, "it has no header that --value names"))
                    }
                }
            }
        }
        taken
    }
}

/// A block too long to hold, watched for the start of another record as it goes by.
struct LongBlock<'w, 's> {
    from: io::Take<&'w mut Stream<'s>>,
    /// The last few bytes, since a version line may lie across two reads.
    recent: Vec<u8>,
    saw_record: bool,
    line_end: &'static [u8],
}

impl<'w, 's> LongBlock<'w, 's> {
    fn new(from: &'w mut Stream<'s>, size: u64, line_end: &'static [u8]) -> Self {
        Self { from: from.take(size), recent: Vec::new(), saw_record: false, line_end }
    }

    fn left(&self) -> u64 {
        self.from.limit()
    }

    fn watch(&mut self, bytes: &[u8]) {
        self.recent.extend_from_slice(bytes);
        self.saw_record |= memmem::find(&self.recent, NEXT_RECORD).is_some();
        self.recent.drain(..self.recent.len().saturating_sub(NEXT_RECORD.len()));
    }

    /// Whether the length was right. If it was not, and covered other records, they are lost.
    fn finish(mut self) -> io::Result<bool> {
        io::copy(&mut self, &mut io::sink())?;
        let is_whole = self.left() == 0;
        let after = self.from.get_mut().peek(LOOKAHEAD).to_vec();
        if is_whole && closes_block(&after, self.line_end) {
            return Ok(true);
        }
        self.watch(after.get(..NEXT_RECORD.len() - 1).unwrap_or(&after));
        if self.saw_record { Err(invalid("a wrong Content-Length covers other records")) } else { Ok(false) }
    }
}

impl Read for LongBlock<'_, '_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.from.read(into)?;
        self.watch(into.split_at(count).0);
        Ok(count)
    }
}
