//! What the ledger knows of one input. `docs/format.md` gives the order of the fields, which is binding.

use serde::{Deserialize, Serialize};

use super::stretch::{Status, Stretch};
use crate::format::commit::Totals;
use crate::format::hash::Hash128;
use crate::input::{BadRecord, Digest, FIRST_MARK, Reason, Stamp};

/// An input with so many bytes of records is not the start of another by chance.
pub const LONG: u64 = 128;

/// One file, under all the names that it has had and at all the lengths that it has been read at.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: u64,
    /// Drawn when it was first packed, and the same in every store that it is merged into.
    pub origin: u64,
    /// The last commit that changed this entry.
    pub commit: u32,
    /// The first is the one that is shown. A pipe may have none, nor has a path that `rm` has erased.
    pub names: Vec<Name>,
    pub status: Status,
    /// As `--from` spells it.
    pub format: Option<String>,
    /// The reading options of the last command that dealt with it.
    pub options: String,
    pub content: Option<Content>,
    /// How many of its stretches are in the ledger's archive, and their records.
    pub archived: (u32, Totals),
    /// The stretches after those, in the order of their lines.
    pub stretches: Vec<Stretch>,
    /// Apart, since most entries have none of it.
    pub more: Option<Box<More>>,
}

/// A path at which an input was seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Name {
    pub path: String,
    pub stamp: Option<Stamp>,
    /// Stands for the file's device, inode and time of birth.
    pub file: Option<u64>,
    /// It was reported as a duplicate.
    pub is_duplicate: bool,
    /// It holds only the start of the content.
    pub is_partial: bool,
    /// Another file has taken the path since.
    pub is_gone: bool,
}

/// What tells an input's decompressed bytes from others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub end: Digest,
    /// The hashes of the first 64 bytes, the first 128, and so on. Format 1 kept none.
    pub marks: Vec<u32>,
    /// Only text can grow.
    pub is_text: bool,
    /// How many bytes of headers and comments come before the first record.
    pub preamble: u64,
    /// How many records it has given, whatever has become of them.
    pub records: u64,
    /// The hashes of a few of them, by which an edited version is known.
    pub samples: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct More {
    /// Why it was left out, in whole or in part.
    pub reason: Option<Reason>,
    pub detail: Option<String>,
    pub bad_records: u64,
    pub rejected: Vec<BadRecord>,
    pub header: Option<String>,
    /// Where the path is the key, the key's hash, so that `rm` can erase the path.
    pub key: Option<Hash128>,
    /// The ends of some shorter or replaced versions, by which a copy of one is known.
    pub earlier: Vec<Digest>,
    /// Whether some of its stretches were read with other options than `options`.
    pub has_other_options: bool,
}

static NOTHING_MORE: More = More {
    reason: None,
    detail: None,
    bad_records: 0,
    rejected: Vec::new(),
    header: None,
    key: None,
    earlier: Vec::new(),
    has_other_options: false,
};

impl Content {
    pub fn is_long(&self) -> bool {
        self.records > 0 && self.end.length.saturating_sub(self.preamble) >= LONG
    }

    /// How many marks another input must share with it before that is no chance.
    pub fn telling_marks(&self) -> Option<usize> {
        let is_telling = |at: &usize| FIRST_MARK << at >= self.preamble.saturating_add(LONG);
        (0..self.marks.len().min(56)).find(is_telling).map(|at| at + 1)
    }

    pub fn lacks_marks(&self) -> bool {
        self.marks.is_empty() && self.end.length >= FIRST_MARK
    }
}

impl Entry {
    pub fn more(&self) -> &More {
        self.more.as_deref().unwrap_or(&NOTHING_MORE)
    }

    pub fn more_mut(&mut self) -> &mut More {
        self.more.get_or_insert_default()
    }

    pub fn path(&self) -> Option<&str> {
        self.names.first().map(|name| name.path.as_str())
    }

    /// Its path for a message. A pipe with no name, and an erased path, show as `-`.
    pub fn shown_path(&self) -> String {
        crate::text::printable(self.path().unwrap_or("-"))
    }

    /// The length and the hash of its whole content.
    pub fn content_end(&self) -> Option<Digest> {
        self.content.as_ref().map(|content| content.end)
    }

