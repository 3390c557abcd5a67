//! Web archives. A record is a header, `Content-Length` bytes of block and two line ends. That length is
//! believed only if the next record, or the end, lies where it says.

mod header;

use std::io::{self, BufRead, Read};

use memchr::memmem;

pub use self::header::is_warc;
use crate::input::Fault;
use crate::input::detect::looks_like;
use crate::input::reading::{Parsed, ends_early, invalid};
use crate::input::records::Records;
use crate::input::rules::Rules;
use crate::input::stream::{Stream, skip_while};
use crate::record::{Head, Kind};

/// A block up to this size is held, so that the records which a false length covers can be found again.
const LONGEST_HELD: u64 = 8 << 20;

/// How far past a block its line ends and the next version line reach.
const LOOKAHEAD: usize = 32;

const NEXT_RECORD: &[u8] = b"\nWARC/";
const WRONG_LENGTH: &str = "its Content-Length is wrong";

pub fn read(from: &mut Stream, rules: &Rules, records: &mut Records) -> Parsed {
    skip_while(from, |byte| byte.is_ascii_whitespace())?;
    let head = from.peek(512);
    if !head.starts_with(b"WARC/") && !b"WARC/".starts_with(head) {
        let detail =
            format!("it is not a WARC file but looks like {}; name its format with --from", looks_like(head));
        return Err(Fault::wrong_format(detail).showing(head).into());
    }
    let mut header = Vec::new();
    while !from.at_end()? {
        records.line += 1;
        let outcome = match header::measure(from)? {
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

/// The inner error says why the record's end is not known.
fn read_record(
    from: &mut Stream,
    header: &[u8],
    rules: &Rules,
    records: &mut Records,
) -> Parsed<Result<(), &'static str>> {
    let Some(size) = header::content_length(header).filter(|&size| size < 1 << 62) else {
        return Ok(Err("it has no valid Content-Length"));
    };
    let reach = header.len() + size.min(LONGEST_HELD) as usize;
    let closing = match from.peek(reach + LOOKAHEAD).get(reach..) {
        Some(_) if size > LONGEST_HELD => {
            Some(if header.ends_with(b"\r\n") { &b"\r\n\r\n"[..] } else { b"\n\n" })
        }
        after => after.and_then(line_ends),
    };
    let Some(closing) = closing else { return Ok(Err(WRONG_LENGTH)) };

    let options = &rules.options;
    let key = match options.key.as_slice() {
        [] => header::key(header, ["WARC-Target-URI", "WARC-Record-ID"]),
        names => header::key(header, names.iter().map(String::as_str)),
    };
    let label = header::field(header, "WARC-Type").unwrap_or_default();
    let mut head = Head { key: key.as_deref().unwrap_or_default(), label: &label, kind: Kind::Blob };
    let field;
    // The value is `before`, then the block if `with_block`, then `after`.
    let (before, with_block, after): (&[u8], _, &[u8]) = match options.value.as_deref() {
        None => (header, true, closing),
        Some(name) if name.eq_ignore_ascii_case("body") => (b"", true, b""),
        Some(name) => {
            field = header::field(header, name);
            head.kind = Kind::Text;
            (field.as_deref().unwrap_or_default(), false, b"")
        }
    };
    let lacks = match (&key, before) {
        (None, _) => Some("it has no header to take the key from"),
        (_, []) if !with_block => Some("it has no header that --value names"),
        _ => None,
    };
    let admit = |records: &mut Records| match lacks {
        Some(reason) if records.wants(head.label) => {
            records.reject(reason);
            false
        }
        _ => records.admits(head),
    };

    if size <= LONGEST_HELD {
        let record = from.advance(reach + closing.len());
        if admit(records) {
            let span = header.len().saturating_sub(before.len())..reach + after.len();
            records.put(head, record.get(span).filter(|_| with_block).unwrap_or(before))?;
        }
        return Ok(Ok(()));
    }
    from.consume(header.len());
    let is_taken = admit(records);
    let mut block = Watched { from: from.by_ref().take(size), recent: Vec::new(), saw_record: false };
    if is_taken {
        let streamed = if with_block { size } else { 0 };
        let total = streamed + (before.len() + after.len()) as u64;
        records.stream(head, total, &mut before.chain(block.by_ref().take(streamed)).chain(after))?;
    }
    let is_sound = block.finish();
    if is_taken && !matches!(is_sound, Ok(true)) {
        records.retract();
    }
    Ok(if is_sound? { Ok(()) } else { Err(WRONG_LENGTH) })
}

/// The two line ends that close a record, if they are there and what comes next is in order.
fn line_ends(after: &[u8]) -> Option<&'static [u8]> {
    let closing = [&b"\r\n\r\n"[..], b"\n\n"].into_iter().find(|closing| after.starts_with(closing))?;
    let next = after.split_at(closing.len()).1;
    let is_last = after.len() < LOOKAHEAD && (next.trim_ascii().is_empty() || b"WARC/".starts_with(next));
    (next.starts_with(b"WARC/") || is_last).then_some(closing)
}

/// Moves to the next version line. An input that ends first, and not as a record does, was cut short.
fn find_next_record(from: &mut Stream) -> io::Result<()> {
    loop {
        let buffered = from.buffered();
        if let Some(newline) = memmem::find(buffered, NEXT_RECORD) {
            from.consume(newline + 1);
            if is_warc(from.peek(LOOKAHEAD)) {
                return Ok(());
            }
            continue;
        }
        from.consume(buffered.len().saturating_sub(NEXT_RECORD.len()));
        if !from.fetch()? {
            let end = from.advance(NEXT_RECORD.len());
            let is_closed = end.ends_with(b"\r\n\r\n") || end.ends_with(b"\n\n");
            return if is_closed { Ok(()) } else { Err(ends_early()) };
        }
    }
}

/// A block too long to hold, watched for the start of another record as it goes by.
struct Watched<'w, 's> {
    from: io::Take<&'w mut Stream<'s>>,
    /// The last few bytes, since a version line may lie across two reads.
    recent: Vec<u8>,
    saw_record: bool,
}

impl Watched<'_, '_> {
    fn watch(&mut self, bytes: &[u8]) {
        self.recent.extend_from_slice(bytes);
        self.saw_record |= memmem::find(&self.recent, NEXT_RECORD).is_some();
        self.recent.drain(..self.recent.len().saturating_sub(NEXT_RECORD.len()));
    }

    /// Whether the length was right. If it was not, and covered other records, they are lost.
    fn finish(mut self) -> io::Result<bool> {
        io::copy(&mut self, &mut io::sink())?;
        let is_whole = self.from.limit() == 0;
        let after = self.from.get_mut().peek(LOOKAHEAD).to_vec();
        if is_whole && line_ends(&after).is_some() {
            return Ok(true);
        }
        self.watch(after.get(..NEXT_RECORD.len() - 1).unwrap_or(&after));
        if self.saw_record { Err(invalid("a wrong Content-Length covers other records")) } else { Ok(false) }
    }
}

impl Read for Watched<'_, '_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.from.read(into)?;
        self.watch(into.split_at(count).0);
        Ok(count)
    }
}
