//! Counting, choosing and reading the values of one key.
//!
//! A key's hits fall into *parts*: a lone block, or a span's summary with its blocks. Where a summary
//! tells how many wanted values a part has, the part is read only if one of them is chosen.

use std::ops::{Range, RangeInclusive};

use foldhash::HashMap;

use super::hit_reader::{HitReader, KeyHits, Location};
use super::pick::{Pick, Which};
use crate::error::Result;
use crate::format::span::{LargeValue, Row, SpanContent};
use crate::record::{CHUNK, Record};

/// Blocks whose values have yet to be counted are read ahead by this much, though they may not be needed.
const BLIND_READ: usize = 128 << 10;

/// The numbers of a part's hits.
type Part = Range<usize>;

pub struct KeyValues<'a> {
    key: KeyHits<'a>,
    reader: &'a mut HitReader,
}

/// How far the reading of values by number has come.
struct Numbering {
    wanted: RangeInclusive<u64>,
    /// The values that have begun, and those of them that were visited.
    seen: u64,
    visited: u64,
    is_done: bool,
}

impl<'a> KeyValues<'a> {
    #[inline]
    pub(super) fn new(key: KeyHits<'a>, reader: &'a mut HitReader) -> Self {
        reader.begin_key();
        Self { key, reader }
    }

