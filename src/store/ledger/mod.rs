//! The ledger: what became of each input, and which keys were removed.
//!
//! Its files are lists of changes, of which later ones win.

mod archive;
mod entry;
mod erased;
mod file;
mod format_1;
mod stretch;

use std::io;

use archive::Archive;
pub use entry::{Content, Entry, More, Name};
pub use erased::{Erased, Erasure, Tombstone};
use file::Change;
use foldhash::{HashMap, HashSet};
use format_1::OldLedger;
pub use stretch::{Status, Stretch};

use super::files::Files;
use super::snapshot::Snapshot;
use crate::dense::{DenseCursor, DenseVec};
use crate::error::{Error, Result};
use crate::format::commit::{Commit, Health, Totals};
pub use crate::format::hash::Hash128;
use crate::format::records::INPUT_NUMBERS;
use crate::format::{OUT_OF_RANGE, names};
use crate::parallel;

/// A read adds a stretch of whole lines and an open one, and the next read needs no others.
const STRETCHES_AT_HAND: usize = 2;
const ENTRIES_IN_A_FRAME: usize = 8 << 10;
const FORGOTTEN: u32 = u32::MAX;

/// The hashes of the keys that `rm --forever` took out.
#[derive(Clone, Default)]
pub struct Banned(pub HashSet<Hash128>);

impl Banned {
    #[inline]
    pub fn holds(&self, key: &[u8]) -> bool {
        !self.0.is_empty() && self.0.contains(&Hash128::of(key))
    }

    /// Changes when a key is banned or let back in.
    pub fn fingerprint(&self) -> u64 {
        self.0.iter().fold(0, |all, key| all ^ key.short())
    }
}

#[derive(Default)]
pub struct Ledger {
    /// Every state that an entry has been put in.
    states: DenseVec<Entry>,
    /// For each entry, in the order in which they first came, its last state.
    slots: Vec<u32>,
    slot_by_id: HashMap<u64, u32>,
    archive: Archive,
    totals: Totals,
    health: Health,
    banned: Banned,
    erased: Erased,
    /// The commit that changes are made for.
    commit: u32,
    /// The states before this one are in the files.
    saved_states: usize,
    unsaved: Vec<Unsaved>,
}

enum Unsaved {
    Forget(u64),
    Ban(Hash128),
    Unban(Hash128),
    Erase(Erasure),
}

/// The files that a commit adds to the ledger.
pub struct Encoded {
    pub entries: Vec<u8>,
    pub archive: Option<Vec<u8>>,
}

impl Ledger {
    /// An empty ledger, whose changes are for this commit.
    pub fn for_commit(commit: u32) -> Self {
        Self { commit, ..Self::default() }
    }

    pub fn read(snapshot: &Snapshot) -> Result<Self> {
        let mut ledger = Self::default();
        ledger.read_files(snapshot)?;
        Ok(ledger)
    }

    pub(super) fn read_files(&mut self, Snapshot { files, commit, .. }: &Snapshot) -> Result<()> {
        let names = Vec::from_iter(commit.ledger_files().take(commit.ledger.len()));
        let read =
            |(name, file): &(String, _)| files.read_either(name, *file).map(|bytes| (name.clone(), bytes));
        self.apply(
            parallel::map(files.together(), &names, read)?.into_iter().map(Ok),
            commit.shape.store_id,
        )?;
        self.archive.source = Some((files.clone(), commit.archive.clone()));
        Ok(())
    }

    /// Takes in files, by their names and bytes, oldest first.
    pub fn apply(
        &mut self,
        files: impl Iterator<Item = Result<(String, Vec<u8>)>>,
        store_id: u64,
    ) -> Result<()> {
        let mut old = OldLedger::default();
        for file in files {
            let (name, bytes) = file?;
            let applied = if names::is_format_1_ledger(&name) {
                old.apply(&bytes, store_id)
            } else {
                // The first commit of format 2 has written the whole ledger anew.
                old = OldLedger::default();
                file::read(&bytes, |change, body| self.apply_change(change, body))
            };
            applied.map_err(|cause| Error::damaged(&name, cause))?;
        }
        let mut checked = Ok(());
        old.entries(|entry| match check(&entry) {
            Ok(()) => self.place(&entry, None),
            Err(cause) => checked = Err(Error::damaged("ledger", cause)),
        });
        self.banned.0.extend(old.banned);
        old.erased.into_iter().for_each(|erasure| _ = self.erased.add(erasure));
        self.saved_states = self.states.len();
        checked
    }

