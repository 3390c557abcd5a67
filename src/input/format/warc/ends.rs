//! Where one record ends and the next starts.

use std::io::{self, BufRead};

use memchr::{memchr, memmem};

use crate::input::fault::ends_early;
use crate::input::magic::is_warc;
use crate::input::stream::Stream;

/// How far past a block its line ends and the start of the next header reach.
pub const LOOKAHEAD: usize = 96;

pub const VERSION: &[u8] = b"WARC/";

/// Whether a block may end before `after`: line ends follow, and then a header or the end of the input.
/// The standard has two line ends, and some writers put one or three.
pub fn closes_block(after: &[u8], line_end: &[u8]) -> bool {
    let is_closed_by = |line_end: &[u8]| {
        let mut next = after;
        while let Some(rest) = next.strip_prefix(line_end) {
            next = rest;
        }
        let is_last = after.len() < LOOKAHEAD && (next.trim_ascii().is_empty() || VERSION.starts_with(next));
        let count = (after.len() - next.len()) / line_end.len();
        (count > 0 && (next.starts_with(VERSION) || is_last)) || (count == 2 && has_damaged_version(next))
    };
    // One line end of the other kind is what is left of two when a length is off by a byte or three.
    is_closed_by(line_end)
        || ([&b"\r\n\r\n"[..], b"\n\n"].iter().any(|two| after.starts_with(two))
            && (is_closed_by(b"\r\n") || is_closed_by(b"\n")))
}

/// Whether `text` is a header but for its first line. That record is bad, and not the one before it.
fn has_damaged_version(text: &[u8]) -> bool {
    let second = memchr(b'\n', text).filter(|&length| length > 1).and_then(|length| text.get(length + 1..));
    second.is_some_and(|line| line.starts_with(b"WARC-"))
        && memmem::find(text, VERSION).is_none_or(|at| at > 16)
}

/// Moves to the next version line, which need not start a line if the record before it was cut. An input
/// that ends first, and not as a record does, was cut short.
pub fn find_next_record(from: &mut Stream) -> io::Result<()> {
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
