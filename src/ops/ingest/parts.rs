//! Which lines of an input are to be packed, given the stretches that the ledger has of it.

use crate::error::Result;
use crate::input::{Fault, Reason};
use crate::ops::identity::{LedgerIndex, same_keys, same_records};
use crate::store::ledger::{Entry, Status, Stretch, Tombstone};
use crate::text::printable;

/// Lines that are treated alike. An input's parts follow each other, and the last has no end.
#[derive(Clone, PartialEq)]
pub struct InputPart {
    /// How many lines come before it, and how many up to its end.
    pub lines: (u64, u64),
    pub is_wanted: bool,
    /// The stretch that these lines, or the first of them, were packed in.
    pub old: Option<Stretch>,
    /// The tombstones that keep out the records that `rm` took from that stretch.
    pub tombstones: Vec<Tombstone>,
}

impl InputPart {
    pub fn whole() -> Self {
        Self { lines: (0, u64::MAX), is_wanted: true, old: None, tombstones: Vec::new() }
    }
}

/// Whether both lists of parts ask for the same records.
pub fn are_alike(one: &[InputPart], other: &[InputPart]) -> bool {
    fn wanted(parts: &[InputPart]) -> impl Iterator<Item = ((u64, u64), &[Tombstone])> {
        parts.iter().filter(|part| part.is_wanted).map(|part| (part.lines, &*part.tombstones))
    }
    wanted(one).eq(wanted(other))
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReadMode {
    /// Pack the tail, and any stretches that the store has lost.
    Continue,
    /// Pack all but what `rm` took, in place of the entry's stretches.
    Reread,
    /// Pack all but what `rm` took, as a new entry. The old one stays as it is.
    Share,
}

const LOST_KEYS: &str = "rm has taken keys out of these bytes, and under other keys their records would come back; \
    give the --key or --key-regex that it was packed with, or take those records out of the file and use --on-change replace";

/// Cuts an input that starts with `entry` into parts. It also returns the entry, with its archived stretches if
/// they are needed. The inner error is a reason to skip the input.
pub fn parts(
    entry: Entry,
    mode: ReadMode,
    has_grown: bool,
    index: &LedgerIndex<'_>,
) -> Result<Result<(Entry, Vec<InputPart>), Fault>> {
    let needs_all = mode != ReadMode::Continue || entry.status.needs_mending();
    let entry = if needs_all { index.ledger.whole(entry)? } else { entry };
    let (current, options) = (entry.current_stretches(), &index.options);
    if mode == ReadMode::Share && current.iter().all(Stretch::is_untouched) {
        return Ok(Ok((entry, vec![InputPart::whole()])));
    }
    // The stretches after a damaged one are read again too, so that values stay in the order of their lines.
    let first_damaged = current.iter().position(|stretch| stretch.status.needs_mending());
    let is_restored = mode == ReadMode::Reread && entry.status == Status::Removed;
    let is_wanted = |at: usize, old: &Stretch| match mode {
        ReadMode::Continue => {
            first_damaged.is_some_and(|first| at >= first)
                && old.status.is_live()
                && same_records(&entry, &old.options, options)
        }
        ReadMode::Reread | ReadMode::Share => old.status.is_live() || is_restored,
    };

    let (mut parts, mut end) = (Vec::new(), 0);
    for (at, old) in current.iter().enumerate() {
        if end < old.lines.0 {
            parts.push(InputPart { lines: (end, old.lines.0), is_wanted: false, ..InputPart::whole() });
        }
        let mut part = InputPart {
            lines: old.lines,
            is_wanted: is_wanted(at, old),
            old: Some(old.clone()),
            tombstones: Vec::new(),
        };
        if old.is_open {
            (part.lines.1, part.is_wanted) = (u64::MAX, part.is_wanted || has_grown);
        }
        if part.is_wanted {
            let has_lost_keys = old.has_lost_keys() || (old.status == Status::Removed && !is_restored);
            if has_lost_keys && !same_keys(&entry, &old.options, options) {
                return Ok(Err(Fault::new(Reason::Changed, LOST_KEYS)));
            }
            // A stretch of format 1 is a whole file, so its old lines would be read again under the new options.
            if mode == ReadMode::Continue
                && old.packed_at.is_none()
                && !same_records(&entry, &old.options, options)
            {
                return Ok(Err(other_options(&old.options)));
            }
            part.tombstones = tombstones(old, old.is_open && has_grown, is_restored);
        }
        end = part.lines.1;
        parts.push(part);
    }
    if end < u64::MAX {
        let is_wanted = has_grown || parts.last().is_some_and(|last| last.is_wanted);
        parts.push(InputPart { lines: (end, u64::MAX), is_wanted, ..InputPart::whole() });
    }
    Ok(Ok((entry, parts)))
}

/// The tombstones that apply when a stretch's lines are read again, perhaps with `more` lines after them.
fn tombstones(old: &Stretch, more: bool, is_restored: bool) -> Vec<Tombstone> {
    // Other options may cut the same lines into more records.
    let widen = |tombstone: &Tombstone| {
        let is_of_all = tombstone.records >= old.read && !more && tombstone.scope != Tombstone::EVERY_KEY;
        Tombstone { records: if is_of_all { u64::MAX } else { tombstone.records }, ..*tombstone }
    };
    let mut all: Vec<Tombstone> = old.tombstones.iter().map(widen).collect();
    if is_restored {
        all.retain(|tombstone| tombstone.scope != Tombstone::EVERY_KEY);
    } else if old.status == Status::Removed {
        all.push(Tombstone { scope: Tombstone::EVERY_KEY, commit: 0, records: old.read });
    }
    all
}

pub fn other_options(options: &str) -> Fault {
    let options = if options.is_empty() { "none".into() } else { printable(options) };
    Fault::new(
        Reason::Changed,
        format!(
            "it was packed before with other reading options ({options}), and those records stay as they are; \
             give the same options, or read all of it anew with --on-change replace"
        ),
    )
}
