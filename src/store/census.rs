//! Counting the records of each input.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::format::commit::Totals;
use crate::format::dead::Dead;
use crate::record::Record;

#[derive(Clone, Default)]
pub struct Census {
    inputs: HashMap<u64, Totals>,
    /// Chunked values of which not all has been seen, by input and serial.
    partial: BTreeMap<(u64, u64), Totals>,
}

impl Census {
    #[inline]
    pub fn count(&mut self, record: &Record<'_>) {
        let Some(chunk) = record.chunk else {
            return self.inputs.entry(record.input).or_default().count(record);
        };
        let seen = self.partial.entry((record.input, chunk.serial)).or_default();
        seen.count(record);
        if seen.value_bytes == chunk.size {
            *self.inputs.entry(record.input).or_default() += *seen;
            self.partial.remove(&(record.input, chunk.serial));
        }
    }

    pub fn add(&mut self, other: Self) {
        other.inputs.into_iter().for_each(|(input, totals)| *self.inputs.entry(input).or_default() += totals);
        self.partial.extend(other.partial);
    }

    /// Of whole values only.
    pub fn of(&self, input: u64) -> Totals {
        self.inputs.get(&input).copied().unwrap_or_default()
    }

    pub fn total(&self) -> Totals {
        self.inputs.values().copied().sum()
    }

    /// In no order.
    pub fn inputs(&self) -> impl Iterator<Item = u64> {
        self.inputs.keys().copied()
    }

    /// One more than the highest input number seen.
    pub fn next_input(&self) -> u64 {
        self.inputs()
            .chain(self.partial.keys().map(|&(input, _)| input))
            .max()
            .map_or(0, |highest| highest + 1)
    }

    /// The values that lack a chunk.
    pub fn partial(&self) -> Dead {
        let mut dead = Dead::default();
        self.partial.keys().for_each(|&(input, serial)| dead.add_value(input, serial));
        dead
    }
}
