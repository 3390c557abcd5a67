//! Producing output on several threads, and writing it in order.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Condvar, Mutex, MutexGuard};

use crate::context::Context;
use crate::error::{Error, Result};
use crate::parallel::{self, lock, wait};

/// Small enough to be written while it is still in the processor's cache.
const WRITE_SIZE: usize = 256 << 10;

pub type Out<'a> = &'a mut (dyn Write + Send);

/// How much output a thread may buffer while it waits for its turn to write.
pub fn most_ahead(context: &Context) -> usize {
    context.memory_per_thread() / 4
}

/// Runs `work` on each item, and writes what it puts in its spool in the order of the items. After a
/// failure, all that came before it has been written and nothing that comes after.
pub fn write_in_order<I: Sync, S>(
    out: Out<'_>,
    context: &Context,
    items: &[I],
    state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &I, &mut Spool<'_, '_>) -> Result<()> + Sync,
) -> Result<()> {
    let queue = Queue {
        state: Mutex::new(QueueState {
            out,
            turn: 0,
            waiting: BTreeMap::new(),
            spare: Vec::new(),
            failed: false,
        }),
        moved: Condvar::new(),
        most_waiting: context.threads,
        most_held: most_ahead(context),
    };
    let numbered: Vec<(usize, &I)> = items.iter().enumerate().collect();
    parallel::map_with(context.threads, &numbered, state, |state, &(number, item)| {
        let bytes = lock(&queue.state).spare.pop().unwrap_or_default();
        let mut spool = Spool { bytes, queue: &queue, number, next_check: WRITE_SIZE };
        let result = work(state, item, &mut spool);
        let finished = spool.finish(result.is_ok());
        result.and(finished)
    })
    .map(drop)
}

struct Queue<'o> {
    /// Guards the output and whose turn it is. It is held while bytes are written.
    state: Mutex<QueueState<'o>>,
    /// Signalled when the turn has moved on, or an item has failed.
    moved: Condvar,
    most_waiting: usize,
    /// How far a thread may run ahead of its turn.
    most_held: usize,
}

struct QueueState<'o> {
    out: Out<'o>,
    turn: usize,
    /// The output of items that ended before their turn.
    waiting: BTreeMap<usize, Vec<u8>>,
    /// Empty buffers, to be used again.
    spare: Vec<Vec<u8>>,
    failed: bool,
}

impl QueueState<'_> {
    fn write(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        let written = if self.failed { Ok(()) } else { self.out.write_all(bytes) };
        self.failed |= written.is_err();
        bytes.clear();
        written.map_err(Error::Output)
    }
}

/// The buffer for one item's output.
pub struct Spool<'q, 'o> {
    pub bytes: Vec<u8>,
    queue: &'q Queue<'o>,
    number: usize,
    next_check: usize,
}

impl<'q, 'o> Spool<'q, 'o> {
    /// Writes the buffer out if it is large and its turn has come. Call it after each record.
    #[inline]
    pub fn drain(&mut self) -> Result<()> {
        if self.bytes.len() < self.next_check { Ok(()) } else { self.drain_now() }
    }

    fn drain_now(&mut self) -> Result<()> {
        // While another thread writes it holds the lock, and then it is not this one's turn anyway.
        let may_go_on = self.bytes.len() < self.queue.most_held;
        if !may_go_on || self.queue.state.try_lock().is_ok() {
            let mut state = self.await_turn(|_| may_go_on);
            if state.failed {
                return Err(Error::Aborted("an earlier part of the output failed".into()));
            } else if state.turn == self.number {
                state.write(&mut self.bytes)?;
            }
        }
        self.next_check = self.bytes.len() + WRITE_SIZE;
        Ok(())
    }

    fn await_turn(&self, or: impl Fn(&QueueState<'_>) -> bool) -> MutexGuard<'q, QueueState<'o>> {
        let mut state = lock(&self.queue.state);
        while state.turn != self.number && !state.failed && !or(&state) {
            state = wait(&self.queue.moved, state);
        }
        state
    }

    fn finish(mut self, succeeded: bool) -> Result<()> {
        let mut state = self.await_turn(|state| succeeded && state.waiting.len() < self.queue.most_waiting);
        state.waiting.insert(self.number, std::mem::take(&mut self.bytes));
        let mut written = Ok(());
        while let turn = state.turn
            && let Some(mut bytes) = state.waiting.remove(&turn)
        {
            written = written.and(state.write(&mut bytes));
            state.failed |= !succeeded;
            state.spare.push(bytes);
            state.turn += 1;
        }
        written
    }
}

impl Drop for Spool<'_, '_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            lock(&self.queue.state).failed = true;
        }
        self.queue.moved.notify_all();
    }
}
