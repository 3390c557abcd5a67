//! Spreads the rows of one file over the cores that no other Parquet file is using, and keeps their order.
//!
//! In a turn, one thread decodes a few rows under a lock. It then puts them together while the other threads
//! take their turns. So the size of the row groups makes no difference.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use super::rows::{RowBatch, assemble};
use super::scan::ColumnScan;
use super::schema::Node;
use crate::input::fault::ParseResult;
use crate::parallel::lock;

/// How many threads of this process are reading Parquet.
static BUSY: AtomicUsize = AtomicUsize::new(0);

/// The most extra threads for one file. More would only wait for their turn to decode.
const MOST_WORKERS: usize = 8;

/// Spare threads are claimed anew after this many turns, as other files start and end.
const TURNS: usize = 512;

/// Some threads counted in `BUSY`, until it is dropped.
struct ThreadClaim(usize);

impl ThreadClaim {
    fn spare(threads: usize) -> Self {
        let mut claimed = 0;
        let _ = BUSY.try_update(Relaxed, Relaxed, |busy| {
            claimed = threads.saturating_sub(busy).min(MOST_WORKERS);
            Some(busy + claimed)
        });
        Self(claimed)
    }
}

impl Drop for ThreadClaim {
    fn drop(&mut self) {
        BUSY.fetch_sub(self.0, Relaxed);
    }
}

pub struct RowAssembly<'a> {
    pub fields: &'a [&'a Node],
    pub wanted: &'a [usize],
    pub threads: usize,
}

/// The batches of rows that one turn gives.
type Batches = Receiver<io::Result<RowBatch>>;

/// What the workers share. Its lock guards the scan, so one thread decodes at a time. A worker queues the
/// receiver of its turn while it holds the lock, which keeps the turns in the order of their rows.
struct SharedScan<'s, 'a> {
    scan: &'s mut ColumnScan<'a>,
    turns_left: usize,
    has_ended: bool,
}

impl RowAssembly<'_> {
    /// Gives `take` all rows, in order, on this thread.
    pub fn run(&self, scan: &mut ColumnScan, take: &mut dyn FnMut(&RowBatch) -> ParseResult) -> ParseResult {
        BUSY.fetch_add(1, Relaxed);
        let (_own, mut batch) = (ThreadClaim(1), RowBatch::default());
        for turn in 0.. {
            let Some(decoded) = scan.next()? else { break };
            assemble(&decoded, self.fields, self.wanted, &mut batch, |batch| take(batch))?;
            // A file of a few turns is not worth a thread.
            if turn >= 4
                && let workers @ ThreadClaim(1..) = ThreadClaim::spare(self.threads)
            {
                self.run_with(workers.0, scan, take)?;
            }
        }
        Ok(())
    }

    fn run_with(
        &self,
        workers: usize,
        scan: &mut ColumnScan,
        take: &mut dyn FnMut(&RowBatch) -> ParseResult,
    ) -> ParseResult {
        let shared = &Mutex::new(SharedScan { scan, turns_left: TURNS, has_ended: false });
        // Guards the batches that `take` has finished with, whose buffers the workers reuse.
        let spare = &Mutex::new(Vec::new());
        thread::scope(|scope| {
            let (order, in_order) = sync_channel(2 * workers + 2);
            for order in vec![order; workers] {
                // If a thread cannot be started, the others take its turns.
                let _ = thread::Builder::new().spawn_scoped(scope, move || self.work(shared, &order, spare));
            }
            for batch in in_order.into_iter().flatten() {
                let batch = batch?;
                take(&batch)?;
                lock(spare).push(batch);
            }
            Ok(())
        })
    }

    /// Takes turns until none is left or the receiving thread has stopped.
    fn work(&self, shared: &Mutex<SharedScan>, order: &SyncSender<Batches>, spare: &Mutex<Vec<RowBatch>>) {
        let mut batch = RowBatch::default();
        loop {
            let (sender, receiver) = sync_channel(1);
            let mut shared = lock(shared);
            if shared.turns_left == 0 || shared.has_ended || order.send(receiver).is_err() {
                return;
            }
            let decoded = shared.scan.next();
            (shared.turns_left, shared.has_ended) = (shared.turns_left - 1, !matches!(decoded, Ok(Some(_))));
            drop(shared);
            let Some(decoded) = decoded.transpose() else { return };
            let sent = decoded.and_then(|decoded| {
                assemble(&decoded, self.fields, self.wanted, &mut batch, |batch| {
                    let full = std::mem::replace(batch, lock(spare).pop().unwrap_or_default());
                    sender.send(Ok(full)).map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe))
                })
            });
            if let Err(error) = sent {
                let _ = sender.send(Err(error));
                return;
            }
        }
    }
}
