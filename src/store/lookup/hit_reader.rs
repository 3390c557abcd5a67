//! Getting one key's records out of one of its blocks, wherever they are to be had most cheaply.

use std::ops::Range;
use std::sync::Arc;

use super::block_reader::{BlockReader, ReadLimits};
use super::gather::{Gathered, KeyRecords, Position};
use crate::context::Cancel;
use crate::error::Result;
use crate::format::codec::Codec;
use crate::format::dead::Dead;
use crate::format::index::BlockRef;
use crate::format::records::{self, RecordParser};
use crate::format::span::{LargeValue, Summary};
use crate::record::Record;
use crate::store::index::{self, Hit};
use crate::store::open_segment::OpenSegment;

/// How many bytes of a key's records are kept after counting, for the reading that follows.
const MOST_REMEMBERED: usize = 512 << 10;

/// Where a value lies; for one in chunks, where its first chunk does.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Location<'a> {
    /// Its name within the store.
    pub data_file: &'a str,
    /// Where the block starts in that file.
    pub block_offset: u64,
    /// Where the value starts in the block's decompressed records.
    pub offset_in_block: usize,
    /// How the block is stored.
    pub codec: Codec,
    /// Where the value's own bytes lie in the file, unless they are compressed or in chunks.
    pub offset: Option<u64>,
}

/// All that is known of a key before its blocks are read.
#[derive(Clone, Copy)]
pub struct KeyHits<'a> {
    pub key: &'a [u8],
    pub hits: &'a [Hit],
    pub summaries: &'a [u8],
    pub segments: &'a [Arc<OpenSegment>],
    /// With the number that the first of the hits has there.
    pub gathered: Option<(&'a Gathered<'a>, usize)>,
    pub dead: &'a Dead,
    pub limits: ReadLimits,
    pub cancel: &'a Cancel,
}

impl<'a> KeyHits<'a> {
    /// The summary that this hit stands for, if it does.
    #[inline]
    pub fn summary(&self, hit: usize) -> Option<Summary<'a>> {
        index::summary_of(self.hits[hit], self.summaries)
    }

    /// For a value that starts in this block.
    pub fn location(&self, hit: usize, value: &LargeValue<'_>) -> Location<'a> {
        let Hit { block, segment, .. } = self.hits[hit];
        let is_plain = value.codec == Codec::None && !value.is_chunked;
        let file = &self.segments[segment as usize].data;
        Location {
            data_file: &file.name,
            block_offset: file.position(block.offset()),
            offset_in_block: value.offset_in_block,
            codec: value.codec,
            offset: file.position(block.end()).checked_sub(value.record.size()).filter(|_| is_plain),
        }
    }

    /// The blocks of these hits, as far as they lie in one segment and have yet to be read.
    fn unread(self, segment: u32, hits: impl Iterator<Item = usize>) -> impl Iterator<Item = BlockRef> {
        let in_segment = hits.take_while(move |&at| self.hits[at].segment == segment);
        let unread = in_segment
            .filter(move |&at| self.hits[at].span_blocks().is_none() && self.gathered(at).is_none());
        unread.map(move |at| self.hits[at].block)
    }

    #[inline]
    fn gathered(&self, hit: usize) -> Option<KeyRecords<'a>> {
        self.gathered.and_then(|(gathered, first)| gathered.get(first + hit))
    }
}

/// One thread's buffers for reading keys.
#[derive(Default)]
pub struct HitReader {
    blocks: BlockReader,
    /// Whether what is read now will probably be asked for again.
    pub remembers: bool,
    /// Sorted by hit, each with where its records lie in `copies`.
    remembered: Vec<(usize, Range<usize>, Position)>,
    copies: Vec<u8>,
    /// Room for the hits that `KeyValues` means to read, and for the ranges of its parts.
    pub plan: Vec<(usize, u64)>,
    pub parts: Vec<Range<usize>>,
}

impl HitReader {
    #[inline]
    pub fn begin_key(&mut self) {
        self.remembers = false;
        self.remembered.clear();
        self.copies.clear();
    }

    #[inline]
    pub fn close(&mut self) {
        self.blocks.close();
    }

    /// Visits the key's records in the block of one hit, dead ones too. `next` are the hits that will follow.
    #[inline]
    pub fn read(
        &mut self,
        key: &KeyHits<'_>,
        hit: usize,
        next: impl Iterator<Item = usize>,
        mut visit: impl FnMut(&Record<'_>, Location<'_>) -> Result<()>,
    ) -> Result<()> {
        let Hit { block, segment, .. } = key.hits[hit];
        let file = &key.segments[segment as usize].data;
        let block_offset = file.position(block.offset());
        let KeyRecords { bytes, position } = match key.gathered(hit) {
            Some(found) => found,
            None => self.fetch(key, hit, next)?,
        };
        let mut records = RecordParser::after_key(key.key, bytes);
        while let Some(stored) = records.next().map_err(file.damaged_at(block.offset()))? {
            let (record, codec) = (&stored.record, position.codec());
            let offset_in_block = position.start() + (record.bytes.as_ptr().addr() - bytes.as_ptr().addr());
            let offset = (codec == Codec::None && record.chunk.is_none())
                .then(|| block_offset + (position.header_length() + offset_in_block) as u64);
            visit(record, Location { data_file: &file.name, block_offset, offset_in_block, codec, offset })?;
        }
        Ok(())
    }

    #[inline]
    fn fetch<'a>(
        &'a mut self,
        key: &KeyHits<'a>,
        hit: usize,
        next: impl Iterator<Item = usize>,
    ) -> Result<KeyRecords<'a>> {
        let place = match self.remembered.binary_search_by_key(&hit, |&(hit, ..)| hit) {
            Ok(at) => {
                let (_, range, position) = self.remembered[at].clone();
                return Ok(KeyRecords { bytes: &self.copies[range], position });
            }
            Err(place) => place,
        };
        key.cancel.check()?;
        let Hit { block, segment: number, .. } = key.hits[hit];
        let segment = &key.segments[number as usize];
        let read = self.blocks.read(segment, block, key.unread(number, next), key.limits)?;
        let range =
            records::find(read.records, &mut 0, key.key).map_err(segment.data.damaged_at(block.offset()))?;
        let found =
            KeyRecords { position: Position::new(range.start, &read.header), bytes: &read.records[range] };
        let copy = self.copies.len()..self.copies.len() + found.bytes.len();
        if self.remembers && copy.end <= MOST_REMEMBERED && self.remembered.len() < 1024 {
            self.copies.extend_from_slice(found.bytes);
            self.remembered.insert(place, (hit, copy, found.position));
        }
        Ok(found)
    }
}
