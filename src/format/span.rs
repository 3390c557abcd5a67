//! A span: blocks that lie end to end and hold one key alone. The index has a summary of each, from
//! which a reader can count or list its values without reading them.
//!
//! ```text
//! key length | key | blocks | each one's length | kind
//! kind 0, a tally:  rows to the end:  first input | last - first | values | label length | label
//! kind 1 + codec, one value or some chunks of it:  where it starts in the first block | bytes here | body
//! ```
//!
//! Numbers are varints. The body is that of the first record, with an empty value.

use super::block::LARGEST_BLOCK;
use super::codec::Codec;
use super::index::{BlockRef, LARGEST_FILE};
use super::records::{self, OVERHEAD, RecordParser};
use super::{Malformed, varint};
use crate::record::{CHUNK, Chunk, Head, MAX_LABEL, Record};

/// A value this long is described in the index if it has a block to itself.
const LARGE_VALUE: usize = 4 << 10;
/// A shorter block is as cheap to read as its summary.
const LEAST_TALLIED: usize = 256;
/// One value is found by reading a whole span, so a tally covers no more stored bytes than this.
const MOST_TALLIED: usize = 256 << 10;
const MOST_ROWS: usize = 64;
/// A block with records of more inputs is tallied by label alone, or tiny inputs would swell the index.
const MOST_INPUTS: usize = 8;

const BAD_SUMMARY: Malformed = Malformed("the summary of a span is not valid");

/// A span as the index describes it.
#[derive(Clone, Copy)]
pub struct Summary<'a> {
    pub key: &'a [u8],
    pub offset: u64,
    pub end: u64,
    pub block_count: usize,
    lengths: &'a [u8],
    pub content: SpanContent<'a>,
}

#[derive(Clone, Copy)]
pub enum SpanContent<'a> {
    Tally(Rows<'a>),
    Value(LargeValue<'a>),
}

/// A value that fills a block, or consecutive chunks of one, each in a block.
#[derive(Clone, Copy)]
pub struct LargeValue<'a> {
    /// Has no bytes, and so always has a `chunk`, which gives the size.
    pub record: Record<'a>,
    pub is_chunked: bool,
    /// The codec of the first block, and where in its records the bytes start.
    pub codec: Codec,
    pub offset_in_block: usize,
}

/// So many values with this label come from inputs in this range.
pub struct Row<'a> {
    pub inputs: std::ops::RangeInclusive<u64>,
    pub values: u64,
    pub label: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Rows<'a>(&'a [u8]);

impl<'a> Iterator for Rows<'a> {
    type Item = Row<'a>;

    fn next(&mut self) -> Option<Row<'a>> {
        let mut rest = self.0;
        let mut number = || varint::take(&mut rest);
        let (first, more, values) = (number()?, number()?, number().filter(|&values| values < 1 << 32)?);
        let (last, label) = (first.checked_add(more)?, records::take_counted(&mut rest, MAX_LABEL)?);
        self.0 = rest;
        Some(Row { inputs: first..=last, values, label })
    }
}

impl<'a> Summary<'a> {
    /// For the span that starts at `offset` in the data file.
    #[inline]
    pub fn parse(offset: u64, bytes: &'a [u8]) -> Result<Self, Malformed> {
        Self::take(offset, bytes).ok_or(BAD_SUMMARY)
    }

    #[inline]
    fn take(offset: u64, mut rest: &'a [u8]) -> Option<Self> {
        let key = records::take_key(&mut rest).ok().filter(|key| !key.is_empty())?;
        let (block_count, from_lengths, mut end) = (varint::take(&mut rest)? as usize, rest, offset);
        for _ in 0..block_count {
            end += varint::take(&mut rest).filter(|&length| length <= LARGEST_BLOCK as u64)?;
        }
        let lengths = from_lengths.get(..from_lengths.len() - rest.len())?;
        let content = match rest.split_off_first()?.checked_sub(1) {
            None => {
                let mut rows = Rows(rest);
                rows.by_ref().for_each(drop);
                rows.0.is_empty().then_some(SpanContent::Tally(Rows(rest)))?
            }
            Some(codec) => {
                let codec = *Codec::ALL.get(usize::from(codec))?;
                let (offset_in_block, size) = (varint::take(&mut rest)? as usize, varint::take(&mut rest)?);
                let first = records::take_body(key, &mut rest).ok()?.record;
                // No input has this many values, so the serial is never that of a dead one.
                let chunk = first.chunk.or(Some(Chunk { serial: u64::MAX, offset: 0, size }));
                let (record, is_chunked) = (Record { chunk, ..first }, first.chunk.is_some());
                SpanContent::Value(LargeValue { record, is_chunked, codec, offset_in_block })
            }
        };
        let summary = Self { key, offset, end, block_count, lengths, content };
        (block_count > 0 && end <= LARGEST_FILE).then_some(summary)
    }

    #[inline]
    pub fn blocks(&self) -> impl Iterator<Item = BlockRef> {
        let (mut lengths, mut end) = (self.lengths, self.offset);
        std::iter::from_fn(move || {
            let length = varint::take(&mut lengths)?;
            end += length;
            Some(BlockRef::new(end - length, length as usize))
        })
    }
}

/// A span as it is worked out from its blocks, by a writer and again by `verify`.
pub struct Span {
    key: Vec<u8>,
    lengths: Vec<usize>,
    codec: Codec,
    content: OpenContent,
}

