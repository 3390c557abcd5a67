//! Where new runs go, and how they become segments.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::append::{Appender, Tails};
use super::reduce::reduce;
use super::scratch::Scratch;
use super::shuffle::{self, SavedShuffle, Shuffle, Shuffler};
use crate::error::Result;
use crate::format::block::RunId;
use crate::format::codec::Compression;
use crate::format::dead::Dead;
use crate::format::names::{self, Txn};
use crate::route::Layout;
use crate::store::run_writer::{Blocking, RunWriter};
use crate::store::transaction::Transaction;

/// With more buckets, an arena's share of each is too small to be worth a write of its own.
const MOST_APPENDED_BUCKETS: u32 = 1024;

pub struct Destination {
    layout: Layout,
    blocking: Blocking,
    commit: u32,
    runs: AtomicU32,
    target: Target,
}

enum Target {
    /// Straight to the end of each bucket's data file.
    Append(Appender),
    /// To a shuffle file, from which a reduce makes new data files.
    Shuffle(Shuffler),
    Nowhere,
}

/// All that has been written and synced, from which a later process can carry on.
#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    runs: u32,
    tails: Option<Tails>,
    shuffle: SavedShuffle,
}

impl Destination {
    /// The quickest way into a transaction's store.
    pub fn new(transaction: &Transaction, saved: Saved) -> Result<Self> {
        let layout = transaction.next().shape.layout;
        if transaction.files().is_remote() || layout.buckets > MOST_APPENDED_BUCKETS {
            return Self::through_shuffle(transaction, saved);
        }
        // A copy of this store would append at the same offsets. Numbering the runs from a random start
        // lets a reader notice if it is given the copy's blocks.
        let is_fresh_append = saved.tails.is_none() && !transaction.is_new_store();
        let first_run = if is_fresh_append { transaction.txn().random as u32 >> 1 } else { saved.runs };
        Ok(Self {
            layout,
            blocking: Blocking::of(transaction.next()),
            commit: transaction.txn().commit,
            runs: first_run.into(),
            target: Target::Append(Appender::new(transaction, saved.tails)?),
        })
    }

    /// A remote store's shuffle stays on this machine, so that its bytes cross the network once and not three times.
    pub fn through_shuffle(transaction: &Transaction, saved: Saved) -> Result<Self> {
        let (files, context, shape) = (transaction.files(), &transaction.context, transaction.next().shape);
        let scratch =
            |name: Option<&str>| files.is_remote().then(|| Scratch::open(context, shape.store_id, name))?;
        let partitions = shuffle::partitions(shape.layout, context.threads);
        let shuffler = Shuffler::new(files, names::work(transaction.txn()), partitions, context.threads);
        let shuffler = shuffler.resume(saved.shuffle, scratch)?;
        Ok(Self { runs: saved.runs.into(), ..Self::shuffle(shape.layout, transaction.txn(), shuffler) })
    }

    pub fn shuffle(layout: Layout, txn: Txn, shuffler: Shuffler) -> Self {
        Self {
            layout,
            blocking: Blocking::for_scratch(),
            commit: txn.commit,
            runs: 0.into(),
            target: Target::Shuffle(shuffler),
        }
    }

    /// For a dry run.
    pub fn nowhere(layout: Layout) -> Self {
        Self {
            layout,
            blocking: Blocking { compression: Compression::None, ..Blocking::for_scratch() },
            commit: 0,
            runs: 0.into(),
            target: Target::Nowhere,
        }
    }

    pub fn is_nowhere(&self) -> bool {
        matches!(self.target, Target::Nowhere)
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub(super) fn blocking(&self) -> Blocking {
        self.blocking
    }

    /// An arena is written in so many parts; bucket `b` belongs to part `b % partitions`.
    pub(super) fn partitions(&self) -> u32 {
        match &self.target {
            Target::Append(_) => self.layout.buckets,
            Target::Shuffle(shuffler) => shuffler.partitions.min(self.layout.buckets),
            Target::Nowhere => shuffle::partitions(self.layout, 1).min(self.layout.buckets),
        }
    }

    pub(super) fn next_run(&self, task: u32) -> RunId {
        RunId { commit: self.commit, task, sequence: self.runs.fetch_add(1, Relaxed) }
    }

    pub(super) fn append(&self, partition: u32, writer: &mut RunWriter) -> Result<()> {
        match &self.target {
            Target::Append(appender) => appender.append(partition, writer),
            Target::Shuffle(shuffler) => shuffler.append(partition, writer),
            Target::Nowhere => {
                writer.start(RunId::default());
                Ok(())
            }
        }
    }

    /// Syncs all that is written so far. Other threads may go on writing.
    pub fn save(&self) -> Result<Saved> {
        let mut saved = Saved::default();
        match &self.target {
            Target::Append(appender) => saved.tails = Some(appender.save()?),
            Target::Shuffle(shuffler) => saved.shuffle = shuffler.save()?,
            Target::Nowhere => {}
        }
        saved.runs = self.runs.load(Relaxed);
        Ok(saved)
    }

    /// Ends a map, and returns its shuffle files, which are not synced.
    pub fn into_shuffles(self) -> Result<Vec<Shuffle>> {
        match self.target {
            Target::Shuffle(shuffler) => Ok(shuffler.finish()?.shuffles),
            Target::Append(_) | Target::Nowhere => Ok(Vec::new()),
        }
    }

    /// Adds what was written to the transaction's buckets, except for the records in `dead`.
    pub fn finish(self, transaction: &mut Transaction, dead: &Dead) -> Result<()> {
        match self.target {
            Target::Append(appender) => {
                transaction.add_dead(dead);
                appender.finish(transaction)
            }
            Target::Shuffle(shuffler) => {
                transaction.bundle_small_segments();
                let (shuffled, next) = (shuffler.finish()?, transaction.next());
                let (files, txn) = (transaction.files(), Txn::new(next.number));
                let written = reduce(files, next, txn, &transaction.context, &shuffled, dead)?;
                shuffled.discard();
                transaction.add_segments(written)
            }
            Target::Nowhere => Ok(()),
        }
    }
}
