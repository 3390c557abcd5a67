//! What became of one input, and of all that a command has read.

use serde::{Deserialize, Serialize};

use super::remarks::Remark;
use crate::dense::DenseVec;
use crate::format::commit::Totals;
use crate::format::dead::Dead;
use crate::input::{Fault, Format, Input, Reason};
use crate::ops::identity::{copy_fault, group_hashes, stable_hash};
use crate::store::ledger::{Entry, Hash128, Name, Status};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    /// Nothing goes into the ledger, as when the input's path spells out a removed key.
    #[default]
    None,
    Skipped(Reason),
    New,
    /// It is the file of an entry that was there, which may have gained records.
    Continued,
    /// It becomes a name of the entry with this id.
    Copy {
        of: u64,
        is_reported: bool,
    },
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Orders the inputs of a command.
    pub position: u32,
    /// The input number that was set aside for it.
    pub number: u64,
    /// Its path as the user gave it.
    pub shown: String,
    pub name: Option<Name>,
    pub effect: Effect,
    /// Its new ledger entry. A copy needs one only if the original has no room for another name.
    pub entry: Entry,
    /// The numbers of the stretches that were written, and of those that they take the place of.
    pub written: Vec<u64>,
    pub superseded: Vec<u64>,
    /// The other entries that were last seen at its path.
    pub displaced: Vec<u64>,
    /// The entry that it corrects. That one is kept if its file turns up under another name.
    pub replaces: Option<u64>,
    pub format: Option<Format>,
    /// The hash of its first row, if that was taken for a header though it could as well be a record.
    pub assumed_header: Option<u64>,
    pub totals: Totals,
    pub bad_records: u64,
    pub banned_records: u64,
    pub is_salvaged: bool,
    /// Whether some of it stays as it was packed under other reading options.
    pub is_outdated: bool,
    pub remarks: Vec<Remark>,
}

impl Outcome {
    /// Whether this outcome is for `input` with its present size and time.
    pub fn is_of(&self, input: &Input) -> bool {
        let is_same = |name: &Name| Some(&name.path) == input.path.as_ref() && name.stamp == input.stamp;
        self.name.as_ref().is_some_and(is_same)
            && self.entry.more().key == input.key.as_deref().map(Hash128::of)
    }

    /// Whether the input was skipped for a cause that may pass while the file stays as it is.
    pub fn is_transient(&self) -> bool {
        matches!(self.effect, Effect::Skipped(Reason::Unreadable | Reason::Changed))
    }

    /// Hashes to group outcomes by. Two outcomes of the same file share at least one.
    fn group_hashes(&self) -> impl Iterator<Item = u64> {
        let is_packed = matches!(self.effect, Effect::New | Effect::Continued);
        let read = self.name.as_ref().zip(self.entry.packed_content()).filter(|_| is_packed);
        let by_entry = (self.effect == Effect::Continued).then(|| stable_hash(self.entry.id));
        read.into_iter().flat_map(|(name, content)| group_hashes(name, content)).chain(by_entry)
    }

    /// Records that the input is a copy of `original`, so that its records are not stored again.
    pub(super) fn become_copy(&mut self, original: &Entry, is_reported: bool) {
        let is_partial = self.entry.content_end() != original.content_end();
        let content = self.entry.content.take();
        self.leave_out(&copy_fault(original, is_partial));
        self.remarks.retain(|_| is_reported);
        self.name
            .iter_mut()
            .for_each(|name| (name.is_duplicate, name.is_partial) = (is_reported, is_partial));
        (self.effect, self.entry.content) = (Effect::Copy { of: original.id, is_reported }, content);
    }

    /// Records that the input is skipped.
    pub(super) fn leave_out(&mut self, fault: &Fault) {
        let Entry { id, origin, format, options, more, .. } = std::mem::take(&mut self.entry);
        let (names, status) = (Vec::from_iter(self.name.clone()), Status::Skipped);
        let mut entry = Entry { id, origin, names, status, format, options, ..Entry::default() };
        let own = entry.more_mut();
        (own.reason, own.detail) = (Some(fault.reason), Some(fault.detail.clone()));
        own.key = more.and_then(|more| more.key);
        *self = Self {
            position: self.position,
            number: self.number,
            remarks: vec![Remark::of_fault("skipped", &self.shown, fault)],
            shown: std::mem::take(&mut self.shown),
            name: self.name.take(),
            effect: Effect::Skipped(fault.reason),
            entry,
            displaced: std::mem::take(&mut self.displaced),
            ..Self::default()
        };
    }
}

/// The outcomes of some inputs.
#[derive(Default, Serialize, Deserialize)]
pub struct Outcomes {
    pub outcomes: DenseVec<Outcome>,
    /// The position of each outcome.
    pub positions: Vec<u32>,
    /// Each outcome's grouping hashes, with its index.
    #[serde(rename = "traits")]
    pub(super) group_hashes: Vec<(u32, u32)>,
    /// Records that were written before their input proved bad, or a copy.
    pub dead: Dead,
    /// The outcomes that `remove_overlaps` has changed, and a map from their old indexes to their places here.
    #[serde(skip)]
    pub(super) revised: DenseVec<Outcome>,
    #[serde(skip)]
    pub(super) revised_at: foldhash::HashMap<u32, u32>,
}

impl Outcomes {
    pub fn push(&mut self, outcome: &Outcome) {
        let index = self.positions.len() as u32;
        self.group_hashes.extend(outcome.group_hashes().map(|shared| (shared as u32, index)));
        self.positions.push(outcome.position);
        self.outcomes.push(outcome);
    }

    pub fn add(&mut self, other: Self) {
        let before = self.positions.len() as u32;
        self.group_hashes.extend(other.group_hashes.into_iter().map(|(hash, index)| (hash, before + index)));
        self.positions.extend(other.positions);
        self.outcomes.append(other.outcomes);
        self.dead.add(&other.dead);
    }

    pub fn in_order(&self) -> impl Iterator<Item = Outcome> {
        self.at(self.order())
    }

    /// The indexes of the outcomes, in input order.
    pub fn order(&self) -> Vec<u32> {
        let mut order = Vec::from_iter(0..self.positions.len() as u32);
        order.sort_by_key(|&index| self.positions[index as usize]);
        order
    }

    pub fn at(&self, indexes: impl IntoIterator<Item = u32>) -> impl Iterator<Item = Outcome> {
        let (mut outcomes, mut revised) = (self.outcomes.cursor(), self.revised.cursor());
        indexes.into_iter().map(move |index| match self.revised_at.get(&index) {
            Some(&at) => revised.get(at as usize),
            None => outcomes.get(index as usize),
        })
    }
}
