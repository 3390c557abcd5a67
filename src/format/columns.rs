//! A block's records with each field in a column of its own. Short records compress better so, since
//! keys and values seldom share an alphabet.
//!
//! ```text
//! key lengths | tags | value lengths | keys | values
//! ```
//!
//! The columns hold just the bytes of the records, so both forms have the same length.

use super::records::{CHUNKED, LABELLED};
use super::varint;

#[derive(Default)]
pub struct ColumnSplitter {
    /// The first three columns, end to end.
    numbers: Vec<u8>,
    tags: Vec<u8>,
    value_lengths: Vec<u8>,
    keys: Vec<u8>,
    values: Vec<u8>,
}

/// The lengths of all columns but the last.
pub type Lengths = [usize; 4];

impl ColumnSplitter {
    /// Returns the three parts that are compressed apart. `None` if a record has a label or is a chunk.
    pub fn split(&mut self, mut records: &[u8]) -> Option<(Lengths, [&[u8]; 3])> {
        let Self { numbers, tags, value_lengths, keys, values } = self;
        [&mut *numbers, tags, value_lengths, keys, values].into_iter().for_each(Vec::clear);
        while !records.is_empty() {
            let length = move_number(&mut records, numbers)?;
            keys.extend_from_slice(records.split_off(..length as usize)?);
            move_number(&mut records, tags).filter(|tag| tag & (LABELLED | CHUNKED) == 0)?;
            let length = move_number(&mut records, value_lengths)?;
            values.extend_from_slice(records.split_off(..length as usize)?);
        }
        let lengths = [numbers.len(), tags.len(), value_lengths.len(), keys.len()];
        numbers.append(tags);
        numbers.append(value_lengths);
        Some((lengths, [numbers, keys, values]))
    }
}

#[inline(always)]
fn move_number(from: &mut &[u8], to: &mut Vec<u8>) -> Option<u64> {
    let start = *from;
    let number = varint::take(from)?;
    start.iter().take(start.len() - from.len()).for_each(|&byte| to.push(byte));
    Some(number)
}

/// Fills all of `records`. `None` if the columns do not fit together.
pub fn join(lengths: Lengths, mut columns: &[u8], mut records: &mut [u8]) -> Option<()> {
    let [key_lengths, tags, value_lengths, keys] = lengths.map(|length| columns.split_off(..length));
    let (mut key_lengths, mut tags, mut value_lengths) = (key_lengths?, tags?, value_lengths?);
    let (mut keys, mut values) = (keys?, columns);
    while !key_lengths.is_empty() {
        let length = copy_number(&mut key_lengths, &mut records)?;
        copy_bytes::<16>(&mut keys, length as usize, &mut records)?;
        copy_number(&mut tags, &mut records)?;
        let length = copy_number(&mut value_lengths, &mut records)?;
        copy_bytes::<32>(&mut values, length as usize, &mut records)?;
    }
    records.is_empty().then_some(())
}

#[inline(always)]
fn copy_number(from: &mut &[u8], to: &mut &mut [u8]) -> Option<u64> {
    // Whether a number takes one byte or two is hard to predict, so this has no branch on it.
    if let (Some(&[low, high]), Some(two)) = (from.first_chunk(), to.first_chunk_mut())
        && low & high < 0x80
    {
        *two = [low, high];
        let has_two = low >> 7;
        from.split_off(..1 + usize::from(has_two))?;
        to.split_off_mut(..1 + usize::from(has_two))?;
        return Some(u64::from(low & 0x7f) | u64::from(high * has_two) << 7);
    }
    let mut after = *from;
    let number = varint::take(&mut after)?;
    copy_bytes::<0>(from, from.len() - after.len(), to).map(|()| number)
}

/// A copy of a fixed size needs no call. What it writes too much, the next one overwrites.
#[inline(always)]
fn copy_bytes<const SHORT: usize>(from: &mut &[u8], length: usize, to: &mut &mut [u8]) -> Option<()> {
    match (from.first_chunk::<SHORT>(), to.first_chunk_mut::<SHORT>()) {
        (Some(bytes), Some(room)) if length <= SHORT => *room = *bytes,
        _ => to.get_mut(..length)?.copy_from_slice(from.get(..length)?),
    }
    from.split_off(..length)?;
    to.split_off_mut(..length).map(drop)
}
