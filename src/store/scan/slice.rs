//! Finding the parts of a segment that a scan has to read.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::run::{Heads, Run};
use crate::error::Result;
use crate::format::index::{Extent, Word};
use crate::format::records::{self, OVERHEAD};
use crate::format::span::{SpanContent, Summary};
use crate::store::index::{Index, Search};
use crate::store::sealed::SealedFile;

/// How much of each record a scan needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Values,
    /// A large value comes as records with no bytes, whose `chunk` gives its size.
    Heads,
}

/// The keys of a bucket whose fingerprints are in a range.
pub struct Slice {
    pub bucket: u32,
    pub fingerprints: RangeInclusive<u32>,
}

impl Slice {
    pub fn whole(bucket: u32) -> Self {
        Self { bucket, fingerprints: 0..=u32::MAX }
    }

    /// So many equal slices, in the order of a scan.
    pub fn all_of(bucket: u32, count: u32) -> impl Iterator<Item = Self> {
        let start = move |number: u64| (number << 32) / u64::from(count);
        (0..count.into()).map(move |number| Self {
            bucket,
            fingerprints: start(number) as u32..=(start(number + 1) - 1) as u32,
        })
    }

    /// As much of one segment's runs as a scan needs. Their first and last blocks may hold other keys too.
    pub fn runs(&self, data: SealedFile, index: &Index, depth: Depth) -> Result<Vec<Run>> {
        let (mut extents, mut table) = (index.extents()?, Vec::new());
        if self.fingerprints != (0..=u32::MAX) {
            let lookups = index.entries.words as usize;
            table = Search::in_file(index, &index.file().open()?, lookups).table_for(&self.fingerprints)?;
            extents = clip(index, &extents, &table)?;
        } else if depth == Depth::Heads {
            table = index.table()?;
        }
        let heads = if depth == Depth::Heads { heads(index, &extents, &table)? } else { Vec::new() };
        Ok(Run::with_heads(&Arc::new(data), &extents, heads))
    }
}

/// The parts of the extents that the blocks in `table` cover.
fn clip(index: &Index, mut extents: &[Extent], table: &[Word]) -> Result<Vec<Extent>> {
    let mut clipped = Vec::new();
    for item in index.items(table) {
        let (word, summary) = item?;
        let (offset, end) = (word.offset(), summary.map_or(word.end(), |summary| summary.end));
        let holder = extents.iter().position(|extent| extent.offset <= offset && end <= extent.end());
        extents = &extents[holder.ok_or_else(|| index.no_such_block())?..];
        Extent { offset, length: end - offset, ..extents[0] }.join(&mut clipped);
    }
    Ok(clipped)
}

/// What `table` says of the large values, for a reader that does not want their bytes.
fn heads(index: &Index, extents: &[Extent], table: &[Word]) -> Result<Vec<Heads>> {
    let mut all = Vec::<Heads>::new();
    let starts: foldhash::HashSet<u64> = extents.iter().map(|extent| extent.offset).collect();
    for summary in index.summaries(table) {
        let Summary { offset, end, content: SpanContent::Value(value), .. } = summary? else { continue };
        if starts.contains(&offset) || all.last().is_none_or(|last| last.range.end != offset) {
            all.push(Heads { range: offset..end, records: Vec::new() });
        }
        let Some(Heads { range, records }) = all.last_mut() else { continue };
        let (start, head) = (records.len(), value.record.head);
        records.resize(start + OVERHEAD + head.key.len() + head.label.len(), 0);
        let length = records::encode(&value.record, &mut records[start..]);
        records.truncate(start + length);
        range.end = end;
    }
    Ok(all)
}
