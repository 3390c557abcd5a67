//! Spreads the rows of one file over the cores that no other Parquet file is using, and keeps their order.
//!
//! Threads take turns to decode a few rows, and then put them together side by side. So it makes no
//! difference how large the row groups are.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use super::rows::{RowBatch, assemble};
use super::scan::ColumnScan;
use super::schema::Node;
use crate::input::fault::Parsed;
use crate::parallel::lock;

/// How many threads of this process are reading Parquet.
static BUSY: AtomicUsize = AtomicUsize::new(0);

/// More would only wait for their turn to decode.
const MOST_HELPERS: usize = 8;

/// Spare threads are claimed anew after this many turns, as other files start and end.
const TURNS: usize = 512;

/// Some threads counted in `BUSY`, until it is dropped.
struct ThreadClaim(usize);

impl ThreadClaim {
    fn spare(threads: usize) -> Self {
        let mut claimed = 0;
        let _ = BUSY.fetch_update(Relaxed, Relaxed, |busy| {
            claimed = threads.saturating_sub(busy).min(MOST_HELPERS);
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

/// What one turn gives.
type Batches = Receiver<io::Result<RowBatch>>;

/// Its lock guards the scan, so one thread decodes at a time. Receivers are sent under it,
/// and so come in the order of their rows.
struct Turns<'s, 'a> {
    scan: &'s mut ColumnScan<'a>,
    left: usize,
    has_ended: bool,
}

impl RowAssembly<'_> {
    /// Gives `take` all rows, in order, on this thread.
    pub fn run(&self, scan: &mut ColumnScan, take: &mut dyn FnMut(&RowBatch) -> Parsed) -> Parsed {
        BUSY.fetch_add(1, Relaxed);
        let (_own, mut batch) = (ThreadClaim(1), RowBatch::default());
        for turn in 0.. {
            let Some(decoded) = scan.next()? else { break };
            assemble(&decoded, self.fields, self.wanted, &mut batch, |batch| take(batch))?;
            // A file of a few turns is not worth a thread.
            if turn >= 4
                && let helpers @ ThreadClaim(1..) = ThreadClaim::spare(self.threads)
            {
                self.run_with(helpers.0, scan, take)?;
            }
        }
        Ok(())
    }

    fn run_with(
        &self,
        helpers: usize,
        scan: &mut ColumnScan,
        take: &mut dyn FnMut(&RowBatch) -> Parsed,
    ) -> Parsed {
        let turns = &Mutex::new(Turns { scan, left: TURNS, has_ended: false });
        let spare = &Mutex::new(Vec::new());
        thread::scope(|scope| {
            let (order, in_order) = sync_channel(2 * helpers + 2);
            for order in vec![order; helpers] {
                // Turns are claimed, not assigned, so a thread that cannot be started is not missed.
                let _ = thread::Builder::new().spawn_scoped(scope, move || self.help(turns, &order, spare));
            }
            for batch in in_order.into_iter().flatten() {
                let batch = batch?;
                take(&batch)?;
                lock(spare).push(batch);
            }
            Ok(())
        })
    }

    /// Returns when no turn is left, or nobody listens any more. `spare` holds batches that have been taken.
    fn help(&self, turns: &Mutex<Turns>, order: &SyncSender<Batches>, spare: &Mutex<Vec<RowBatch>>) {
        let mut batch = RowBatch::default();
        loop {
            let (sender, receiver) = sync_channel(1);
            let mut turns = lock(turns);
            if turns.left == 0 || turns.has_ended || order.send(receiver).is_err() {
                return;
            }
            let decoded = turns.scan.next();
            (turns.left, turns.has_ended) = (turns.left - 1, !matches!(decoded, Ok(Some(_))));
            drop(turns);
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
