//! `rm`: taking out keys, or inputs, so that their bytes are in no file of the store.
//!
//! The removal is marked in the ledger and committed first. The room is reclaimed afterwards.

use std::collections::BTreeSet;

use aho_corasick::AhoCorasick;
use foldhash::HashSet;
use serde::Serialize;

use super::erasure::Remains;
use super::inputs::{InputChoice, InputMatcher, is_before};
use super::reclaim::{Reclaimed, Scope, commit_and_reclaim};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::dead::Dead;
use crate::input::{ReadOptions, Reader, Stamp};
use crate::store::ledger::{Entry, Erasure, Hash128, Ledger, Name, Status, Stretch};
use crate::store::{Census, Files, Keys, Prefetch, Purpose, Snapshot, Transaction, lookup_batch};
use crate::text::printable;

pub enum Removal<'a> {
    Keys { keys: &'a Keys, forever: bool },
    Inputs { choice: &'a InputChoice, before: Option<i64> },
}

#[derive(Default)]
pub struct Removed {
    /// How many keys or inputs were removed.
    pub removed: u64,
    pub records: u64,
    pub banned: u64,
    /// In a dry run, each key or input that would be removed.
    pub items: Vec<RemovedItem>,
    /// The keys or patterns that matched nothing.
    pub absent: Vec<Vec<u8>>,
    /// Inputs that stay, since they also have a path that was not chosen.
    pub kept: Vec<Kept>,
    /// The ids of inputs whose age is not known, since format 1 kept no time for a pipe.
    pub undated: Vec<u64>,
    pub remains: Remains,
    /// Why not all of the room has been reclaimed.
    pub failure: Option<Error>,
}

#[derive(Serialize)]
pub struct RemovedItem {
    /// The key, or the input's path.
    pub name: String,
    pub id: Option<u64>,
    pub records: u64,
}

pub struct Kept {
    pub id: u64,
    pub chosen: String,
    pub others: Vec<String>,
}

pub fn remove(files: &Files, context: &Context, target: Removal<'_>) -> Result<Removed> {
    let mut transaction = Transaction::begin(files, context, Purpose::Erase)?;
    let commit = transaction.next().number;
    let mut marker = Marker::new(&transaction.base, &mut transaction.ledger, commit, context);
    let scope = marker.mark(target)?;
    let Marker { report, has_erased_text, dead, .. } = marker;
    transaction.add_dead(&dead);
    // The ledger's archive is only appended to, so it must be written anew to lose what was removed.
    if has_erased_text || (report.removed > 0 && !transaction.next().archive.is_empty()) {
        transaction.rewrite_ledger();
    }
    let Reclaimed { lingering, failure, .. } = match scope {
        Some(scope) => commit_and_reclaim(transaction, scope)?,
        // On a remote store, only a commit lets the sweep delete a dead writer's files, and starts the grace
        // period.
        None if transaction.ledger.is_changed() || files.is_remote() => {
            Reclaimed { lingering: transaction.commit()?, ..Reclaimed::default() }
        }
        None => Reclaimed { lingering: transaction.leave()?, ..Reclaimed::default() },
    };
    Ok(Removed { remains: Remains::of(files, context, lingering, has_erased_text), failure, ..report })
}

/// Reports as [`remove`] would, and changes nothing.
pub fn dry_run(base: &Snapshot, context: &Context, target: Removal<'_>) -> Result<Removed> {
    let (ledger, commit) = (&mut Ledger::read(base)?, base.commit.number + 1);
    let mut marker = Marker { is_dry_run: true, ..Marker::new(base, ledger, commit, context) };
    marker.mark(target).map(|_| marker.report)
}

/// Lifts the bans on these keys, and returns how many had one, and those that had none.
pub fn unban(files: &Files, context: &Context, keys: &Keys, is_dry_run: bool) -> Result<(u64, Vec<Vec<u8>>)> {
    let mut transaction = Transaction::begin(files, context, Purpose::Change)?;
    let keys = BTreeSet::from_iter(keys.iter());
    let not_banned = Vec::from_iter(
        keys.iter().filter(|key| !transaction.ledger.unban(Hash128::of(key))).map(|key| key.to_vec()),
    );
    if transaction.ledger.is_changed() && !is_dry_run {
        transaction.commit()?;
    }
    Ok(((keys.len() - not_banned.len()) as u64, not_banned))
}

/// Notes a removal in the ledger and in the list of dead records.
struct Marker<'a> {
    base: &'a Snapshot,
    ledger: &'a mut Ledger,
    /// The records that this removal makes dead.
    dead: Dead,
    commit: u32,
    context: &'a Context,
    is_dry_run: bool,
    report: Removed,
    /// Whether paths or headers have been taken out of the ledger, whose older files must then go.
    has_erased_text: bool,
}

