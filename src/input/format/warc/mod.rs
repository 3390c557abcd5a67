//! Web archives. A record is a header, `Content-Length` bytes of block and two line ends. That length is
//! believed only if the next record, or the end, lies where it says.

mod choice;
mod ends;
mod header;
mod long_block;

use std::io::{BufRead, Read};

use self::choice::{Choice, Part};
use self::ends::{LOOKAHEAD, VERSION, closes_block, find_next_record};
use self::long_block::LongBlock;
use crate::input::fault::{Fault, Parsed};
use crate::input::magic::{HEAD, looks_like};
use crate::input::records::Records;
use crate::input::rules::Rules;
use crate::input::stream::{Stream, skip_while};

/// A block up to this size is held, so that the records which a false length covers can be found again.
const LONGEST_HELD: u64 = 8 << 20;

const WRONG_LENGTH: &str = "its Content-Length is wrong";

pub fn read(from: &mut Stream, rules: &Rules, records: &mut Records) -> Parsed {
    skip_while(from, |byte| byte.is_ascii_whitespace())?;
    let head = from.peek(HEAD);
    if !head.starts_with(VERSION) && !VERSION.starts_with(head) {
        let detail =
            format!("it is not a WARC file but looks like {}; name its format with --from", looks_like(head));
        return Err(Fault::wrong_format(detail).showing(head).into());
    }
    let mut header = Vec::new();
    while !from.at_end()? {
        records.line += 1;
        let outcome = match header::measure(from)? {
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

/// The inner error says why the record's end is not known. The stream is then still at its start, or at
/// least before the next record.
fn read_record(
    from: &mut Stream,
    header: &[u8],
    rules: &Rules,
    records: &mut Records,
) -> Parsed<Result<(), &'static str>> {
    let Some(size) = header::content_length(header).filter(|&size| size < 1 << 62) else {
        return Ok(Err("it has no valid Content-Length"));
    };
    // A whole record is stored with the standard's two line ends, however many it had.
    let closing = if header.ends_with(b"\r\n") { &b"\r\n\r\n"[..] } else { b"\n\n" };
    let line_end = closing.split_at(closing.len() / 2).0;
    let reach = header.len() + size.min(LONGEST_HELD) as usize;
    let after = from.peek(reach + LOOKAHEAD).get(reach..);
    if !after.is_some_and(|after| size > LONGEST_HELD || closes_block(after, line_end)) {
        return Ok(Err(WRONG_LENGTH));
    }
    let choice = Choice::of(header, rules);
    if size > LONGEST_HELD {
        from.consume(header.len());
        let is_sound =
            stream_record(LongBlock::new(from, size, line_end), header, closing, &choice, records)?;
        return Ok(if is_sound { Ok(()) } else { Err(WRONG_LENGTH) });
    }
    let closed = from.peek(reach + closing.len());
    let record = closed.split_at(reach).0;
    for (head, part) in choice.admit(records) {
        match part {
            Part::Whole if closed.split_at(reach).1 == closing => records.put(head, closed),
            Part::Whole => records.put(head, &[record, closing].concat()),
            Part::Block => records.put(head, record.split_at(header.len()).1),
            Part::Field(text) => records.put(head, text),
        }?;
    }
    from.consume(reach);
    Ok(Ok(()))
}

/// Says whether the length was right. If not, nothing of the record is kept.
fn stream_record(
    mut block: LongBlock,
    header: &[u8],
    closing: &[u8],
    choice: &Choice,
    records: &mut Records,
) -> Parsed<bool> {
    let (size, parts) = (block.left(), choice.admit(records));
    let streamed = parts.iter().find(|(_, part)| !matches!(part, Part::Field(_)));
    match streamed {
        Some(&(head, Part::Whole)) => {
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
        if let Part::Field(text) = part {
            records.put(head, text)?;
        }
    }
    Ok(true)
}
