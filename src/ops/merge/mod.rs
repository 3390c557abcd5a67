//! `merge`: appending other stores, with their ledgers.

mod importer;
mod matching;

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::{HashMap, HashSet};
pub use importer::Merged;
use importer::{Import, import};

use super::copy::{CopySource, copy};
use super::erasure::Remains;
use super::reclaim::{Reclaimed, Scope, commit_and_reclaim};
use super::select::Selection;
use crate::context::Context;
use crate::error::Result;
use crate::format::dead::Dead;
use crate::parallel::{self, lock};
use crate::record::Record;
use crate::store::ledger::{Hash128, Ledger, Tombstone};
use crate::store::{Census, Destination, Files, Purpose, Saved, Snapshot, Transaction};

/// With `mirrors`, what the sources have erased is erased here too.
pub fn merge(files: &Files, context: &Context, sources: &[Files], mirrors: bool) -> Result<Merged> {
    let snapshots: Vec<Snapshot> = sources.iter().cloned().map(Snapshot::open).collect::<Result<_>>()?;
    let mut transaction =
        Transaction::begin(files, context, if mirrors { Purpose::Mirror } else { Purpose::Add })?;
    if let Some(first) = snapshots.first().filter(|_| transaction.is_new_store()) {
        transaction.set_layout(first.layout());
        transaction.set_blocks(Some(first.commit.compression), first.commit.block_size);
    }
    let (mut report, mut imports) = (Merged::default(), Vec::new());
    for snapshot in &snapshots {
        let source = &Ledger::read(snapshot)?;
        let import = import(&mut transaction, source, mirrors, &mut report)?;
        report.removed_records += erase_keys(&mut transaction, source, &import.to_erase)?;
        imports.push(import);
        for (format, option) in &snapshot.commit.key_options {
            if !transaction.next().key_options.contains_key(format) {
                transaction.set_key_option(format.clone(), option.clone());
            }
        }
        transaction.set_last_pack(transaction.next().last_pack.max(snapshot.commit.last_pack));
    }
    if !transaction.ledger.is_changed() && !transaction.is_new_store() {
        return Ok(report);
    }
    copy_records(&mut transaction, &snapshots, &imports, &mut report)?;
    if report.removed_records == 0 {
        return transaction.commit().map(|_| report);
    }
    let Reclaimed { lingering, failure, .. } = commit_and_reclaim(transaction, Scope::Store(|_| false))?;
    Ok(Merged { remains: Remains::of(files, context, lingering, false), failure, ..report })
}

fn copy_records(
    transaction: &mut Transaction,
    snapshots: &[Snapshot],
    imports: &[Import],
    report: &mut Merged,
) -> Result<()> {
    let (ledger, dead, banned) = (&transaction.ledger, &transaction.next().dead, &AtomicU64::new(0));
    let renumbering = |import: &'_ Import, record: &Record<'_>| {
        let number =
            import.numbers.get(&record.input).copied().filter(|&number| !dead.holds_input(number))?;
        if ledger.banned().holds(record.head.key) {
            banned.fetch_add(record.starts_value().into(), Relaxed);
            return None;
        }
        let is_erased = |own: &Vec<Tombstone>| ledger.erased().holds(own, 0, Hash128::of(record.head.key));
        (!import.own_tombstones.get(&number).is_some_and(is_erased)).then_some(number)
    };
    let wanted = || snapshots.iter().zip(imports).filter(|(_, import)| !import.numbers.is_empty());
    let renumberings =
        Vec::from_iter(wanted().map(|(_, import)| move |record: &Record<'_>| renumbering(import, record)));
    let sources = Vec::from_iter(
        wanted().zip(&renumberings).map(|((snapshot, _), renumber)| CopySource { snapshot, renumber }),
    );
    let destination = Destination::new(transaction, Saved::default())?;
    let census = copy(&sources, &destination, &transaction.context)?;
    (report.totals, report.banned_records) = (census.total(), banned.load(Relaxed));
    destination.finish(transaction, &Dead::default())?;

    let copied: HashSet<u64> = imports.iter().flat_map(|import| import.numbers.values().copied()).collect();
    let (bans, first_new) = (transaction.ledger.banned().clone(), transaction.base.commit.next_input);
    transaction.ledger.update_all(|entry| {
        let stretches = entry.stretches.iter_mut().filter(|stretch| copied.contains(&stretch.number));
        stretches.for_each(|stretch| stretch.totals = census.of(stretch.number));
        // Its path spells out a banned key.
        if entry.id >= first_new && entry.more().key.is_some_and(|key| bans.0.contains(&key)) {
            entry.erase_names();
        }
    })
}

/// Marks as dead what the source has erased from these stretches of ours, and returns how many records that is.
/// The source has kept only the keys' hashes, so the store must be searched.
fn erase_keys(
    transaction: &mut Transaction,
    source: &Ledger,
    stretches: &HashMap<u64, Vec<Tombstone>>,
) -> Result<u64> {
    if stretches.is_empty() {
        return Ok(0);
    }
    let (base, dead, context, all) =
        (&transaction.base, &transaction.next().dead, &transaction.context, Selection::default());
    // The lock guards the count of the records found, and their keys by input number.
    let found = Mutex::new((Census::default(), HashMap::<u64, BTreeSet<Hash128>>::default()));
    parallel::map(context.threads, &all.buckets(base, context, "searching")?, |&(bucket, _)| {
        all.scan(base, context, bucket, |record| {
            let Some(tombstones) = stretches.get(&record.input).filter(|_| !dead.holds(record)) else {
                return Ok(());
            };
            let key = Hash128::of(record.head.key);
            if source.erased().holds(tombstones, 0, key) || source.banned().0.contains(&key) {
                let (census, keys) = &mut *lock(&found);
                census.count(record);
                keys.entry(record.input).or_default().insert(key);
            }
            Ok(())
        })
    })?;
    let (census, keys) = parallel::unlock(found);
    let mut by_keys = HashMap::<_, Vec<u64>>::default();
    keys.into_iter().for_each(|(input, keys)| by_keys.entry(keys).or_default().push(input));
    by_keys.into_iter().for_each(|(keys, inputs)| transaction.mark_keys_dead(keys, inputs));
    transaction.ledger.update_all(|entry| {
        entry.stretches.iter_mut().for_each(|stretch| stretch.totals -= census.of(stretch.number))
    })?;
    Ok(census.total().records)
}
