//! The rules for two inputs of one command, of which neither is in the ledger yet.

use super::index::stable_hash;
use super::names::{is_rotation_of, without_rotation};
use super::rules::{PathProbe, agree_by_marks, holds_start};
use crate::store::ledger::{Content, Entry, Name};

/// What one input of a command is to another that is no shorter.
#[derive(PartialEq)]
pub enum Overlap {
    None,
    /// The other holds all its bytes, so only the other is packed.
    Copy {
        is_reported: bool,
    },
    /// The other starts with it, and both are packed, as they would be by two commands.
    Start,
}

/// Hashes to group inputs by. Two inputs can overlap only if they share one.
pub fn group_hashes(name: &Name, content: &Content) -> impl Iterator<Item = u64> {
    let by_bytes = match content.telling_marks().filter(|_| content.is_text) {
        Some(count) => Some(stable_hash(&content.marks[..count])),
        None if content.is_long() => Some(stable_hash(content.end)),
        None => name.file,
    };
    let may_be_tied = content.is_text || !content.is_long();
    by_bytes.into_iter().chain(may_be_tied.then(|| stable_hash(without_rotation(&name.path))))
}

/// How the shorter input overlaps the longer. `is_tied` says that both continue one entry, and `comes_first`
/// that `short` is taken before `long`.
pub fn overlap(
    (short_name, short): (&Name, &Content),
    (long_name, long): (&Name, &Content),
    is_tied: bool,
    comes_first: bool,
    probe: &mut dyn PathProbe,
) -> Overlap {
    let is_same_file = short_name.file.is_some() && short_name.file == long_name.file;
    let is_tied = is_tied || is_same_file || is_rotation_of(&short_name.path, &long_name.path);
    if !is_tied && !short.is_long() {
        return Overlap::None;
    }
    if short.end == long.end {
        return Overlap::Copy { is_reported: !is_tied };
    }
    if !short.is_text || !long.is_text || short.end.length >= long.end.length {
        return Overlap::None;
    }
    let entry = Entry { names: vec![long_name.clone()], content: Some(long.clone()), ..Entry::default() };
    match holds_start(&entry, short, &short_name.path, probe) {
        Some(false) => Overlap::None,
        Some(true) if comes_first && !is_tied => Overlap::Start,
        Some(true) => Overlap::Copy { is_reported: !is_tied },
        // The longer one has been rotated away since it was read.
        None if is_tied || agree_by_marks(short, long) => Overlap::Copy { is_reported: true },
        None => Overlap::None,
    }
}
