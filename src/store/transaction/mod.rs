//! One writer's changes, from taking the lock to the commit. Dropped before that, it leaves no trace.

mod bundle;
mod commit;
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
use crate::format::dead::Dead;
use crate::format::names::{CHECKPOINT, Txn};
use crate::format::seal::FileKind;
use crate::route::Layout;
use crate::store::files::Files;
use crate::store::ledger::{Ledger, Stretch};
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
    /// Reads the ledger and cleans up by itself.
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
            tried: purpose == Purpose::Repair,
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
            // What this cannot clear does no harm, and the sweep after the commit reports it.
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
        !self.tried
    }

    /// Ends without a commit, and returns what [`Self::commit`] would.
    pub fn leave(mut self) -> Result<Lingering> {
        self.tried = true;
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

    /// Takes the records of these stretches out of the store.
    pub fn mark_dead<'a>(&mut self, stretches: impl IntoIterator<Item = &'a Stretch>) {
        let with_records = stretches.into_iter().filter(|stretch| stretch.totals.records > 0);
        with_records.for_each(|stretch| self.next.dead.add_input(stretch.number));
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
        if let Some(new) = new.filter(|new| self.held(bucket, new).is_none()) {
            let files = [(FileKind::Data, new.data), (FileKind::Index, new.index)];
            self.unsynced.extend(files.map(|(kind, txn)| shape.file(kind, bucket, txn).0));
        }
        let segments = self.list_mut(shape.layout.reducer(bucket))?.entry(bucket).or_default();
        segments.truncate(kept);
        segments.reserve_exact(1);
        segments.extend(new);
        Ok(())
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
        if !self.tried && self.sweep(&self.base).run().is_ok() && self.is_new_store() {
            self.opened.unmake(&self.base.files);
        }
    }
}
