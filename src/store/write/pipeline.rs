//! The threads that turn unsorted records into runs.
//!
//! A thread fills an arena and posts it. Each bucket of a posted arena can be sorted, compressed
//! and written by any thread, and one that has no arena to fill or nothing left to read does that.
//! So one huge input keeps all cores busy, and all end at about the same moment.
//!
//! Writing an arena of large values that do not compress is mostly waiting for the disk. Such arenas
//! are halved, and a spare thread, which reads no input, writes one half while the other fills.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use super::arena::{Arena, Level};
use super::destination::Destination;
use super::partition::PartitionWriter;
use crate::context::{Cancel, Context};
use crate::error::{Error, Result};
use crate::format::block::RunId;
use crate::parallel::{self, lock, wait};
use crate::record::Record;
use crate::route::Layout;
use crate::storage::LEAST_DIRECT_WRITE;

const READERS_PER_SPARE_THREAD: usize = 4;

/// Runs `read` on each of the context's threads, and writes all that they push to `destination`.
/// The arenas take `memory` between them.
pub fn write_runs(
    destination: &Destination,
    context: &Context,
    memory: usize,
    read: impl Fn(&mut ArenaWriter<'_>) -> Result<()> + Sync,
) -> Result<()> {
    let threads = context.threads;
    let free = (0..threads).map(|_| Arena::new(memory / threads)).collect::<Result<_>>()?;
    let pool = ArenaPool {
        destination,
        cancel: &context.cancel,
        state: Mutex::new(Arenas { free, readers_wanted: threads, ..Arenas::default() }),
        changed: Condvar::new(),
        stopped: AtomicBool::new(false),
    };
    parallel::on_threads(threads + threads.div_ceil(READERS_PER_SPARE_THREAD), || {
        let _guard = StopOnPanic(&pool);
        if let Err(error) = pool.work(&read) {
            pool.stop(error);
        }
    });
    lock(&pool.state).failure.take().map_or(Ok(()), Err)
}

/// One thread's way of handing records to [`write_runs`].
pub struct ArenaWriter<'a> {
    pool: &'a ArenaPool<'a>,
    writer: &'a mut PartitionWriter,
    layout: Layout,
    arena: Option<Arena>,
    task: u32,
    arenas_posted: u64,
}

/// A moment that a writer can go back to.
#[derive(Clone, Copy)]
pub struct Mark {
    arenas_posted: u64,
    level: Level,
}

impl<'a> ArenaWriter<'a> {
    fn new(pool: &'a ArenaPool<'a>, writer: &'a mut PartitionWriter) -> Self {
        Self { pool, writer, layout: pool.layout(), arena: None, task: 0, arenas_posted: 0 }
    }

    /// What follows comes after the records of lower tasks, whichever is written first.
    pub fn begin_task(&mut self, task: u32) -> Result<()> {
        self.flush()?;
        self.task = task;
        Ok(())
    }

    /// Fails once any thread has, or the work is cancelled.
    pub fn check(&self) -> Result<()> {
        self.pool.check()
    }

    #[inline(always)]
    pub fn push(&mut self, record: &Record<'_>) -> Result<()> {
        let place = self.layout.place(record.head.key);
        while !self.arena.as_mut().is_some_and(|arena| arena.push(place, record)) {
            self.change_arena()?;
        }
        Ok(())
    }

    #[cold]
    fn change_arena(&mut self) -> Result<()> {
        self.post();
        self.arena = Some(self.pool.take_arena(self.writer)?);
        Ok(())
    }

    fn post(&mut self) {
        if let Some(arena) = self.arena.take() {
            self.arenas_posted += u64::from(!arena.is_empty());
            self.pool.post(arena, self.task);
        }
    }

    /// Returns when all that was pushed is written.
    pub fn flush(&mut self) -> Result<()> {
        if self.arena.is_none() {
            return Ok(());
        }
        self.post();
        self.pool.finish_task(self.writer, self.task)
    }

    pub fn mark(&self) -> Mark {
        Mark {
            arenas_posted: self.arenas_posted,
            level: self.arena.as_ref().map(Arena::level).unwrap_or_default(),
        }
    }

    /// Drops what was pushed since `mark`. False if some of it may have been written already.
    pub fn take_back(&mut self, mark: Mark) -> bool {
        let all_here = mark.arenas_posted == self.arenas_posted;
        if let Some(arena) = &mut self.arena {
            arena.drop_to(if all_here { mark.level } else { Level::default() });
        }
        all_here
    }
}

struct ArenaPool<'a> {
    destination: &'a Destination,
    cancel: &'a Cancel,
    /// Guards which arenas are free and posted. It is never held while one is filled or written.
    state: Mutex<Arenas>,
    changed: Condvar,
    stopped: AtomicBool,
}

