//! The text that `cdb -d` prints: `+3,5:key->value` and a newline for each record, then an empty line.

use std::io::{self, BufRead};

use crate::input::emitter::{Emitter, KEY_TOO_LONG, unlabelled};
use crate::input::fault::{Fault, ParseResult, ends_early, invalid};
use crate::input::stream::Stream;
use crate::record::{CHUNK, Kind, MAX_KEY};

/// The longest `+klen,vlen:`.
const LONGEST_LENGTHS: usize = 43;

pub fn is_cdb(head: &[u8]) -> bool {
    lengths(head).is_some_and(|(start, key, _)| {
        head.get(start.saturating_add(key as usize)..).is_none_or(|rest| rest.starts_with(b"->"))
    })
}

pub fn read(from: &mut Stream, records: &mut Emitter) -> ParseResult {
    if !matches!(from.peek(1), b"+" | b"\n") {
        let detail = "it does not start with `+klen,vlen:`; for a cdb database, pack what `cdb -d` prints";
        return Err(Fault::wrong_format(detail).showing(from.buffered()).into());
    }
    let mut key = Vec::new();
    let mut is_closed = false;
    while !from.at_end()? {
        is_closed = from.peek(1) == b"\n";
        if is_closed {
            from.consume(1);
        } else {
            records.line += 1;
            read_record(from, &mut key, records)?;
        }
    }
    if is_closed { Ok(()) } else { Err(invalid("no empty line at its end, so it was cut short").into()) }
}

fn read_record(from: &mut Stream, key: &mut Vec<u8>, records: &mut Emitter) -> ParseResult {
    let start = from.peek(LONGEST_LENGTHS);
    let Some((length, key_size, size)) = lengths(start) else {
        let is_cut = start.len() < LONGEST_LENGTHS && !start.contains(&b'\n');
        return Err(if is_cut { ends_early() } else { invalid("expected `+klen,vlen:`") }.into());
    };
    from.consume(length);
    key.clear();
    if key_size > MAX_KEY as u64 {
        from.skip(key_size)?;
    } else {
        key.extend_from_slice(from.exactly(key_size as usize)?);
    }
    expect(from, b"->")?;

    let head = unlabelled(key, Kind::Blob);
    if key_size > MAX_KEY as u64 {
        records.reject(KEY_TOO_LONG);
    } else if records.admits(head) {
        if size > CHUNK as u64 {
            records.stream(head, size, from)?;
            return Ok(expect(from, b"\n").inspect_err(|_| records.retract())?);
        }
        let value = from.exactly(size as usize + 1)?.strip_suffix(b"\n").ok_or_else(wrong_length)?;
        return records.put(head, value);
    }
    from.skip(size)?;
    Ok(expect(from, b"\n")?)
}

/// How long the `+klen,vlen:` at the start of `text` is, and its two numbers.
fn lengths(text: &[u8]) -> Option<(usize, u64, u64)> {
    let (key, rest) = number(text.strip_prefix(b"+")?)?;
    let (value, rest) = number(rest.strip_prefix(b",")?)?;
    Some((text.len() - rest.strip_prefix(b":")?.len(), key, value))
}

fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    Some((str::from_utf8(digits).ok()?.parse().ok()?, rest))
}

fn expect(from: &mut Stream, mark: &[u8]) -> io::Result<()> {
    if from.exactly(mark.len())? == mark { Ok(()) } else { Err(wrong_length()) }
}

fn wrong_length() -> io::Error {
    invalid("a length does not fit its record")
}
