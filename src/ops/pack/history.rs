//! Packing again: what the ledger makes of an input. `docs/packing-again.md` has the table.

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::options::{OnChange, Rules};
use crate::input::{Digest, Fault, Input, Reader, Reading, Reason};
use crate::store::ledger::{Content, Entry, Hash128, Ledger, Status};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    New,
    /// It holds all of this earlier input, and more.
    Grown(u64),
    Replaces(u64),
    /// Its content is on record under this path or with this time.
    Known,
    /// Its content was removed, and stays out.
    Removed,
    Skipped(Box<Fault>),
}

impl Verdict {
    pub fn keeps_records(&self) -> bool {
        matches!(self, Self::New | Self::Grown(_) | Self::Replaces(_))
    }
}

fn skipped(reason: Reason, detail: String) -> Verdict {
    Verdict::Skipped(Box::new(Fault { reason, detail, excerpt: None }))
}

/// The paths that a rotated log may have had: its own, less `.1`, `-20270101.gz` or the like.
pub fn stems(path: &str) -> impl Iterator<Item = &str> {
    let name_start = path.rfind('/').map_or(0, |slash| slash + 1);
    path.match_indices(['.', '-', '_']).filter(move |&(at, _)| at > name_start).map(|(at, _)| &path[..at])
}

type Group<'a, K> = HashMap<K, Vec<&'a Entry>>;

fn group<'a, K: std::hash::Hash + Eq>(pairs: impl Iterator<Item = (K, &'a Entry)>) -> Group<'a, K> {
    let mut groups = Group::default();
    pairs.for_each(|(key, entry)| groups.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(entry));
    groups
}

pub struct History<'a> {
    ledger: &'a Ledger,
    rules: &'a Rules,
    options: String,
    by_path: Group<'a, &'a str>,
    /// A night on which nothing has changed never needs these.
    lookups: OnceLock<Lookups<'a>>,
}

/// Of the entries with this pack's reading options.
struct Lookups<'a> {
    /// The first entry of each content that has records, or else had them removed.
    by_content: HashMap<Content, &'a Entry>,
    by_time: HashMap<(Content, i64), &'a Entry>,
    times: HashSet<i64>,
    by_former_path: Group<'a, &'a str>,
}

impl<'a> History<'a> {
    pub fn new(ledger: &'a Ledger, rules: &'a Rules, options: String) -> Self {
        let by_path = group(
            ledger.entries().flat_map(|entry| entry.names().map(move |name| (name.path.as_str(), entry))),
        );
        Self { ledger, rules, options, by_path, lookups: OnceLock::new() }
    }

    pub fn options(&self) -> &str {
        &self.options
    }

