//! A WARC record's header: a version line, `Name: value` lines and an empty line.

use std::io;

use memchr::{memchr, memmem};

use super::ends::VERSION;
use crate::input::magic::is_warc;
use crate::input::stream::Stream;

const LONGEST: usize = 1 << 20;

/// The length of the header at the stream's position, with its empty line; `None` if it has no end.
pub fn measure(from: &mut Stream) -> io::Result<Option<usize>> {
    let mut length = 0;
    loop {
        let rest = from.buffered().split_at(length).1;
        match memchr(b'\n', rest) {
            _ if length > LONGEST => return Ok(None),
            Some(line) if length > 0 && ends_with_version(rest.split_at(line + 1).0) => return Ok(None),
            Some(line) if line == 0 || rest.starts_with(b"\r\n") => return Ok(Some(length + line + 1)),
            Some(line) => length += line + 1,
            None if rest.len() > LONGEST => return Ok(None),
            None if from.fetch()? => {}
            None => return Ok(None),
        }
    }
}

/// Whether the next record starts in this line, because the header was cut. In a URI it is only a path.
fn ends_with_version(line: &[u8]) -> bool {
    let start = line.len().saturating_sub(16);
    let version = memmem::rfind(line.split_at(start).1, VERSION).map(|at| line.split_at(start + at));
    version.is_some_and(|(before, version)| is_warc(version) && !before.ends_with(b"/"))
}

/// The value of the first field of this name, with continuation lines joined by a space.
pub fn field(header: &[u8], name: &str) -> Option<Vec<u8>> {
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

pub fn content_length(header: &[u8]) -> Option<u64> {
    str::from_utf8(&field(header, "Content-Length")?).ok()?.parse().ok()
}

/// The first of the `names` that the header has, without angle brackets.
pub fn key<'n>(header: &[u8], names: impl IntoIterator<Item = &'n str>) -> Option<Vec<u8>> {
    let value = names.into_iter().find_map(|name| field(header, name).filter(|value| !value.is_empty()))?;
    Some(match value.as_slice() {
        [b'<', inside @ .., b'>'] => inside.to_vec(),
        _ => value,
    })
}
