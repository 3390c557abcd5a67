//! Writing the outcomes of a command into the ledger.

use foldhash::HashSet;

use super::outcome::{Effect, Outcome, Outcomes};
use super::report::Report;
use crate::dense::DenseVec;
use crate::error::Result;
use crate::input::Reason;
use crate::parallel;
use crate::store::Transaction;
use crate::store::ledger::{Entry, Ledger, Name, Status};
use crate::text::word;
use crate::time;

/// Further copies of an input get entries of their own, so that no entry grows without bound.
const MOST_NAMES: usize = 8;
/// A thread enters so many outcomes at a time.
const OUTCOMES_AT_ONCE: usize = 2048;

pub fn record(transaction: &mut Transaction, mut done: Outcomes, report: &Report) -> Result<()> {
    if let Some(option) = &report.key_option {
        report.formats.iter().for_each(|format| transaction.set_key_option(word(format), option.clone()));
    }
    let (has_bans, commit) = (!transaction.ledger.banned().0.is_empty(), transaction.next().number);
    let (order, threads, mut all) = (done.order(), transaction.context.threads, Deferred::default());
    // Outcomes are freed as their entries are made, so that the ledger is not in memory twice.
    for shares in Vec::from_iter(order.chunks(OUTCOMES_AT_ONCE)).chunks(4 * threads) {
        let sort = |share: &&[u32]| -> Result<_> {
            let (mut ledger, mut deferred) = (Ledger::for_commit(commit), Deferred::default());
            done.at(share.iter().copied()).for_each(|outcome| deferred.take(outcome, has_bans, &mut ledger));
            Ok((ledger, deferred))
        };
        for (ledger, deferred) in parallel::map(threads, shares, sort)? {
            transaction.ledger.put_all(ledger);
            all.append(deferred);
        }
        for run in shares.concat().chunk_by(|&one, &next| next == one + 1) {
            done.outcomes.release(run[0] as usize..run[0] as usize + run.len());
        }
    }
    let Deferred { superseded, continued, corrections, mut displaced, copies } = all;
    transaction.mark_inputs_dead(superseded);
    let has_corrections = !corrections.is_empty();
    let mut corrected = HashSet::default();
    for (old, new) in corrections {
        // If the old content lives on under another name, this is no correction of it.
        match transaction.ledger.get(old).filter(|_| !continued.contains(&old)) {
            Some(old) => {
                corrected.extend(new.as_ref().map(|_| old.id));
                correct(transaction, old, new)?;
            }
            None => new.into_iter().for_each(|new| transaction.ledger.put(new)),
        }
    }
    let ledger = &mut transaction.ledger;
    copies.iter().for_each(|outcome| add_copy(ledger, outcome));
    displaced.retain(|(id, ..)| !corrected.contains(id));
    displaced.into_iter().for_each(|(id, path, takes_path)| displace(ledger, id, &path, takes_path));
    if has_corrections {
        // The originals of skipped duplicates may have been replaced, so the next pack must read the duplicates
        // again.
        let is_copy =
            |entry: &Entry| entry.status == Status::Skipped && entry.more().reason == Some(Reason::Duplicate);
        let copies =
            Vec::from_iter(ledger.entries().filter(|entry| is_copy(entry) && entry.content.is_some()));
        copies.into_iter().for_each(|copy| ledger.put(Entry { content: None, ..copy }));
    }
    if ledger.is_changed() {
        transaction.set_last_pack(Some(time::now()));
    }
    Ok(())
}

/// What can be done only once the entries of all outcomes are in the ledger.
#[derive(Default)]
struct Deferred {
    /// The numbers of the stretches that have been read again.
    superseded: Vec<u64>,
    /// The ids of the entries whose files are still there.
    continued: HashSet<u64>,
    /// An entry's id, and the entry that is to take its place.
    corrections: Vec<(u64, Option<Entry>)>,
    /// An entry's id, a path that it was seen at, and whether other content has been packed there.
    displaced: Vec<(u64, String, bool)>,
    copies: DenseVec<Outcome>,
}