impl<'a> Marker<'a> {
    fn new(base: &'a Snapshot, ledger: &'a mut Ledger, commit: u32, context: &'a Context) -> Self {
        let (report, dead) = Default::default();
        Self { base, ledger, dead, commit, context, is_dry_run: false, report, has_erased_text: false }
    }

    /// Returns what is to be reclaimed.
    fn mark(&mut self, target: Removal<'_>) -> Result<Option<Scope>> {
        match target {
            Removal::Keys { keys, forever } => self.mark_keys(keys, forever),
            Removal::Inputs { choice, before } => self.mark_inputs(choice, before),
        }
    }

    fn mark_keys(&mut self, keys: &Keys, forever: bool) -> Result<Option<Scope>> {
        let (census, present, buckets) = self.find_keys(keys)?;
        let all: BTreeSet<Hash128> = keys.iter().map(Hash128::of).collect();
        let quoted = AhoCorasick::new(keys.iter()).ok();
        let (scope, commit, mut any_lacks_records) = (self.base.commit.shape.store_id, self.commit, false);
        self.ledger.update_all(|entry| {
            for stretch in &mut entry.stretches {
                // The records that a stretch has lost may be those of the keys, so it gets a tombstone even if
                // none were found.
                let lacks_records =
                    stretch.status.needs_mending() || (stretch.status == Status::Removed && stretch.read > 0);
                if census.of(stretch.number).records > 0 || lacks_records {
                    stretch.totals -= census.of(stretch.number);
                    stretch.add_tombstone(scope, commit);
                }
                any_lacks_records |= lacks_records;
            }
            let is_named_by_key = entry.more().key.is_some_and(|key| all.contains(&key));
            if is_named_by_key {
                erase(entry, |_| true);
            }
            self.has_erased_text |=
                is_named_by_key | entry.erase_quotes(|text| quotes_any(quoted.as_ref(), text));
        })?;
        for &key in if any_lacks_records { &all } else { &present } {
            self.ledger.erase(Erasure { scope, commit, key });
        }
        if forever {
            all.iter().for_each(|&key| _ = self.ledger.ban(key));
            self.report.banned = all.len() as u64;
        }
        self.forget_nameless_notes();
        self.dead.add_keys(present, census.inputs());
        Ok((!buckets.is_empty())
            .then(|| Scope::Only { buckets: Vec::from_iter(buckets), cleared: Vec::from_iter(all) }))
    }

    /// Counts the keys' records. Returns those that have any, and the buckets that may hold their bytes.
    fn find_keys(&mut self, keys: &Keys) -> Result<(Census, BTreeSet<Hash128>, BTreeSet<u32>)> {
        let (base, report) = (self.base, &mut self.report);
        let (mut census, mut present, mut buckets, mut seen) =
            (Census::default(), BTreeSet::new(), BTreeSet::new(), HashSet::default());
        lookup_batch(Prefetch::AllBlocks, base, keys, self.context, |window| {
            let mut reader = window.reader();
            for number in window.keys.clone().filter(|&number| seen.insert(keys.get(number))) {
                let (key, mut records) = (keys.get(number), 0);
                reader.each(number, |record, _| {
                    records += u64::from(record.starts_value());
                    census.count(record);
                    Ok(())
                })?;
                if records == 0 {
                    report.absent.push(key.to_vec());
                } else {
                    present.insert(Hash128::of(key));
                    report.add(self.is_dry_run.then(|| printable(key)), None, records);
                }
                // An absent key may still lie among the dead records.
                if records > 0 || (!base.commit.dead.is_empty() && window.may_hold(number)) {
                    buckets.insert(base.layout().place(key).bucket);
                }
            }
            Ok(())
        })?;
        Ok((census, present, buckets))
    }

