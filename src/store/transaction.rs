//! One writer's changes, from taking the lock to the commit. Dropped before that, it leaves no trace.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use super::files::Files;
use super::head;
use super::ledger::{Ledger, Status};
use super::opening::{self, Opened};
use super::rewrite::Rewriter;
use super::snapshot::Snapshot;
use super::sweep::Sweep;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::commit::{Commit, List, Segment};
use crate::format::dead::Dead;
use crate::format::document;
use crate::format::names::{self, CHECKPOINT, MANIFEST, Txn};
use crate::format::seal::FileKind;
use crate::parallel;
use crate::route::Layout;
use crate::storage::IfPresent;

/// Data files that cannot be appended to are folded up to this size.
const SMALL_DATA_FILE: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// May make the store, and may carry on from a checkpoint.
    Pack,
    /// May make the store.
    Add,
    Change,
    /// Makes its clean-up durable too, so that no power cut brings erased bytes back.
    Erase,
    /// Reads the ledger and cleans up by itself.
    Repair,
}

pub struct Transaction {
    pub context: Context,
    pub base: Snapshot,
    /// The commit as it stands so far. Its lists, ledger files and totals are set at the end.
    pub next: Commit,
    pub ledger: Ledger,
    /// The lists that have changed.
    lists: BTreeMap<u32, List>,
    unsynced: Vec<String>,
    rewrite_ledger: bool,
    /// Once a commit has been tried, nothing may be cleaned up on the strength of its failure.
    tried: bool,
    purpose: Purpose,
    opened: Opened,
}

impl Transaction {
    pub fn begin(files: &Files, context: &Context, purpose: Purpose) -> Result<Self> {
        let (opened, commit) =
            opening::open(files, context, matches!(purpose, Purpose::Pack | Purpose::Add))?;
        let number = commit.number.max(opened.highest_number).saturating_add(1);
        let mut transaction = Self {
            context: context.clone(),
            next: Commit { number, txn: Txn::new(number), ..commit.clone() },
            base: Snapshot::of(files.clone(), commit),
            ledger: Ledger::for_commit(number),
            lists: BTreeMap::new(),
            unsynced: Vec::new(),
            rewrite_ledger: false,
            tried: purpose == Purpose::Repair,
            purpose,
            opened,
        };
        if purpose != Purpose::Repair {
            transaction.ledger.read_files(&transaction.base)?;
        }
        if matches!(purpose, Purpose::Add | Purpose::Change | Purpose::Erase) {
            transaction.start_afresh()?;
        }
        Ok(transaction)
    }

    /// Gives up the checkpoint, if there is one, and clears away what unfinished writers have left.
    pub fn start_afresh(&self) -> Result<()> {
        if self.files().read_if_present(CHECKPOINT)?.is_some() {
            // A deletion is not durable, and after a power cut it would describe bytes that have changed.
            self.files().replace(CHECKPOINT, b"")?;
            self.files().delete(CHECKPOINT)?;
        }
        if !self.files().is_remote() {
            // What this cannot clear does no harm, and the sweep after the commit reports it.
            let _ = self.sweep(&self.base).run();
        }
        Ok(())
    }

    /// Ends without a commit, and returns what [`Self::commit`] would.
    pub fn leave(mut self) -> Result<Vec<String>> {
        self.tried = true;
        self.last_sweep(&self.base)
    }

    fn last_sweep(&self, newest: &Snapshot) -> Result<Vec<String>> {
        let sweep = self.sweep(newest);
        let lingering = sweep.run()?;
        if self.purpose == Purpose::Erase {
            sweep.sync()?;
        }
        Ok(lingering)
    }

    fn sweep<'a>(&'a self, newest: &'a Snapshot) -> Sweep<'a> {
        Sweep { newest, context: &self.context, own: self.txn(), before: &self.base.commit }
    }

    pub fn files(&self) -> &Files {
        &self.base.files
    }

    pub fn txn(&self) -> Txn {
        self.next.txn
    }

    pub fn is_new_store(&self) -> bool {
        self.base.commit.number == 0
    }

    /// Sets aside so many input numbers, and returns the first.
    pub fn reserve_inputs(&mut self, count: u64) -> u64 {
        self.next.next_input += count;
        self.next.next_input - count
    }

    /// Takes an input's records out of the store.
    pub fn retire(&mut self, input: u64, status: Status) {
        if self.ledger.get(input).is_some_and(|entry| entry.totals.records > 0) {
            self.next.dead.add_input(input);
        }
        self.ledger.update(input, |entry| entry.retire(status));
    }

