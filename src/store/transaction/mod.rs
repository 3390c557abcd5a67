//! One writer's changes, from taking the lock to the commit. Dropped before that, it leaves no trace.

mod bundle;
mod commit;
mod edit;
pub mod fold;
mod opening;
mod sweep;

use std::collections::BTreeMap;

use self::opening::Opened;
pub use self::sweep::Lingering;
use self::sweep::Sweep;
use crate::context::Context;
use crate::error::Result;
use crate::format::FORMAT_VERSION;
use crate::format::commit::{Commit, List, Segment};
use crate::format::names::{CHECKPOINT, Txn};
use crate::store::files::Files;
use crate::store::ledger::Ledger;
use crate::store::snapshot::Snapshot;
use crate::store::write::reduce::for_rewriting;
use crate::store::write::rewrite::Rewriter;
use crate::store::write::scratch;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// May make the store, and may carry on from a checkpoint.
    Pack,
    /// May make the store.
    Add,
    Change,
    /// Makes its clean-up durable too, so that no power cut brings erased bytes back.
    Erase,
    /// Both adds and erases.
    Mirror,
    /// The ledger may be damaged, so it is not read at the start, and nothing is swept before the commit.
    Repair,
}

impl Purpose {
    fn erases(self) -> bool {
        matches!(self, Self::Erase | Self::Mirror)
    }
}

pub struct Transaction {
    pub context: Context,
    pub base: Snapshot,
    next: Commit,
    pub ledger: Ledger,
    /// The lists that have changed.
    lists: BTreeMap<u32, List>,
    unsynced: Vec<String>,
    rewrite_ledger: bool,
    /// Once a commit has been tried, nothing may be cleaned up on the strength of its failure.
    has_tried_commit: bool,
    purpose: Purpose,
    opened: Opened,
}

impl Transaction {
    pub fn begin(files: &Files, context: &Context, purpose: Purpose) -> Result<Self> {
        let (opened, commit) =
            opening::open(files, context, matches!(purpose, Purpose::Pack | Purpose::Add | Purpose::Mirror))?;
        let number = commit.number.max(opened.highest_number).saturating_add(1);
        let mut transaction = Self {
            context: context.clone(),
            next: successor(&commit, number),
            base: Snapshot::of(files.clone(), commit),
            ledger: Ledger::for_commit(number),
            lists: BTreeMap::new(),
            unsynced: Vec::new(),
            rewrite_ledger: false,
            has_tried_commit: purpose == Purpose::Repair,
            purpose,
            opened,
        };
        if purpose != Purpose::Repair {
            transaction.ledger.read_files(&transaction.base)?;
        }
        if !matches!(purpose, Purpose::Pack | Purpose::Repair) {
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
        if self.files().is_remote() {
            scratch::clear_abandoned(&self.context, self.next.shape.store_id);
        } else {
            // Files that are left over do not disturb this writer, so a failure is ignored. The sweep after
            // the commit tries again, and reports it.
            let _ = self.sweep(&self.base).run();
        }
        Ok(())
    }

    /// Gives up the buckets that have been written since the last commit, and frees their room.
    pub fn roll_back(&mut self) -> Result<()> {
        let Commit { compression, block_size, number, .. } = self.next;
        self.next = Commit { compression, block_size, ..successor(&self.base.commit, number) };
        (self.lists, self.unsynced) = Default::default();
        self.sweep(&self.base).run().map(drop)
    }

    /// Whether it is known that the base is the newest commit, and durable.
    pub fn may_go_on(&self) -> bool {
        !self.has_tried_commit
    }

    /// Ends without a commit, and returns what [`Self::commit`] would.
    pub fn leave(mut self) -> Result<Lingering> {
        self.has_tried_commit = true;
        self.last_sweep(&self.base)
    }

    fn last_sweep(&self, newest: &Snapshot) -> Result<Lingering> {
        let sweep = self.sweep(newest);
        let lingering = sweep.run()?;
        if self.purpose.erases() {
            sweep.sync()?;
            self.files().delete_old_versions()?;
        }
        Ok(lingering)
    }

    fn sweep<'a>(&'a self, newest: &'a Snapshot) -> Sweep<'a> {
        Sweep { newest, context: &self.context, own: self.txn(), before: &self.base.commit }
    }

    pub fn files(&self) -> &Files {
        &self.base.files
    }

    /// The commit as it stands so far. Its lists, ledger files and totals are set at the end.
    pub fn next(&self) -> &Commit {
        &self.next
    }

    pub fn txn(&self) -> Txn {
        self.next.txn
    }

    pub fn is_new_store(&self) -> bool {
        self.base.commit.number == 0
    }

    /// A writer of new segments that are to hold so many `bytes` in all.
    pub fn rewriter(&self, bytes: u64) -> Rewriter {
        let context = for_rewriting(self.files(), &self.context, bytes);
        Rewriter::new(self.files(), &self.next, Txn::new(self.next.number), &context)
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
}

fn successor(commit: &Commit, number: u32) -> Commit {
    let mut next = Commit { format_version: FORMAT_VERSION, number, txn: Txn::new(number), ..commit.clone() };
    // The job results of format 1 may quote an input, and no `rm` would erase that.
    next.jobs.retain(|job| job.result.is_none() || commit.format_version > 1);
    next
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.has_tried_commit && self.sweep(&self.base).run().is_ok() && self.is_new_store() {
            self.opened.unmake(&self.base.files);
        }
    }
}
