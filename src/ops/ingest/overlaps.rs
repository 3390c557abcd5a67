//! Finding the inputs of one command that are, or are the start of, another.
//!
//! Each input was read on its own, so a copy's records are written already. They are marked as dead here.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::outcome::{Effect, Outcome, Outcomes};
use super::remarks::Remark;
use crate::dense::DenseCursor;
use crate::ops::identity::{Overlap, PathProbe, overlap};
use crate::store::ledger::{Entry, Name, Status, Stretch};

/// An input is compared with so many of the longer ones that are most like it.
const MOST_TRIED: usize = 8;

impl Outcomes {
    /// Changes the outcomes of copies, and calls `revised` with each one's old and new outcome.
    pub fn remove_overlaps(
        &mut self,
        allows_duplicates: bool,
        probe: &mut dyn PathProbe,
        mut revised: impl FnMut(&Outcome, &Outcome),
    ) {
        let mut group_hashes = std::mem::take(&mut self.group_hashes);
        group_hashes.sort_unstable();
        group_hashes.dedup();
        let mut outcomes = self.outcomes.cursor();
        let mut comparer = Comparer {
            allows_duplicates,
            probe,
            distinct: HashSet::default(),
            revisions: Default::default(),
        };
        for group in group_hashes.chunk_by(|one, next| one.0 == next.0).filter(|group| group.len() > 1) {
            comparer.compare(group.iter().map(|&(_, index)| index as usize), &mut outcomes);
        }
        let mut all = comparer.finish();
        all.sort_unstable_by_key(|&(index, _)| (self.positions[index], index));
        for (index, change) in all {
            let before = outcomes.get(index);
            let after = change.apply(before.clone(), &mut outcomes);
            let is_dropped = |number| before.written.contains(number) && !after.written.contains(number);
            for stretch in
                before.entry.stretches.iter().filter(|one| one.totals.records > 0 && is_dropped(&one.number))
            {
                self.dead.add_input(stretch.number);
            }
            revised(&before, &after);
            self.revised_at.insert(index as u32, self.revised.len() as u32);
            self.revised.push(&after);
        }
    }
}

#[derive(Clone, Copy)]
enum Revision {
    CopyOf {
        index: usize,
        is_reported: bool,
    },
    /// It continues the same entry as another input, with other lines.
    Fork,
    /// It starts with the whole input that has this index, and both are packed.
    StartsWith(usize),
}

struct Comparer<'a> {
    allows_duplicates: bool,
    probe: &'a mut dyn PathProbe,
    /// By the index of the outcome.
    revisions: foldhash::HashMap<usize, Revision>,
    /// The pairs that have been found to be two files.
    distinct: HashSet<(usize, usize)>,
}

/// Of two inputs with the same bytes, the one with the lesser rank is packed.
fn rank(outcome: &Outcome) -> (bool, bool, u32) {
    (outcome.effect != Effect::Continued, outcome.displaced.is_empty(), outcome.position)
}

impl Comparer<'_> {
    fn compare(&mut self, group: impl Iterator<Item = usize>, outcomes: &mut DenseCursor<'_, Outcome>) {
        // In this order the inputs that start with an input come just before it.
        let sort_key = |index| {
            let outcome = outcomes.get(index);
            let rank = rank(&outcome);
            let content = outcome.entry.content.unwrap_or_default();
            (Reverse((content.marks, content.end.length, content.end.hash)), rank, index)
        };
        let mut order = Vec::from_iter(group.map(sort_key));
        order.sort_unstable();
        let (mut kept, mut continued) = (std::collections::VecDeque::new(), HashSet::default());
        for (_, _, index) in order {
            if matches!(self.revisions.get(&index), Some(Revision::CopyOf { .. })) {
                continue;
            }
            let outcome = outcomes.get(index);
            let change =
                kept.iter().find_map(|(longer, other)| self.revision((index, &outcome), (*longer, other)));
            if let Some(change) = change {
                self.revisions.insert(index, change);
                continue;
            }
            if outcome.effect == Effect::Continued && !continued.insert(outcome.entry.id) {
                self.revisions.insert(index, Revision::Fork);
            }
            kept.push_front((index, outcome));
            kept.truncate(MOST_TRIED);
        }
    }

    fn revision(
        &mut self,
        (index, short): (usize, &Outcome),
        (longer, long): (usize, &Outcome),
    ) -> Option<Revision> {
        let is_one_entry = short.effect == Effect::Continued && short.entry.id == long.entry.id;
        let is_own_file =
            short.effect == Effect::Continued || short.replaces.is_some() || self.allows_duplicates;
        if (is_own_file && !is_one_entry) || self.distinct.contains(&(index, longer)) {
            return None;
        }
        if is_one_entry && short.written.is_empty() {
            return Some(Revision::CopyOf { index: longer, is_reported: false });
        }
        let short_side = (short.name.as_ref()?, short.entry.content.as_ref()?);
        let long_side = (long.name.as_ref()?, long.entry.content.as_ref()?);
        match overlap(short_side, long_side, is_one_entry, rank(short) < rank(long), self.probe) {
            Overlap::Copy { is_reported } => return Some(Revision::CopyOf { index: longer, is_reported }),
            Overlap::Start => _ = self.revisions.entry(longer).or_insert(Revision::StartsWith(index)),
            Overlap::None => {}
        }
        self.distinct.insert((index, longer));
        None
    }

    /// The revisions, in which a copy of a copy points to the original.
    fn finish(self) -> Vec<(usize, Revision)> {
        let original = |mut index| {
            while let Some(&Revision::CopyOf { index: longer, .. }) = self.revisions.get(&index) {
                index = longer;
            }
            index
        };
        let resolve = |change| match change {
            Revision::CopyOf { index, is_reported } => {
                Revision::CopyOf { index: original(index), is_reported }
            }
            other => other,
        };
        self.revisions.iter().map(|(&index, &change)| (index, resolve(change))).collect()
    }
}

impl Revision {
    fn apply(self, mut outcome: Outcome, outcomes: &mut DenseCursor<'_, Outcome>) -> Outcome {
        match self {
            Self::CopyOf { index, is_reported } => {
                outcome.entry.id = outcome.number;
                outcome.become_copy(&outcomes.get(index).entry, is_reported);
            }
            Self::StartsWith(index) => {
                outcome.remarks = vec![Remark::starts_with(&outcome.shown, &outcomes.get(index).shown)]
            }
            Self::Fork => {
                // The start that they share stays with the other.
                let (version, number) = (outcome.entry.next_version() - 1, outcome.number);
                let mut stretches = std::mem::take(&mut outcome.entry.stretches);
                stretches.retain(|stretch| {
                    stretch.version == version && outcome.written.contains(&stretch.number)
                });
                outcome.written = stretches.iter().map(|stretch: &Stretch| stretch.number).collect();
                outcome.totals = stretches.iter().map(|stretch| stretch.totals).sum();
                let names: Vec<Name> = Vec::from_iter(outcome.name.clone());
                let (origin, archived, status) =
                    (outcome.entry.origin ^ !number, Default::default(), Status::Packed);
                outcome.entry =
                    Entry { id: number, origin, names, status, archived, stretches, ..outcome.entry };
                (outcome.effect, outcome.superseded, outcome.remarks) = (Effect::New, Vec::new(), Vec::new());
            }
        }
        outcome
    }
}
