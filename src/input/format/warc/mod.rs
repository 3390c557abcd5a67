//! Web archives. A record is a header, `Content-Length` bytes of block and two line ends. That length is
//! believed only if the next record, or the end, lies where it says.

mod choice;
mod header;
mod long_block;

use std::io::{self, BufRead, Read};

use memchr::memmem;

use self::choice::{Choice, Part};
pub use self::header::is_warc;
use self::long_block::LongBlock;
use crate::input::Fault;
use crate::input::detect::looks_like;
use crate::input::reading::{Parsed, ends_early};
use crate::input::records::Records;
use crate::input::rules::Rules;
use crate::input::stream::{Stream, skip_while};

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

    let choice = Choice::of(header, &rules.options);
    if size > LONGEST_HELD {
        from.consume(header.len());
        let is_sound = stream_record(LongBlock::new(from, size), header, closing, &choice, records)?;
        return Ok(if is_sound { Ok(()) } else { Err(WRONG_LENGTH) });
    }
    let record = from.advance(reach + closing.len());
    if let Some((head, part)) = choice.admit(records) {
        let value = match part {
            Part::Whole => record,
            Part::Block => record.get(header.len()..reach).unwrap_or_default(),
            Part::Field(text) => text,
        };
        records.put(head, value)?;
    }
    Ok(Ok(()))
}

/// Says whether the length was right. If not, the record has been taken back.
fn stream_record(
    mut block: LongBlock,
    header: &[u8],
    closing: &[u8],
    choice: &Choice,
    records: &mut Records,
) -> Parsed<bool> {
    let Some((head, part)) = choice.admit(records) else { return Ok(block.finish()?) };
    let size = block.left();
    match part {
        Part::Whole => {
            let size = size + (header.len() + closing.len()) as u64;
            records.stream(head, size, &mut header.chain(&mut block).chain(closing))
        }
        Part::Block => records.stream(head, size, &mut block),
        Part::Field(text) => records.stream(head, text.len() as u64, &mut text.as_slice()),
    }?;
    let is_sound = block.finish();
    if !matches!(is_sound, Ok(true)) {
        records.retract();
    }
    Ok(is_sound?)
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
