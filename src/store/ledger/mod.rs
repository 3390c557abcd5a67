//! The ledger: what became of each input, and which keys were removed.
//!
//! Its files are zstd-compressed JSON Lines, each line a change. Later lines win.

mod entry;
mod erased;

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, BufWriter, Write};

pub use entry::{Content, Entry, Hash128, More, Name, Status};
pub use erased::{Erased, Erasure, Thinning};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::snapshot::Snapshot;
use crate::error::{Error, Result};
use crate::format::commit::Totals;
use crate::format::records::INPUT_NUMBERS;
use crate::format::{OUT_OF_RANGE, names};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line<'a> {
    Input(Cow<'a, Entry>),
    Forget(u64),
    Ban(Hash128),
    Erase(Erasure),
}

/// The hashes of the keys that `rm --forever` took out.
#[derive(Clone, Default)]
pub struct Banned(pub HashSet<Hash128>);

impl Banned {
    #[inline]
    pub fn holds(&self, key: &[u8]) -> bool {
        !self.0.is_empty() && self.0.contains(&Hash128::of(key))
    }
}

#[derive(Default)]
pub struct Ledger {
    /// In the order in which they first came; forgotten ones leave a gap.
    entries: Vec<Option<Entry>>,
    places: HashMap<u64, usize>,
    banned: Banned,
    erased: Erased,
    /// The commit that changes are made for.
    commit: u32,
    forgotten: Vec<u64>,
    newly_banned: Vec<Hash128>,
    newly_erased: Vec<Erasure>,
    changed: bool,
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

    pub(super) fn read_files(&mut self, snapshot: &Snapshot) -> Result<()> {
        snapshot.commit.ledger.iter().try_for_each(|&file| {
            let name = names::ledger(file.txn);
            self.apply(&name, &snapshot.files.read_either(&name, file)?)
        })
    }

    /// Takes in the next of its files.
    pub fn apply(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut apply = || -> io::Result<()> {
            let mut lines = BufReader::with_capacity(128 << 10, zstd::Decoder::with_buffer(bytes)?);
            let mut line = String::new();
            while lines.read_line(&mut line)? > 0 {
                match serde_json::from_str(&line)? {
                    Line::Input(entry) if entry.number >= INPUT_NUMBERS => {
                        return Err(io::Error::other(OUT_OF_RANGE));
                    }
                    Line::Input(entry) => self.place(entry.into_owned()),
                    Line::Forget(number) => self.displace(number),
                    Line::Ban(key) => {
                        self.banned.0.insert(key);
                    }
                    Line::Erase(erasure) => {
                        self.erased.add(erasure);
                    }
                }
                line.clear();
            }
            Ok(())
        };
        apply().map_err(|cause| Error::damaged(name, cause))
    }

    fn place(&mut self, entry: Entry) {
        let place = *self.places.entry(entry.number).or_insert(self.entries.len());
        match self.entries.get_mut(place) {
            Some(slot) => *slot = Some(entry),
            None => self.entries.push(Some(entry)),
        }
    }

    fn displace(&mut self, number: u64) {
        if let Some(place) = self.places.remove(&number) {
            self.entries[place] = None;
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().flatten()
    }

    pub fn get(&self, number: u64) -> Option<&Entry> {
        self.entries[*self.places.get(&number)?].as_ref()
    }

    pub fn banned(&self) -> &Banned {
        &self.banned
    }

    pub fn erased(&self) -> &Erased {
        &self.erased
    }

    pub fn totals(&self) -> Totals {
        self.entries().map(|entry| entry.totals).sum()
    }

    pub fn is_changed(&self) -> bool {
        self.changed
    }

    pub fn put(&mut self, entry: Entry) {
        self.changed = true;
        self.place(Entry { commit: self.commit, ..entry });
    }

    pub fn update(&mut self, number: u64, change: impl FnOnce(&mut Entry)) {
        if let Some(mut entry) = self.get(number).cloned() {
            change(&mut entry);
            self.put(entry);
        }
    }

    pub fn forget(&mut self, number: u64) {
        self.changed = true;
        self.forgotten.push(number);
        self.displace(number);
    }

    pub fn ban(&mut self, key: Hash128) {
        if self.banned.0.insert(key) {
            self.changed = true;
            self.newly_banned.push(key);
        }
    }

    pub fn erase(&mut self, erasure: Erasure) {
        if self.erased.add(erasure) {
            self.changed = true;
            self.newly_erased.push(erasure);
        }
    }

    /// A file of the changes since it was read.
    pub(super) fn encode_changes(&self) -> io::Result<Vec<u8>> {
        let entries = self.entries().filter(|entry| entry.commit == self.commit);
        let lines = self.forgotten.iter().map(|&number| Line::Forget(number));
        let lines = lines.chain(self.newly_banned.iter().map(|&key| Line::Ban(key)));
        let lines = lines.chain(self.newly_erased.iter().copied().map(Line::Erase));
        encode(lines.chain(entries.map(|entry| Line::Input(Cow::Borrowed(entry)))))
    }

    /// A file that stands for all others, with no trace of what has been changed since.
    pub(super) fn encode_whole(&self) -> io::Result<Vec<u8>> {
        let erasures = self.erased.bearing_on(self.entries()).map(Line::Erase);
        let keys = self.banned.0.iter().map(|&key| Line::Ban(key)).chain(erasures);
        encode(keys.chain(self.entries().map(|entry| Line::Input(Cow::Borrowed(entry)))))
    }
}

fn encode<'a>(lines: impl Iterator<Item = Line<'a>>) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
    encoder.include_checksum(true)?;
    let mut out = BufWriter::with_capacity(128 << 10, encoder);
    for line in lines {
        serde_json::to_writer(&mut out, &line)?;
        out.write_all(b"\n")?;
    }
    out.into_inner()?.finish()
}