    fn mark_inputs(&mut self, choice: &InputChoice, before: Option<i64>) -> Result<Option<Scope>> {
        let (mut matcher, mut in_store, disk) =
            (InputMatcher::new(choice)?, InputMatcher::new(choice)?, Reader::new(&ReadOptions::default())?);
        let is_there = |path: &str| disk.stamp_of(path) != Some(None);
        let (mut notes, mut is_any_chosen) = (Vec::new(), false);
        self.ledger.update_all(|entry| {
            if !matcher.matches(entry) {
                return;
            }
            is_any_chosen = true;
            if entry.status == Status::Skipped {
                // A skipped input's entry stays while its file exists, since it keeps each pack from warning
                // again.
                let is_old = |stamp: Stamp| before.is_none_or(|before| stamp.modified < before);
                self.has_erased_text |= before.is_none() && entry.erase_quotes(|_| true);
                let is_gone = |name: &Name| name.stamp.is_none_or(is_old) && !is_there(&name.path);
                if entry.names.iter().all(is_gone) || (before.is_none() && entry.more().key.is_some()) {
                    in_store.matches(entry);
                    notes.push(entry.id);
                    self.has_erased_text = true;
                    self.report.add(self.is_dry_run.then(|| entry.shown_path()), Some(entry.id), 0);
                }
                return;
            }
            let is_undated = |stretch: &Stretch| stretch.status.is_live() && stretch.time().is_none();
            if before.is_some() && entry.stretches.iter().any(is_undated) {
                self.report.undated.push(entry.id);
            }
            let is_due = |stretch: &_| is_before(stretch, before);
            if !entry.stretches.iter().any(|stretch| stretch.status.is_live() && is_due(stretch)) {
                return;
            }
            in_store.matches(entry);
            if !matcher.matches_id(entry.id) {
                let paths = entry.present_names().map(|name| name.path.clone());
                let (chosen, mut others): (Vec<_>, Vec<_>) =
                    paths.partition(|path| matcher.matches_path(path));
                others.retain(|path| is_there(path));
                if !others.is_empty() {
                    let chosen = chosen.into_iter().next().unwrap_or_else(|| entry.shown_path());
                    return self.report.kept.push(Kept { id: entry.id, chosen, others });
                }
            }
            let due =
                || entry.stretches.iter().filter(|stretch| stretch.totals.records > 0 && is_due(stretch));
            due().for_each(|stretch| self.dead.add_input(stretch.number));
            let records = due().map(|stretch| stretch.totals.records).sum();
            self.report.add(self.is_dry_run.then(|| entry.shown_path()), Some(entry.id), records);
            self.has_erased_text |= entry.more().key.is_some() | entry.erase_quotes(|_| true);
            erase(entry, is_due);
        })?;
        notes.into_iter().for_each(|id| self.ledger.forget(id));
        // With `--before`, a pattern whose inputs are all too recent is not reported as absent.
        let absent = if before.is_some() { matcher.unmatched() } else { in_store.unmatched() };
        self.report.absent = absent.into_iter().map(String::into_bytes).collect();
        // Dead records may be those of earlier versions of these inputs, so they all go too.
        let has_dead = !(self.dead.is_empty() && self.base.commit.dead.is_empty());
        Ok((is_any_chosen && has_dead).then_some(Scope::Store(|_| false)))
    }

    /// Drops the entries of skipped inputs whose paths have just been erased, since they say nothing any more.
    fn forget_nameless_notes(&mut self) {
        let is_void = |entry: &Entry| {
            entry.status == Status::Skipped && entry.names.is_empty() && entry.commit == self.commit
        };
        let void = Vec::from_iter(
            self.ledger.entries().take_while(|_| self.has_erased_text).filter(is_void).map(|entry| entry.id),
        );
        void.into_iter().for_each(|id| self.ledger.forget(id));
    }
}

impl Removed {
    fn add(&mut self, name: Option<String>, id: Option<u64>, records: u64) {
        (self.removed, self.records) = (self.removed + 1, self.records + records);
        self.items.extend(name.map(|name| RemovedItem { name, id, records }));
    }
}

/// Marks stretches as removed. Where the input's path spells out its key, the path goes too.
fn erase(entry: &mut Entry, is_due: impl Fn(&Stretch) -> bool) {
    let due = entry.stretches.iter_mut().filter(|stretch| stretch.status.is_live() && is_due(stretch));
    due.for_each(|stretch| stretch.retire(Status::Removed));
    if entry.more().key.is_some() {
        entry.erase_names();
    }
}

/// Whether one of the keys stands in `text` as a word of its own. With too many keys to search for, any may.
fn quotes_any(keys: Option<&AhoCorasick>, text: &str) -> bool {
    let is_letter =
        |at: Option<usize>| at.and_then(|at| text.as_bytes().get(at)).is_some_and(u8::is_ascii_alphanumeric);
    keys.is_none_or(|keys| {
        keys.find_overlapping_iter(text)
            .any(|found| !is_letter(found.start().checked_sub(1)) && !is_letter(Some(found.end())))
    })
}
