//! The rules for inputs of two stores, which `merge` must compare by their ledger entries alone.

use super::rules::agree_by_marks;
use crate::store::ledger::{Entry, Status};

/// How another store's input relates to one of ours. Both entries must include their archived stretches.
#[derive(Clone, Copy, PartialEq)]
pub enum Alignment {
    /// They are different inputs.
    Apart,
    /// Ours has gone further.
    Behind,
    /// Its stretches from this one on, if there are any, are new to us.
    Ahead(usize),
    /// They seem to be one file, but each store has a version that the other lacks.
    Diverged,
}

/// Compares the hashes at which each read of the file has ended, since the files' bytes are not at hand.
pub fn align(ours: &Entry, theirs: &Entry) -> Alignment {
    let is_same_origin = ours.origin == theirs.origin;
    let (Some(our), Some(their)) = (&ours.content, &theirs.content) else {
        return if is_same_origin { Alignment::Ahead(theirs.stretches.len()) } else { Alignment::Apart };
    };
    let (short, long) = if our.end.length < their.end.length { (our, their) } else { (their, our) };
    let same_path = ours.names.iter().any(|one| theirs.names.iter().any(|other| one.path == other.path));
    let is_named = !ours.names.is_empty() && !theirs.names.is_empty();
    if !is_same_origin && !(is_named && (same_path || short.is_long() || our.end == their.end)) {
        return Alignment::Apart;
    }
    match (reached(ours, theirs, is_same_origin), reached(theirs, ours, is_same_origin)) {
        // A file may be corrected back to what it was, and then only the versions tell which is later.
        (Some(_), Some(_)) if is_same_origin && ours.next_version() > theirs.next_version() => {
            Alignment::Behind
        }
        (Some(count), _) => Alignment::Ahead(count),
        (_, Some(_)) => Alignment::Behind,
        _ if is_same_origin || (same_path && agree_by_marks(short, long)) => Alignment::Diverged,
        _ => Alignment::Apart,
    }
}

/// If `ahead` once had the content that `behind` has now, how many stretches it had then.
fn reached(behind: &Entry, ahead: &Entry, is_same_origin: bool) -> Option<usize> {
    let (last, all) = (behind.stretches.last()?, &ahead.stretches);
    let was_version = behind.content.as_ref().is_some_and(|old| ahead.more().earlier.contains(&old.end));
    let by_version = || {
        let first =
            all.iter().position(|stretch| stretch.version >= last.version).filter(|_| is_same_origin)?;
        match &all[first] {
            same if same.version == last.version => all
                .iter()
                .rposition(|one| (one.version, one.end) == (last.version, last.end))
                .map(|at| at + 1),
            // Stretches that are out of the store are joined, and only the last of their ends is kept.
            later => (later.status == Status::Removed || was_version).then_some(first),
        }
    };
    let by_end = || all.iter().rposition(|stretch| stretch.end == last.end).map(|at| at + 1);
    // A file whose lines were not counted leaves no stretch behind when it grows.
    let was_read_whole = was_version && last.is_open && last.lines.0 == 0;
    by_version().or_else(by_end).or(was_read_whole.then_some(0))
}
