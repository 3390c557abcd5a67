//! Finds the ledger's entries by path, hash, marks and samples. It gives candidates, and the rules decide.

use std::hash::Hash;
use std::sync::OnceLock;

use foldhash::HashMap;

use super::names::split;
use super::options::may_share_records;
use crate::input::Digest;
use crate::store::ledger::{Content, Entry, EntryReader, Ledger, Name};

/// Of many entries that are alike in some way, only the latest few are looked at.
const MOST_TRIED: usize = 8;
/// A new file is checked for the samples of so many of the latest text inputs, and of the input at its path.
const MOST_WATCHED: usize = 10_000;
/// Entries of format 1 have no marks. A file's start is hashed at the lengths of the latest so many, and at
/// those of the others only where a line ends.
const MOST_UNMARKED: usize = 256;

/// A hash that is the same in every process.
pub fn stable_hash(value: impl Hash) -> u64 {
    std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), value)
}

/// Maps 32 bits of a hash to ledger slots, in eight bytes each. Hashes may collide, so callers check what they
/// get.
#[derive(Default)]
struct SlotTable(Vec<(u32, u32)>);

impl SlotTable {
    pub fn add(&mut self, key: impl Hash, number: u32) {
        self.0.push((stable_hash(key) as u32, number));
    }

    pub fn sort(&mut self) {
        self.0.sort_unstable();
        self.0.shrink_to_fit();
    }

    /// The slots that were added under `key`, the highest first.
    pub fn get(&self, key: impl Hash) -> impl Iterator<Item = u32> {
        let key = stable_hash(key) as u32;
        let end = self.0.partition_point(|&(other, _)| other <= key);
        self.0[..end].iter().rev().take_while(move |&&(other, _)| other == key).map(|&(_, number)| number)
    }
}

pub struct LedgerIndex<'a> {
    pub ledger: &'a Ledger,
    /// The command's reading options.
    pub options: String,
    by_path: SlotTable,
    /// Built on first use, since a pack that finds every file unchanged does not need it.
    by_content: OnceLock<ByContent>,
}

#[derive(Default)]
struct ByContent {
    /// Slots by the hash of the whole content. Short entries are also there by that hash with their file id or
    /// name, which tells equal files apart.
    ends: SlotTable,
    /// Slots by the first mark that lies well past the headers.
    starts: SlotTable,
    /// The last mark and the length of each entry that can grow.
    lengths: Vec<(u32, u64)>,
    /// The lengths of those that have no marks: all of them, and the latest few.
    unmarked: Vec<u64>,
    latest_unmarked: Vec<u64>,
    /// The slots of entries with no marks, by modification time.
    times: SlotTable,
    samples: HashMap<u64, u32>,
}

impl<'a> LedgerIndex<'a> {
    pub fn new(ledger: &'a Ledger, options: String) -> Self {
        let mut by_path = SlotTable::default();
        for (slot, entry) in
            ledger.slots().filter(|(_, entry)| may_share_records(entry.packed_options(), &options))
        {
            entry.present_names().for_each(|name| by_path.add(&name.path, slot));
        }
        by_path.sort();
        Self { ledger, options, by_path, by_content: OnceLock::new() }
    }

    fn by_content(&self) -> &ByContent {
        self.by_content.get_or_init(|| {
            let mut all = ByContent::default();
            let mut sampled = std::collections::VecDeque::new();
            for (slot, entry) in self.ledger.slots() {
                let Some(content) = entry.packed_content() else { continue };
                if may_share_records(entry.packed_options(), &self.options) {
                    all.add(slot, &entry, content);
                    sampled.extend((!content.samples.is_empty()).then(|| (slot, content.samples.clone())));
                    sampled.drain(..sampled.len().saturating_sub(MOST_WATCHED));
                }
            }
            all.samples.extend(
                sampled.into_iter().flat_map(|(slot, all)| all.into_iter().map(move |one| (one, slot))),
            );
            all.sort();
            all
        })
    }

    fn fetch(&self, slots: impl Iterator<Item = u32>) -> impl Iterator<Item = Entry> {
        let mut reader = self.ledger.reader();
        slots.filter_map(move |slot| reader.at(slot))
    }

    /// The entries that were last seen at a path, the latest first.
    pub fn at(&self, path: &str, reader: &mut EntryReader<'_>) -> Vec<Entry> {
        let entries = self.by_path.get(path).filter_map(|slot| reader.at(slot));
        entries.filter(|entry| entry.present_names().any(|name| name.path == path)).collect()
    }