impl Deferred {
    fn take(&mut self, mut outcome: Outcome, has_bans: bool, ledger: &mut Ledger) {
        // What was taken for a header may be a record of a banned key, so it is not kept.
        outcome.entry.more.iter_mut().filter(|_| has_bans).for_each(|more| more.header = None);
        self.superseded.extend(&outcome.superseded);
        if let Some(name) = &outcome.name {
            let takes_path = !matches!(outcome.effect, Effect::Skipped(_));
            let is_other = |&&id: &&u64| !matches!(outcome.effect, Effect::Copy { of, .. } if of == id);
            self.displaced.extend(
                outcome.displaced.iter().filter(is_other).map(|&id| (id, name.path.clone(), takes_path)),
            );
        }
        match (outcome.effect, outcome.replaces) {
            (Effect::None, _) => {}
            (Effect::Copy { .. }, _) => self.copies.push(&outcome),
            (Effect::New, Some(old)) => self.corrections.push((old, Some(outcome.entry))),
            (effect, replaces) => {
                self.corrections.extend(replaces.map(|old| (old, None)));
                self.continued.extend((effect == Effect::Continued).then_some(outcome.entry.id));
                ledger.put(outcome.entry);
            }
        }
    }

    fn append(&mut self, other: Self) {
        self.superseded.extend(other.superseded);
        self.continued.extend(other.continued);
        self.corrections.extend(other.corrections);
        self.displaced.extend(other.displaced);
        self.copies.append(other.copies);
    }
}

/// Takes an entry's records out of the store, and makes `new` its next version.
fn correct(transaction: &mut Transaction, old: Entry, new: Option<Entry>) -> Result<()> {
    let mut old = transaction.ledger.whole(old)?;
    transaction.mark_dead(&old.stretches);
    old.replace_stretches();
    let Some(mut new) = new else {
        transaction.ledger.put(Entry { status: Status::Replaced, ..old });
        return Ok(());
    };
    new.stretches.iter_mut().for_each(|stretch| stretch.version = old.next_version());
    let earlier = old.more().earlier.iter().copied().chain(old.content_end());
    earlier.for_each(|end| new.remember(end));
    new.stretches.splice(..0, old.stretches);
    transaction.ledger.put(Entry { id: old.id, origin: old.origin, ..new });
    Ok(())
}

fn add_copy(ledger: &mut Ledger, Outcome { effect, name, entry: copy, .. }: Outcome) {
    let (Effect::Copy { of, .. }, Some(name)) = (effect, name) else { return };
    let has_room = |entry: &Entry| {
        let is_other = |other: &&Name| other.path != name.path;
        !entry.names.is_empty() && entry.present_names().filter(is_other).count() < MOST_NAMES
    };
    let (Some(mut original), Some(content)) = (ledger.get(of).filter(has_room), &copy.content) else {
        return ledger.put(copy);
    };
    let is_partial = original.content.as_ref().is_some_and(|all| all.end != content.end);
    if is_partial {
        original.remember(content.end);
    }
    original.add_name(Name { is_partial, ..name });
    ledger.put(original);
}

/// Updates an entry that was last seen at `path`, where another input has now been read. An entry that only
/// notes a skipped or empty input is dropped.
fn displace(ledger: &mut Ledger, id: u64, path: &str, takes_path: bool) {
    let Some(mut entry) = ledger.get(id).filter(|entry| entry.present_names().any(|name| name.path == path))
    else {
        return;
    };
    let never_had_records = entry.stretches.iter().all(|stretch| stretch.read == 0) && entry.archived.0 == 0;
    if entry.status == Status::Skipped || (never_had_records && takes_path) {
        ledger.forget(id);
    } else if takes_path {
        entry.lose_name(path);
        ledger.put(entry);
    }
}