enum OpenContent {
    Tally(Vec<OpenRow>),
    Value { body: Vec<u8>, input: u64, chunk: Option<Chunk>, offset_in_block: usize, length: u64 },
}

struct OpenRow {
    label: Vec<u8>,
    first: u64,
    last: u64,
    values: u64,
}

impl Span {
    /// The span of one block with these records, if they are of one key and worth a summary. It has
    /// yet to be told how it is [`stored`](Self::stored).
    pub fn of(block: &[u8]) -> Option<Self> {
        let mut records = RecordParser::new(block);
        let first = records.next().ok()??.record;
        let (key, is_alone) = (first.head.key, records.next().ok()?.is_none());
        let content =
            if is_alone && (first.chunk.is_some() || first.bytes.len() >= LARGE_VALUE.max(8 * key.len())) {
                let mut body = vec![0; OVERHEAD + first.head.label.len()];
                let head = Head { key: &[], ..first.head };
                let length = records::encode(&Record { head, bytes: &[], ..first }, &mut body);
                body.truncate(length);
                body.remove(0);
                let (offset_in_block, length) = (block.len() - first.bytes.len(), first.bytes.len() as u64);
                OpenContent::Value { body, input: first.input, chunk: first.chunk, offset_in_block, length }
            } else if block.len() >= LEAST_TALLIED.max(8 * key.len()) {
                OpenContent::Tally(tally(key, block)?)
            } else {
                return None;
            };
        Some(Self { key: key.to_vec(), lengths: Vec::new(), codec: Codec::None, content })
    }

    pub fn stored(self, length: usize, codec: Codec) -> Self {
        Self { lengths: vec![length], codec, ..self }
    }

    /// Grows by the block that follows, and says whether one summary can describe them both.
    pub fn take_in(&mut self, next: &Self) -> bool {
        let stored: usize = self.lengths.iter().chain(&next.lengths).sum();
        match (&mut self.content, &next.content) {
            _ if self.key != next.key => return false,
            (OpenContent::Tally(rows), OpenContent::Tally(more))
                if stored <= MOST_TALLIED && rows.len() + more.len() <= MOST_ROWS =>
            {
                for new in more {
                    add_row(rows, &new.label, (new.first, new.last), new.values);
                }
            }
            (
                OpenContent::Value { input, chunk: Some(chunk), length, .. },
                OpenContent::Value { input: next_input, chunk: Some(next_chunk), length: more, .. },
            ) if input == next_input
                && *length == (self.lengths.len() * CHUNK) as u64
                && *next_chunk == (Chunk { offset: chunk.offset.saturating_add(*length), ..*chunk }) =>
            {
                *length += more
            }
            _ => return false,
        }
        self.lengths.extend(&next.lengths);
        true
    }

    pub fn summary(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.key.len() + 48);
        push_counted(&mut out, &self.key);
        varint::push(&mut out, self.lengths.len() as u64);
        self.lengths.iter().for_each(|&length| varint::push(&mut out, length as u64));
        match &self.content {
            OpenContent::Tally(rows) => {
                out.push(0);
                for row in rows {
                    for number in [row.first, row.last - row.first, row.values] {
                        varint::push(&mut out, number);
                    }
                    push_counted(&mut out, &row.label);
                }
            }
            OpenContent::Value { body, offset_in_block, length, .. } => {
                out.push(1 + self.codec as u8);
                varint::push(&mut out, *offset_in_block as u64);
                varint::push(&mut out, *length);
                out.extend(body);
            }
        }
        out
    }
}

fn push_counted(out: &mut Vec<u8>, bytes: &[u8]) {
    varint::push(out, bytes.len() as u64);
    out.extend(bytes);
}

/// `None` if the block holds another key, a chunk, or too many labels.
fn tally(key: &[u8], block: &[u8]) -> Option<Vec<OpenRow>> {
    let (mut rows, mut records) = (Vec::new(), RecordParser::new(block));
    let (mut inputs, mut last_input, mut all) = (0, None, (u64::MAX, 0));
    while let Some(stored) = records.next().ok()? {
        let Record { head, input, chunk, .. } = stored.record;
        if last_input.replace(input) != Some(input) {
            (inputs, all) = (inputs + 1, (all.0.min(input), all.1.max(input)));
            if inputs == MOST_INPUTS + 1 {
                for row in std::mem::take(&mut rows) {
                    let OpenRow { label, values, .. } = row;
                    add_row(&mut rows, &label, all, values);
                }
            }
        }
        add_row(&mut rows, head.label, if inputs > MOST_INPUTS { all } else { (input, input) }, 1);
        if !std::ptr::eq(head.key, key) || chunk.is_some() || rows.len() > MOST_ROWS {
            return None;
        }
    }
    Some(rows)
}

/// Joins the label's last row if both are of the same one input, or both of several.
#[inline]
fn add_row(rows: &mut Vec<OpenRow>, label: &[u8], (first, last): (u64, u64), values: u64) {
    // Comparing empty slices is a call too, and most records have no label.
    let has_label =
        |row: &&mut OpenRow| row.label.len() == label.len() && (label.is_empty() || row.label == label);
    match rows.iter_mut().rfind(has_label) {
        Some(row) if (row.first, row.last) == (first, last) || (row.first < row.last && first < last) => {
            (row.first, row.last, row.values) =
                (row.first.min(first), row.last.max(last), row.values + values);
        }
        _ => rows.push(OpenRow { label: label.to_vec(), first, last, values }),
    }
}