    fn lookups(&self) -> &Lookups<'a> {
        self.lookups.get_or_init(|| {
            let mut entries: Vec<&Entry> = self
                .ledger
                .entries()
                .filter(|entry| entry.options == self.options && entry.status != Status::Skipped)
                .collect();
            // Later ones win in a map, so the most telling come last.
            entries.sort_by_key(|entry| {
                (entry.status.is_live(), entry.status != Status::Replaced, entry.status != Status::Damaged)
            });
            let times =
                |entry: &'a Entry| entry.names().filter_map(|name| name.stamp).map(|stamp| stamp.modified);
            let with_records =
                entries.iter().filter(|entry| entry.totals.records > 0 || entry.status == Status::Removed);
            Lookups {
                by_content: with_records.filter_map(|&entry| Some((entry.content?, entry))).collect(),
                by_time: entries
                    .iter()
                    .flat_map(|&entry| {
                        times(entry).filter_map(move |time| Some(((entry.content?, time), entry)))
                    })
                    .collect(),
                times: entries.iter().flat_map(|&entry| times(entry)).collect(),
                by_former_path: group(
                    entries.iter().flat_map(|&entry| {
                        entry.more().former.iter().map(move |path| (path.as_str(), entry))
                    }),
                ),
            }
        })
    }

    pub fn at(&self, input: &Input) -> &[&'a Entry] {
        input.path.as_deref().and_then(|path| self.by_path.get(path)).map_or(&[], Vec::as_slice)
    }

    fn may_return(&self) -> bool {
        self.rules.on_change.is_some_and(|action| action != OnChange::Skip)
    }

    /// The entries that stand in the way of new content at this path, oldest first.
    fn holders(&self, input: &Input) -> impl DoubleEndedIterator<Item = &'a Entry> {
        self.at(input).iter().copied().filter(|entry| self.counts(entry))
    }

    fn counts(&self, entry: &Entry) -> bool {
        entry.status.is_live() || (entry.status == Status::Removed && !self.may_return())
    }

    /// The entry that makes it needless to read an input.
    pub fn unchanged(&self, input: &Input) -> Option<&'a Entry> {
        let (stamp, key) = (input.stamp?, input.key.as_deref().map(Hash128::of));
        let same_file = |entry: &&Entry| {
            let mut names = entry.names();
            entry.options == self.options
                && entry.more().key == key
                && names.any(|name| Some(&name.path) == input.path.as_ref() && name.stamp == Some(stamp))
        };
        let settled = |entry: &&Entry| match (entry.status, entry.more().reason) {
            (Status::Packed | Status::Salvaged, _)
            | (Status::Skipped, Some(Reason::Empty | Reason::WrongFormat)) => true,
            (Status::Skipped, Some(Reason::Corrupt)) => !self.rules.salvage,
            (Status::Removed, _) => !self.may_return(),
            (Status::Replaced, _) => {
                self.at(input).iter().all(|other| matches!(other.status, Status::Replaced | Status::Skipped))
            }
            (Status::Skipped | Status::Damaged, _) => false,
        };
        self.at(input).iter().copied().filter(same_file).find(settled)
    }

    /// Whether an input may well be passed over, so that it is better hashed before it is packed.
    pub fn is_familiar(&self, input: &Input) -> bool {
        input.stamp.is_some_and(|stamp| {
            self.holders(input).next().is_some() || self.lookups().times.contains(&stamp.modified)
        })
    }

    /// The text inputs that this one may have grown from: those at its path, and those whose path
    /// is or was its own less a suffix.
    pub fn ancestors(&self, input: &Input) -> Vec<&'a Entry> {
        let Some(path) = input.path.as_deref().filter(|_| !self.by_path.is_empty()) else {
            return Vec::new();
        };
        let renamed = stems(path)
            .flat_map(|stem| [self.by_path.get(stem), self.lookups().by_former_path.get(stem)])
            .flatten()
            .flatten();
        let can_grow = |entry: &&Entry| {
            entry.text
                && entry.options == self.options
                && entry.status != Status::Salvaged
                && self.counts(entry)
        };
        self.at(input).iter().chain(renamed).copied().filter(can_grow).collect()
    }

    /// For an input that was read to its end, or with `salvaged` records, as far as it could be.
    pub fn judge(
        &self,
        input: &Input,
        reading: &Reading,
        content: Content,
        salvaged: Option<u64>,
        reader: &mut Reader,
    ) -> Verdict {
        if input.path.is_none() {
            return Verdict::New;
        }
        if let Some(verdict) = self.by_content(input, reading, content, salvaged.is_some(), reader) {
            return verdict;
        }
        let ancestors = self.ancestors(input);
        let mut starts: Vec<&Entry> = ancestors
            .iter()
            .copied()
            .filter(|entry| {
                reading.is_text && entry.content.is_some_and(|old| reading.prefixes.contains(&old.into()))
            })
            .collect();
        starts.sort_by_key(|entry| std::cmp::Reverse(entry.content.map(|content| content.length)));
        let was_moved = |entry: &&Entry| match (entry.path(), entry.content) {
            (Some(old), Some(content)) if Some(old) != input.path.as_deref() => {
                !reader.starts_with(old, Digest::from(content))
            }
            _ => true,
        };
        let grown = starts.into_iter().find(was_moved);
        let holder = grown.or_else(|| self.holders(input).next_back());
        let appending = self.rules.on_change == Some(OnChange::Append);
        let unsalvageable = || {
            reading.fault.clone().map(|fault| {
                skipped(
                    fault.reason,
                    format!(
                        "{}; it was not salvaged, since the store may hold these records already",
                        fault.detail
                    ),
                )
            })
        };
        match (holder, salvaged) {
            (Some(old), _) if old.status == Status::Removed => skipped(
                Reason::Changed,
                "an input with this name was removed; pack it with --on-change append".into(),
            ),
            (Some(old), _) if grown.is_some() => Verdict::Grown(old.number),
            (Some(old), _)
                if old.status == Status::Salvaged
                    && salvaged.is_none_or(|records| records >= old.totals.records) =>
            {
                Verdict::Replaces(old.number)
            }
            _ if appending => Verdict::New,
            (_, Some(_)) if holder.is_some() || !ancestors.is_empty() => {
                unsalvageable().unwrap_or(Verdict::New)
            }
            (None, _) => Verdict::New,
            (Some(old), _) if self.rules.on_change == Some(OnChange::Replace) => {
                Verdict::Replaces(old.number)
            }
            (Some(old), _) => {
                let what = if old.options == self.options {
                    "with other content"
                } else {
                    "with other reading options"
                };
                skipped(
                    Reason::Changed,
                    format!(
                        "it was packed before {what}; use --on-change append if this is new data, or --on-change replace if it is a correction"
                    ),
                )
            }
        }
    }

    fn by_content(
        &self,
        input: &Input,
        reading: &Reading,
        content: Content,
        salvaging: bool,
        reader: &mut Reader,
    ) -> Option<Verdict> {
        let here = self
            .holders(input)
            .rfind(|entry| entry.content == Some(content) && entry.options == self.options);
        let is_vacant = self.holders(input).next().is_none();
        let same_time = || self.lookups().by_time.get(&(content, reading.stamp?.modified)).copied();
        let known = here.or_else(|| {
            same_time().filter(|entry| self.counts(entry) || (entry.status == Status::Replaced && is_vacant))
        });
        let old = known.or_else(|| {
            self.lookups().by_content.get(&content).copied().filter(|entry| self.counts(entry))
        })?;
        let is_incomplete = old.status == Status::Damaged || (old.status == Status::Salvaged && !salvaging);
        let mut has_left = || {
            old.name
                .as_ref()
                .is_none_or(|name| name.stamp.is_none() || reader.stamp_of(&name.path) != name.stamp)
        };
        match old.status {
            _ if is_incomplete && (here.is_some() || has_left()) => Some(Verdict::Replaces(old.number)),
            Status::Removed => Some(Verdict::Removed),
            _ if known.is_some() => Some(Verdict::Known),
            _ if self.rules.allow_duplicates => None,
            _ => {
                let name = crate::text::printable(old.path().unwrap_or("stdin"));
                Some(skipped(
                    Reason::Duplicate,
                    format!("it has the same content as {name}; pack it anyway with --allow-duplicates"),
                ))
            }
        }
    }
}
