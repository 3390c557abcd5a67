//! Records that lie in data files and yet are not in the store.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use super::hash::Hash128;
use crate::record::Record;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dead {
    /// Input numbers, as ascending ranges that leave out their end and do not touch.
    inputs: Vec<(u64, u64)>,
    /// Chunked values that are not whole, by input and serial.
    values: BTreeSet<(u64, u64)>,
    /// What each `rm` of keys has yet to reclaim.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    keys: Vec<DeadKeys>,
}

/// The records of some keys in some inputs. Later inputs may bring the keys back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct DeadKeys {
    inputs: Vec<(u64, u64)>,
    hashes: BTreeSet<Hash128>,
}

impl Dead {
    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.values.is_empty() && self.keys.is_empty()
    }

    pub fn is_valid(&self) -> bool {
        self.inputs.iter().flat_map(|&(start, end)| [start, end]).is_sorted_by(|one, next| one < next)
    }

    #[inline]
    pub fn holds(&self, record: &Record<'_>) -> bool {
        self.holds_input(record.input)
            || record.chunk.is_some_and(|chunk| self.values.contains(&(record.input, chunk.serial)))
            || (!self.keys.is_empty() && self.holds_by_key(record))
    }

    #[cold]
    fn holds_by_key(&self, record: &Record<'_>) -> bool {
        let hash = Hash128::of(record.head.key);
        self.keys.iter().any(|dead| covers(&dead.inputs, record.input) && dead.hashes.contains(&hash))
    }

    /// Whether some records of this key may be dead although their input is not.
    #[inline]
    pub fn may_hold_key(&self, key: &[u8]) -> bool {
        self.keys.iter().any(|dead| dead.hashes.contains(&Hash128::of(key)))
    }

    pub fn add_keys(&mut self, hashes: BTreeSet<Hash128>, inputs: impl IntoIterator<Item = u64>) {
        let mut ranges = Self::default();
        BTreeSet::from_iter(inputs).into_iter().for_each(|input| ranges.add_input(input));
        if !hashes.is_empty() && !ranges.is_empty() {
            self.keys.push(DeadKeys { inputs: ranges.inputs, hashes });
        }
    }

    /// For a key whose bucket has been rewritten without its dead records.
    pub fn forget_key(&mut self, hash: Hash128) {
        self.keys.retain_mut(|dead| !(dead.hashes.remove(&hash) && dead.hashes.is_empty()));
    }

    #[inline]
    pub fn holds_input(&self, input: u64) -> bool {
        covers(&self.inputs, input)
    }

    /// Whether all of these inputs are dead or none is; `None` if some are.
    pub fn holds_inputs(&self, inputs: &RangeInclusive<u64>) -> Option<bool> {
        let after = self.inputs.partition_point(|(_, end)| end <= inputs.start());
        match self.inputs.get(after).filter(|(start, _)| start <= inputs.end()) {
            Some((start, end)) => (start <= inputs.start() && inputs.end() < end).then_some(true),
            None => Some(false),
        }
    }

    pub fn add_input(&mut self, input: u64) {
        self.add_inputs(input..input + 1);
    }

    pub fn add_inputs(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        let first = self.inputs.partition_point(|&(_, end)| end < range.start);
        let after = self.inputs.partition_point(|&(start, _)| start <= range.end);
        let touched = self.inputs.drain(first..after);
        let joined = touched.fold((range.start, range.end), |all, one| (all.0.min(one.0), all.1.max(one.1)));
        self.inputs.insert(first, joined);
    }

    pub fn add_value(&mut self, input: u64, serial: u64) {
        self.values.insert((input, serial));
    }

    pub fn add(&mut self, other: &Self) {
        other.inputs.iter().for_each(|&(start, end)| self.add_inputs(start..end));
        self.values.extend(&other.values);
        self.keys.extend(other.keys.iter().cloned());
    }
}

#[inline]
fn covers(ranges: &[(u64, u64)], input: u64) -> bool {
    let after = ranges.partition_point(|&(_, end)| end <= input);
    ranges.get(after).is_some_and(|&(start, _)| start <= input)
}
