//! Finding out what a data file holds from its bytes alone, whatever state it is in.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::files::SealedFile;
use super::scanner::Scanner;
use crate::context::Progress;
use crate::error::Result;
use crate::format::Malformed;
use crate::format::codec::Decompressor;
use crate::format::commit::Totals;
use crate::format::dead::Dead;
use crate::format::index::{BlockRef, Entry, Extent};
use crate::format::records::Records;
use crate::record::Record;
use crate::route::Layout;

/// How many records each input has.
#[derive(Default)]
pub struct Census {
    inputs: std::collections::HashMap<u64, Totals, foldhash::fast::RandomState>,
    /// Chunked values of which not all has been seen, by input and serial.
    partial: BTreeMap<(u64, u64), Totals>,
}

impl Census {
    #[inline]
    pub fn count(&mut self, record: &Record<'_>) {
        let Some(chunk) = record.chunk else { return self.inputs.entry(record.input).or_default().count(record) };
        let seen = self.partial.entry((record.input, chunk.serial)).or_default();
        seen.count(record);
        if seen.value_bytes == chunk.size {
            *self.inputs.entry(record.input).or_default() += *seen;
            self.partial.remove(&(record.input, chunk.serial));
        }
    }

    pub fn add(&mut self, other: Self) {
        other.inputs.into_iter().for_each(|(input, totals)| *self.inputs.entry(input).or_default() += totals);
        self.partial.extend(other.partial);
    }

    /// Of whole values only.
    pub fn of(&self, input: u64) -> Totals {
        self.inputs.get(&input).copied().unwrap_or_default()
    }

    pub fn inputs(&self) -> impl Iterator<Item = u64> {
        self.inputs.keys().copied()
    }

    /// The values that lack a chunk.
    pub fn partial(&self) -> Dead {
        let mut dead = Dead::default();
        self.partial.keys().for_each(|&(input, serial)| dead.add_value(input, serial));
        dead
    }
}

#[derive(Default)]
pub struct Survey {
    /// Of the sound blocks, in input order.
    pub extents: Vec<Extent>,
    /// Bytes that are neither a sound block nor zeros.
    pub damage: Vec<Range<u64>>,
    /// Of all records in sound blocks.
    pub totals: Totals,
    /// Of the live ones.
    pub census: Census,
    /// What [`Survey::sum`] adds up to over the entries that an index of these blocks must have.
    pub entry_sum: u64,
}

impl Survey {
    /// Adding these up compares two sets of entries whatever their order.
    #[inline]
    pub fn sum(entry: &Entry) -> u64 {
        twox_hash::XxHash3_64::oneshot(bytemuck::bytes_of(entry))
    }

    fn add_block(&mut self, records: &[u8], block: BlockRef, layout: Layout, dead: &Dead) -> Result<(), Malformed> {
        let mut records = Records::new(records);
        let (mut key, mut fingerprint) = (&[][..], None);
        while let Some(stored) = records.next()? {
            let record = &stored.record;
            if !std::ptr::eq(key, record.head.key) {
                key = record.head.key;
                let next = layout.place(key).fingerprint;
                if fingerprint.replace(next) != Some(next) {
                    self.entry_sum = self.entry_sum.wrapping_add(Self::sum(&Entry::new(next, block)));
                }
            }
            self.totals.count(record);
            if !dead.holds(record) {
                self.census.count(record);
            }
        }
        Ok(())
    }
}

/// Reads every byte of `range` that the file has. Past damage, it tries each offset until a block is sound.
pub fn survey(file: &Arc<SealedFile>, range: Range<u64>, layout: Layout, dead: &Dead, progress: &dyn Progress) -> Result<Survey> {
    let read_size = if file.is_remote() { 8 << 20 } else { 512 << 10 };
    let mut scanner = Scanner::new(file.clone(), range.start..range.end.min(file.size()?), read_size);
    let (mut survey, mut decompressor) = (Survey::default(), Decompressor::default());
    let (mut sound_to, mut reported) = (range.start, range.start);
    while !scanner.rest.is_empty() {
        let offset = scanner.rest.start;
        if offset - reported >= 1 << 20 {
            progress.advance(offset - std::mem::replace(&mut reported, offset));
        }
        if let Ok(header) = scanner.next(&mut decompressor)? {
            let block = BlockRef::new(offset, header.length);
            survey.add_block(scanner.records(), block, layout, dead).map_err(file.damaged_at(offset))?;
            Extent { run: header.run, largest: header.plain as u32, offset, length: header.length as u64 }.join(&mut survey.extents);
            sound_to = block.end();
            continue;
        }
        if scanner.peek(1)? != [0] {
            match survey.damage.last_mut() {
                Some(last) if last.start >= sound_to => last.end = offset + 1,
                _ => survey.damage.push(offset..offset + 1),
            }
        }
        scanner.rest.start += 1;
    }
    progress.advance(range.end.saturating_sub(reported));
    survey.extents.sort_by_key(|extent| extent.run);
    Ok(survey)
}
