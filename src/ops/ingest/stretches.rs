//! Making an input's entry from the one that it starts with, and from what was read of it.

use super::outcome::{Effect, Outcome};
use super::parts::{InputPart, ReadMode};
use super::remarks::Remark;
use super::sink::NewStretch;
use crate::input::{BadRecord, Reading};
use crate::store::ledger::{Entry, Hash128, Status, Stretch, Tombstone};
use crate::text::printable;

/// So many of each input's bad records are shown, and so many are kept in the ledger.
const BAD_RECORDS_SHOWN: usize = 5;
const BAD_RECORDS_KEPT: usize = 100;

pub struct ReadResult {
    pub reading: Reading,
    pub taken: Vec<NewStretch>,
    pub now: i64,
}

/// Joins the outcome's entry, which so far describes only this read, with `start`, and gives it its stretches.
pub fn finish_entry(
    outcome: &mut Outcome,
    start: Option<Entry>,
    mode: ReadMode,
    parts: &[InputPart],
    read: ReadResult,
) {
    let has_grown = start.as_ref().is_none_or(|start| start.content_end() != outcome.entry.content_end());
    let version = start.as_ref().filter(|_| mode != ReadMode::Share).map_or(0, Entry::next_version);
    let stretches = stretches(outcome, (mode, has_grown, version), parts, &read);
    outcome.totals = read.taken.iter().map(|taken| taken.totals).sum();
    let written = read.taken.iter().map(|taken| taken.number);
    outcome.written =
        written.filter(|&number| stretches.iter().any(|stretch| stretch.number == number)).collect();
    if !outcome.written.is_empty() {
        note_reading(outcome, read.reading);
    }
    match start {
        Some(start) if mode != ReadMode::Share => {
            continue_entry(outcome, start, (mode, has_grown), parts, stretches)
        }
        start => {
            // Its header may be a record that has been erased there.
            if start.is_some_and(|start| start.more().header.is_none() && start.status != Status::Salvaged) {
                outcome.entry.more.iter_mut().for_each(|more| more.header = None);
            }
            (outcome.effect, outcome.entry.stretches) = (Effect::New, stretches);
            outcome.entry.tidy();
        }
    }
}

/// The entry's current stretches: one for each part that the input reaches, and one for an unended line.
fn stretches(
    outcome: &Outcome,
    (mode, has_grown, version): (ReadMode, bool, u32),
    parts: &[InputPart],
    read: &ReadResult,
) -> Vec<Stretch> {
    let ReadResult { reading, taken, now } = read;
    let fresh = Stretch {
        version,
        end: outcome.entry.content.as_ref().map_or(0, |content| content.end.hash.short()),
        status: if reading.fault.is_some() { Status::Salvaged } else { Status::Packed },
        modified: reading.stamp.map(|stamp| stamp.modified),
        packed_at: Some(*now),
        options: outcome.entry.options.clone(),
        ..Stretch::default()
    };
    let mut all = Vec::new();
    for (at, part) in parts.iter().enumerate() {
        // Lines that are read again keep their place in the input's history, and their age.
        let same_lines = part.old.as_ref().filter(|old| !(old.is_open && has_grown));
        let mut like = match (mode, same_lines, &all[..]) {
            (ReadMode::Continue, Some(old), _) | (ReadMode::Continue, None, [.., old])
                if same_lines.is_some() || !has_grown =>
            {
                Stretch {
                    version: old.version,
                    end: old.end,
                    modified: old.modified,
                    packed_at: old.packed_at.or(Some(*now)),
                    ..fresh.clone()
                }
            }
            (ReadMode::Reread, Some(old), _) if old.status.is_live() => {
                Stretch { modified: old.time(), ..fresh.clone() }
            }
            _ => fresh.clone(),
        };
        like.lines = (part.lines.0, part.lines.1.min(reading.closed_lines).max(part.lines.0));
        if !part.is_wanted {
            let is_reached = part.lines.0 < reading.closed_lines || mode != ReadMode::Share;
            all.extend(part.old.clone().filter(|_| is_reached).map(|old| match mode {
                ReadMode::Continue => old,
                _ => Stretch { version, end: fresh.end, ..old },
            }));
        }
        for taken in taken.iter().filter(|taken| taken.part == at) {
            let is_open = taken.is_open || !reading.is_text;
            let kept = taken.tombstones.iter().filter(|_| taken.has_erased_records);
            let stretch = Stretch {
                number: taken.number,
                is_open,
                lines: if is_open { (like.lines.1, like.lines.1) } else { like.lines },
                read: taken.read,
                totals: taken.totals,
                tombstones: kept
                    .map(|&old| Tombstone { records: old.records.min(taken.read), ..old })
                    .collect(),
                ..like.clone()
            };
            // Each read that finds more bytes leaves at least one stretch, even an empty one, since `merge`
            // compares reads by them.
            let is_needed = is_open || stretch.lines.0 < stretch.lines.1 || taken.read > 0;
            if is_needed || all.last().is_none_or(|last: &Stretch| last.version != stretch.version) {
                all.push(stretch);
            }
        }
    }
    all
}

