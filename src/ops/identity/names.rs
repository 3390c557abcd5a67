//! Recognising rotated and compressed copies by their names. Names decide only where the bytes are too few to.

use crate::input::InputCodec;

const SEPARATORS: [char; 4] = ['.', '-', '_', '~'];

/// The folder, with its last slash, and the file's name.
pub fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// The paths that are left when a suffix is cut from `path`: `app` and `app.log` for `app.log.1`.
pub fn stems(path: &str) -> impl Iterator<Item = &str> {
    let name_start = split(path).0.len();
    let cuts = path[name_start..].match_indices(SEPARATORS).filter(|&(at, _)| at > 0);
    cuts.map(move |(at, _)| &path[..name_start + at])
}

/// Whether one is the other with a suffix, as a rotated or compressed copy is.
pub fn is_rotation_of(one: &str, other: &str) -> bool {
    stems(one).any(|stem| stem == other) || stems(other).any(|stem| stem == one)
}

/// Whether a file that has left `old` may have been given the name `new` by a log's rotation:
/// `app.log` may become `app.2027-01-01.log.gz`, and `app.log.1` may become `app.log.2.gz`.
pub fn may_have_become(old: &str, new: &str) -> bool {
    let ((old_folder, old), (new_folder, new)) = (split(old), split(new));
    let (old, new) = (unnumbered(old), unnumbered(new));
    let is_extended = |(stem, extension): (&str, &str)| {
        let inserted = new.strip_circumfix(stem, extension);
        inserted.is_some_and(|inserted| inserted.starts_with(SEPARATORS) && inserted.ends_with('.'))
    };
    old_folder == new_folder
        && (old == new || is_rotation_of(&old, &new) || old.rsplit_once('.').is_some_and(is_extended))
}

/// A file's name without the ending of its codec and without its number in a rotation.
fn unnumbered(name: &str) -> String {
    let mut parts: Vec<&str> = name.split('.').collect();
    if parts.len() > 1 {
        parts.pop_if(|ending| InputCodec::by_ending(ending).is_some());
    }
    let is_number =
        |part: &&str| (1..=2).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    if let Some(at @ 1..) = parts.iter().rposition(is_number) {
        parts.remove(at);
    }
    parts.join(".")
}

/// A path without what rotation or a backup adds: `app.log` for `app.log.1.gz` and `app.log-20270101`.
pub fn without_rotation(mut path: &str) -> &str {
    while let Some((stem, ending)) = path.rsplit_once(SEPARATORS).filter(|(_, ending)| !ending.contains('/'))
    {
        // In `part-00001` the number is all that tells the files apart.
        let has_extension =
            split(stem).1.contains('.') || (path[stem.len()..].starts_with('.') && ending.len() <= 2);
        let is_number = ending.bytes().all(|byte| byte.is_ascii_digit()) && has_extension;
        if !is_number && !["bak", "old"].contains(&ending) && InputCodec::by_ending(ending).is_none() {
            break;
        }
        path = stem;
    }
    path
}
