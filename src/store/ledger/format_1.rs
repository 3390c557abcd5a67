//! Reading the ledger of a format 1 store, in which each version of a file had an entry of its own.

use std::io::{self, BufRead, BufReader};

use foldhash::HashMap;
use serde::Deserialize;

use super::entry::{Content, Entry, More, Name};
use super::erased::{Erasure, Tombstone};
use super::stretch::{Status, Stretch};
use crate::dense::DenseVec;
use crate::format::commit::Totals;
use crate::format::document;
use crate::format::hash::Hash128;
use crate::input::{BadRecord, Digest, Reason, Stamp};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    Input(Box<OldEntry>),
    Forget(u64),
    Ban(Hash128),
    Erase(Erasure),
}

#[derive(Deserialize)]
struct OldEntry {
    number: u64,
    commit: u32,
    name: Option<OldName>,
    status: Status,
    format: Option<String>,
    #[serde(default)]
    options: String,
    content: Option<Digest>,
    text: bool,
    read: u64,
    totals: Totals,
    more: Option<OldMore>,
}

#[derive(Deserialize)]
struct OldName {
    path: String,
    stamp: Option<Stamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldMore {
    reason: Option<Reason>,
    detail: Option<String>,
    bad_records: u64,
    rejected: Vec<BadRecord>,
    header: Option<String>,
    copies: Vec<OldName>,
    /// Shared by the versions of one file.
    family: Option<u64>,
    #[serde(rename = "thinnings")]
    tombstones: Vec<Tombstone>,
    key: Option<Hash128>,
    origin: Option<(u64, u64)>,
}

/// What the files of such a ledger say, once they have all been taken in.
#[derive(Default)]
pub struct OldLedger {
    /// Each with its family, in the order read.
    lines: DenseVec<(Entry, Option<u64>)>,
    /// By input number, where its first line and its last are.
    places: HashMap<u64, (u32, u32)>,
    pub banned: Vec<Hash128>,
    pub erased: Vec<Erasure>,
}

impl OldLedger {
    pub fn apply(&mut self, bytes: &[u8], store_id: u64) -> io::Result<()> {
        for line in BufReader::with_capacity(128 << 10, zstd::Decoder::with_buffer(bytes)?).lines() {
            match serde_json::from_str(&line?)? {
                Line::Input(old) => {
                    let place = self.lines.len() as u32;
                    self.places.entry(old.number).or_insert((place, place)).1 = place;
                    self.lines.push(&convert(*old, store_id));
                }
                Line::Forget(number) => drop(self.places.remove(&number)),
                Line::Ban(key) => self.banned.push(key),
                Line::Erase(erasure) => self.erased.push(erasure),
            }
        }
        Ok(())
    }

    /// Hands over the entries. One that has taken the place of another has that as its earlier stretches,
    /// and comes with the same id.
    pub fn entries(&self, mut take: impl FnMut(Entry)) {
        let mut places = Vec::from_iter(self.places.values().copied());
        places.sort_unstable();
        let (mut lines, mut replaced) = (self.lines.cursor(), HashMap::<u64, Entry>::default());
        for (_, last) in places {
            let (mut entry, family) = lines.get(last as usize);
            if let Some(earlier) = family.and_then(|family| replaced.remove(&family)) {
                let ends =
                    earlier.more().earlier.iter().copied().chain(earlier.content.as_ref().map(|old| old.end));
                ends.for_each(|end| entry.remember(end));
                entry.stretches.iter_mut().for_each(|stretch| stretch.version = earlier.next_version());
                entry.stretches.splice(..0, earlier.stretches);
                (entry.id, entry.origin) = (earlier.id, earlier.origin);
                entry.tidy();
            }
            if let Some(family) = family.filter(|_| entry.status == Status::Replaced) {
                replaced.insert(family, entry.clone());
            }
            take(entry);
        }
    }
}

fn convert(old: OldEntry, store_id: u64) -> (Entry, Option<u64>) {
    let OldMore { reason, detail, bad_records, rejected, header, copies, family, tombstones, key, origin } =
        old.more.unwrap_or_default();
    let stretch = Stretch {
        number: old.number,
        end: old.content.unwrap_or_default().hash.short(),
        status: old.status,
        // Its lines were not counted, so growth has it read again as a whole, once.
        is_open: true,
        modified: old.name.as_ref().and_then(|name| Some(name.stamp?.modified)),
        options: old.options.clone(),
        read: old.read,
        totals: old.totals,
        tombstones,
        ..Stretch::default()
    };
    let more = More { reason, detail, bad_records, rejected, header, key, ..More::default() };
    let names = old.name.into_iter().chain(copies);
    // Copies of a store share its id and its numbers.
    let origin = document::to_json(&(origin.unwrap_or((store_id, old.number)), old.content));
    let entry = Entry {
        id: old.number,
        origin: Hash128::of(&origin).short(),
        commit: old.commit,
        names: names.map(|OldName { path, stamp }| Name { path, stamp, ..Name::default() }).collect(),
        status: old.status,
        format: old.format,
        options: old.options,
        content: old.content.map(|end| Content {
            end,
            is_text: old.text,
            records: old.read,
            ..Content::default()
        }),
        archived: Default::default(),
        stretches: Vec::from_iter((old.status != Status::Skipped).then_some(stretch)),
        more: (more != More::default()).then(|| Box::new(more)),
    };
    (entry, family)
}