    fn apply_change(&mut self, change: Change, body: &[u8]) -> io::Result<()> {
        match change {
            Change::Entry => {
                let entry = file::decode(body)?;
                check(&entry)?;
                self.place(&entry, Some(body));
            }
            Change::Forget => self.drop_slot(file::decode(body)?),
            Change::Ban => _ = self.banned.0.insert(file::decode(body)?),
            Change::Unban => _ = self.banned.0.remove(&file::decode(body)?),
            Change::Erase => _ = self.erased.add(file::decode(body)?),
            Change::Archive => self.archive.add(file::decode(body)?),
        }
        Ok(())
    }

    fn place(&mut self, entry: &Entry, bytes: Option<&[u8]>) {
        let state = self.states.len() as u32;
        match bytes {
            Some(bytes) => self.states.push_bytes(bytes),
            None => self.states.push(entry),
        }
        self.totals += entry.totals();
        self.count_faults(entry, 1);
        self.point(entry.id, state);
    }

    /// Makes `state` the last of the entry with this id.
    fn point(&mut self, id: u64, state: u32) {
        let slot = *self.slot_by_id.entry(id).or_insert(self.slots.len() as u32);
        match self.slots.get_mut(slot as usize) {
            Some(last) => {
                let last = std::mem::replace(last, state);
                self.uncount(last);
            }
            None => self.slots.push(state),
        }
    }

    /// Does what putting the entries of `other` would. So several threads can each fill a ledger of their own.
    pub fn put_all(&mut self, other: Self) {
        let before = self.states.len() as u32;
        self.states.append(other.states);
        self.archive.append(other.archive);
        self.totals += other.totals;
        self.health.skipped_inputs += other.health.skipped_inputs;
        self.health.damaged_inputs += other.health.damaged_inputs;
        self.health.salvaged_inputs += other.health.salvaged_inputs;
        let mut ids = vec![0; other.slots.len()];
        other.slot_by_id.into_iter().for_each(|(id, slot)| ids[slot as usize] = id);
        ids.into_iter().zip(other.slots).for_each(|(id, state)| self.point(id, before + state));
    }

    fn drop_slot(&mut self, id: u64) {
        if let Some(slot) = self.slot_by_id.remove(&id) {
            let last = std::mem::replace(&mut self.slots[slot as usize], FORGOTTEN);
            self.uncount(last);
        }
    }

    fn uncount(&mut self, state: u32) {
        let entry = self.states.get(state as usize);
        self.totals -= entry.totals();
        self.count_faults(&entry, -1);
    }

    fn count_faults(&mut self, entry: &Entry, sign: i64) {
        let duplicates = entry.duplicate_names().count() as i64;
        let Health { skipped_inputs, damaged_inputs, salvaged_inputs, .. } = &mut self.health;
        for (count, change) in [
            (skipped_inputs, i64::from(entry.status == Status::Skipped) + duplicates),
            (damaged_inputs, i64::from(entry.status == Status::Damaged)),
            (salvaged_inputs, i64::from(entry.status == Status::Salvaged)),
        ] {
            *count = count.saturating_add_signed(sign * change);
        }
    }

    pub fn health(&self) -> Health {
        Health { banned_keys: self.banned.0.len() as u64, ..self.health }
    }

    pub fn is_empty(&self) -> bool {
        self.slot_by_id.is_empty()
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        self.states.size() + 40 * self.slots.len()
    }

