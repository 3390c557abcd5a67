//! Records that lie in data files and yet are not in the store.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::record::Record;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dead {
    /// Input numbers, as ascending ranges that leave out their end and do not touch.
    inputs: Vec<(u64, u64)>,
    /// Chunked values that are not whole, by input and serial.
    values: BTreeSet<(u64, u64)>,
}

impl Dead {
    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.values.is_empty()
    }

    pub fn is_valid(&self) -> bool {
        self.inputs.iter().flat_map(|&(start, end)| [start, end]).is_sorted_by(|one, next| one < next)
    }

    #[inline]
    pub fn holds(&self, record: &Record<'_>) -> bool {
        self.holds_input(record.input)
            || record.chunk.is_some_and(|chunk| self.values.contains(&(record.input, chunk.serial)))
    }

    #[inline]
    pub fn holds_input(&self, input: u64) -> bool {
        let after = self.inputs.partition_point(|&(_, end)| end <= input);
        self.inputs.get(after).is_some_and(|&(start, _)| start <= input)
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
    }
}
