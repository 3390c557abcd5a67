//! Records as they lie in a block, and in the arena before that. Numbers are varints.
//!
//! ```text
//! key length | key            0 and no key: the key of the record before
//! input << 3 | flags          1 text, 2 labelled, 4 chunk        ┐
//! [label length | label]                                         │ the body
//! [serial | offset | size]                                       │
//! length | bytes                                                 ┘
//! ```

use super::{Malformed, varint};
use crate::record::{CHUNK, Chunk, Head, Kind, MAX_KEY, MAX_LABEL, Record};

const TEXT: u64 = 1;
pub(super) const LABELLED: u64 = 2;
pub(super) const CHUNKED: u64 = 4;

/// Input numbers are below this, since they share a varint with the flags.
pub const INPUT_NUMBERS: u64 = 1 << 61;

/// The most that a record takes besides its key, label and value.
pub const OVERHEAD: usize = 7 * varint::MAX_LENGTH;
pub const LARGEST_RECORD: usize = OVERHEAD + MAX_KEY + MAX_LABEL + CHUNK;

const CUT: Malformed = Malformed("a record runs past the end of its block");

/// A record together with its encoded body, which writers copy as it is.
#[derive(Clone, Copy, Debug)]
pub struct Stored<'a> {
    pub record: Record<'a>,
    pub body: &'a [u8],
}

/// Writes a record at the front of `out`, which must have room, and returns its length.
#[inline(always)]
pub fn encode(record: &Record<'_>, mut out: &mut [u8]) -> usize {
    let room = out.len();
    let Head { key, label, kind } = record.head;
    put_counted(&mut out, key);
    let flags = (u64::from(kind == Kind::Text) * TEXT)
        | (u64::from(!label.is_empty()) * LABELLED)
        | (u64::from(record.chunk.is_some()) * CHUNKED);
    varint::put(&mut out, record.input << 3 | flags);
    if !label.is_empty() {
        put_counted(&mut out, label);
    }
    if let Some(Chunk { serial, offset, size }) = record.chunk {
        [serial, offset, size].into_iter().for_each(|number| varint::put(&mut out, number));
    }
    put_counted(&mut out, record.bytes);
    room - out.len()
}

/// Writes a record from its parts; an empty `key` stands for that of the record before.
#[inline(always)]
pub fn copy(key: &[u8], body: &[u8], mut out: &mut [u8]) -> usize {
    let room = out.len();
    put_counted(&mut out, key);
    put(&mut out, body);
    room - out.len()
}

/// Reads the key that starts a record; it is empty if it is that of the record before.
#[inline(always)]
pub fn take_key<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    take_counted(bytes, MAX_KEY).ok_or(CUT)
}

/// Reads the rest of a record.
#[inline(always)]
pub fn take_body<'a>(key: &'a [u8], bytes: &mut &'a [u8]) -> Result<Stored<'a>, Malformed> {
    let start = *bytes;
    let tag = varint::take(bytes).ok_or(CUT)?;
    let label = if tag & LABELLED == 0 { &[][..] } else { take_counted(bytes, MAX_LABEL).ok_or(CUT)? };
    let mut number = || varint::take(bytes).ok_or(CUT);
    let chunk = match tag & CHUNKED {
        0 => None,
        _ => Some(Chunk { serial: number()?, offset: number()?, size: number()? }),
    };
    let value = take_counted(bytes, CHUNK).ok_or(CUT)?;
    if chunk.is_some_and(|chunk| chunk.size.checked_sub(chunk.offset) < Some(value.len() as u64)) {
        return Err(Malformed("a chunk lies outside its value"));
    }
    let kind = if tag & TEXT == 0 { Kind::Blob } else { Kind::Text };
    Ok(Stored {
        record: Record { head: Head { key, label, kind }, input: tag >> 3, chunk, bytes: value },
        body: start.get(..start.len() - bytes.len()).ok_or(CUT)?,
    })
}

/// Reads records one after another.
#[derive(Clone)]
pub struct RecordParser<'a> {
    key: &'a [u8],
    rest: &'a [u8],
    /// Whether the next record's key has been read.
    has_key: bool,
}

impl<'a> RecordParser<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { key: &[], rest: bytes, has_key: false }
    }

    /// For what [`find`] has found.
    pub fn after_key(key: &'a [u8], bytes: &'a [u8]) -> Self {
        Self { key, rest: bytes, has_key: true }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Stored<'a>>, Malformed> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        if !std::mem::take(&mut self.has_key) {
            match take_key(&mut self.rest)? {
                [] if self.key.is_empty() => return Err(Malformed("a block starts without a key")),
                [] => {}
                key => self.key = key,
            }
        }
        take_body(self.key, &mut self.rest).map(Some)
    }
}

/// Where the records of `key` lie in a block, from just after the key; empty if there are none. It
/// looks from the record at `from` on, and moves that to the first of them.
pub fn find(block: &[u8], from: &mut usize, key: &[u8]) -> Result<std::ops::Range<usize>, Malformed> {
    let mut rest = block.get(*from..).ok_or(CUT)?;
    let offset = |rest: &[u8]| block.len() - rest.len();
    while !rest.is_empty() {
        let at = offset(rest);
        let found = take_key(&mut rest)?;
        let start = offset(rest);
        take_body(found, &mut rest)?;
        // Keys tend to differ at the end, and one byte is cheaper to compare than a call.
        if !found.is_empty() && found.last() == key.last() && found == key {
            while let [0, more @ ..] = rest {
                rest = more;
                take_body(found, &mut rest)?;
            }
            *from = at;
            return Ok(start..offset(rest));
        }
    }
    Ok(0..0)
}

#[inline(always)]
fn put(out: &mut &mut [u8], bytes: &[u8]) {
    let (front, rest) = std::mem::take(out).split_at_mut(bytes.len());
    front.copy_from_slice(bytes);
    *out = rest;
}

#[inline(always)]
fn put_counted(out: &mut &mut [u8], bytes: &[u8]) {
    varint::put(out, bytes.len() as u64);
    put(out, bytes);
}

#[inline(always)]
pub(super) fn take_counted<'a>(bytes: &mut &'a [u8], most: usize) -> Option<&'a [u8]> {
    let length = varint::take(bytes).filter(|&length| length <= most as u64)?;
    bytes.split_off(..length as usize)
}
