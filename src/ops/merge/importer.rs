//! Taking one source's entries into the store's ledger, and noting which records must follow.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::matching::{EntryMatch, match_entries};
use crate::error::{Error, Result};
use crate::format::commit::Totals;
use crate::format::names;
use crate::ops::erasure::Remains;
use crate::ops::identity::Alignment;
use crate::store::Transaction;
use crate::store::ledger::{Entry, Erasure, Hash128, Ledger, Status, Stretch, Tombstone};

#[derive(Default, Serialize)]
pub struct Merged {
    #[serde(flatten)]
    pub totals: Totals,
    pub inputs: u64,
    pub already_present: u64,
    pub left_out: u64,
    pub banned_records: u64,
    /// Of the records that a source has erased, how many are now erased here too, and how many are still here.
    pub removed_records: u64,
    pub still_held: u64,
    #[serde(flatten)]
    pub remains: Remains,
    /// Why not all of their room has been reclaimed.
    #[serde(skip)]
    pub failure: Option<Error>,
}

const DAMAGED: &str = "it has lost records there, and this store has a sound earlier version; \
    pack it into the source again";
const DIVERGED: &str = "it has grown or been replaced in both stores, each time into other content; \
    pack it as it is now into both";
const OTHER_OPTIONS: &str = "this store has it with other reading options; \
    pack it into both with the same options and --on-change replace";
const ERASED_HERE: &str = "its new records cannot be told from those that rm has taken out here; \
    pack it as it is now into this store";

/// The records to copy and to erase for one source, once its entries are in the ledger.
#[derive(Default)]
pub struct Import {
    /// For each stretch that is to be copied, a map from its number in the source to its number here.
    pub numbers: HashMap<u64, u64>,
    /// For a copied stretch, by its new number: the tombstones of the stretch here that it replaces.
    pub own_tombstones: HashMap<u64, Vec<Tombstone>>,
    /// For a stretch here, by its number: the source's tombstones for keys that it may still hold.
    pub to_erase: HashMap<u64, Vec<Tombstone>>,
    /// A new scope for each of the source's. A copy of a store has the same id, so the old scopes could clash
    /// with ours.
    pub scopes: HashMap<u64, u64>,
}

/// Enters the source's inputs in the transaction's ledger. With `mirrors`, it passes on their removals too.
pub fn import(
    transaction: &mut Transaction,
    source: &Ledger,
    mirrors: bool,
    report: &mut Merged,
) -> Result<Import> {
    let (import, tombstones) = Default::default();
    Importer { transaction, source, mirrors, report, import, tombstones }.run()
}

struct Importer<'a> {
    transaction: &'a mut Transaction,
    source: &'a Ledger,
    mirrors: bool,
    report: &'a mut Merged,
    import: Import,
    /// The source's tombstones that have been taken over.
    tombstones: HashSet<Tombstone>,
}

