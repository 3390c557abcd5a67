//! Writing the outcomes of a pack into the ledger.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::lineage::unnumbered;
use super::outcome::{Outcome, Verdict};
use super::report::Report;
use crate::error::Result;
use crate::format::names;
use crate::input::{ReadOptions, Reader};
use crate::store::Transaction;
use crate::store::ledger::{Content, Entry, Ledger, Name, Status};
use crate::text::word;

pub fn settle(
    transaction: &mut Transaction,
    mut outcomes: Vec<Outcome>,
    read: &ReadOptions,
    report: &Report,
) -> Result<()> {
    if let Some(option) = &report.key_option {
        transaction
            .next
            .key_options
            .extend(report.formats.iter().map(|format| (word(format), option.clone())));
    }
    outcomes.sort_unstable_by_key(|outcome| outcome.position);
    forget_earlier_skips(&mut transaction.ledger, &outcomes);
    let moved = learn_names(&mut transaction.ledger, &outcomes, &mut Reader::new(read)?);
    let mut successors = HashMap::<(u64, Option<Content>), u64>::default();
    for Outcome { verdict, mut entry, .. } in outcomes {
        let old = match verdict {
            Verdict::Known | Verdict::Removed => continue,
            Verdict::Grown(old) => Some(old),
            // If the old content lives on under another name, this is no correction of it.
            Verdict::Replaces(old) => Some(old).filter(|old| !moved.contains(old)),
            Verdict::New | Verdict::Skipped(_) => None,
        };
        if let Some(old) = old.and_then(|old| transaction.ledger.get(old)).cloned() {
            // Two copies of one file stand in for an old entry only once.
            let first = *successors.entry((old.number, entry.content)).or_insert(entry.number);
            if first != entry.number {
                transaction.next.dead.add_input(entry.number);
                transaction.ledger.update(first, |first| first.more_mut().copies.extend(entry.name));
                continue;
            }
            for path in old.more().former.iter().map(String::as_str).chain(old.path()) {
                remember(&mut entry, path);
            }
            let has_grown = matches!(verdict, Verdict::Grown(_)) && old.had_records();
            let family = Some(old.more().family.unwrap_or_else(names::random_id));
            entry.more_mut().family = family;
            transaction.retire(old.number, Status::Replaced);
            transaction.ledger.update(old.number, |old| {
                old.more_mut().outgrown |= has_grown;
                old.more_mut().family = family;
            });
        }
        // A log may be seen first after its rotation, and still grow before the next.
        if let Some(path) = entry.path().filter(|_| verdict.keeps_records()).and_then(unnumbered) {
            remember(&mut entry, &path);
        }
        transaction.ledger.put(entry);
    }
    Ok(())
}

fn remember(entry: &mut Entry, path: &str) {
    if entry.text && entry.path() != Some(path) && !entry.more().former.iter().any(|known| known == path) {
        entry.more_mut().former.push(path.into());
    }
}

/// The ledger says how each input stands now, so a new result takes the place of an earlier skip.
fn forget_earlier_skips(ledger: &mut Ledger, outcomes: &[Outcome]) {
    let skips = ledger.entries().filter(|entry| entry.status == Status::Skipped);
    let mut skips: HashMap<&str, u64> =
        skips.filter_map(|entry| Some((entry.path()?, entry.number))).collect();
    let outdated: Vec<u64> =
        outcomes.iter().filter_map(|outcome| skips.remove(outcome.entry.path()?)).collect();
    outdated.into_iter().for_each(|number| ledger.forget(number));
}

/// Notes where known content was found, and returns the entries that are now at another path.
fn learn_names(ledger: &mut Ledger, outcomes: &[Outcome], reader: &mut Reader) -> HashSet<u64> {
    let known = outcomes.iter().filter(|outcome| outcome.verdict == Verdict::Known);
    let known: Vec<(&Entry, &Name)> =
        known.filter_map(|outcome| Some((&outcome.entry, outcome.entry.name.as_ref()?))).collect();
    let mut moved = HashSet::default();
    let Some((first, _)) = known.first() else { return moved };

    // Equal files that move together are paired with their entries in order.
    let (mut by_path, mut by_time) = (HashMap::default(), HashMap::<_, VecDeque<u64>>::default());
    let mut entries: Vec<&Entry> = ledger
        .entries()
        .filter(|entry| entry.status != Status::Skipped && entry.options == first.options)
        .collect();
    entries.sort_by_key(|entry| !entry.status.is_live());
    for entry in entries {
        for name in entry.names() {
            by_path.entry((entry.content, name.path.clone())).or_insert(entry.number);
            by_time
                .entry((entry.content, name.stamp.map(|stamp| stamp.modified)))
                .or_default()
                .push_back(entry.number);
        }
    }
    for (seen, name) in known {
        let same_time = by_time.get_mut(&(seen.content, name.stamp.map(|stamp| stamp.modified)));
        let paired = || {
            same_time
                .and_then(|queue| if queue.len() > 1 { queue.pop_front() } else { queue.front().copied() })
        };
        let Some(number) = by_path.get(&(seen.content, name.path.clone())).copied().or_else(paired) else {
            continue;
        };
        ledger.update(number, |entry| {
            if rename(entry, name, reader) {
                moved.insert(number);
            }
        });
    }
    moved
}

/// Gives an entry a name, in place of one that no longer holds it. False if it had that path already.
fn rename(entry: &mut Entry, name: &Name, reader: &mut Reader) -> bool {
    let mut names: Vec<Name> = entry.names().cloned().collect();
    let same_path = names.iter().position(|old| old.path == name.path);
    let vacated =
        same_path.or_else(|| names.iter().take(8).position(|old| reader.stamp_of(&old.path) != old.stamp));
    let left = match vacated {
        Some(at) => Some(std::mem::replace(&mut names[at], name.clone())),
        None => {
            names.push(name.clone());
            None
        }
    };
    entry.name = Some(names.remove(0));
    if !names.is_empty() {
        entry.more_mut().copies = names;
    }
    if let Some(left) = left {
        remember(entry, &left.path);
    }
    same_path.is_none()
}
