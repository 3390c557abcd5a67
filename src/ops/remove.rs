//! `rm`: taking out keys, or inputs, so that their bytes are in no file of the store.

use std::collections::BTreeSet;
use std::path::Path;

use foldhash::HashSet;
use globset::Glob;

use super::compact::rewrite_buckets;
use super::select::Selection;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::dead::Dead;
use crate::format::names::Role;
use crate::parallel;
use crate::store::ledger::{Entry, Erasure, Hash128, Status};
use crate::store::{Files, Keys, Purpose, Transaction, lookup};
use crate::text::printable;

#[derive(Default)]
pub struct Removed {
    /// Keys or inputs.
    pub removed: u64,
    pub records: u64,
    /// The keys or patterns that matched nothing.
    pub absent: Vec<Vec<u8>>,
    /// Paths of files that may still hold the bytes.
    pub lingering: Vec<String>,
}

pub fn remove_keys(files: &Files, context: &Context, keys: &Keys, forever: bool) -> Result<Removed> {
    let mut transaction = Transaction::begin(files, context, Purpose::Erase)?;
    let (base, mut report) = (&transaction.base, Removed::default());
    let (mut doomed, mut buckets) = (HashSet::default(), BTreeSet::new());
    lookup(base, keys, context, |window| {
        let mut reader = window.reader();
        for number in window.keys.clone().filter(|&number| doomed.insert(keys.get(number))) {
            let (key, mut present) = (keys.get(number), false);
            reader.each(number, |_, _| {
                present = true;
                Ok(())
            })?;
            if present {
                report.removed += 1
            } else {
                report.absent.push(key.to_vec())
            }
            // An absent key may still lie among the dead records.
            if present || (!base.commit.dead.is_empty() && window.may_hold(number)) {
                buckets.insert(base.layout().place(key).bucket);
            }
        }
        Ok(())
    })?;
    let census = rewrite_buckets(&mut transaction, &Vec::from_iter(buckets.iter().copied()), |record| {
        doomed.contains(record.head.key)
    })?;
    report.records = census.total().records;

    let (store, commit) = (transaction.next.shape.store_id, transaction.next.number);
    let ledger = &mut transaction.ledger;
    let mut inputs: Vec<u64> = census.inputs().collect();
    inputs.sort_unstable();
    // What these have lost may be records of the keys, even of those that seem absent.
    let lacking = ledger.entries().filter(|entry| entry.awaits_repacking()).map(|entry| entry.number);
    let lacking: Vec<u64> = lacking.collect();
    inputs.iter().for_each(|&input| ledger.update(input, |entry| entry.totals -= census.of(input)));
    let hashes: HashSet<Hash128> = doomed.iter().map(|key| Hash128::of(key)).collect();
    let named_by_key =
        ledger.entries().filter(|entry| entry.more().key.is_some_and(|key| hashes.contains(&key)));
    let named_by_key: Vec<u64> = named_by_key.map(|entry| entry.number).collect();
    if forever {
        hashes.into_iter().for_each(|key| ledger.ban(key));
    } else {
        let absent = report.absent.iter().filter(|_| lacking.is_empty());
        let absent: HashSet<Hash128> = absent.map(|key| Hash128::of(key)).collect();
        hashes.difference(&absent).for_each(|&key| ledger.erase(Erasure { scope: store, commit, key }));
        inputs
            .iter()
            .chain(&lacking)
            .for_each(|&input| ledger.update(input, |entry| entry.thin(store, commit)));
    }
    erase_paths(&mut transaction, &named_by_key);
    let changed = !buckets.is_empty() || transaction.ledger.is_changed();
    let lingering = if changed { transaction.commit()? } else { transaction.leave()? };
    Ok(Removed { lingering: may_hold_records(files, lingering, !named_by_key.is_empty()), ..report })
}

