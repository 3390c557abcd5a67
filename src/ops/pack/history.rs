//! Packing again: what the ledger makes of an input. `docs/packing-again.md` has the table.

use std::cmp::Reverse;
use std::sync::OnceLock;

use super::lineage::{earlier_paths, split};
use super::lookups::{Group, Lookups, group};
use super::options::{OnChange, Rules};
use super::outcome::Verdict;
use crate::input::{Digest, Input, Reader, Reading, Reason};
use crate::store::ledger::{Content, Entry, Hash128, Ledger, Status};

/// Of the inputs with one name in other folders, so many of the latest are tried as the start of a new one.
pub const NAMESAKES_TRIED: usize = 64;

pub struct History<'a> {
    pub ledger: &'a Ledger,
    rules: &'a Rules,
    options: String,
    by_path: Group<'a, &'a str>,
    /// A night on which nothing has changed never needs these.
    lookups: OnceLock<Lookups<'a>>,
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
        self.lookups.get_or_init(|| Lookups::new(self.ledger, &self.options))
    }

    pub fn at(&self, input: &Input) -> &[&'a Entry] {
        input.path.as_deref().and_then(|path| self.by_path.get(path)).map_or(&[], Vec::as_slice)
    }

    fn may_return(&self) -> bool {
        self.rules.on_change.is_some_and(|action| action != OnChange::Skip)
    }

    fn appends(&self) -> bool {
        self.rules.on_change == Some(OnChange::Append)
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

    /// Whether an input may well be passed over or lack erased records, so that it is better hashed
    /// before it is packed.
    pub fn is_familiar(&self, input: &Input, ancestors: &[&Entry]) -> bool {
        input.stamp.is_some_and(|stamp| {
            self.holders(input).next().is_some()
                || self.lookups().times.contains(&stamp.modified)
                || self.lookups().awaits_thinned_input
                || ancestors.iter().any(|entry| entry.is_thinned())
        })
    }

    /// The earlier input that `entry` takes the place of, if it may start with the same records.
    pub fn predecessor(&self, verdict: &Verdict, entry: &Entry) -> Option<&'a Entry> {
        match *verdict {
            Verdict::Grown(old) => self.ledger.get(old),
            Verdict::Replaces(old) => self
                .ledger
                .get(old)
                .filter(|old| old.status == Status::Salvaged || old.content == entry.content),
            _ => None,
        }
    }

    /// The best guess at it for an input that cannot be hashed first.
    pub fn likely_predecessor(&self, input: &Input) -> Option<&'a Entry> {
        self.holders(input).next_back()
    }

    /// The text inputs that this one may have grown from: those in its folder, and those with its
    /// name, now or before rotation, in another.
    pub fn ancestors(&self, input: &Input) -> Vec<&'a Entry> {
        let namesakes = self
            .earlier_paths(input)
            .chain(input.path.clone())
            .filter_map(|path| self.lookups().by_name.get(split(&path).1));
        let namesakes = namesakes.flat_map(|entries| entries.iter().rev().take(NAMESAKES_TRIED));
        let all = self.at(input).iter().chain(namesakes).copied().filter(|entry| self.can_grow(entry));
        self.before_rotation(input).chain(all).collect()
    }

    /// The text inputs whose path is, or was, one that this input had before it was rotated.
    fn before_rotation(&self, input: &Input) -> impl Iterator<Item = &'a Entry> {
        let at = |path: String| {
            [self.by_path.get(path.as_str()), self.lookups().by_former_path.get(path.as_str())]
        };
        self.earlier_paths(input)
            .flat_map(at)
            .flatten()
            .flatten()
            .copied()
            .filter(|entry| self.can_grow(entry))
    }

    fn earlier_paths(&self, input: &Input) -> impl Iterator<Item = String> {
        input.path.iter().filter(|_| !self.by_path.is_empty()).flat_map(|path| earlier_paths(path))
    }

    fn can_grow(&self, entry: &Entry) -> bool {
        entry.text && entry.options == self.options && entry.status != Status::Salvaged && self.counts(entry)
    }

    /// For an input that was read to its end or, if it has a fault, as far as `records` could be salvaged.
    pub fn judge(
        &self,
        input: &Input,
        reading: &Reading,
        content: Content,
        records: u64,
        reader: &mut Reader,
    ) -> Verdict {
        if input.path.is_none() {
            return Verdict::New;
        }
        if let Some(verdict) = self.by_content(input, reading, content, reader) {
            return verdict;
        }
        let grown_from = self.grown_from(input, reading, reader);
        let holder = grown_from.or_else(|| self.holders(input).next_back());
        if let Some(old) = holder {
            if old.status == Status::Removed {
                let detail = "an input with this name was removed; pack it with --on-change append";
                return Verdict::skipped(Reason::Changed, detail.into());
            }
            if grown_from.is_some() {
                return Verdict::Grown(old.number);
            }
            let is_no_worse = reading.fault.is_none() || records >= old.totals.records;
            if old.status == Status::Salvaged && is_no_worse {
                return Verdict::Replaces(old.number);
            }
        }
        if let Some(fault) = &reading.fault {
            let is_taken = holder.is_some() && !self.appends();
            if is_taken || self.before_rotation(input).next().is_some() {
                let why = "it was not salvaged, since the store may hold these records already";
                return Verdict::skipped(fault.reason, format!("{}; {why}", fault.detail));
            }
        }
        holder.map_or(Verdict::New, |old| self.on_change(old))
    }

    /// The longest packed input that this one starts with, and that is not still at a path of its own.
    fn grown_from(&self, input: &Input, reading: &Reading, reader: &mut Reader) -> Option<&'a Entry> {
        let is_here = |entry: &Entry| entry.path() == input.path.as_deref();
        let mut starts = self.ancestors(input);
        starts.retain(|entry| {
            reading.is_text && entry.content.is_some_and(|old| reading.prefixes.contains(&old.into()))
        });
        starts.sort_by_key(|entry| {
            Reverse((entry.content.map(|content| content.length), entry.status.is_live(), is_here(entry)))
        });
        starts.into_iter().find(|entry| match (entry.path(), entry.content) {
            (Some(old), Some(content)) if !is_here(entry) => !reader.starts_with(old, Digest::from(content)),
            _ => true,
        })
    }

    /// For an input at the path of `old` that has nothing else in common with it.
    fn on_change(&self, old: &Entry) -> Verdict {
        match self.rules.on_change {
            Some(OnChange::Append) => Verdict::New,
            Some(OnChange::Replace) => Verdict::Replaces(old.number),
            Some(OnChange::Skip) | None => {
                let what = if old.options == self.options { "content" } else { "reading options" };
                let detail = format!(
                    "it was packed before with other {what}; use --on-change append if this is new data, \
                     or --on-change replace if it is a correction"
                );
                Verdict::skipped(Reason::Changed, detail)
            }
        }
    }

    /// The verdict on an input whose very content is on record.
    fn by_content(
        &self,
        input: &Input,
        reading: &Reading,
        content: Content,
        reader: &mut Reader,
    ) -> Option<Verdict> {
        let here = self
            .holders(input)
            .rfind(|entry| entry.content == Some(content) && entry.options == self.options);
        let is_vacant = self.holders(input).next().is_none();
        // What has grown is still in the store, but a correction may take a file back to it.
        let is_stored = |entry: &Entry| {
            self.counts(entry)
                || (entry.more().outgrown && (self.appends() || entry.path() != input.path.as_deref()))
        };
        let same_time = || self.lookups().by_time.get(&(content, reading.stamp?.modified)).copied();
        let known = here.or_else(|| {
            same_time().filter(|entry| is_stored(entry) || (entry.status == Status::Replaced && is_vacant))
        });
        let old = known
            .or_else(|| self.lookups().by_content.get(&content).copied().filter(|entry| is_stored(entry)))?;
        let is_incomplete =
            old.status == Status::Damaged || (old.status == Status::Salvaged && reading.fault.is_none());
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
                Some(Verdict::skipped(
                    Reason::Duplicate,
                    format!("it has the same content as {name}; pack it anyway with --allow-duplicates"),
                ))
            }
        }
    }
}
