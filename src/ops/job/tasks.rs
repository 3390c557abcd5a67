//! `job map` and `job reduce`.

use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Task;
use super::attempt::{Attempt, AttemptResult, undo};
use super::plan::{MapInputs, Plan};
use super::receipt::{Receipt, Winners, receipts};
use crate::context::Context;
use crate::error::{Error, Refusal, Result};
use crate::format::commit::Segment;
use crate::format::dead::Dead;
use crate::format::names::Txn;
use crate::format::seal::FileKind;
use crate::input::{Inputs, Reason};
use crate::ops::identity::LedgerIndex;
use crate::ops::ingest::{
    Announcer, Ingester, Outcome, Outcomes, SpareNumbers, Tracker, Workload, read_inputs,
};
use crate::parallel::{self, lock};
use crate::store::ledger::Ledger;
use crate::store::{self, Destination, Files, Shuffle, Shuffled, Shuffler};
use crate::text::printable;
use crate::time;

/// An unreadable input fails so many attempts, which the engine may run elsewhere, before it is skipped.
const UNREADABLE_ATTEMPTS: usize = 2;

#[derive(Serialize, Deserialize)]
struct MapWork {
    #[serde(flatten)]
    done: Outcomes,
    shuffles: Vec<Shuffle>,
}

/// What a reduce needs of a map's receipt.
#[derive(Deserialize)]
struct MapOutput {
    dead: Dead,
    shuffles: Vec<Shuffle>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ReduceWork {
    /// The map attempts whose shuffle files it has read.
    pub maps: Winners,
    pub segments: Vec<(u32, Segment)>,
}

pub fn map(
    files: &Files,
    context: &Context,
    job: Txn,
    number: u32,
    id: Option<&str>,
) -> Result<AttemptResult> {
    let attempt = Attempt::new(files, job, Task::Map(number), id);
    attempt.run(|snapshot, plan| {
        let MapInputs { inputs } = files.document(&Plan::inputs_name(job, number))?;
        let inputs: Inputs = inputs.iter().collect();
        let ledger = Ledger::read(&snapshot)?;
        // An open snapshot keeps old files from being cleared away. It is kept only if the ledger's archive may
        // yet be read.
        let _pin = (!snapshot.commit.archive.is_empty()).then_some(snapshot);
        let ingester = Ingester {
            index: &LedgerIndex::new(&ledger, plan.read.signature()),
            read: &plan.read,
            policy: plan.rules.policy(),
            key_options: &plan.opened.key_options,
            numbers: &SpareNumbers::new(plan.spare_numbers[number as usize].clone()),
            txn: job,
            now: time::now(),
            keys_shown: 0,
            progress: &*context.progress,
        };
        let tracker = MapTracker {
            announcer: Announcer::new(&*context.progress),
            may_skip_unreadable: attempt.unreadable_failures()? >= UNREADABLE_ATTEMPTS,
            done: Mutex::default(),
        };
        let destination = Destination::shuffle(
            plan.opened.shape.layout,
            job,
            Shuffler::for_job(files, attempt.stem(), plan.opened.shape.layout, context.threads),
        );
        let first = plan.maps[number as usize].start;
        let work = Workload {
            inputs: &inputs,
            first_number: plan.first_number + u64::from(first),
            todo: std::iter::once(0..inputs.list.len()).collect(),
            position: &|at| first + at as u32,
            longest_task: Duration::MAX,
        };
        context.progress.stage("packing", Some(inputs.bytes));
        read_inputs(work, &ingester, &destination, context, &tracker)?;
        let shuffles = destination.into_shuffles()?;
        files.sync(&Vec::from_iter(shuffles.iter().map(|shuffle| shuffle.name.clone())))?;
        Ok(MapWork { shuffles, done: parallel::unlock(tracker.done) })
    })
}

struct MapTracker<'a> {
    announcer: Announcer<'a>,
    may_skip_unreadable: bool,
    /// Guards the outcomes of the finished tasks, which each thread adds to.
    done: Mutex<Outcomes>,
}

impl Tracker for MapTracker<'_> {
    fn input_read(&self, outcome: &Outcome) -> Result<()> {
        let (entry, more) = (&outcome.entry, outcome.entry.more());
        if more.reason == Some(Reason::Unreadable) && !self.may_skip_unreadable {
            let (path, detail) =
                (printable(entry.path().unwrap_or_default()), more.detail.as_deref().unwrap_or_default());
            return Err(Error::Unreadable(format!("{path}: {detail}")));
        }
        self.announcer.announce(&outcome.remarks);
        Ok(())
    }

    fn task_done(&self, done: Outcomes, _: bool) -> Result<()> {
        lock(&self.done).add(done);
        Ok(())
    }
}

pub fn reduce(
    files: &Files,
    context: &Context,
    job: Txn,
    reducer: u32,
    id: Option<&str>,
) -> Result<AttemptResult> {
    let attempt = Attempt::new(files, job, Task::Reduce(reducer), id);
    attempt.run(|snapshot, plan| -> Result<ReduceWork> {
        drop(snapshot);
        let (mut attempts, mut dead, mut shuffles) = (Vec::new(), Dead::default(), Vec::new());
        let narrow = |mut map: MapOutput| {
            map.shuffles.iter_mut().for_each(|shuffle| shuffle.narrow(plan.opened.shape.layout, reducer));
            map
        };
        let maps = receipts(files, context, job, &plan.maps(), narrow)?;
        let winners = Winners::of(&maps);
        for Receipt { attempt, work: map } in maps {
            attempts.push(attempt);
            dead.add(&map.dead);
            shuffles.extend(map.shuffles);
        }
        let shuffled = Shuffled::in_store(files, shuffles);
        let segments = store::reduce(files, &plan.opened, attempt.txn, context, &shuffled, &dead)
            .map_err(|error| undo_map(files, job, &attempts, error))?;
        let written = |&(bucket, _): &(u32, Segment)| {
            [FileKind::Data, FileKind::Index].map(|kind| plan.opened.shape.file(kind, bucket, attempt.txn).0)
        };
        files.sync(&Vec::from_iter(segments.iter().flat_map(written)))?;
        Ok(ReduceWork { maps: winners, segments })
    })
}

/// If `error` is damage to a shuffle file, undoes the map that wrote it. `attempts` are the maps' winners.
fn undo_map(files: &Files, job: Txn, attempts: &[String], error: Error) -> Error {
    let Error::Damaged { file, detail } = &error else { return error };
    let mut maps = (0..).map(Task::Map).zip(attempts);
    let Some((map, attempt)) =
        maps.find(|(map, attempt)| file.starts_with(&format!("{}/{attempt}/", map.folder(job))))
    else {
        return error;
    };
    let cause = format!("{file} is damaged: {detail}");
    match undo(files, job, map, attempt, &cause) {
        Ok(()) => Refusal::TasksUndone { job: job.to_string(), tasks: map.to_string(), cause }.into(),
        Err(error) => error,
    }
}
