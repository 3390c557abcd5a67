//! The library, as a program that embeds it sees it.

mod allocations;
mod reading;
mod writing;

use std::path::Path;

use blobpack::{Head, Pick, Store};

/// Adds text records, in one commit.
fn add(path: &Path, records: &[(&str, &str)]) {
    blobpack::write(path, |writer| {
        records.iter().try_for_each(|(key, value)| writer.add(Head::text(key.as_bytes()), value.as_bytes()))
    })
    .unwrap();
}

/// A key's values as text.
#[track_caller]
fn values(store: &Store, key: &str) -> Vec<String> {
    let values = store.values(key.as_bytes(), &Pick::ALL).unwrap();
    values.into_iter().map(|value| String::from_utf8(value.bytes).unwrap()).collect()
}

/// A store in which each key `kN` below `count` has the values `N` and `again`, from two commits.
fn numbered(count: usize) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let texts = Vec::from_iter((0..count).map(|number| (format!("k{number}"), number.to_string())));
    add(folder.path(), &Vec::from_iter(texts.iter().map(|(key, value)| (&**key, &**value))));
    add(folder.path(), &Vec::from_iter(texts.iter().map(|(key, _)| (&**key, "again"))));
    folder
}