fn note_reading(outcome: &mut Outcome, reading: Reading) {
    let shown = || printable(&outcome.shown);
    let bad = reading.rejected.iter().take(BAD_RECORDS_SHOWN);
    let bad = bad.map(|BadRecord { line, reason }| {
        // The input counts as packed from now on, so other options take effect only with `--on-change replace`.
        let names_option = reason.split_once("; ").is_some_and(|(_, remedy)| remedy.contains("--"));
        let again = if names_option && outcome.name.is_some() { " (with --on-change replace)" } else { "" };
        Remark::BadRecord(format!("{}:{line}: bad record: {reason}{again}", shown()))
    });
    let notes = reading.notes.iter().map(|note| Remark::Note(format!("{}: {note}", shown())));
    let salvaged =
        reading.fault.iter().map(|fault| Remark::of_fault("salvaged part of", &outcome.shown, fault));
    let remarks = Vec::from_iter(salvaged.chain(bad).chain(notes));
    outcome.remarks.extend(remarks);
    let assumed = reading.header.as_ref().filter(|_| reading.header_is_assumed);
    outcome.assumed_header = assumed.map(|header| Hash128::of(header.to_lowercase().as_bytes()).short());
    (outcome.format, outcome.bad_records, outcome.is_salvaged) =
        (reading.format, reading.bad_records, reading.fault.is_some());
    if reading.bad_records > 0 || reading.header.is_some() || reading.fault.is_some() {
        let more = outcome.entry.more_mut();
        (more.reason, more.detail) = reading.fault.map(|fault| (fault.reason, fault.detail)).unzip();
        (more.bad_records, more.rejected, more.header) =
            (reading.bad_records, reading.rejected, reading.header);
    }
}

fn continue_entry(
    outcome: &mut Outcome,
    mut entry: Entry,
    (mode, has_grown): (ReadMode, bool),
    parts: &[InputPart],
    stretches: Vec<Stretch>,
) {
    let own = std::mem::take(&mut outcome.entry);
    let reread = || parts.iter().filter(|part| part.is_wanted);
    let superseded = || reread().filter_map(|part| part.old.as_ref());
    outcome.superseded = superseded().filter(|old| old.totals.records > 0).map(|old| old.number).collect();
    outcome.displaced.retain(|&id| id != entry.id);

    if mode == ReadMode::Reread {
        entry.replace_stretches();
    }
    entry.stretches.truncate(entry.first_current());
    entry.stretches.extend(stretches);
    if let (Some(old), Some(mut new), false) =
        (&entry.content, own.content.clone(), outcome.written.is_empty())
    {
        new.records += old.records.saturating_sub(superseded().map(|old| old.read).sum());
        if mode == ReadMode::Continue {
            new.preamble = old.preamble;
        }
        if has_grown {
            entry.remember(old.end);
            entry.names.iter_mut().for_each(|name| name.is_partial = true);
        }
        (entry.content, entry.format) = (Some(new), own.format.clone());

        let is_reread = |line: u64| reread().any(|part| part.lines.0 < line && line <= part.lines.1);
        let (more, new) = (entry.more_mut(), own.more());
        let forgotten = more.rejected.extract_if(.., |bad| is_reread(bad.line)).count() as u64;
        let kept = if is_reread(1) {
            more.rejected.len() as u64
        } else {
            more.bad_records.saturating_sub(forgotten)
        };
        more.bad_records = kept + new.bad_records;
        more.rejected
            .extend(new.rejected.iter().take(BAD_RECORDS_KEPT.saturating_sub(more.rejected.len())).cloned());
        (more.reason, more.detail, more.key) = (new.reason, new.detail.clone(), new.key);
        more.has_other_options &= mode != ReadMode::Reread;
        // An entry that still has archived stretches has none that needs mending, or they would have been read
        // in.
        if entry.archived.0 == 0 {
            entry.tidy();
        } else if outcome.totals.records > 0 {
            entry.status = Status::Packed;
        }
    }
    if let Some(mut name) = outcome.name.clone() {
        let stays_a_copy = !has_grown && entry.present_names().any(|other| other.path != name.path);
        name.is_duplicate =
            stays_a_copy && entry.names.iter().any(|old| old.path == name.path && old.is_duplicate);
        entry.add_name(name);
    }
    entry.options = own.options;
    (outcome.effect, outcome.entry) = (Effect::Continued, entry);
}