    /// Makes the commit replace all ledger files, so that nothing stays of lines that were changed.
    pub fn rewrite_ledger(&mut self) {
        self.rewrite_ledger = true;
    }

    /// Empties all buckets, and gives the store this layout.
    pub fn start_over(&mut self, layout: Layout) {
        self.next.shape.layout = layout;
        self.next.lists.clear();
        self.next.dead = Dead::default();
        self.lists.clear();
    }

    /// A writer of new segments, for each of the context's threads to use at once.
    pub fn rewriter(&self) -> Rewriter {
        Rewriter::new(self.files(), &self.next, Txn::new(self.next.number), &self.context)
    }

    pub fn segments(&self, bucket: u32) -> Result<&[Segment]> {
        let reducer = self.next.shape.layout.reducer(bucket);
        let list = match self.lists.get(&reducer) {
            Some(list) => list,
            None if self.next.lists.contains_key(&reducer) => self.base.list(reducer)?,
            None => return Ok(&[]),
        };
        Ok(list.get(&bucket).map_or(&[], Vec::as_slice))
    }

    /// A reducer's list, which the commit will write anew.
    pub fn list_mut(&mut self, reducer: u32) -> Result<&mut List> {
        if self.next.lists.contains_key(&reducer) {
            self.lists.insert(reducer, self.base.list(reducer)?.clone());
            self.next.lists.remove(&reducer);
        }
        Ok(self.lists.entry(reducer).or_default())
    }

    /// Keeps the first `kept` of a bucket's segments, and follows them with a newly written one.
    pub fn set_segments(&mut self, bucket: u32, kept: usize, new: Option<Segment>) -> Result<()> {
        let shape = self.next.shape;
        let files = new.iter().flat_map(|new| [(FileKind::Data, new.data), (FileKind::Index, new.index)]);
        self.unsynced.extend(files.map(|(kind, txn)| shape.file(kind, bucket, txn).0));
        let segments = self.list_mut(shape.layout.reducer(bucket))?.entry(bucket).or_default();
        segments.truncate(kept);
        segments.reserve_exact(1);
        segments.extend(new);
        Ok(())
    }

    /// Adds segments that have data files of their own, and folds the small ones by size tier.
    pub fn add_segments(&mut self, added: Vec<(u32, Segment)>) -> Result<()> {
        let mut folds = Vec::new();
        for (bucket, segment) in added {
            let old = self.segments(bucket)?;
            let sizes: Vec<u64> = old.iter().map(Segment::data_bytes).collect();
            let small_from = old
                .iter()
                .rposition(|old| old.data_bytes() > SMALL_DATA_FILE || old.data != old.index)
                .map_or(0, |at| at + 1);
            let first = small_from + first_to_fold(&sizes[small_from..], segment.data_bytes(), 0);
            if first < old.len() && segment.data_bytes() <= SMALL_DATA_FILE {
                folds.push((bucket, first, [&old[first..], &[segment]].concat()));
            } else {
                self.set_segments(bucket, sizes.len(), Some(segment))?;
            }
        }
        let rewriter = self.rewriter();
        let folded = parallel::map(self.context.threads, &folds, |(bucket, _, segments)| {
            rewriter.rewrite(self.base.runs(*bucket, segments)?, |record| !self.next.dead.holds(record))
        })?;
        for ((bucket, kept, _), mut folded) in folds.into_iter().zip(folded) {
            self.set_segments(bucket, kept, folded.pop().map(|(_, segment)| segment))?;
        }
        Ok(())
    }

    /// Syncs all that the commit names, creates it, refreshes the manifest and cleans up, in that
    /// order. Returns the superseded files that had to stay for now, or the root if that is not known.
    pub fn commit(mut self) -> Result<Vec<String>> {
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

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.tried && self.sweep(&self.base).run().is_ok() && self.is_new_store() {
            self.opened.unmake(&self.base.files);
        }
    }
}

/// Of files with these sizes, oldest first, the first that is to be folded into a new one. Each that
/// stays is several times larger than all after it, so they are few, and little is written often.
pub(super) fn first_to_fold(sizes: &[u64], mut new: u64, always_below: u64) -> usize {
    let stays = |&size: &u64| {
        let stays = size >= always_below && size > 3 * new;
        new += size;
        stays
    };
    sizes.iter().rposition(stays).map_or(0, |at| at + 1)
}
