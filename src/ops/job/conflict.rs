//! Checking that no other command has changed what a job's plan and maps relied on.

use foldhash::{HashMap, HashSet};

use super::plan::Plan;
use crate::error::{Refusal, Result};
use crate::ops::identity::{Overlap, PathProbe, group_hashes, may_share_records, overlap, stable_hash};
use crate::ops::ingest::{Effect, Outcome, Outcomes};
use crate::store::Transaction;
use crate::store::ledger::{Content, Entry, Ledger, Name, Status};
use crate::text::printable;

/// An input is compared with so many of the changed entries that share a grouping hash with it.
const MOST_TRIED: usize = 8;

pub fn check_store(
    transaction: &Transaction,
    plan: &Plan,
    done: &Outcomes,
    probe: &mut dyn PathProbe,
) -> Result<()> {
    let refuse = |what: &str| Err(Refusal::JobOutdated { change: what.into() }.into());
    if transaction.next().shape != plan.opened.shape {
        return refuse("the store's layout has changed");
    }
    if transaction.ledger.banned().fingerprint() != plan.bans {
        return refuse("keys have been banned or let back in");
    }
    let changed = Changed::since(plan, &transaction.ledger);
    match done.in_order().find(|outcome| changed.touches(outcome) || changed.overlaps(outcome, probe)) {
        Some(outcome) => {
            refuse(&format!("another command has dealt with {} or its content", printable(outcome.shown)))
        }
        None => Ok(()),
    }
}

/// The entries that other commands have changed.
struct Changed<'a> {
    ledger: &'a Ledger,
    ids: HashSet<u64>,
    paths: HashSet<u64>,
    by_group: HashMap<u64, Vec<u64>>,
}

impl<'a> Changed<'a> {
    fn since(plan: &Plan, ledger: &'a Ledger) -> Self {
        let mut changed =
            Self { ledger, ids: HashSet::default(), paths: HashSet::default(), by_group: HashMap::default() };
        let options = plan.read.signature();
        for entry in ledger.entries().filter(|entry| entry.commit > plan.opened.number) {
            if entry.status == Status::Skipped || !may_share_records(entry.packed_options(), &options) {
                continue;
            }
            changed.ids.insert(entry.id);
            changed.paths.extend(entry.present_names().map(|name| stable_hash(&name.path)));
            for (name, content) in names_with_content(&entry) {
                for shared in group_hashes(name, content).chain(name.file) {
                    changed.by_group.entry(shared).or_default().push(entry.id);
                }
            }
        }
        changed
    }

    /// Whether the outcome would overwrite a change, or rests on what has been changed.
    fn touches(&self, outcome: &Outcome) -> bool {
        let other = match outcome.effect {
            Effect::None => return false,
            Effect::Copy { of, .. } => of,
            _ => outcome.entry.id,
        };
        outcome.displaced.iter().chain([&other]).any(|id| self.ids.contains(id))
            || outcome.name.as_ref().is_some_and(|name| self.paths.contains(&stable_hash(&name.path)))
    }

    fn overlaps(&self, outcome: &Outcome, probe: &mut dyn PathProbe) -> bool {
        let Some(own @ (name, content)) = outcome.name.as_ref().zip(outcome.entry.packed_content()) else {
            return false;
        };
        let alike =
            group_hashes(name, content).chain(name.file).filter_map(|shared| self.by_group.get(&shared));
        let mut entries =
            alike.flat_map(|ids| ids.iter().rev().take(MOST_TRIED)).filter_map(|&id| self.ledger.get(id));
        entries.any(|entry| {
            names_with_content(&entry).any(|other| {
                let (short, long) =
                    if content.end.length < other.1.end.length { (own, other) } else { (other, own) };
                overlap(short, long, false, false, probe) != Overlap::None
            })
        })
    }
}

/// Each name of a packed entry, with its content.
fn names_with_content(entry: &Entry) -> impl Iterator<Item = (&Name, &Content)> {
    entry.names.iter().filter_map(|name| Some((name, entry.packed_content()?)))
}
