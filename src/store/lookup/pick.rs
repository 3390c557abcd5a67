//! Which of a key's values are wanted, and which of their bytes.

use std::ops::{Range, RangeInclusive};

use crate::record::{Chunk, Record};

/// Which of a key's values to read. The default is all of them, whole.
///
/// Labels and inputs apply first, and `which` counts the values that they let through.
///
/// ```
/// use blobpack::{ByteRange, Pick, Which};
///
/// let start_of_last_jpeg = Pick {
///     which: Which::Last,
///     labels: vec![b"jpg".to_vec()],
///     range: Some(ByteRange::Between(0, 1023)),
///     ..Pick::default()
/// };
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pick {
    /// By position.
    pub which: Which,
    /// Only values with one of these labels, unless there is none here.
    pub labels: Vec<Vec<u8>>,
    /// Only values that these inputs brought.
    pub inputs: Option<InputSet>,
    /// Only these bytes of each value, which then passes for a value of that length.
    pub range: Option<ByteRange>,
}

/// Values by their position among those of their key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Which {
    /// Every one.
    #[default]
    All,
    /// Those with these numbers, from 1.
    Nth(RangeInclusive<u64>),
    /// The last.
    Last,
    /// The last with each label, and the last with none, in input order.
    LastOfEachLabel,
}

/// Bytes of a value, counted from 0 as in HTTP. What lies past the value's end is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteRange {
    /// From the first to the second, inclusive.
    Between(u64, u64),
    /// So many from the end.
    Last(u64),
}

/// A set of input numbers, as in [`Record::input`]. It is collected from numbers, or from ranges of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InputSet(
    /// Sorted, and no two touch.
    Vec<Range<u64>>,
);

impl FromIterator<Range<u64>> for InputSet {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut sorted = Vec::from_iter(ranges.into_iter().filter(|range| !range.is_empty()));
        sorted.sort_unstable_by_key(|range| range.start);
        sorted.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(sorted)
    }
}

impl FromIterator<u64> for InputSet {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        numbers.into_iter().map(|number| number..number.saturating_add(1)).collect()
    }
}

impl InputSet {
    /// Whether it holds all of these or none; `None` if it holds some.
    fn holds(&self, inputs: &RangeInclusive<u64>) -> Option<bool> {
        let after = self.0.partition_point(|range| range.end <= *inputs.start());
        match self.0.get(after).filter(|range| range.start <= *inputs.end()) {
            Some(range) => (range.contains(inputs.start()) && range.contains(inputs.end())).then_some(true),
            None => Some(false),
        }
    }
}

impl Pick {
    /// All values, whole.
    pub const ALL: Self = Self { which: Which::All, labels: Vec::new(), inputs: None, range: None };

    /// Only the value with this number, from 1.
    pub fn nth(number: u64) -> Self {
        Self { which: Which::Nth(number..=number), ..Self::ALL }
    }

    #[inline]
    pub(crate) fn is_everything(&self) -> bool {
        self.which == Which::All && self.labels.is_empty() && self.inputs.is_none() && self.range.is_none()
    }

    /// Whether a record passes the labels and the inputs.
    #[inline]
    pub(crate) fn admits(&self, record: &Record<'_>) -> bool {
        self.admits_all(record.head.label, &(record.input..=record.input)) == Some(true)
    }

    /// Whether all values with this label from these inputs pass, or none; `None` if some may.
    #[inline]
    pub(super) fn admits_all(&self, label: &[u8], inputs: &RangeInclusive<u64>) -> Option<bool> {
        if !self.labels.is_empty() && !self.labels.iter().any(|wanted| wanted == label) {
            return Some(false);
        }
        self.inputs.as_ref().map_or(Some(true), |wanted| wanted.holds(inputs))
    }

    /// The wanted bytes of a value of this size.
    #[inline]
    pub(super) fn bytes_of(&self, size: u64) -> Range<u64> {
        let (start, end) = match self.range {
            None => (0, size),
            Some(ByteRange::Between(first, last)) => (first, last.saturating_add(1).min(size)),
            Some(ByteRange::Last(length)) => (size.saturating_sub(length), size),
        };
        if start < end { start..end } else { 0..0 }
    }

    /// What a record holds of the wanted bytes. Where none is wanted, the first chunk stands for an empty value.
    #[inline]
    pub(crate) fn cut<'a>(&self, record: &Record<'a>) -> Option<Record<'a>> {
        if self.range.is_none() {
            return Some(*record);
        }
        let (wanted, offset) = (self.bytes_of(record.size()), record.chunk.map_or(0, |chunk| chunk.offset));
        let (start, end) = (wanted.start.max(offset), wanted.end.min(offset + record.bytes.len() as u64));
        let part = record.chunk.filter(|_| (start..end) != wanted);
        (start < end || (wanted.is_empty() && offset == 0)).then(|| Record {
            chunk: part.map(|chunk| Chunk {
                offset: start - wanted.start,
                size: wanted.end - wanted.start,
                ..chunk
            }),
            bytes: &record.bytes[(start - offset) as usize..(end - offset) as usize],
            ..*record
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_set_joins_ranges_that_touch() {
        let set: InputSet = [9..12, 2..4, 7..7, 4..6, 10..11].into_iter().collect();
        assert_eq!(set, [2, 3, 4, 5, 9, 10, 11].into_iter().collect());
        let answers = [0..=1, 2..=5, 5..=9, 6..=8, 1..=2, 11..=11, 12..=99].map(|inputs| set.holds(&inputs));
        assert_eq!(answers, [Some(false), Some(true), None, Some(false), None, Some(true), Some(false)]);
    }
}