    pub fn key(&self) -> &'a [u8] {
        self.key.key
    }

    /// The size of the blocks that may hold the key and would take a read.
    pub fn unmapped_bytes(&self) -> usize {
        let blocks = self.key.hits.iter().filter(|hit| hit.span_blocks().is_none());
        let unmapped =
            blocks.filter(|hit| self.key.segments[hit.segment as usize].mapped(hit.block).is_none());
        unmapped.map(|hit| hit.block.length()).sum()
    }

    /// Visits the live records, in input order.
    #[inline]
    pub fn each(&mut self, visit: impl FnMut(&Record<'_>, Location<'_>) -> Result<()>) -> Result<()> {
        self.read_hits(0..self.key.hits.len(), visit)
    }

    /// Whether there is any record, live or dead.
    pub fn is_stored(&mut self) -> Result<bool> {
        let mut is_stored = self.key.hits.iter().any(|hit| hit.span_blocks().is_some());
        for hit in 0..self.key.hits.len() {
            if !is_stored {
                self.reader.read(&self.key, hit, 0..0, |_, _| {
                    is_stored = true;
                    Ok(())
                })?;
            }
        }
        Ok(is_stored)
    }

    /// Visits the first record of each live value, with its number from 1. Those of large values come without their bytes.
    pub fn locate(
        &mut self,
        mut visit: impl FnMut(u64, &Record<'_>, Location<'_>) -> Result<()>,
    ) -> Result<()> {
        let (key, mut unread, mut nth) = (self.key, 0, 0);
        let mut visit = |record: &Record<'_>, location: Location<'_>| {
            if !record.starts_value() || key.dead.holds(record) {
                return Ok(());
            }
            nth += 1;
            visit(nth, record, location)
        };
        for part in parts(key) {
            if let Some(SpanContent::Value(value)) = self.content(&part) {
                self.read_hits(unread..part.start, &mut visit)?;
                visit(&value.record, key.location(part.start + 1, &value))?;
                unread = part.end;
            }
        }
        self.read_hits(unread..key.hits.len(), visit)
    }

    /// Visits the picked records, in input order, and says how many values they were.
    #[inline]
    pub fn read(&mut self, pick: &Pick, mut visit: impl FnMut(&Record<'_>) -> Result<()>) -> Result<u64> {
        self.reader.remembers = false;
        if !pick.is_everything() {
            return self.read_some(pick, &mut visit);
        }
        let mut values = 0;
        self.each(|record, _| {
            values += u64::from(record.starts_value());
            visit(record)
        })?;
        Ok(values)
    }

    /// How many values [`Self::read`] would visit.
    pub fn count(&mut self, pick: &Pick) -> Result<u64> {
        let wanted = match &pick.which {
            Which::All => 1..=u64::MAX,
            Which::Nth(numbers) => numbers.clone(),
            Which::Last => return Ok(self.last_part(pick)?.is_some().into()),
            Which::LastOfEachLabel => return Ok(self.last_of_labels(pick)?.len() as u64),
        };
        let mut seen = 0;
        self.count_labels(pick, |_, values| {
            seen += values;
            seen < *wanted.end()
        })?;
        Ok(seen.min(*wanted.end()).saturating_sub(wanted.start().saturating_sub(1)))
    }

    /// Tells `count` of the values that pass the labels and inputs, some of one label at a time, until it returns false.
    pub fn count_labels(&mut self, pick: &Pick, mut count: impl FnMut(&[u8], u64) -> bool) -> Result<()> {
        let mut goes_on = true;
        for part in parts(self.key) {
            self.count_part(&part, pick, |label, values| goes_on = goes_on && count(label, values))?;
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    fn read_some(&mut self, pick: &Pick, visit: &mut dyn FnMut(&Record<'_>) -> Result<()>) -> Result<u64> {
        match &pick.which {
            Which::All => self.read_numbered(0, 1..=u64::MAX, pick, visit),
            Which::Nth(numbers) => self.read_numbered(0, numbers.clone(), pick, visit),
            Which::Last => match self.last_part(pick)? {
                Some((first_hit, values)) => self.read_numbered(first_hit, values..=values, pick, visit),
                None => Ok(0),
            },
            Which::LastOfEachLabel => self.read_last_of_labels(pick, visit),
        }
    }

    #[inline]
    fn read_hits(
        &mut self,
        hits: Range<usize>,
        mut visit: impl FnMut(&Record<'_>, Location<'_>) -> Result<()>,
    ) -> Result<()> {
        let key = &self.key;
        for hit in hits.clone().filter(|&hit| key.hits[hit].span_blocks().is_none()) {
            self.reader.read(key, hit, hit + 1..hits.end, |record, location| {
                if key.dead.holds(record) { Ok(()) } else { visit(record, location) }
            })?;
        }
        Ok(())
    }

    fn content(&self, part: &Part) -> Option<SpanContent<'a>> {
        self.key.summary(part.start).map(|summary| summary.content)
    }

    fn admits(&self, value: &LargeValue<'_>, pick: &Pick) -> bool {
        pick.admits(&value.record) && !self.key.dead.holds(&value.record)
    }

    /// Counts a part's values from its summary alone, if that can be done.
    fn count_summary(&self, part: &Part, pick: &Pick, mut count: impl FnMut(&[u8], u64)) -> bool {
        let dead = self.key.dead;
        let admits =
            |row: &Row<'_>| match (pick.admits_all(row.label, &row.inputs), dead.holds_inputs(&row.inputs)) {
                (Some(false), _) | (_, Some(true)) => Some(false),
                (Some(true), Some(false)) if !dead.may_hold_key(self.key.key) => Some(true),
                _ => None,
            };
        match self.content(part) {
            Some(SpanContent::Value(value)) => {
                if value.record.starts_value() && self.admits(&value, pick) {
                    count(value.record.head.label, 1);
                }
            }
            Some(SpanContent::Tally(rows)) if { rows }.all(|row| admits(&row).is_some()) => {
                rows.filter(|row| admits(row) == Some(true)).for_each(|row| count(row.label, row.values))
            }
            _ => return false,
        }
        true
    }

    fn count_part(&mut self, part: &Part, pick: &Pick, mut count: impl FnMut(&[u8], u64)) -> Result<()> {
        if self.count_summary(part, pick, &mut count) {
            return Ok(());
        }
        self.reader.remembers = true;
        self.read_hits(part.clone(), |record, _| {
            if record.starts_value() && pick.admits(record) {
                count(record.head.label, 1);
            }
            Ok(())
        })
    }

    /// The first hit of the last part in which a value starts, and how many do.
    fn last_part(&mut self, pick: &Pick) -> Result<Option<(usize, u64)>> {
        self.reader.parts.clear();
        self.reader.parts.extend(parts(self.key));
        while let Some(part) = self.reader.parts.pop() {
            let mut values = 0;
            self.count_part(&part, pick, |_, more| values += more)?;
            if values > 0 {
                return Ok(Some((part.start, values)));
            }
        }
        Ok(None)
    }

    /// Reads values by their numbers, which start with the part at `first_hit`.
    fn read_numbered(
        &mut self,
        first_hit: usize,
        wanted: RangeInclusive<u64>,
        pick: &Pick,
        visit: &mut dyn FnMut(&Record<'_>) -> Result<()>,
    ) -> Result<u64> {
        let (first, last) = (*wanted.start(), *wanted.end());
        let mut numbering = Numbering { is_done: wanted.is_empty(), wanted, seen: 0, visited: 0 };
        // The values up to here, those of them since the last planned block, and the planned bytes not counted.
        let (mut seen, mut passed, mut blind) = (0, 0, 0);
        self.reader.plan.clear();
        for part in parts(self.key).skip_while(|part| part.start < first_hit) {
            let mut values = 0;
            let is_counted = self.count_summary(&part, pick, |_, more| values += more);
            let must_catch_up = if is_counted { blind > 0 } else { blind >= BLIND_READ || seen >= last };
            if must_catch_up && (first > 1 || last < u64::MAX) {
                self.read_plan(pick, &mut numbering, visit)?;
                (seen, blind) = (numbering.seen + passed, 0);
            }
            if numbering.is_done || seen > last || (seen == last && values > 0) {
                break;
            }
            let blocks =
                part.start + usize::from(self.key.hits[part.start].span_blocks().is_some())..part.end;
            let planned = match self.content(&part) {
                _ if !is_counted => {
                    blind +=
                        self.key.hits[blocks.clone()].iter().map(|hit| hit.block.length()).sum::<usize>();
                    blocks.clone()
                }
                _ if first > 1 && seen + values < first => 0..0,
                Some(SpanContent::Value(value)) if self.admits(&value, pick) => {
                    chunks_within(&blocks, &value, pick)
                }
                _ if values > 0 => blocks.clone(),
                _ => 0..0,
            };
            seen += values;
            if planned.is_empty() || planned.start != blocks.start {
                passed += values;
            }
            self.reader.plan.extend(planned.map(|hit| (hit, std::mem::take(&mut passed))));
        }
        self.read_plan(pick, &mut numbering, visit)?;
        Ok(numbering.visited)
    }

    /// Reads the planned blocks, each of which comes with the number of values passed over before it.
    fn read_plan(
        &mut self,
        pick: &Pick,
        numbering: &mut Numbering,
        visit: &mut dyn FnMut(&Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let (key, mut plan) = (&self.key, std::mem::take(&mut self.reader.plan));
        for (step, &(hit, passed)) in plan.iter().enumerate() {
            if numbering.is_done {
                break;
            }
            numbering.seen += passed;
            self.reader.read(key, hit, plan[step + 1..].iter().map(|&(hit, _)| hit), |record, _| {
                if key.dead.holds(record) || !pick.admits(record) {
                    return Ok(());
                }
                numbering.seen += u64::from(record.starts_value());
                let Some(record) = pick.cut(record).filter(|_| numbering.wanted.contains(&numbering.seen))
                else {
                    return Ok(());
                };
                numbering.visited += u64::from(record.starts_value());
                numbering.is_done = numbering.seen == *numbering.wanted.end() && record.ends_value();
                visit(&record)
            })?;
        }
        plan.clear();
        self.reader.plan = plan;
        Ok(())
    }

    /// For each label, the first hit of the last part in which it occurs, and how often it does there.
    fn last_of_labels(&mut self, pick: &Pick) -> Result<HashMap<Vec<u8>, (usize, u64)>> {
        let mut lasts = HashMap::<Vec<u8>, (usize, u64)>::default();
        for part in parts(self.key) {
            self.count_part(&part, pick, |label, values| match lasts.get_mut(label) {
                Some((at, count)) if *at == part.start => *count += values,
                Some(last) => *last = (part.start, values),
                None => drop(lasts.insert(label.to_vec(), (part.start, values))),
            })?;
        }
        Ok(lasts)
    }

    fn read_last_of_labels(
        &mut self,
        pick: &Pick,
        visit: &mut dyn FnMut(&Record<'_>) -> Result<()>,
    ) -> Result<u64> {
        let mut lasts = self.last_of_labels(pick)?;
        let chosen_parts: foldhash::HashSet<usize> = lasts.values().map(|&(part, _)| part).collect();
        // Whether a chosen value has begun, and has yet to end.
        let mut is_open = false;
        for part in parts(self.key) {
            if !is_open && !chosen_parts.contains(&part.start) {
                continue;
            }
            let mut hits = part.clone();
            if let Some(SpanContent::Value(value)) = self.content(&part) {
                if !self.admits(&value, pick) {
                    continue;
                }
                (hits, is_open) = (chunks_within(&(part.start + 1..part.end), &value, pick), true);
            }
            self.read_hits(hits, |record, _| {
                if !pick.admits(record) {
                    return Ok(());
                }
                if record.starts_value() {
                    let last = lasts.get_mut(record.head.label).filter(|(at, _)| *at == part.start);
                    is_open =
                        last.is_some_and(|(_, left)| std::mem::replace(left, left.saturating_sub(1)) == 1);
                }
                let Some(record) = pick.cut(record).filter(|_| is_open) else { return Ok(()) };
                is_open = !record.ends_value();
                visit(&record)
            })?;
        }
        Ok(lasts.len() as u64)
    }
}

fn parts(key: KeyHits<'_>) -> impl Iterator<Item = Part> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end;
        end += 1 + key.hits.get(start)?.span_blocks().unwrap_or(0);
        Some(start..end)
    })
}

/// Those of a large value's `blocks` that hold wanted bytes, or its first if none is wanted.
fn chunks_within(blocks: &Range<usize>, value: &LargeValue<'_>, pick: &Pick) -> Range<usize> {
    let (wanted, offset) =
        (pick.bytes_of(value.record.size()), value.record.chunk.map_or(0, |chunk| chunk.offset));
    let block = |chunk: u64| blocks.start + chunk.min(blocks.len() as u64) as usize;
    let first = wanted.start.saturating_sub(offset) / CHUNK as u64;
    block(first)..block(wanted.end.max(1).saturating_sub(offset).div_ceil(CHUNK as u64))
}
