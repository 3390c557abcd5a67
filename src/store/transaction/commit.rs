//! The one routine that changes a store, on every back end.

use std::io::ErrorKind;
use std::mem::take;

use super::fold::first_to_fold;
use super::{Lingering, Transaction, successor};
use crate::error::{Error, Result};
use crate::format::commit::FileRef;
use crate::format::names::{self, MANIFEST, Txn};
use crate::format::{FORMAT_VERSION, document};
use crate::parallel;
use crate::storage::IfPresent;
use crate::store::head;
use crate::store::ledger::Ledger;
use crate::store::snapshot::Snapshot;

impl Transaction {
    /// Syncs all that the commit names, creates it, refreshes the manifest and cleans up, in that
    /// order. Returns the superseded files that had to stay for now.
    pub fn commit(mut self) -> Result<Lingering> {
        self.write_files()?;
        // Cleaning up needs the memory.
        self.ledger = Ledger::default();
        self.conclude()
    }

    /// Commits as [`Self::commit`] does, and keeps the lock. Ask [`Self::may_go_on`] before changing more.
    pub fn commit_step(&mut self) -> Result<Lingering> {
        self.write_files()?;
        let lingering = self.conclude()?;
        if matches!(lingering, Lingering::Files(_)) {
            self.base = Snapshot::of(self.files().clone(), self.next.clone());
            self.next = successor(&self.base.commit, self.next.number.saturating_add(1));
            self.ledger.mark_saved(&self.base.files, &self.base.commit);
            (self.rewrite_ledger, self.has_tried_commit) = (false, false);
        }
        Ok(lingering)
    }

    fn write_files(&mut self) -> Result<()> {
        self.context.cancel.check()?;
        self.context.progress.stage("committing", None);
        self.write_lists()?;
        self.write_ledger()?;
        if self.purpose.erases() {
            self.next.last_erasure = Some(self.next.number);
        }
        (self.next.totals, self.next.health) = (self.ledger.totals(), Some(self.ledger.health()));
        Ok(())
    }

    fn conclude(&mut self) -> Result<Lingering> {
        let unsynced = take(&mut self.unsynced);
        self.files().sync(&unsynced)?;
        drop(unsynced);

        let bytes = document::encode(&self.next);
        let durable = self.publish(&bytes)?;
        let progress = &self.context.progress;
        let refreshed = if durable {
            self.files().replace(MANIFEST, &bytes)
        } else {
            head::confirm(self.files(), &self.next)
        };
        if let Err(error) = refreshed {
            let state = if durable {
                "the commit is made"
            } else {
                "the commit is made but may not survive a power cut"
            };
            progress.warn(&format!("{state}, and old files were not cleared away: {error}"));
            return Ok(Lingering::Unknown);
        }
        let newest = Snapshot::of(self.files().clone(), self.next.clone());
        Ok(self.last_sweep(&newest).unwrap_or_else(|error| {
            progress.warn(&format!("the commit is made, but old files were not cleared away: {error}"));
            Lingering::Unknown
        }))
    }

    /// Creates the commit, and says whether it is known to be durable.
    fn publish(&mut self, bytes: &[u8]) -> Result<bool> {
        let (files, name) = (self.files().clone(), names::commit(self.next.number));
        let was_tried = std::mem::replace(&mut self.has_tried_commit, true);
        let Err(cause) = files.storage.publish(&name, bytes, IfPresent::Fail) else { return Ok(true) };
        // The failure may have come after the commit was made.
        match head::read_commit(&files, &name) {
            Ok(Some(found)) if found.txn == self.txn() => Ok(false),
            Ok(found) if found.is_some() || cause.kind() == ErrorKind::AlreadyExists => {
                Err(Error::Overtaken(files.location()))
            }
            Ok(_) => {
                // A remote request may yet arrive.
                self.has_tried_commit = was_tried || files.is_remote();
                Err(files.failed("write", &name)(cause))
            }
            Err(error) => Err(Error::Unsure(format!("{cause}; then {error}"))),
        }
    }

    fn write_lists(&mut self) -> Result<()> {
        let mut lists: Vec<_> = take(&mut self.lists).into_iter().collect();
        lists.retain_mut(|(_, list)| {
            list.retain(|_, segments| !segments.is_empty());
            !list.is_empty()
        });
        let (files, txn) = (self.files(), self.txn());
        let written =
            parallel::map(files.request_threads(&self.context), &lists, |(reducer, list)| -> Result<_> {
                let (list, bundles) = self.write_bundles(*reducer, list)?;
                Ok((files.write_twice(names::list(*reducer, txn), txn, &document::to_json(&list))?, bundles))
            })?;
        for ((reducer, _), ((file, copies), bundles)) in lists.into_iter().zip(written) {
            self.next.lists.insert(reducer, file);
            self.unsynced.extend(copies.into_iter().chain(bundles));
        }
        Ok(())
    }

    fn write_ledger(&mut self) -> Result<()> {
        let files = self.files().clone();
        let failed = || files.failed("write", "ledger");
        let (mut entries, mut archive) = (take(&mut self.next.ledger), take(&mut self.next.archive));
        let mut new = if self.rewrite_ledger || self.base.commit.format_version < FORMAT_VERSION {
            (entries, archive) = Default::default();
            self.ledger.encode_whole(self.context.threads)?.map_err(failed())?
        } else if self.ledger.is_changed() {
            self.ledger.encode_changes(self.context.threads).map_err(failed())?
        } else {
            (self.next.ledger, self.next.archive) = (entries, archive);
            return Ok(());
        };
        let folded = to_fold(&mut entries, &new.entries);
        new.entries = if entries.is_empty() && !folded.is_empty() {
            self.ledger.encode_entries(self.context.threads).map_err(failed())?
        } else {
            self.join(&folded, new.entries)?
        };
        entries.push(self.write_ledger_file(self.txn(), &new.entries)?);
        if let Some(added) = new.archive {
            let bytes = self.join(&to_fold(&mut archive, &added), added)?;
            archive.push(self.write_ledger_file(Txn::new(self.next.number), &bytes)?);
        }
        (self.next.ledger, self.next.archive) = (entries, archive);
        Ok(())
    }

    /// zstd frames may follow one another.
    fn join(&self, older: &[FileRef], new: Vec<u8>) -> Result<Vec<u8>> {
        if older.is_empty() {
            return Ok(new);
        }
        let older = older.iter().map(|&file| self.files().read_either(&names::ledger(file.txn), file));
        Ok(older.chain([Ok(new)]).collect::<Result<Vec<_>>>()?.concat())
    }

    fn write_ledger_file(&mut self, txn: Txn, bytes: &[u8]) -> Result<FileRef> {
        let (file, names) = self.files().write_twice(names::ledger(txn), txn, bytes)?;
        self.unsynced.extend(names);
        Ok(file)
    }
}

/// Takes the last of `files`, which are to become one with the new bytes.
fn to_fold(files: &mut Vec<FileRef>, new: &[u8]) -> Vec<FileRef> {
    let sizes: Vec<u64> = files.iter().map(|file| file.size).collect();
    files.split_off(first_to_fold(&sizes, new.len() as u64, 4096))
}