pub fn remove_inputs(files: &Files, context: &Context, patterns: &[String]) -> Result<Removed> {
    let mut transaction = Transaction::begin(files, context, Purpose::Erase)?;
    let (mut report, mut inputs, mut named_by_key) = (Removed::default(), BTreeSet::new(), Vec::new());
    let mut may_be_dead = false;
    for pattern in patterns {
        let matches = matcher(pattern)?;
        let named = |entry: &&Entry| entry.names().any(|name| matches(&name.path));
        let found: Vec<&Entry> = transaction.ledger.entries().filter(named).collect();
        if !found.iter().any(|entry| entry.status.is_live()) {
            report.absent.push(pattern.clone().into_bytes());
        }
        // A skipped or replaced input may have left dead records.
        may_be_dead |= !found.is_empty() && !transaction.next.dead.is_empty();
        inputs.extend(found.iter().filter(|entry| entry.status.is_live()).map(|entry| entry.number));
        named_by_key
            .extend(found.iter().filter(|entry| entry.more().key.is_some()).map(|entry| entry.number));
    }
    if inputs.is_empty() && named_by_key.is_empty() && !may_be_dead {
        return Ok(Removed { lingering: may_hold_records(files, transaction.leave()?, false), ..report });
    }
    let before = transaction.ledger.totals().records;
    inputs.iter().for_each(|&input| transaction.retire(input, Status::Removed));
    erase_paths(&mut transaction, &named_by_key);
    (report.removed, report.records) = (inputs.len() as u64, before - transaction.ledger.totals().records);

    // Dead records may be those of earlier versions of these inputs, so they all go too.
    let (base, all) = (&transaction.base, Selection::default());
    let concerned = parallel::map(
        context.threads,
        &all.buckets(base, context, "searching")?,
        |&(bucket, _)| -> Result<_> {
            let mut concerned = !base.commit.dead.is_empty();
            if !concerned {
                all.scan(base, context, bucket, |record| {
                    concerned |= transaction.next.dead.holds(record);
                    Ok(())
                })?;
            }
            Ok(concerned.then_some(bucket))
        },
    )?;
    rewrite_buckets(&mut transaction, &Vec::from_iter(concerned.into_iter().flatten()), |_| false)?;
    transaction.next.dead = Dead::default();
    Ok(Removed {
        lingering: may_hold_records(files, transaction.commit()?, !named_by_key.is_empty()),
        ..report
    })
}

/// Takes the paths of these inputs, which spell out their keys, out of every ledger file.
fn erase_paths(transaction: &mut Transaction, inputs: &[u64]) {
    for &input in inputs {
        if transaction.ledger.get(input).is_some_and(|entry| entry.status == Status::Skipped) {
            transaction.ledger.forget(input);
        }
        transaction.ledger.update(input, |entry| {
            entry.erase_names();
            entry.retire(if entry.status.is_live() { Status::Removed } else { entry.status });
        });
        transaction.rewrite_ledger();
    }
}

/// A pattern matches a path as it is, or from the current folder, or if it has no `/`, by file name.
fn matcher(pattern: &str) -> Result<impl Fn(&str) -> bool> {
    let invalid = |cause: globset::Error| {
        Error::Refused(format!(
            "--input {}: {}; put special characters in [ ]",
            printable(pattern),
            cause.kind()
        ))
    };
    let glob = Glob::new(pattern.trim_start_matches("./")).map_err(invalid)?.compile_matcher();
    let (folder, literal) =
        (std::env::current_dir().unwrap_or_default(), std::path::absolute(pattern).unwrap_or_default());
    let by_name = !pattern.contains('/');
    Ok(move |path: &str| {
        let path = Path::new(path);
        path == literal
            || glob.is_match(path)
            || path.strip_prefix(&folder).is_ok_and(|rest| glob.is_match(rest))
            || (by_name && path.file_name().is_some_and(|name| glob.is_match(name)))
    })
}

fn may_hold_records(files: &Files, lingering: Vec<String>, ledger_too: bool) -> Vec<String> {
    let may_hold = |name: &&String| match Role::of(name) {
        Some(Role::Index { .. } | Role::List { .. } | Role::Aside) => false,
        Some(Role::Ledger(_)) => ledger_too,
        // The rest of a job's files hold paths at most.
        Some(Role::Job(_)) => name.ends_with(".shuffle") || (ledger_too && !name.ends_with(".started")),
        _ => true,
    };
    lingering.iter().filter(may_hold).map(|name| files.path(name)).collect()
}
