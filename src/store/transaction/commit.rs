//! The one routine that changes a store, on every back end.

use std::io::ErrorKind;

use super::Transaction;
use super::fold::first_to_fold;
use crate::error::{Error, Result};
use crate::format::document;
use crate::format::names::{self, MANIFEST};
use crate::parallel;
use crate::storage::IfPresent;
use crate::store::head;
use crate::store::ledger::Ledger;
use crate::store::snapshot::Snapshot;

impl Transaction {
    /// Syncs all that the commit names, creates it, refreshes the manifest and cleans up, in that
    /// order. Returns the superseded files that had to stay for now, or the root if that is not known.
    pub fn commit(mut self) -> Result<Vec<String>> {
        self.context.cancel.check()?;
        self.context.progress.stage("committing", None);
        self.write_lists()?;
        self.write_ledger()?;
        self.next.totals = self.ledger.totals();
        self.ledger = Ledger::default();
        let unsynced = std::mem::take(&mut self.unsynced);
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
            return Ok(vec![String::new()]);
        }
        let newest = Snapshot::of(self.files().clone(), self.next.clone());
        Ok(self.last_sweep(&newest).unwrap_or_else(|error| {
            progress.warn(&format!("the commit is made, but old files were not cleared away: {error}"));
            vec![String::new()]
        }))
    }

    /// Creates the commit, and says whether it is known to be durable.
    fn publish(&mut self, bytes: &[u8]) -> Result<bool> {
        let (files, name) = (self.files().clone(), names::commit(self.next.number));
        let was_tried = std::mem::replace(&mut self.tried, true);
        let Err(cause) = files.0.publish(&name, bytes, IfPresent::Fail) else { return Ok(true) };
        // The failure may have come after the commit was made.
        match head::read_commit(&files, &name) {
            Ok(Some(found)) if found.txn == self.txn() => Ok(false),
            Ok(found) if found.is_some() || cause.kind() == ErrorKind::AlreadyExists => {
                Err(Error::Overtaken(files.location()))
            }
            Ok(_) => {
                // A remote request may yet arrive.
                self.tried = was_tried || files.is_remote();
                Err(files.failed("write", &name)(cause))
            }
            Err(error) => Err(Error::Unsure(format!("{cause}; then {error}"))),
        }
    }

    fn write_lists(&mut self) -> Result<()> {
        let mut lists: Vec<_> = std::mem::take(&mut self.lists).into_iter().collect();
        lists.retain_mut(|(_, list)| {
            list.retain(|_, segments| !segments.is_empty());
            !list.is_empty()
        });
        let written =
            parallel::map(self.files().request_threads(&self.context), &lists, |(reducer, list)| {
                self.files().write_twice(
                    names::list(*reducer, self.txn()),
                    self.txn(),
                    &document::to_json(list),
                )
            })?;
        for ((reducer, _), (file, names)) in lists.into_iter().zip(written) {
            self.next.lists.insert(reducer, file);
            self.unsynced.extend(names);
        }
        Ok(())
    }

    fn write_ledger(&mut self) -> Result<()> {
        if !self.ledger.is_changed() && !self.rewrite_ledger {
            return Ok(());
        }
        let (files, name) = (self.files().clone(), names::ledger(self.txn()));
        let changes = self.ledger.encode_changes().map_err(files.failed("write", &name))?;
        let sizes: Vec<u64> = self.next.ledger.iter().map(|file| file.size).collect();
        let kept = if self.rewrite_ledger { 0 } else { first_to_fold(&sizes, changes.len() as u64, 4096) };
        let folded = self.next.ledger.split_off(kept);
        let bytes = if kept == 0 && (self.rewrite_ledger || !folded.is_empty()) {
            self.ledger.encode_whole().map_err(files.failed("write", &name))?
        } else {
            // zstd frames may follow one another.
            let older = folded.iter().map(|&file| files.read_either(&names::ledger(file.txn), file));
            older.chain([Ok(changes)]).collect::<Result<Vec<_>>>()?.concat()
        };
        let (file, names) = files.write_twice(name, self.txn(), &bytes)?;
        self.next.ledger.push(file);
        self.unsynced.extend(names);
        Ok(())
    }
}