    /// In the order in which they first came, with only their last stretches.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let mut reader = self.reader();
        (0..self.slots.len() as u32).filter_map(move |slot| reader.at(slot))
    }

    /// The same, each with the slot by which [`EntryReader::at`] finds it again.
    pub fn slots(&self) -> impl Iterator<Item = (u32, Entry)> {
        let mut reader = self.reader();
        (0..self.slots.len() as u32).filter_map(move |slot| Some((slot, reader.at(slot)?)))
    }

    pub fn whole_entries(&self) -> impl Iterator<Item = Result<Entry>> {
        self.entries().map(|entry| self.whole(entry))
    }

    pub fn reader(&self) -> EntryReader<'_> {
        EntryReader { ledger: self, states: self.states.cursor() }
    }

    pub fn get(&self, id: u64) -> Option<Entry> {
        self.reader().get(id)
    }

    /// The entry with all of its stretches.
    pub fn whole(&self, entry: Entry) -> Result<Entry> {
        let expected = entry.archived.0 as usize + entry.stretches.len();
        Some(self.with_archived(entry)?)
            .filter(|entry| entry.stretches.len() == expected)
            .ok_or_else(|| Error::damaged("ledger", "its archive lacks a part of an input"))
    }

    /// The entry with those of its stretches that the archive still has.
    pub fn with_archived(&self, mut entry: Entry) -> Result<Entry> {
        if let (count @ 1.., _) = std::mem::take(&mut entry.archived) {
            entry.stretches.splice(..0, self.archive.stretches(entry.id)?.into_iter().take(count as usize));
        }
        Ok(entry)
    }

    /// The path of each input that has records in the store, by the numbers that those carry.
    pub fn paths(&self) -> Result<Paths> {
        let mut paths = Paths::default();
        for entry in self.whole_entries() {
            let entry = entry?;
            let Some(path) = entry.path() else { continue };
            let place = (paths.text.len(), paths.text.len() + path.len());
            paths.places.extend(entry.stretches.iter().map(|stretch| (stretch.number, place)));
            paths.text += path;
        }
        Ok(paths)
    }

    pub fn banned(&self) -> &Banned {
        &self.banned
    }

    pub fn erased(&self) -> &Erased {
        &self.erased
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    pub fn is_changed(&self) -> bool {
        self.saved_states < self.states.len() || !self.unsaved.is_empty()
    }

    pub fn put(&mut self, mut entry: Entry) {
        if let older @ 1.. = entry.stretches.len().saturating_sub(STRETCHES_AT_HAND) {
            let (kept, older) = (entry.archived.0, Vec::from_iter(entry.stretches.drain(..older)));
            entry.archived.0 += older.len() as u32;
            entry.archived.1 += older.iter().map(|stretch| stretch.totals).sum();
            self.archive.add((entry.id, kept, older));
        }
        entry.commit = self.commit;
        entry.more.take_if(|more| **more == More::default());
        self.place(&entry, None);
    }

    /// Has `change` look at every entry with all of its stretches, and keeps what it has changed.
    pub fn update_all(&mut self, change: impl FnMut(&mut Entry)) -> Result<()> {
        self.update_with(Self::whole, change)
    }

    /// The same where parts of the archive may be lost. The entries cease to count those.
    pub fn update_all_after_loss(&mut self, change: impl FnMut(&mut Entry)) -> Result<()> {
        self.update_with(Self::with_archived, change)
    }

    fn update_with(
        &mut self,
        whole: fn(&Self, Entry) -> Result<Entry>,
        mut change: impl FnMut(&mut Entry),
    ) -> Result<()> {
        const BATCH: u32 = 1024;
        for first in (0..self.slots.len() as u32).step_by(BATCH as usize) {
            let mut reader = self.reader();
            let batch: Vec<Entry> = (first..first + BATCH).filter_map(|slot| reader.at(slot)).collect();
            for entry in batch {
                let count = entry.archived.0 as usize + entry.stretches.len();
                let before = whole(self, entry)?;
                let mut entry = before.clone();
                change(&mut entry);
                if entry != before || before.stretches.len() < count {
                    entry.tidy();
                    self.put(entry);
                }
            }
        }
        Ok(())
    }

    pub fn forget(&mut self, id: u64) {
        self.unsaved.push(Unsaved::Forget(id));
        self.drop_slot(id);
    }

    /// False if it was banned already.
    pub fn ban(&mut self, key: Hash128) -> bool {
        let is_new = self.banned.0.insert(key);
        self.unsaved.extend(is_new.then_some(Unsaved::Ban(key)));
        is_new
    }

    /// False if it was not banned.
    pub fn unban(&mut self, key: Hash128) -> bool {
        let was_banned = self.banned.0.remove(&key);
        self.unsaved.extend(was_banned.then_some(Unsaved::Unban(key)));
        was_banned
    }

    pub fn erase(&mut self, erasure: Erasure) {
        if self.erased.add(erasure) {
            self.unsaved.push(Unsaved::Erase(erasure));
        }
    }

    /// Files of the changes since it was last saved.
    pub(super) fn encode_changes(&self, threads: usize) -> io::Result<Encoded> {
        let mut out = file::ChangeWriter::new()?;
        for change in &self.unsaved {
            match change {
                Unsaved::Forget(id) => out.add(Change::Forget, id),
                Unsaved::Ban(key) => out.add(Change::Ban, key),
                Unsaved::Unban(key) => out.add(Change::Unban, key),
                Unsaved::Erase(erasure) => out.add(Change::Erase, erasure),
            }?;
        }
        Ok(Encoded {
            entries: self.encode_states(out, self.saved_states, threads)?,
            archive: self.archive.encode_changes()?,
        })
    }

    /// A file that stands for all others but those of the archive.
    pub(super) fn encode_entries(&self, threads: usize) -> io::Result<Vec<u8>> {
        self.encode_with(self.erased.all(), threads)
    }

    /// Files that stand for all others, with no trace of what has been changed since.
    pub(super) fn encode_whole(&self, threads: usize) -> Result<io::Result<Encoded>> {
        let (mut tombstones, mut archive) = (HashSet::default(), Archive::default());
        for entry in self.entries() {
            let (id, archived) = (entry.id, entry.archived.0 as usize);
            let mut stretches = self.whole(entry)?.stretches;
            let all = stretches.iter().flat_map(|stretch| &stretch.tombstones);
            tombstones.extend(all.map(|&tombstone| Tombstone { records: 0, ..tombstone }));
            if archived > 0 {
                stretches.truncate(archived);
                archive.add((id, 0, stretches));
            }
        }
        let entries = self.encode_with(self.erased.bearing_on(tombstones).into_iter(), threads);
        Ok(entries.and_then(|entries| Ok(Encoded { entries, archive: archive.encode_changes()? })))
    }

    fn encode_with(
        &self,
        mut erasures: impl Iterator<Item = Erasure>,
        threads: usize,
    ) -> io::Result<Vec<u8>> {
        let mut out = file::ChangeWriter::new()?;
        self.banned.0.iter().try_for_each(|key| out.add(Change::Ban, key))?;
        erasures.try_for_each(|erasure| out.add(Change::Erase, &erasure))?;
        self.encode_states(out, 0, threads)
    }

    /// The frame of `start`, and then frames of the entries whose last state is `first` or later.
    fn encode_states(&self, start: file::ChangeWriter, first: usize, threads: usize) -> io::Result<Vec<u8>> {
        let encode = |slots: &&[u32]| {
            let (mut out, mut states) = (file::ChangeWriter::new()?, self.states.cursor());
            for &state in slots.iter().filter(|&&state| state != FORGOTTEN && state as usize >= first) {
                out.add_bytes(Change::Entry, states.bytes(state as usize))?;
            }
            out.finish()
        };
        let mut bytes = start.finish()?;
        // A few frames at a time, so that the file is not in memory twice.
        for shares in Vec::from_iter(self.slots.chunks(ENTRIES_IN_A_FRAME)).chunks(4 * threads) {
            parallel::map(threads, shares, encode)?.into_iter().for_each(|frame| bytes.extend(frame));
        }
        Ok(bytes)
    }

    /// For a writer that has made this commit, and goes on to the next.
    pub(super) fn mark_saved(&mut self, files: &Files, commit: &Commit) {
        (self.saved_states, self.unsaved, self.commit) = (self.states.len(), Vec::new(), commit.number + 1);
        self.archive.mark_saved((files.clone(), commit.archive.clone()));
    }
}

fn check(entry: &Entry) -> io::Result<()> {
    let mut numbers = entry.stretches.iter().map(|stretch| stretch.number).chain([entry.id]);
    if numbers.all(|number| number < INPUT_NUMBERS) { Ok(()) } else { Err(io::Error::other(OUT_OF_RANGE)) }
}

/// Fetches entries, and neighbours fastest.
pub struct EntryReader<'a> {
    ledger: &'a Ledger,
    states: DenseCursor<'a, Entry>,
}

impl EntryReader<'_> {
    pub fn get(&mut self, id: u64) -> Option<Entry> {
        self.at(*self.ledger.slot_by_id.get(&id)?)
    }

    pub fn at(&mut self, slot: u32) -> Option<Entry> {
        let state = self.ledger.slots.get(slot as usize).filter(|&&state| state != FORGOTTEN)?;
        Some(self.states.get(*state as usize))
    }
}

#[derive(Default)]
pub struct Paths {
    text: String,
    places: HashMap<u64, (usize, usize)>,
}

impl Paths {
    pub fn get(&self, input: u64) -> Option<&str> {
        self.places.get(&input).map(|&(start, end)| &self.text[start..end])
    }
}