    /// The names that no other file is known to have taken.
    pub fn present_names(&self) -> impl Iterator<Item = &Name> {
        self.names.iter().filter(|name| !name.is_gone)
    }

    /// The paths that were left out as copies of it.
    pub fn duplicate_names(&self) -> impl Iterator<Item = &Name> {
        self.present_names().filter(|name| name.is_duplicate && self.status != Status::Skipped)
    }

    /// Its content, if it has given records that are in the store, or that `rm` has taken out.
    pub fn packed_content(&self) -> Option<&Content> {
        let counts = self.status.is_live() || self.status == Status::Removed;
        self.content.as_ref().filter(|content| content.records > 0 && counts)
    }

    /// Of its records in the store.
    pub fn totals(&self) -> Totals {
        self.stretches.iter().map(|stretch| stretch.totals).chain([self.archived.1]).sum()
    }

    /// The stretches since its last correction.
    pub fn current_stretches(&self) -> &[Stretch] {
        &self.stretches[self.first_current()..]
    }

    /// The index of the first of [`Self::current_stretches`].
    pub fn first_current(&self) -> usize {
        self.stretches.iter().rposition(|stretch| stretch.status == Status::Replaced).map_or(0, |at| at + 1)
    }

    /// The reading options that its last records were packed with.
    pub fn packed_options(&self) -> &String {
        self.stretches.last().map_or(&self.options, |last| &last.options)
    }

    /// Makes way for a correction. It must have all its stretches at hand.
    pub fn replace_stretches(&mut self) {
        self.stretches.iter_mut().for_each(|stretch| stretch.retire(Status::Replaced));
        self.stretches.dedup_by(|next, last| last.absorb(next));
    }

    /// The version that the next read of it makes.
    pub fn next_version(&self) -> u32 {
        self.stretches.last().map_or(0, |last| last.version.saturating_add(1))
    }

    /// Notes that a copy may yet turn up with just these bytes.
    pub fn remember(&mut self, end: Digest) {
        const MOST: usize = 16;
        let earlier = &mut self.more_mut().earlier;
        if !earlier.contains(&end) {
            // The first ones stay, since they may be too short to have a mark.
            if earlier.len() >= MOST {
                earlier.remove(MOST / 2);
            }
            earlier.push(end);
        }
    }

    /// Notes that this path now holds another file. The last name stays, for the user to know the input by.
    pub fn lose_name(&mut self, path: &str) {
        if self.names.iter().all(|name| name.path == path) {
            self.names.iter_mut().for_each(|name| name.is_gone = true);
        } else {
            self.names.retain(|name| name.path != path);
            self.names[0].is_duplicate = false;
        }
    }

    pub fn add_name(&mut self, name: Name) {
        self.names.retain(|old| !old.is_gone || name.is_duplicate);
        match self.names.iter_mut().find(|old| old.path == name.path) {
            Some(old) => *old = name,
            None => self.names.push(name),
        }
    }

    /// For an entry that has all its stretches at hand: joins neighbours that are out of the store, and
    /// works out the status of the whole.
    pub fn tidy(&mut self) {
        self.stretches.dedup_by(|next, last| last.absorb(next));
        let has = |status| self.current_stretches().iter().any(|stretch| stretch.status == status);
        let holds_records = self.current_stretches().iter().any(|one| one.status.is_live() && one.read > 0);
        self.status = match [Status::Damaged, Status::Salvaged].into_iter().find(|&status| has(status)) {
            _ if self.stretches.is_empty() => self.status,
            Some(status) => status,
            None if has(Status::Removed) && !holds_records => Status::Removed,
            None if has(Status::Packed) => Status::Packed,
            None => Status::Replaced,
        };
    }

    /// Forgets the header, and the cause of a wrong format, which may quote a record. Says whether it has.
    pub fn erase_quotes(&mut self, is_doomed: impl Fn(&str) -> bool) -> bool {
        let Some(more) = &mut self.more else { return false };
        let may_quote = more.reason == Some(Reason::WrongFormat);
        more.header.take_if(|text| is_doomed(text)).is_some()
            | more.detail.take_if(|text| may_quote && is_doomed(text)).is_some()
    }

    /// Forgets all that may spell out a key. The content's hash stays, so the file is still known.
    pub fn erase_names(&mut self) {
        self.names.clear();
        self.more = self.more.take().map(|more| Box::new(More { reason: more.reason, ..More::default() }));
    }
}
