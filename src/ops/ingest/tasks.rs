//! Reading inputs on all cores.
//!
//! A task is consecutive inputs that one thread reads. A thread that has run out takes the back
//! half of what is left of the longest task, so runs stay as long as they can be and no thread waits.

use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::ingester::{Ingester, Worker};
use super::outcome::{Outcome, Outcomes};
use crate::context::Context;
use crate::error::Result;
use crate::input::{Input, InputReadAhead, Inputs, Reader};
use crate::parallel::lock;
use crate::store::{Destination, write_runs};

/// About what is held in memory for an input that has been read.
const OUTCOME_BYTES: usize = 100;

/// Is told of each input and each task as it ends.
pub trait Tracker: Sync {
    fn input_read(&self, outcome: &Outcome) -> Result<()>;
    /// All records of these inputs are written. `timed_out` says that the task was cut short for a checkpoint.
    fn task_done(&self, done: Outcomes, timed_out: bool) -> Result<()>;
}

pub struct Workload<'a> {
    pub inputs: &'a Inputs,
    /// An input's number is this plus its index.
    pub first_number: u64,
    /// The indexes of those that are to be read.
    pub todo: Vec<Range<usize>>,
    /// Gives each input's position, by its index. Positions order the records of different inputs. Neighbours
    /// may share one.
    pub position: &'a (dyn Fn(usize) -> u32 + Sync),
    pub longest_task: Duration,
}

struct TaskQueue<'a> {
    /// Guards each task's remaining inputs, and whether a thread has claimed it. It is never held during a read.
    tasks: Mutex<Vec<(Range<usize>, bool)>>,
    position: &'a (dyn Fn(usize) -> u32 + Sync),
}

impl TaskQueue<'_> {
    fn claim(&self) -> Option<usize> {
        let mut tasks = lock(&self.tasks);
        if let Some(free) = tasks.iter().position(|(_, taken)| !taken) {
            tasks[free].1 = true;
            return Some(free);
        }
        // Inputs that share a position stay in order only if one thread reads them.
        let middle = |left: &Range<usize>| left.start + left.len() / 2;
        let may_split_at = |at: usize| at == 0 || (self.position)(at - 1) < (self.position)(at);
        let splittable = tasks.iter_mut().filter(|(left, _)| !left.is_empty() && may_split_at(middle(left)));
        let (longest, _) = splittable.max_by_key(|(left, _)| left.len())?;
        let back = middle(longest)..longest.end;
        longest.end = back.start;
        tasks.push((back, true));
        Some(tasks.len() - 1)
    }

    /// Takes the next inputs of a task, as many as `choose` returns of those that are left.
    fn next_inputs(
        &self,
        task: usize,
        choose: impl FnOnce(Range<usize>) -> Vec<Input>,
    ) -> (usize, Vec<Input>) {
        let left = lock(&self.tasks)[task].0.clone();
        let mut batch = choose(left);
        // Another thread may have taken the back half meanwhile.
        let left = &mut lock(&self.tasks)[task].0;
        batch.truncate(left.len());
        left.start += batch.len();
        (left.start - batch.len(), batch)
    }
}

pub fn read_inputs(
    Workload { inputs, first_number, todo, position, longest_task }: Workload<'_>,
    ingester: &Ingester<'_>,
    destination: &Destination,
    context: &Context,
    tracker: &dyn Tracker,
) -> Result<()> {
    let queue =
        TaskQueue { tasks: Mutex::new(todo.into_iter().map(|range| (range, false)).collect()), position };
    let ledger = ingester.index.ledger;
    let held = inputs.list.size() + OUTCOME_BYTES * inputs.list.len() + ledger.size();
    let arenas = (context.memory / 4 * 3).saturating_sub(held).max(context.memory / 4);
    write_runs(destination, context, arenas, |writer| {
        let reader = Reader::new(ingester.read)?.with_budget(context.threads, context.memory / 4);
        let (mut worker, mut list) =
            (Worker { reader, entries: ledger.reader(), writer }, inputs.list.cursor());
        let mut ahead = InputReadAhead::new(context);
        while let Some(task) = queue.claim() {
            let (mut done, mut started, mut starts_run) = (Outcomes::default(), Instant::now(), true);
            let batches = std::iter::from_fn(|| {
                let (first, batch) =
                    queue.next_inputs(task, |left| ahead.choose(left.map(|at| list.get(at))));
                (!batch.is_empty()).then(|| (first..).zip(ahead.fetch(&batch).into_iter().zip(batch)))
            });
            for (at, (fetched, input)) in batches.flatten() {
                worker.writer.check()?;
                if starts_run {
                    worker.writer.begin_task(position(at))?;
                }
                worker.reader.fetched = fetched;
                let place = (position(at), first_number + at as u64);
                let outcome = ingester.ingest(&input, place, &mut worker, &mut done.dead)?;
                tracker.input_read(&outcome)?;
                done.push(&outcome);
                // A resumed pack must be able to put an input's runs between those of its neighbours.
                starts_run = outcome.is_transient();
                if started.elapsed() >= longest_task {
                    worker.writer.flush()?;
                    tracker.task_done(std::mem::take(&mut done), true)?;
                    (started, starts_run) = (Instant::now(), true);
                }
            }
            worker.writer.flush()?;
            tracker.task_done(done, false)?;
        }
        Ok(())
    })
}