impl Importer<'_> {
    fn run(mut self) -> Result<Import> {
        for (theirs, matched) in
            self.source.whole_entries().zip(match_entries(&self.transaction.ledger, self.source)?)
        {
            let theirs = theirs?;
            let copied_before = self.import.numbers.len();
            let left_out = match matched {
                EntryMatch::New(notes) => self.add(&theirs, &notes),
                EntryMatch::Known(id, alignment) => self.update(id, &theirs, alignment)?,
                EntryMatch::Needless => None,
                EntryMatch::OtherOptions => Some(OTHER_OPTIONS),
            };
            if let Some(reason) = left_out {
                let path = theirs.shown_path();
                self.transaction.context.progress.warn(&format!("left out {path}: {reason}"));
                self.report.left_out += 1;
            } else if self.import.numbers.len() > copied_before {
                self.report.inputs += 1;
            } else {
                self.report.already_present += u64::from(theirs.status.is_live());
            }
        }
        let ledger = &mut self.transaction.ledger;
        for erasure in self.source.erased().bearing_on(self.tombstones) {
            ledger.erase(Erasure { scope: self.import.scopes[&erasure.scope], ..erasure });
        }
        self.source.banned().0.iter().for_each(|&key| _ = ledger.ban(key));
        Ok(self.import)
    }

    fn add(&mut self, theirs: &Entry, notes: &[u64]) -> Option<&'static str> {
        notes.iter().for_each(|&id| self.transaction.ledger.forget(id));
        let stretches: Vec<Stretch> =
            theirs.stretches.iter().map(|stretch| self.copy(stretch, &[])).collect();
        let id = stretches.first().map_or_else(|| self.transaction.reserve_inputs(1), |first| first.number);
        self.transaction.ledger.put(Entry { id, stretches, ..theirs.clone() });
        None
    }

    /// Gives their stretch a number here, and has its records copied, except those that the `own` tombstones
    /// keep out.
    fn copy(&mut self, theirs: &Stretch, own: &[Tombstone]) -> Stretch {
        let mut copy = Stretch { number: self.transaction.reserve_inputs(1), ..theirs.clone() };
        copy.tombstones = theirs.tombstones.iter().map(|&tombstone| self.take_over(tombstone)).collect();
        if theirs.status.is_live() {
            self.import.numbers.insert(theirs.number, copy.number);
        }
        if !own.is_empty() {
            let own =
                Vec::from_iter(own.iter().map(|&tombstone| Tombstone { records: theirs.read, ..tombstone }));
            copy.tombstones.extend(&own);
            self.import.own_tombstones.insert(copy.number, own);
        }
        copy
    }

    fn take_over(&mut self, tombstone: Tombstone) -> Tombstone {
        if tombstone.scope == Tombstone::EVERY_KEY {
            return tombstone;
        }
        self.tombstones.insert(Tombstone { records: 0, ..tombstone });
        Tombstone {
            scope: *self.import.scopes.entry(tombstone.scope).or_insert_with(names::random_id),
            ..tombstone
        }
    }

    /// Brings our entry up to date with theirs. If some of theirs is left out, it returns why.
    fn update(&mut self, id: u64, theirs: &Entry, alignment: Alignment) -> Result<Option<&'static str>> {
        let Some(before) = self.transaction.ledger.get(id) else { return Ok(None) };
        let before = self.transaction.ledger.whole(before)?;
        let mut ours = before.clone();
        self.mend(&mut ours, theirs);
        self.compare_removals(&mut ours, theirs, &before);
        let left_out = match alignment {
            Alignment::Ahead(first_new) => self.catch_up(&mut ours, theirs, first_new),
            Alignment::Diverged if theirs.status.is_live() => Some(DIVERGED),
            _ => None,
        };
        if ours != before {
            ours.tidy();
            self.transaction.ledger.put(ours);
        }
        Ok(left_out)
    }

    /// Replaces our stretches that have lost records with their sound ones.
    fn mend(&mut self, ours: &mut Entry, theirs: &Entry) {
        for own in std::mem::take(&mut ours.stretches) {
            let is_same = |other: &&Stretch| other.end == own.end && own.covers(other) && other.read > 0;
            let same = Vec::from_iter(
                theirs.current_stretches().iter().filter(|_| own.status.needs_mending()).filter(is_same),
            );
            let is_whole = same.iter().map(|other| other.read).sum::<u64>() == own.read;
            if same.is_empty() || !is_whole || same.iter().any(|other| other.status != Status::Packed) {
                ours.stretches.push(own);
                continue;
            }
            self.transaction.mark_dead([&own]);
            ours.stretches.extend(
                same.iter()
                    .map(|other| Stretch { version: own.version, ..self.copy(other, &own.tombstones) }),
            );
            ours.more.iter_mut().for_each(|more| more.detail = None);
        }
    }

    /// Finds what the source has erased and this store still has. A mirror erases it, and any other store counts
    /// it.
    fn compare_removals(&mut self, ours: &mut Entry, theirs: &Entry, before: &Entry) {
        if theirs.current_stretches().iter().all(Stretch::is_untouched)
            && (ours.more().header.is_none() || theirs.more().header.is_some())
        {
            return;
        }
        let (first_current, is_same_origin) = (ours.first_current(), ours.origin == theirs.origin);
        let their_start = theirs.current_stretches().first().map_or(u32::MAX, |first| first.version);
        // If the source has a correction that we lack, its line numbers do not refer to our lines.
        let is_corrected =
            is_same_origin && theirs.first_current() > 0 && before.next_version() <= their_start;
        for own in ours.stretches[first_current..]
            .iter_mut()
            .filter(|own| own.status.is_live() && own.read > 0 && !is_corrected)
        {
            let is_same = |other: &&Stretch| {
                other.covers(own)
                    || (own.is_open
                        && !other.is_open
                        && other.lines.0 <= own.lines.0
                        && own.lines.0 < other.lines.1)
            };
            let Some(other) = theirs.current_stretches().iter().rfind(is_same) else { continue };
            let is_removed = other.status == Status::Removed;
            let lacks_keys =
                || other.has_lost_keys() && other.read == own.read && self.may_hold_more(own, other);
            if !is_removed && !lacks_keys() {
                continue;
            }
            if !self.mirrors {
                self.report.still_held += own.totals.records.saturating_sub(other.totals.records);
            } else if is_removed {
                self.transaction.mark_dead([&*own]);
                self.report.removed_records += own.totals.records;
                own.retire(Status::Removed);
            } else {
                // A tombstone that ends within the stretch was applied when the stretch was read, so our copy
                // lacks those records already.
                let of_all =
                    other.tombstones.iter().copied().filter(|tombstone| tombstone.records >= other.read);
                self.import.to_erase.insert(own.number, of_all.collect());
                own.tombstones.extend(other.tombstones.iter().map(|&tombstone| self.take_over(tombstone)));
            }
        }
        if self.mirrors && theirs.names.is_empty() && ours.more().key.is_some() {
            ours.erase_names();
            self.transaction.rewrite_ledger();
        }
        if self.mirrors && theirs.more().header.is_none() && ours.erase_quotes(|_| true) {
            self.transaction.rewrite_ledger();
        }
    }

    /// Whether our stretch may have keys that have been erased from theirs.
    fn may_hold_more(&self, own: &Stretch, other: &Stretch) -> bool {
        // The counts of records decide, unless both stretches lack some.
        if own.totals.records == own.read || own.totals.records > other.totals.records {
            return own.totals.records > other.totals.records;
        }
        self.mirrors
            && !erased_keys(self.source, other).is_subset(&erased_keys(&self.transaction.ledger, own))
    }

    /// Whether their stretch, which has the lines of our open one and more, may hold what we have erased.
    fn would_revive(&self, old: &Stretch, new: &Stretch) -> bool {
        let lacks_all =
            |tombstone: &Tombstone| tombstone.scope == Tombstone::EVERY_KEY && tombstone.records >= old.read;
        if !new.status.is_live() || old.totals.records == old.read || new.tombstones.iter().any(lacks_all) {
            return false;
        }
        // A mirror's damaged stretch has only taken over the source's erasures.
        if self.mirrors && old.status.needs_mending() {
            return false;
        }
        // An unended line is one record, so any tombstone of theirs shows that they have erased it too.
        let is_erased_there = old.read == 1 && !new.tombstones.is_empty();
        let own_keys = || erased_keys(&self.transaction.ledger, old);
        !is_erased_there
            && (old.status == Status::Removed || !own_keys().is_subset(&erased_keys(self.source, new)))
    }

    /// Takes their stretches from `first_new` on.
    fn catch_up(&mut self, ours: &mut Entry, theirs: &Entry, first_new: usize) -> Option<&'static str> {
        let first_current = theirs.first_current();
        let is_corrected =
            first_current > 0 && first_current >= first_new && !ours.current_stretches().is_empty();
        let mut new = &theirs.stretches[first_new.max(first_current)..];
        let kept = match ours.stretches.last() {
            _ if is_corrected => 0,
            Some(last) if last.is_open && last.status != Status::Replaced && !new.is_empty() => {
                ours.stretches.len() - 1
            }
            _ => ours.stretches.len(),
        };
        let superseded = ours.stretches[kept..].to_vec();
        // A backup must not give up a sound version for one that is not.
        if ours.status == Status::Packed && new.iter().any(|stretch| stretch.status.needs_mending()) {
            return Some(DAMAGED);
        }
        if superseded.iter().any(|old| old.status == Status::Packed && old.totals.records > 0) {
            let successors = if is_corrected { new } else { &new[..1] };
            if !self.mirrors
                && !successors.is_empty()
                && successors.iter().all(|stretch| stretch.status == Status::Removed)
            {
                if is_corrected || new.len() == 1 {
                    return None;
                }
                // The source has removed these lines, and this store is no mirror, so it keeps its own stretch
                // for them.
                let Stretch { version, end, lines, .. } = new[0];
                ours.stretches[kept] =
                    Stretch { version, end, lines, is_open: false, ..superseded[0].clone() };
                return self.catch_up(ours, theirs, first_new + 1);
            }
        }
        let is_reread = is_corrected && ours.content_end() == theirs.content_end();
        let own_tombstones =
            Vec::from_iter(superseded.iter().filter(|_| is_reread).flat_map(|old| old.tombstones.clone()));
        if let (false, [old], [first, ..]) = (is_corrected, &superseded[..], new)
            && self.would_revive(old, first)
        {
            return Some(ERASED_HERE);
        }

        self.transaction.mark_dead(&superseded);
        if is_corrected {
            ours.replace_stretches();
            new = theirs.current_stretches();
        } else {
            ours.stretches.truncate(kept);
        }
        let (is_same_origin, version) = (ours.origin == theirs.origin, ours.next_version());
        for stretch in new {
            let copy = self.copy(stretch, &own_tombstones);
            ours.stretches
                .push(Stretch { version: if is_same_origin { copy.version } else { version }, ..copy });
        }
        // Their paths are taken over, unless one of the stores has erased its own.
        if (is_same_origin || !new.is_empty()) && !ours.names.is_empty() && !theirs.names.is_empty() {
            ours.names.clone_from(&theirs.names);
        }
        if !new.is_empty() {
            let header = ours.more().header.clone().and(theirs.more().header.clone());
            (ours.content, ours.format, ours.options) =
                (theirs.content.clone(), theirs.format.clone(), theirs.options.clone());
            if !ours.names.is_empty() {
                ours.more.clone_from(&theirs.more);
                ours.more
                    .iter_mut()
                    .filter(|_| !is_corrected)
                    .for_each(|more| more.header.clone_from(&header));
            }
        }
        None
    }
}

/// The keys that are kept out of a stretch.
fn erased_keys(ledger: &Ledger, stretch: &Stretch) -> HashSet<Hash128> {
    if stretch.tombstones.is_empty() {
        return HashSet::default();
    }
    ledger
        .erased()
        .bearing_on(stretch.tombstones.iter().copied())
        .into_iter()
        .map(|erasure| erasure.key)
        .collect()
}
