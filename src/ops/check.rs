//! Checking each bucket's data files and indexes against each other, for `verify` and `repair`.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::gaps::gaps;
use super::indexer::{Indexed, Indexer};
use super::problems::Problems;
use super::select::for_scans;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::commit::{Segment, Totals};
use crate::format::index::Extent;
use crate::parallel::{self, lock};
use crate::storage::ALIGNMENT;
use crate::store::{Census, Depth, Means, SealedFile, Snapshot, merge, survey};

/// What one bucket holds, as far as it is sound.
#[derive(Default)]
pub struct Checked {
    pub problems: Problems,
    pub keys: u64,
    pub census: Census,
}

/// Returns what the sound buckets hold together, and the problems of each of the others.
pub fn check_buckets(
    snapshot: &Snapshot,
    context: &Context,
    buckets: &[(u32, &[Segment])],
    quick: bool,
) -> Result<(Checked, Vec<(u32, Problems)>)> {
    let (sound, context) = (Mutex::new(Checked::default()), &for_scans(snapshot, context, buckets));
    let damaged = parallel::map(context.threads, buckets, |&(bucket, segments)| -> Result<_> {
        let checked = check_bucket(snapshot, context, bucket, segments, quick)?;
        if !checked.problems.0.is_empty() {
            return Ok(Some((bucket, checked.problems)));
        }
        let mut sound = lock(&sound);
        sound.keys += checked.keys;
        sound.census.add(checked.census);
        Ok(None)
    })?;
    Ok((parallel::unlock(sound), damaged.into_iter().flatten().collect()))
}

/// Reads every byte of a bucket's files, or with `quick` all but the blocks.
fn check_bucket(
    snapshot: &Snapshot,
    context: &Context,
    bucket: u32,
    segments: &[Segment],
    quick: bool,
) -> Result<Checked> {
    let mut checked = Checked::default();
    let (mut tables, mut indexed) = (Vec::new(), Vec::new());
    for segment in segments {
        let problems = &mut checked.problems;
        let (data, index) = (snapshot.data(bucket, segment), snapshot.index(bucket, segment));
        problems.note(check_size(&data, |size| size >= segment.end).and_then(|()| data.check_header()))?;
        let file = index.file();
        let opened =
            check_size(file, |size| size == segment.index_bytes()).and_then(|()| file.check_header());
        if problems.note(opened)?.is_some() {
            indexed.extend(problems.note(Indexed::read(&index, data.seal))?);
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

fn bytes_of(extent: &Extent) -> Range<u64> {
    extent.offset..extent.end()
}

/// The parts of a segment that no extent covers.
fn padding(segment: &Segment, extents: &[Extent]) -> Vec<Range<u64>> {
    gaps(segment.start..segment.end, extents.iter().map(bytes_of))
}

fn check_padding(data: &SealedFile, segment: &Segment, extents: &[Extent]) -> Result<()> {
    let (file, mut buffer) = (data.open()?, [0; 2 * ALIGNMENT]);
    for gap in padding(segment, extents) {
        let not_padding =
            || Error::damaged(&data.name, format_args!("at byte {}, the padding is not zeros", gap.start));
        let bytes = buffer.get_mut(..(gap.end - gap.start) as usize).ok_or_else(not_padding)?;
        file.read(gap.start, bytes)?;
        if bytes.iter().any(|&byte| byte != 0) {
            return Err(not_padding());
        }
    }
    Ok(())
}

fn check_records(
    snapshot: &Snapshot,
    context: &Context,
    bucket: u32,
    segments: &[Segment],
    indexed: Vec<Indexed>,
    checked: &mut Checked,
) -> Result<()> {
    let mut indexer = Indexer::new(snapshot.layout(), indexed, &*context.progress);
    let means = Means::new(&snapshot.files, context, 2);
    let (mut totals, mut in_order) = (Totals::default(), true);
    let (mut last_fingerprint, mut last_key, mut key_is_counted) = (0, Vec::new(), false);
    merge(
        snapshot.runs_to(Depth::Values, bucket, segments, means.requests)?,
        snapshot.layout(),
        &means,
        &mut indexer,
        |place, stored| {
            let (record, key) = (&stored.record, stored.record.head.key);
            let order = (place.fingerprint, key).cmp(&(last_fingerprint, &last_key));
            if order.is_ne() {
                in_order &= order.is_gt() && place.bucket == bucket;
                (last_fingerprint, key_is_counted) = (place.fingerprint, false);
                key.clone_into(&mut last_key);
            }
            totals.count(record);
            if !snapshot.commit.dead.holds(record) {
                checked.keys += u64::from(!key_is_counted);
                key_is_counted = true;
                checked.census.count(record);
            }
            Ok(())
        },
    )?;
    let (data, index) =
        (snapshot.data(bucket, &segments[0]), snapshot.index(bucket, &segments[0]).entries.file);
    if !in_order {
        Err(Error::damaged(&data.name, "the bucket's records are out of order"))
    } else if !indexer.agrees() || totals != segments.iter().map(|segment| segment.totals).sum() {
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
    let sound = survey(&data, segment.start..segment.end, |_| ())?;
    // Without the index, only a gap that is too long for padding is known to be a loss.
    let least = if table.is_some() { 1 } else { 2 * ALIGNMENT as u64 };
    let padding = table.map(|table| padding(segment, &table)).unwrap_or_default();
    let unaccounted = gaps(segment.start..segment.end, sound.iter().map(bytes_of).chain(padding));
    for lost in unaccounted.into_iter().filter(|gap| gap.end - gap.start >= least) {
        problems.add(
            &data.name,
            format!("the blocks from byte {} to byte {} fail their checks", lost.start, lost.end),
        );
    }
    Ok(())
}
