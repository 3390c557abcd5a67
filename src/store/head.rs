//! Finding the newest commit.

use std::io::ErrorKind;

use super::files::{Files, damage};
use crate::error::{Error, Result};
use crate::format::commit::{Commit, Unreadable};
use crate::format::document;
use crate::format::names::{self, MANIFEST, Role};
use crate::parallel;

pub struct NewestCommit {
    pub commit: Commit,
    /// Whether `manifest.json` is a sound copy of it.
    pub in_manifest: bool,
}

/// Reads `manifest.json` or a file in `commits/`.
pub fn read_commit(files: &Files, name: &str) -> Result<Option<Commit>> {
    let Some(bytes) = files.read_if_present(name)? else { return Ok(None) };
    match Commit::decode(&bytes) {
        Ok(commit) if name == MANIFEST || name == names::commit(commit.number) => Ok(Some(commit)),
        Ok(commit) => Err(Error::damaged(name, format_args!("it holds commit {}", commit.number))),
        Err(Unreadable::Malformed(fault)) => Err(Error::damaged(name, fault)),
        Err(Unreadable::TooNew(needs)) => Err(Error::TooNew { store: files.location(), needs }),
    }
}

/// For readers: three small reads, however many commits there are, unless something is amiss.
pub fn newest(files: &Files) -> Result<Option<NewestCommit>> {
    if let Some(bytes) = files.read_if_present(MANIFEST)?
        && let Ok(commit) = Commit::decode(&bytes)
    {
        let names = [commit.number, commit.number.saturating_add(1)].map(names::commit);
        let read = |name: &String| match files.read_if_present(name) {
            Err(error) if is_hidden(files, &error) => Ok(None),
            other => other,
        };
        let found = parallel::map(files.together(), &names, read)?;
        if found[0] == Some(bytes) {
            return match found[1] {
                None => Ok(Some(NewestCommit { commit, in_manifest: true })),
                Some(_) => newest_after(files, commit),
            };
        }
    }
    newest_listed(files)
}

/// S3 denies a missing object, and any listing, to a reader that may only get objects.
fn is_hidden(files: &Files, error: &Error) -> bool {
    files.is_remote()
        && matches!(error, Error::Io { cause, .. } if cause.kind() == ErrorKind::PermissionDenied)
}

/// For a manifest that lags. A remote store keeps all its commits, so one that cannot be listed can be counted up.
fn newest_after(files: &Files, mut commit: Commit) -> Result<Option<NewestCommit>> {
    match newest_listed(files) {
        Err(error) if is_hidden(files, &error) => {}
        listed => return listed,
    }
    loop {
        match read_commit(files, &names::commit(commit.number.saturating_add(1))) {
            Ok(Some(next)) if next.number > commit.number => commit = next,
            Err(error) if !is_hidden(files, &error) => return Err(error),
            _ => return Ok(Some(NewestCommit { commit, in_manifest: false })),
        }
    }
}

/// Either of the newest commit and the manifest stands in for the other. An older commit never
/// does, since that would bring back what was removed.
pub fn newest_listed(files: &Files) -> Result<Option<NewestCommit>> {
    loop {
        let number = highest_number(files)?;
        let names = Vec::from_iter(number.map(names::commit).into_iter().chain([MANIFEST.into()]));
        let mut found = parallel::map(files.together(), &names, |name| damage(read_commit(files, name)))?;
        let (manifest, listed) = (found.pop().unwrap_or(Ok(None)), found.pop().unwrap_or(Ok(None)));
        if matches!(listed, Ok(None)) && highest_number(files)? != number {
            continue; // A writer has just replaced it.
        }
        let from_manifest = |commit| Ok(Some(NewestCommit { commit, in_manifest: true }));
        return match (listed, manifest) {
            (Ok(Some(listed)), Ok(Some(copy))) if listed == copy || prefer_copy(files, &listed, &copy)? => {
                from_manifest(copy)
            }
            (Ok(Some(commit)), _) => Ok(Some(NewestCommit { commit, in_manifest: false })),
            (_, Ok(Some(copy))) if Some(copy.number) >= number => from_manifest(copy),
            (Err(damage), _) | (_, Err(damage)) => Err(damage),
            (Ok(None), Ok(_)) => Ok(None),
        };
    }
}

/// Finishes a commit whose making was cut short, so that it is durable before anything is built on it.
/// A sync that once failed proves nothing when it is repeated; it is the fresh manifest that does.
pub fn confirm(files: &Files, commit: &Commit) -> Result<()> {
    files.sync(&[names::commit(commit.number)])?;
    files.replace(MANIFEST, &document::encode(commit))
}

pub fn highest_number(files: &Files) -> Result<Option<u32>> {
    Ok(files.list("commits")?.iter().filter_map(|file| Role::commit_number(&file.name)).max())
}

/// Of two sound files that disagree, the later is right, unless it has strayed in from another store.
fn prefer_copy(files: &Files, listed: &Commit, copy: &Commit) -> Result<bool> {
    if listed.shape.store_id == copy.shape.store_id {
        return Ok(copy.number > listed.number);
    }
    let Some(&file) = copy.ledger.first() else { return Ok(false) };
    Ok(damage(files.read_either(&names::ledger(file.txn), file))?.is_ok())
}

/// The error for a place with no commit: there is no store, or one that has lost its commits.
pub fn missing(files: &Files) -> Result<Error> {
    Ok(if files.list("ledger")?.is_empty() && files.list("reducer-000")?.is_empty() {
        Error::NoStore(files.location())
    } else {
        Error::NoCommit(files.location())
    })
}
