//! Checking each bucket's data files and indexes against each other, for `verify` and `repair`.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use super::gaps::gaps;
use super::index_check::{IndexCheck, SegmentCheck};
use super::problems::Problems;
use super::select::for_scans;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::format::commit::{Segment, Totals};
use crate::format::index::Extent;
use crate::parallel::{self, Threads, lock};
use crate::storage::ALIGNMENT;
use crate::store::{Census, MergeLimits, Run, SealedFile, Snapshot, damage, find_sound_blocks, merge};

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
    let limits = MergeLimits::new(&snapshot.files, context, 2);
    let side_by_side = limits.requests.min(segments.len()).max(1);
    let threads = Threads {
        at_first: limits.requests / side_by_side,
        at_most: context.requests() / context.threads / side_by_side,
    };
    let memory = context.memory_per_thread() / 2 / segments.len().max(1);
    let (mut tables, mut indexed) = (Vec::new(), Vec::new());
    let check = |segment: &Segment| check_segment(snapshot, bucket, segment, threads, memory);
    for (problems, extents, index) in parallel::map(side_by_side, segments, check)? {
        checked.problems.0.extend(problems.0);
        tables.push(extents);
        indexed.extend(index);
    }
    if quick {
        return Ok(checked);
    }
    let found = match checked.problems.0.is_empty() {
        true => {
            let of_segment = |(segment, extents): (_, &Vec<_>)| {
                Run::all_of(&Arc::new(snapshot.data(bucket, segment)), extents)
            };
            let runs = segments.iter().zip(tables.iter().flatten()).flat_map(of_segment).collect();
            let index_check = IndexCheck::new(snapshot.layout(), indexed, &*context.progress);
            check_records(snapshot, bucket, segments, runs, &limits, index_check, &mut checked)
        }
        false => Ok(()),
    };
    // The first pass stops at the first damage; this one finds all of it.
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

/// Checks all but a segment's blocks. Returns its problems, and its extents and index if they are sound.
fn check_segment(
    snapshot: &Snapshot,
    bucket: u32,
    segment: &Segment,
    threads: Threads,
    memory: usize,
) -> Result<(Problems, Option<Vec<Extent>>, Option<SegmentCheck>)> {
    let (data, index) = (snapshot.data(bucket, segment), snapshot.index(bucket, segment));
    let (mut problems, copy) = (Problems::default(), OnceLock::new());
    let open_data = || check_size(&data, |size| size >= segment.end).and_then(|()| data.check_header());
    let open_index = || {
        check_size(index.file(), |size| size == segment.index_bytes())?;
        // A copy takes one request in place of four.
        if index.file().is_remote() && segment.index_bytes() <= memory as u64 {
            let _ = copy.set(index.in_memory()?);
        }
        copy.get().unwrap_or(&index).file().check_header()
    };
    let steps: [&(dyn Fn() -> Result<()> + Sync); 2] = [&open_data, &open_index];
    let opened = parallel::map(threads.at_first, &steps, |step| damage(step()))?;
    let opened: Vec<_> = opened.into_iter().map(|result| problems.note(result)).collect::<Result<_>>()?;
    let index = copy.into_inner().unwrap_or(index);
    let indexed = match opened[1] {
        Some(()) => problems.note(SegmentCheck::read(&index, data.seal))?,
        None => None,
    };
    let extents = problems.note(index.extents())?;
    if let Some(extents) = &extents {
        problems.note(check_padding(&data, &padding(segment, extents), threads))?;
    }
    Ok((problems, extents, indexed))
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

fn check_padding(data: &SealedFile, gaps: &[Range<u64>], threads: Threads) -> Result<()> {
    let (file, not_padding) = (data.open()?, Malformed("the padding is not zeros"));
    let check = |gap: &Range<u64>| {
        let mut buffer = [0; 2 * ALIGNMENT];
        let Some(bytes) = buffer.get_mut(..(gap.end - gap.start) as usize) else {
            return Err(data.damaged_at(gap.start)(not_padding));
        };
        file.read(gap.start, bytes)?;
        if bytes.iter().all(|&byte| byte == 0) {
            Ok(())
        } else {
            Err(data.damaged_at(gap.start)(not_padding))
        }
    };
    parallel::map(threads, gaps, check).map(drop)
}

fn check_records(
    snapshot: &Snapshot,
    bucket: u32,
    segments: &[Segment],
    runs: Vec<Run>,
    limits: &MergeLimits,
    mut index_check: IndexCheck<'_>,
    checked: &mut Checked,
) -> Result<()> {
    let (mut totals, mut in_order) = (Totals::default(), true);
    let (mut last_fingerprint, mut last_key, mut key_is_counted) = (0, Vec::new(), false);
    merge(runs, snapshot.layout(), limits, &mut index_check, |place, stored| {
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
    })?;
    let (data, index) =
        (snapshot.data(bucket, &segments[0]), snapshot.index(bucket, &segments[0]).entries.file);
    if !in_order {
        Err(Error::damaged(&data.name, "the bucket's records are out of order"))
    } else if !index_check.agrees() || totals != segments.iter().map(|segment| segment.totals).sum() {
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
    let sound = find_sound_blocks(&data, segment.start..segment.end, |_| ())?;
    // Without the index, only a gap that is too long for padding is known to be a loss.
    let least = if table.is_some() { 1 } else { 2 * ALIGNMENT as u64 };
    let padding = table.map(|table| padding(segment, &table)).unwrap_or_default();
    let unaccounted = gaps(segment.start..segment.end, sound.iter().map(bytes_of).chain(padding));
    for lost in unaccounted.into_iter().filter(|gap| gap.end - gap.start >= least) {
        let (start, end) = (data.position(lost.start), data.position(lost.end));
        problems.add(&data.name, format!("the blocks from byte {start} to byte {end} fail their checks"));
    }
    Ok(())
}
