//! `merge`: appending other stores, with their ledgers.

mod matches;

use foldhash::HashMap;
use matches::{Fate, Side, fates};
use serde::Serialize;

use super::copy::{Source, copy};
use crate::context::Context;
use crate::error::Result;
use crate::format::commit::Totals;
use crate::format::dead::Dead;
use crate::format::names;
use crate::record::Record;
use crate::store::ledger::{Entry, Erasure, Ledger, Status};
use crate::store::{Destination, Files, Purpose, Saved, Snapshot, Transaction};
use crate::text::printable;

#[derive(Default, Serialize)]
pub struct Merged {
    #[serde(flatten)]
    pub totals: Totals,
    pub inputs: u64,
    pub already_present: u64,
    pub left_out: u64,
}

pub fn merge(files: &Files, context: &Context, sources: &[Files]) -> Result<Merged> {
    let snapshots: Vec<Snapshot> = sources.iter().cloned().map(Snapshot::open).collect::<Result<_>>()?;
    let mut transaction = Transaction::begin(files, context, Purpose::Add)?;
    if let Some(first) = snapshots.first().filter(|_| transaction.is_new_store()) {
        (transaction.next.shape.layout, transaction.next.compression) =
            (first.layout(), first.commit.compression);
    }
    let mut report = Merged::default();
    let (mut numbers, first_new) = (Vec::new(), transaction.next.next_input);
    for snapshot in &snapshots {
        numbers.push(take_ledger(
            &mut transaction,
            Side(&Ledger::read(snapshot)?, snapshot.commit.shape.store_id),
            &mut report,
        ));
        for (format, option) in &snapshot.commit.key_options {
            transaction.next.key_options.entry(format.clone()).or_insert_with(|| option.clone());
        }
    }
    erase_banned_paths(&mut transaction.ledger, first_new);
    if !transaction.ledger.is_changed() && !transaction.is_new_store() {
        return Ok(report);
    }

    let (ledger, dead) = (&transaction.ledger, &transaction.next.dead);
    let renumberings: Vec<_> = numbers
        .iter()
        .map(|numbers| {
            move |record: &Record<'_>| {
                let entry = ledger.get(*numbers.get(&record.input)?)?;
                // Sorted records have lost their places in the input, so only what thins its last one counts.
                let is_removed = ledger.banned().holds(record.head.key)
                    || ledger.erased().holds(&entry.more().thinnings, entry.read, record.head.key);
                (!is_removed && !dead.holds_input(entry.number)).then_some(entry.number)
            }
        })
        .collect();
    let sources =
        snapshots.iter().zip(&renumberings).zip(&numbers).filter(|(_, numbers)| !numbers.is_empty());
    let sources: Vec<Source<'_>> =
        sources.map(|((snapshot, renumber), _)| Source { snapshot, renumber }).collect();
    let destination = Destination::new(&transaction, Saved::default())?;
    let census = copy(&sources, &destination, context)?;
    destination.finish(&mut transaction, &Dead::default())?;

    for &number in numbers.iter().flat_map(HashMap::values) {
        transaction.ledger.update(number, |entry| entry.totals = census.of(number));
    }
    transaction.commit()?;
    Ok(Merged { totals: census.total(), ..report })
}

/// Adds the entries that the store lacks, and returns the new numbers of those with records to copy.
fn take_ledger(transaction: &mut Transaction, source: Side<'_>, report: &mut Merged) -> HashMap<u64, u64> {
    let fates = fates(Side(&transaction.ledger, transaction.next.shape.store_id), source);
    let skipped = transaction.ledger.entries().filter(|entry| entry.status == Status::Skipped);
    let mut skipped: HashMap<String, u64> =
        skipped.filter_map(|entry| Some((entry.path()?.into(), entry.number))).collect();
    let copied =
        source.0.entries().zip(&fates).filter(|(_, fate)| matches!(fate, Fate::Copy | Fate::Mend(_)));
    let scopes = take_erasures(&mut transaction.ledger, source.0, copied.map(|(entry, _)| entry));
    let mut numbers = HashMap::default();
    for (entry, fate) in source.0.entries().zip(fates) {
        let mended = match fate {
            Fate::Copy => None,
            Fate::Mend(own) => transaction.ledger.get(own).cloned(),
            Fate::Supersede(own) => {
                transaction.retire(own, Status::Replaced);
                transaction.ledger.update(own, |own| {
                    (own.more_mut().outgrown, own.more_mut().family) =
                        (entry.more().outgrown, entry.more().family)
                });
                continue;
            }
            Fate::Present => {
                report.already_present += u64::from(entry.status.is_live());
                continue;
            }
            Fate::LeftOut(reason) => {
                let path = printable(entry.path().unwrap_or_default());
                transaction.context.progress.warn(&format!("left out {path}: {reason}"));
                report.left_out += 1;
                continue;
            }
        };
        let mut copy = Entry { number: transaction.reserve_inputs(1), ..entry.clone() };
        let more = copy.more_mut();
        more.origin = Some(source.identity(entry).0);
        more.thinnings
            .retain_mut(|thinning| scopes.get(&thinning.scope).map(|&new| thinning.scope = new).is_some());
        if let Some(own) = mended {
            more.family = own.more().family.or(more.family);
            more.thinnings.extend(&own.more().thinnings);
            transaction.retire(own.number, Status::Replaced);
            transaction.ledger.forget(own.number);
        }
        if let Some(outdated) = entry.path().and_then(|path| skipped.remove(path)) {
            transaction.ledger.forget(outdated);
        }
        if entry.status.is_live() {
            numbers.insert(entry.number, copy.number);
            report.inputs += 1;
        }
        transaction.ledger.put(copy);
    }
    source.0.banned().0.iter().for_each(|&key| transaction.ledger.ban(key));
    numbers
}

/// Takes the erasures that have thinned these entries, and returns their new scopes. Under the old
/// ones they could be taken for the store's own, since a copy of it has the same id.
fn take_erasures<'a>(
    ledger: &mut Ledger,
    source: &Ledger,
    entries: impl Iterator<Item = &'a Entry>,
) -> HashMap<u64, u64> {
    let mut scopes = HashMap::default();
    for erasure in source.erased().bearing_on(entries) {
        let scope = *scopes.entry(erasure.scope).or_insert_with(names::random_id);
        ledger.erase(Erasure { scope, ..erasure });
    }
    scopes
}

/// Erases the paths of new entries that spell out a banned key, whichever source has banned it.
fn erase_banned_paths(ledger: &mut Ledger, first_new: u64) {
    let is_banned = |entry: &&Entry| entry.more().key.is_some_and(|key| ledger.banned().0.contains(&key));
    let new = ledger.entries().filter(|entry| entry.number >= first_new);
    let banned: Vec<u64> = new.filter(is_banned).map(|entry| entry.number).collect();
    for number in banned {
        ledger.update(number, Entry::erase_names);
    }
}