    /// The entries whose content has this end, those that may be this very file first.
    pub fn ending_at(&self, end: Digest, name: Option<&Name>) -> Vec<Entry> {
        let ends = &self.by_content().ends;
        let by_file = name.and_then(|name| name.file).into_iter().flat_map(|file| ends.get((end, file)));
        let by_name = name.into_iter().flat_map(|name| ends.get((end, split(&name.path).1)).take(MOST_TRIED));
        let mut slots: Vec<u32> = Vec::new();
        for slot in by_file.chain(by_name).chain(ends.get(end).take(MOST_TRIED)) {
            slots.extend((!slots.contains(&slot)).then_some(slot));
        }
        self.fetch(slots.into_iter()).collect()
    }

    /// The entries that have all of these marks, of which one lies well past their headers.
    pub fn starting_with(&self, marks: &[u32]) -> Vec<Entry> {
        let starts = &self.by_content().starts;
        let slots = marks.iter().enumerate().flat_map(|mark| starts.get(mark).take(MOST_TRIED));
        self.fetch(slots)
            .filter(|entry| entry.content.as_ref().is_some_and(|old| old.marks.starts_with(marks)))
            .collect()
    }

    /// The entries that may be versions of another store's.
    pub fn alike(&self, other: &Entry) -> Vec<Entry> {
        let Some(content) = other.packed_content().filter(|_| !self.ledger.is_empty()) else {
            return Vec::new();
        };
        let ends = [&content.end].into_iter().chain(&other.more().earlier);
        let by_start = content.telling_marks().map(|count| self.starting_with(&content.marks[..count]));
        ends.flat_map(|&end| self.ending_at(end, other.names.first()))
            .chain(by_start.into_iter().flatten())
            .collect()
    }

    /// The latest entry with no marks that has this modification time. Nothing else can find such an entry
    /// early.
    pub fn unmarked_with_time(&self, modified: i64) -> Vec<Entry> {
        self.fetch(self.by_content().times.get(modified).take(1)).collect()
    }

    /// The lengths of the entries that an input with these marks may start with, up to its next mark.
    pub fn lengths_after(&self, marks: &[u32]) -> Vec<u64> {
        let (all, last) = (self.by_content(), marks.last().copied().unwrap_or(0));
        let from = all.lengths.partition_point(|&(mark, _)| mark < last);
        let marked =
            all.lengths[from..].iter().take_while(|&&(mark, _)| mark == last).map(|&(_, length)| length);
        marked.chain(all.latest_unmarked.iter().copied()).collect()
    }

    /// The lengths of the entries with no marks. Any input may start with one, if a line of it ends there.
    pub fn unmarked_lengths(&self) -> &[u64] {
        &self.by_content().unmarked
    }

    pub fn has_sample(&self, sample: u64) -> bool {
        self.by_content().samples.contains_key(&sample)
    }

    pub fn with_samples(&self, samples: impl Iterator<Item = u64>) -> Vec<Entry> {
        let mut slots =
            Vec::from_iter(samples.filter_map(|sample| self.by_content().samples.get(&sample).copied()));
        slots.sort_unstable();
        slots.dedup();
        self.fetch(slots.into_iter()).collect()
    }
}

impl ByContent {
    fn add(&mut self, slot: u32, entry: &Entry, content: &Content) {
        entry.more().earlier.iter().chain([&content.end]).for_each(|end| self.ends.add(end, slot));
        // Long files are seldom packed twice, so only short ones need their file id and name to tell them apart.
        for name in entry.names.iter().filter(|_| !content.is_long()) {
            name.file.into_iter().for_each(|file| self.ends.add((content.end, file), slot));
            self.ends.add((content.end, split(&name.path).1), slot);
        }
        if let Some(count) = content.telling_marks() {
            self.starts.add((count - 1, &content.marks[count - 1]), slot);
        }
        let can_grow = content.is_text || entry.status.needs_mending();
        if content.lacks_marks() {
            entry
                .names
                .iter()
                .filter_map(|name| name.stamp)
                .for_each(|stamp| self.times.add(stamp.modified, slot));
            self.unmarked.extend(can_grow.then_some(content.end.length));
        } else if can_grow {
            self.lengths.push((content.marks.last().copied().unwrap_or(0), content.end.length));
        }
    }

    fn sort(&mut self) {
        self.latest_unmarked = self.unmarked[self.unmarked.len().saturating_sub(MOST_UNMARKED)..].to_vec();
        for table in [&mut self.ends, &mut self.starts, &mut self.times] {
            table.sort();
        }
        self.lengths.sort_unstable();
        self.lengths.dedup();
        self.unmarked.sort_unstable();
        self.unmarked.dedup();
    }
}