#[derive(Default)]
struct Arenas {
    free: Vec<Arena>,
    posted: VecDeque<Posted>,
    readers: usize,
    /// The threads that start after these are spare.
    readers_wanted: usize,
    /// Whether the last part that was written was mostly waiting for the disk.
    is_io_bound: bool,
    failure: Option<Error>,
}

struct Posted {
    arena: Arc<Arena>,
    run: RunId,
    claimed: u32,
    written: u32,
}

impl ArenaPool<'_> {
    fn work(&self, read: impl Fn(&mut ArenaWriter<'_>) -> Result<()>) -> Result<()> {
        let mut writer = PartitionWriter::new(self.destination, !self.become_reader())?;
        if !writer.is_spare {
            let mut arenas = ArenaWriter::new(self, &mut writer);
            read(&mut arenas)?;
            arenas.flush()?;
            lock(&self.state).readers -= 1;
            self.changed.notify_all();
        }
        self.help_until(&mut writer, |state| (state.readers == 0 && state.posted.is_empty()).then_some(()))
    }

    fn become_reader(&self) -> bool {
        let mut state = lock(&self.state);
        let is_wanted = state.readers_wanted > 0;
        if is_wanted {
            (state.readers_wanted, state.readers) = (state.readers_wanted - 1, state.readers + 1);
        }
        is_wanted
    }

    /// Keeps the first failure; the others follow from it.
    fn stop(&self, error: Error) {
        let mut state = lock(&self.state);
        state.failure.get_or_insert(error);
        self.stopped.store(true, Relaxed);
        self.changed.notify_all();
    }

    fn check(&self) -> Result<()> {
        self.cancel.check()?;
        if self.stopped.load(Relaxed) { Err(Error::Aborted("another thread failed".into())) } else { Ok(()) }
    }

    fn layout(&self) -> Layout {
        self.destination.layout()
    }

    fn take_arena(&self, writer: &mut PartitionWriter) -> Result<Arena> {
        self.help_until(writer, |state| state.free.pop())
    }

    fn post(&self, mut arena: Arena, task: u32) {
        if arena.is_empty() {
            lock(&self.state).free.push(arena);
        } else {
            arena.group(self.layout().buckets);
            let run = self.destination.next_run(task);
            lock(&self.state).posted.push_back(Posted {
                arena: Arc::new(arena),
                run,
                claimed: 0,
                written: 0,
            });
        }
        self.changed.notify_all();
    }

    /// Returns when all that a task has posted is written.
    fn finish_task(&self, writer: &mut PartitionWriter, task: u32) -> Result<()> {
        self.help_until(writer, |state| {
            state.posted.iter().all(|posted| posted.run.task != task).then_some(())
        })
    }

    fn help_until<T>(
        &self,
        writer: &mut PartitionWriter,
        done: impl Fn(&mut Arenas) -> Option<T>,
    ) -> Result<T> {
        let partitions = self.destination.partitions();
        let mut state = lock(&self.state);
        loop {
            self.check()?;
            if let Some(result) = done(&mut state) {
                return Ok(result);
            }
            let may_write = state.is_io_bound || !writer.is_spare;
            let Some(posted) =
                state.posted.iter_mut().find(|posted| may_write && posted.claimed < partitions)
            else {
                state = wait(&self.changed, state);
                continue;
            };
            let (arena, run, partition) = (posted.arena.clone(), posted.run, posted.claimed);
            posted.claimed += 1;
            drop(state);
            writer.write(self.destination, &arena, run, partition)?;
            let is_io_bound = writer.is_io_bound(&arena);
            drop(arena);
            state = self.count_written(run, is_io_bound)?;
        }
    }

    /// Frees an arena once its last partition is written.
    fn count_written(&self, run: RunId, is_io_bound: bool) -> Result<MutexGuard<'_, Arenas>> {
        let (mut state, partitions) = (lock(&self.state), self.destination.partitions());
        state.is_io_bound = is_io_bound;
        let Some(at) = state.posted.iter().position(|posted| posted.run == run) else { return Ok(state) };
        state.posted[at].written += 1;
        if state.posted[at].written == partitions {
            match state.posted.remove(at).and_then(|posted| Arc::into_inner(posted.arena)) {
                // A half must still give each partition enough for a direct write.
                Some(arena)
                    if is_io_bound && arena.can_halve(2 * LEAST_DIRECT_WRITE * partitions as usize) =>
                {
                    state.free.extend(arena.halves()?)
                }
                arena => state.free.extend(arena.map(Arena::emptied)),
            }
            self.changed.notify_all();
        }
        Ok(state)
    }
}

/// Keeps the other threads from waiting for ever on one that has panicked.
struct StopOnPanic<'a>(&'a ArenaPool<'a>);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.stop(Error::Aborted("a thread panicked".into()));
        }
    }
}
