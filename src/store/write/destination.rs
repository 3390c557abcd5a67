//! Where loaded runs go, and how they become segments.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::append::{Appender, Tails};
use super::run_writer::{Blocking, RunWriter};
use super::shuffle::{Shuffle, Shuffler};
use crate::error::Result;
use crate::format::block::RunId;
use crate::format::codec::Compression;
use crate::format::dead::Dead;
use crate::format::names::{self, Txn};
use crate::parallel;
use crate::route::Layout;
use crate::store::transaction::Transaction;

/// With more buckets, an arena's share of each is too small to be worth a write of its own.
const MOST_APPENDED_BUCKETS: u32 = 1024;

pub struct Destination {
    layout: Layout,
    blocking: Blocking,
    commit: u32,
    runs: AtomicU32,
    way: Way,
}

enum Way {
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
    pub shuffles: Vec<Shuffle>,
}

impl Destination {
    /// The quickest way into a transaction's store.
    pub fn new(transaction: &Transaction, saved: Saved) -> Result<Self> {
        let layout = transaction.next.shape.layout;
        if transaction.files().is_remote() || layout.buckets > MOST_APPENDED_BUCKETS {
            let shuffler = Shuffler::new(transaction.files(), names::work(transaction.txn()), saved.shuffles);
            return Ok(Self {
                runs: saved.runs.into(),
                ..Self::shuffle(layout, transaction.txn(), shuffler)
            });
        }
        // A copy of the store appends at the same offsets, and only their run ids tell its blocks from ours.
        let is_fresh_append = saved.tails.is_none() && !transaction.is_new_store();
        let first_run = if is_fresh_append { transaction.txn().random as u32 >> 1 } else { saved.runs };
        Ok(Self {
            layout,
            blocking: Blocking::of(&transaction.next),
            commit: transaction.txn().commit,
            runs: first_run.into(),
            way: Way::Append(Appender::new(transaction, saved.tails)?),
        })
    }

    pub fn shuffle(layout: Layout, txn: Txn, shuffler: Shuffler) -> Self {
        Self {
            layout,
            blocking: Blocking::for_scratch(),
            commit: txn.commit,
            runs: 0.into(),
            way: Way::Shuffle(shuffler),
        }
    }

    /// For a dry run.
    pub fn nowhere(layout: Layout) -> Self {
        Self {
            layout,
            blocking: Blocking { compression: Compression::None, ..Blocking::for_scratch() },
            commit: 0,
            runs: 0.into(),
            way: Way::Nowhere,
        }
    }

    pub fn is_nowhere(&self) -> bool {
        matches!(self.way, Way::Nowhere)
    }

    pub(super) fn layout(&self) -> Layout {
        self.layout
    }

    pub(super) fn blocking(&self) -> Blocking {
        self.blocking
    }

    /// An arena is written in so many parts; bucket `b` belongs to part `b % partitions`.
    pub(super) fn partitions(&self) -> u32 {
        match self.way {
            Way::Append(_) => self.layout.buckets,
            Way::Shuffle(_) | Way::Nowhere => self.layout.reducers,
        }
    }

    pub(super) fn next_run(&self, task: u32) -> RunId {
        RunId { commit: self.commit, task, sequence: self.runs.fetch_add(1, Relaxed) }
    }

    pub(super) fn append(&self, partition: u32, writer: &mut RunWriter) -> Result<()> {
        match &self.way {
            Way::Append(appender) => appender.append(partition, writer),
            Way::Shuffle(shuffler) => shuffler.append(partition, writer),
            Way::Nowhere => {
                writer.start(RunId::default());
                Ok(())
            }
        }
    }

    /// Syncs all that is written so far. Other threads may go on writing.
    pub fn save(&self) -> Result<Saved> {
        let mut saved = Saved::default();
        match &self.way {
            Way::Append(appender) => saved.tails = Some(appender.save()?),
            Way::Shuffle(shuffler) => saved.shuffles = shuffler.save()?,
            Way::Nowhere => {}
        }
        saved.runs = self.runs.load(Relaxed);
        Ok(saved)
    }

    /// Adds what was loaded to the transaction's buckets, except for the records in `dead`.
    pub fn finish(self, transaction: &mut Transaction, dead: &Dead) -> Result<()> {
        match self.way {
            Way::Append(appender) => {
                transaction.next.dead.add(dead);
                appender.finish(transaction)
            }
            Way::Shuffle(shuffler) => {
                let shuffles = shuffler.finish()?;
                let context = &transaction.context;
                context.progress.stage("reducing", Some(shuffles.iter().map(Shuffle::bytes).sum()));
                let reducers: Vec<u32> = (0..self.layout.reducers).collect();
                let rewriter = transaction.rewriter();
                let written = parallel::map(context.threads, &reducers, |&reducer| {
                    let runs = Shuffle::runs(&shuffles, transaction.files(), reducer);
                    rewriter.rewrite(runs, |record| !dead.holds(record))
                })?;
                transaction.add_segments(written.into_iter().flatten().collect())
            }
            Way::Nowhere => Ok(()),
        }
    }
}
