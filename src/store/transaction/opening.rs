//! Opening a store for writing, and making a new one.

use crate::context::Context;
use crate::error::{Error, Refusal, Result};
use crate::format::commit::Commit;
use crate::format::names::{LOCK, MANIFEST, Role};
use crate::route::Layout;
use crate::storage::Lock;
use crate::store::files::Files;
use crate::store::head::{self, NewestCommit};

pub struct Opened {
    /// Of any file in `commits/`, sound or not. No commit may take this number or a lower one.
    pub highest_number: u32,
    made_folder: bool,
    /// A remote store has none; there, creating the commit decides between writers.
    _lock: Option<Lock>,
}

/// Takes the writer's lock and returns the newest commit, which in a new store is number 0.
pub fn open(files: &Files, context: &Context, may_create: bool) -> Result<(Opened, Commit)> {
    // Looking first keeps the lock file out of folders that are not ours.
    let mut made_folder = false;
    let first_look = if files.is_remote() { head::newest_listed(files)? } else { head::newest(files)? };
    if first_look.is_none() {
        match head::missing(files)? {
            Error::NoStore(_) if may_create => made_folder = check_empty(files)?,
            error if head::newest(files)?.is_none() => return Err(error),
            _ => {}
        }
    }
    let lock = take_lock(files, context)?;
    let newest = match first_look {
        Some(head) if lock.is_none() => Some(head),
        _ => head::newest_listed(files)?,
    };
    let commit = match newest {
        Some(NewestCommit { commit, .. }) if commit.number == 0 && !may_create => {
            return Err(Error::NoStore(files.location()));
        }
        // Its writer may have died before it synced the manifest, and data files with no manifest would look like damage.
        Some(NewestCommit { commit, .. }) if commit.number == 0 => {
            files.sync(&[MANIFEST.into()]).map(|()| commit)?
        }
        Some(NewestCommit { commit, in_manifest: true }) => commit,
        Some(NewestCommit { commit, in_manifest: false }) => {
            head::confirm(files, &commit).map(|()| commit)?
        }
        None if may_create => {
            files.first_document(MANIFEST, &Commit::empty(Layout::choose(context.hash, None, None, 1)?))?
        }
        None => return Err(head::missing(files)?),
    };
    // A commit that another remote writer has made meanwhile must be run into, not stepped over.
    let highest_number = if files.is_remote() { 0 } else { head::highest_number(files)?.unwrap_or(0) };
    let opened = Opened { highest_number, made_folder, _lock: lock };
    if !files.storage.is_exclusive(LOCK).map_err(files.failed("write", LOCK))? {
        files.delete(LOCK)?;
        if commit.number == 0 {
            opened.unmake(files);
        }
        return Err(Refusal::NotExclusive { store: files.location() }.into());
    }
    Ok((opened, commit))
}

fn take_lock(files: &Files, context: &Context) -> Result<Option<Lock>> {
    let Some(local) = files.file_system() else { return Ok(None) };
    let take = |wait| local.lock(LOCK, wait).map_err(files.failed("lock", LOCK));
    match take(false)? {
        None if context.wait => {
            context.progress.note("waiting for another writer to finish");
            take(true)
        }
        None => Err(Error::Busy(files.location())),
        lock => Ok(lock),
    }
}

/// Refuses a place that holds anything, and says whether the folder has yet to be made.
fn check_empty(files: &Files) -> Result<bool> {
    let names = match files.file_system() {
        Some(local) => local.top_names().map_err(files.failed("list", ""))?,
        None => Some(files.list("")?.into_iter().map(|file| file.name).collect()),
    };
    let foreign = |name: &&String| {
        ![LOCK, "lost+found"].contains(&name.as_str()) && Role::of(name) != Some(Role::Aside)
    };
    // Another writer may be making the store at this very moment.
    if names.iter().flatten().any(|name| foreign(&name)) && head::newest(files)?.is_none() {
        return Err(Refusal::NotEmpty { folder: files.location() }.into());
    }
    Ok(names.is_none())
}

impl Opened {
    /// Takes away the beginnings of a store, unless they hold work to carry on from.
    pub fn unmake(&self, files: &Files) {
        let bare = files
            .list("")
            .is_ok_and(|found| found.iter().all(|file| [MANIFEST, LOCK].contains(&file.name.as_str())));
        if bare {
            files.storage.prune("commits");
            // The deletions before this one must not be undone, or data would be left with no manifest.
            let _ = files
                .sync(&[MANIFEST.into()])
                .and_then(|()| files.delete(MANIFEST))
                .and_then(|()| files.delete(LOCK));
            if self.made_folder {
                files.storage.prune("");
            }
        }
    }
}
