//! Checking a store's files against each other, for `verify` and `repair`.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::commit::{FileRef, Segment, Totals};
use crate::format::index::{BlockRef, Entry, Extent, Word};
use crate::format::names::{self, MANIFEST};
use crate::format::records::Records;
use crate::route::Layout;
use crate::storage::ALIGNMENT;
use crate::store::{Census, Index, Meter, SealedFile, Snapshot, Watch, merge, read_commit, survey};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    pub file: String,
    pub detail: String,
}

#[derive(Default)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub fn add(&mut self, file: &str, detail: impl Into<String>) {
        let problem = Problem { file: file.into(), detail: detail.into() };
        if !self.0.iter().rev().take(8).any(|known| *known == problem) {
            self.0.push(problem);
        }
    }

    /// Notes damage, and passes on any other error.
    pub fn note<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(Error::Damaged { file, detail }) => self.add(&file, detail),
            other => return other.map(Some),
        }
        Ok(None)
    }

    /// Checks a list or a ledger file and its spare, and says how many of the two are sound.
    pub fn check_copies(&mut self, snapshot: &Snapshot, name: String, file: FileRef) -> Result<usize> {
        let mut sound = 0;
        for name in [name.clone(), names::spare(&name)] {
            sound += self.note(snapshot.files.read_copy(&name, file))?.iter().len();
        }
        Ok(sound)
    }

    pub fn check_commit(&mut self, snapshot: &Snapshot) -> Result<()> {
        let own = &snapshot.commit;
        for name in [MANIFEST.into(), names::commit(own.number)] {
            match self.note(read_commit(&snapshot.files, &name))? {
                Some(None) => self.add(&name, "the file is missing"),
                // The manifest may lag after a crash, or be ahead while a writer is at work.
                Some(Some(found))
                    if found.shape.store_id != own.shape.store_id
                        || (found.number == own.number && found != *own) =>
                {
                    self.add(&name, "it belongs to another store");
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns the jobs whose result cannot be read.
    pub fn check_job_results(&mut self, snapshot: &Snapshot) -> Result<Vec<names::Txn>> {
        let mut lost = Vec::new();
        for job in &snapshot.commit.jobs {
            let Some(result) = job.result else { continue };
            let read = super::job::check_result(&snapshot.files, job.id, result);
            lost.extend(self.note(read)?.is_none().then_some(job.id));
        }
        Ok(lost)
    }
}

/// What one bucket holds, as far as it is sound.
#[derive(Default)]
pub struct Checked {
    pub problems: Problems,
    pub keys: u64,
    pub census: Census,
}

/// Reads every byte of a bucket's files, or with `quick` all but the blocks.
pub fn check_bucket(
    snapshot: &Snapshot,
    context: &Context,
    bucket: u32,
    segments: &[Segment],
    quick: bool,
) -> Result<Checked> {
    let mut checked = Checked::default();
    let (mut tables, mut indexed) = (Vec::new(), 0u64);
    for segment in segments {
        let problems = &mut checked.problems;
        let (data, index) = (snapshot.data(bucket, segment), snapshot.index(bucket, segment));
        problems.note(check_size(&data, |size| size >= segment.end).and_then(|()| data.check_header()))?;
        let file = index.file();
        if problems
            .note(check_size(file, |size| size == segment.index_bytes()).and_then(|()| file.check_header()))?
            .is_some()
        {
            indexed = indexed.wrapping_add(problems.note(sum_entries(&index))?.unwrap_or(0));
        }
        let extents = problems.note(index.extents())?;
        if let Some(extents) = &extents {
            problems.note(check_padding(&data, segment, extents))?;
        }
        tables.push(extents);
    }
    if quick {
        return Ok(checked);
    }
    let found = match checked.problems.0.is_empty() {
        true => check_records(snapshot, context, bucket, segments, indexed, &mut checked),
        false => Ok(()),
    };
    // The first pass stops at the first damage; a survey finds all of it.
    if found.is_err() || !checked.problems.0.is_empty() {
        let mut first = Problems::default();
        first.note(found)?;
        for (segment, table) in segments.iter().zip(tables) {
            list_lost_blocks(snapshot.data(bucket, segment), segment, table, &mut checked.problems)?;
        }
        if checked.problems.0.is_empty() {
            checked.problems = first;
        }
    }
    Ok(checked)
}

fn check_size(file: &SealedFile, right: impl Fn(u64) -> bool) -> Result<()> {
    match file.size()? {
        size if right(size) => Ok(()),
        size => Err(Error::damaged(
            &file.name,
            format_args!("its length, {size} bytes, is not what was committed"),
        )),
    }
}

/// Adding these up compares two sets of entries, whatever their order.
fn entry_hash(fingerprint: u32, block: BlockRef) -> u64 {
    twox_hash::XxHash3_64::oneshot([Word::from(Entry::new(fingerprint, 0)), block.into()].as_flattened())
}

fn sum_entries(index: &Index) -> Result<u64> {
    let mut blocks = Vec::new();
    index.blocks.read_all(|words| blocks.extend(words.iter().map(|&word| BlockRef::from(word))))?;
    let (mut sum, mut last, mut in_order) = (Some(0u64), None, true);
    index.entries.read_all(|words| {
        for entry in words.iter().map(|&word| Entry::from(word)) {
            in_order &= last.replace(entry) < Some(entry);
            let hash =
                blocks.get(entry.block() as usize).map(|&block| entry_hash(entry.fingerprint(), block));
            sum = sum.zip(hash).map(|(sum, hash)| sum.wrapping_add(hash));
        }
    })?;
    if !in_order {
        return Err(Error::damaged(&index.file().name, "its entries are out of order"));
    }
    sum.ok_or_else(|| index.no_such_block())
}

/// The parts of `whole` that no extent covers.
fn uncovered(whole: Range<u64>, extents: &[Extent]) -> Vec<Range<u64>> {
    let mut covered: Vec<(u64, u64)> = extents.iter().map(|extent| (extent.offset, extent.end())).collect();
    covered.sort_unstable();
    let mut start = whole.start;
    let gaps = covered
        .into_iter()
        .chain([(whole.end, whole.end)])
        .map(|(from, to)| std::mem::replace(&mut start, to)..from);
    gaps.filter(|gap| !gap.is_empty()).collect()
}

fn check_padding(data: &SealedFile, segment: &Segment, extents: &[Extent]) -> Result<()> {
    let (file, mut buffer) = (data.open()?, [0; 2 * ALIGNMENT]);
    for gap in uncovered(segment.start..segment.end, extents) {
        let mut bytes = buffer.get_mut(..(gap.end - gap.start) as usize);
        bytes.as_mut().map(|bytes| file.read(gap.start, bytes)).transpose()?;
        if bytes.is_none_or(|bytes| bytes.iter().any(|&byte| byte != 0)) {
            return Err(Error::damaged(
                &data.name,
                format_args!("at byte {}, the padding is not zeros", gap.start),
            ));
        }
    }
    Ok(())
}

/// Works out the index from the blocks as they pass.
struct Indexer<'a> {
    layout: Layout,
    sum: u64,
    meter: Meter<'a>,
}

impl Watch for Indexer<'_> {
    fn block(&mut self, block: BlockRef, bytes: &[u8]) {
        self.meter.block(block, bytes);
        let (mut records, mut key, mut last) = (Records::new(bytes), &[][..], None);
        while let Ok(Some(stored)) = records.next() {
            if !std::ptr::eq(key, stored.record.head.key) {
                key = stored.record.head.key;
                let fingerprint = self.layout.place(key).fingerprint;
                if last.replace(fingerprint) != Some(fingerprint) {
                    self.sum = self.sum.wrapping_add(entry_hash(fingerprint, block));
                }
            }
        }
    }
}

fn check_records(
    snapshot: &Snapshot,
    context: &Context,
    bucket: u32,
    segments: &[Segment],
    indexed: u64,
    checked: &mut Checked,
) -> Result<()> {
    let mut indexer = Indexer { layout: snapshot.layout(), sum: 0, meter: Meter::new(&*context.progress) };
    let (mut totals, mut in_order, mut last, mut counted) = (Totals::default(), true, (0, Vec::new()), false);
    merge(
        snapshot.runs(bucket, segments)?,
        snapshot.layout(),
        context.memory_per_thread() / 2,
        &mut indexer,
        |place, stored| {
            let (record, key) = (&stored.record, stored.record.head.key);
            let order = (place.fingerprint, key).cmp(&(last.0, &last.1));
            if order.is_ne() {
                in_order &= order.is_gt() && place.bucket == bucket;
                (last.0, counted) = (place.fingerprint, false);
                key.clone_into(&mut last.1);
            }
            totals.count(record);
            if !snapshot.commit.dead.holds(record) {
                checked.keys += u64::from(!std::mem::replace(&mut counted, true));
                checked.census.count(record);
            }
            Ok(())
        },
    )?;
    let (data, index) =
        (snapshot.data(bucket, &segments[0]), snapshot.index(bucket, &segments[0]).entries.file);
    if !in_order {
        Err(Error::damaged(&data.name, "the bucket's records are out of order"))
    } else if indexer.sum != indexed || totals != segments.iter().map(|segment| segment.totals).sum() {
        Err(Error::damaged(&index.name, "the bucket's index and data do not agree"))
    } else {
        Ok(())
    }
}

fn list_lost_blocks(
    data: SealedFile,
    segment: &Segment,
    table: Option<Vec<Extent>>,
    problems: &mut Problems,
) -> Result<()> {
    let data = Arc::new(data);
    let mut accounted = survey(&data, segment.start..segment.end, |_| ())?;
    // Without the index, only a gap that is too long for padding is known to be a loss.
    let least = if table.is_some() { 1 } else { 2 * ALIGNMENT as u64 };
    let padding = table.iter().flat_map(|table| uncovered(segment.start..segment.end, table));
    accounted.extend(padding.map(|gap| Extent {
        offset: gap.start,
        length: gap.end - gap.start,
        ..Extent::default()
    }));
    for lost in uncovered(segment.start..segment.end, &accounted)
        .into_iter()
        .filter(|gap| gap.end - gap.start >= least)
    {
        problems.add(
            &data.name,
            format!("the blocks from byte {} to byte {} fail their checks", lost.start, lost.end),
        );
    }
    Ok(())
}
