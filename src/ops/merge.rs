//! `merge`: appending other stores, with their ledgers.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::copy::{Source, copy};
use crate::context::Context;
use crate::error::Result;
use crate::format::commit::Totals;
use crate::format::dead::Dead;
use crate::record::Record;
use crate::store::ledger::{Content, Entry, Ledger, Status};
use crate::store::{Destination, Files, Purpose, Saved, Snapshot, Transaction};

#[derive(Default, Serialize)]
pub struct Merged {
    #[serde(flatten)]
    pub totals: Totals,
    pub inputs: u64,
    pub already_present: u64,
}

/// The store that packed an input, its number there, and its content, since copied stores share the first two.
type Identity = ((u64, u64), Option<Content>);

fn identity(entry: &Entry, store: u64) -> Identity {
    (entry.more().origin.unwrap_or((store, entry.number)), entry.content)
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
            &Ledger::read(snapshot)?,
            snapshot.commit.shape.store_id,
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
                let number = numbers.get(&record.input).copied().filter(|&number| !dead.holds_input(number));
                number.filter(|_| !ledger.banned().holds(record.head.key))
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
fn take_ledger(
    transaction: &mut Transaction,
    source: &Ledger,
    source_id: u64,
    report: &mut Merged,
) -> HashMap<u64, u64> {
    let own_id = transaction.next.shape.store_id;
    let in_source: HashSet<Identity> = source.entries().map(|entry| identity(entry, source_id)).collect();
    let (mut by_identity, mut by_content, mut skipped) =
        (HashMap::default(), HashMap::default(), HashMap::default());
    for entry in transaction.ledger.entries() {
        let identity = identity(entry, own_id);
        by_identity.insert(identity, (entry.number, entry.status));
        if entry.status == Status::Skipped {
            skipped.insert(entry.path().map(String::from), entry.number);
        } else if (entry.status != Status::Replaced || entry.more().outgrown)
            && !in_source.contains(&identity)
        {
            // Two equal inputs of one source are both meant, so only other stores' count as the same.
            by_content.extend(
                entry.content.map(|content| ((content, entry.options.clone()), (entry.number, entry.status))),
            );
        }
    }
    let (mut numbers, returned) = (HashMap::default(), packed_again(source));
    for entry in source.entries() {
        let identity = identity(entry, source_id);
        let has_successor = entry.status == Status::Replaced
            || (returned.contains(&entry.number) && by_identity.contains_key(&identity));
        let same_content =
            || by_content.get(&(entry.content.filter(|_| entry.name.is_some())?, entry.options.clone()));
        match (by_identity.get(&identity).or_else(same_content), entry.status) {
            (Some(&(own, Status::Damaged)), Status::Packed) => {
                transaction.retire(own, Status::Replaced);
                transaction.ledger.forget(own);
            }
            // Its successor comes along, and would double its records.
            (Some(&(own, status)), _) if status.is_live() && has_successor => {
                transaction.retire(own, Status::Replaced);
                transaction.ledger.update(own, |own| own.more_mut().outgrown = entry.more().outgrown);
                // The successor may have the same content, as it does after a repair.
                if let Some(content) = entry.content {
                    by_content.remove(&(content, entry.options.clone()));
                }
                continue;
            }
            (Some(_), status) => {
                report.already_present += u64::from(status.is_live());
                continue;
            }
            (None, _) => {}
        }
        let mut copy = Entry { number: transaction.reserve_inputs(1), ..entry.clone() };
        let (origin, _) = identity;
        copy.more_mut().origin = Some(origin);
        if let Some(outdated) = entry.path().and_then(|path| skipped.remove(&Some(path.into()))) {
            transaction.ledger.forget(outdated);
        }
        if entry.status.is_live() {
            numbers.insert(entry.number, copy.number);
            report.inputs += 1;
        }
        transaction.ledger.put(copy);
    }
    source.banned().0.iter().for_each(|&key| transaction.ledger.ban(key));
    source.erased().all().for_each(|erasure| transaction.ledger.erase(erasure));
    numbers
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

/// The removed inputs whose path or content has been packed again.
fn packed_again(ledger: &Ledger) -> HashSet<u64> {
    let with_status = |wanted: fn(Status) -> bool| ledger.entries().filter(move |entry| wanted(entry.status));
    let former = with_status(Status::is_live).flat_map(|entry| &entry.more().former).map(String::as_str);
    let paths: HashSet<&str> = with_status(Status::is_live).filter_map(Entry::path).chain(former).collect();
    let contents: HashSet<_> = with_status(Status::is_live).map(|entry| entry.content).collect();
    with_status(|status| status == Status::Removed)
        .filter(|entry| {
            contents.contains(&entry.content) || entry.path().is_some_and(|path| paths.contains(path))
        })
        .map(|entry| entry.number)
        .collect()
}
