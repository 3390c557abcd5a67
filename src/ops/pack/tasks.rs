//! Reading inputs on all cores.
//!
//! A task is consecutive inputs that one thread reads. A thread that has run out takes the back
//! half of what is left of the longest task, so runs stay as long as they can be and no thread waits.

use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::examine::Examiner;
use super::options::total_size;
use super::outcome::{Done, Outcome};
use crate::context::Context;
use crate::error::Result;
use crate::input::{Input, Reader};
use crate::parallel::lock;
use crate::store::{Destination, load};

/// About what is held in memory for an input, in the list of inputs and in its outcome.
fn memory_for(input: &Input) -> usize {
    600 + 4 * input.path.as_ref().map_or(0, String::len)
}

/// Hears of the work as it is done.
pub trait Tracker: Sync {
    fn input_read(&self, outcome: &Outcome) -> Result<()>;
    /// All records of these inputs are written. `timed_out` says that the task was cut short for a checkpoint.
    fn task_done(&self, done: Done, timed_out: bool) -> Result<()>;
}

pub struct Work<'a> {
    pub inputs: &'a [Input],
    /// The position of the first of them.
    pub first_position: u32,
    /// Which of them are to be read.
    pub todo: Vec<Range<usize>>,
    pub longest_task: Duration,
}

struct Board {
    /// What is left of each task, and whether a thread has it.
    tasks: Mutex<Vec<(Range<usize>, bool)>>,
}

impl Board {
    fn claim(&self) -> Option<usize> {
        let mut tasks = lock(&self.tasks);
        if let Some(free) = tasks.iter().position(|(_, taken)| !taken) {
            tasks[free].1 = true;
            return Some(free);
        }
        let (longest, _) =
            tasks.iter_mut().filter(|(left, _)| !left.is_empty()).max_by_key(|(left, _)| left.len())?;
        let back = longest.start + longest.len() / 2..longest.end;
        longest.end = back.start;
        tasks.push((back, true));
        Some(tasks.len() - 1)
    }

    fn next_input(&self, task: usize) -> Option<usize> {
        lock(&self.tasks)[task].0.next()
    }
}

pub fn read_inputs(
    work: Work<'_>,
    examiner: &Examiner<'_>,
    destination: &Destination,
    context: &Context,
    tracker: &dyn Tracker,
) -> Result<()> {
    let is_sized = work.inputs.iter().all(|input| !input.source.is_pipe());
    context.progress.stage(
        "packing",
        is_sized.then(|| work.todo.iter().map(|range| total_size(&work.inputs[range.clone()])).sum()),
    );
    let board = Board { tasks: Mutex::new(work.todo.into_iter().map(|range| (range, false)).collect()) };
    let listed: usize = work.inputs.iter().map(memory_for).sum();
    let arenas = (context.memory / 4 * 3).saturating_sub(listed).max(context.memory / 4);
    load(destination, context, arenas, |feed| {
        let mut reader = Reader::new(examiner.read)?;
        while let Some(task) = board.claim() {
            let (mut done, mut started) = (Done::default(), Instant::now());
            while let Some(at) = board.next_input(task) {
                let position = work.first_position + at as u32;
                feed.check()?;
                // A resumed pack must be able to put an input's runs between those of its neighbours.
                if done.outcomes.last().is_none_or(Outcome::is_unreadable) {
                    feed.begin_task(position)?;
                }
                let outcome =
                    examiner.examine(&work.inputs[at], position, &mut reader, feed, &mut done.dead)?;
                tracker.input_read(&outcome)?;
                done.outcomes.push(outcome);
                if started.elapsed() >= work.longest_task {
                    feed.flush()?;
                    tracker.task_done(std::mem::take(&mut done), true)?;
                    started = Instant::now();
                }
            }
            feed.flush()?;
            tracker.task_done(done, false)?;
        }
        Ok(())
    })
}
