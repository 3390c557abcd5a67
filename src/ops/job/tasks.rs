//! `job map` and `job reduce`.

use std::sync::Mutex;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Task;
use super::attempt::{Attempt, Ran, Receipt};
use super::plan::{Inputs, Plan};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::commit::Segment;
use crate::format::dead::Dead;
use crate::format::names::Txn;
use crate::format::seal::FileKind;
use crate::input::{Input, Reason};
use crate::ops::pack::examine::Examiner;
use crate::ops::pack::history::History;
use crate::ops::pack::outcome::{Announcer, Done, Outcome};
use crate::ops::pack::tasks::{Tracker, Work, read_inputs};
use crate::parallel::{self, lock};
use crate::store::ledger::{Hash128, Ledger};
use crate::store::{self, Destination, Files, Shuffle, Shuffler};
use crate::text::printable;

/// An unreadable input fails so many attempts, which the engine may run elsewhere, before it is skipped.
const UNREADABLE_ATTEMPTS: usize = 2;

#[derive(Serialize, Deserialize)]
struct Mapped {
    #[serde(flatten)]
    done: Done,
    shuffles: Vec<Shuffle>,
}

/// What a reduce needs of a map's receipt.
#[derive(Deserialize)]
struct Shuffled {
    dead: Dead,
    shuffles: Vec<Shuffle>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reduced {
    /// Whose shuffle files it has read.
    pub maps: Winners,
    pub segments: Vec<(u32, Segment)>,
}

/// Stands for the attempts that have won some tasks.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Winners(Hash128);

impl Winners {
    pub fn of<T>(receipts: &[Receipt<T>]) -> Self {
        Self(Hash128::of(String::from_iter(receipts.iter().map(|receipt| &*receipt.attempt)).as_bytes()))
    }
}

pub fn map(files: &Files, context: &Context, job: Txn, number: u32, id: Option<&str>) -> Result<Ran> {
    let attempt = Attempt::new(files, job, Task::Map(number), id);
    attempt.run(|snapshot, plan| {
        let Inputs::<Vec<Input>> { inputs } = files.document(&Plan::inputs_name(job, number))?;
        let ledger = Ledger::read(&snapshot)?;
        // Its pin would keep old files from being cleared away for as long as the map runs.
        drop(snapshot);
        let examiner = Examiner {
            history: &History::new(&ledger, &plan.rules, plan.read.signature()),
            read: &plan.read,
            rules: &plan.rules,
            key_options: &plan.opened.key_options,
            first_number: plan.first_number,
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
            Shuffler::new(files, attempt.stem(), context.threads),
        );
        let todo = std::iter::once(0..inputs.len()).collect();
        let work = Work {
            inputs: &inputs,
            first_position: plan.maps[number as usize].start,
            todo,
            longest_task: Duration::MAX,
        };
        read_inputs(work, &examiner, &destination, context, &tracker)?;
        let shuffles = destination.into_shuffles()?;
        files.sync(&Vec::from_iter(shuffles.iter().map(|shuffle| shuffle.name.clone())))?;
        Ok(Mapped { shuffles, done: parallel::unlock(tracker.done) })
    })
}

struct MapTracker<'a> {
    announcer: Announcer<'a>,
    may_skip_unreadable: bool,
    done: Mutex<Done>,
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

    fn task_done(&self, done: Done, _: bool) -> Result<()> {
        lock(&self.done).add(done);
        Ok(())
    }
}

pub fn reduce(files: &Files, context: &Context, job: Txn, reducer: u32, id: Option<&str>) -> Result<Ran> {
    let attempt = Attempt::new(files, job, Task::Reduce(reducer), id);
    attempt.run(|snapshot, plan| -> Result<Reduced> {
        drop(snapshot);
        let (mut dead, mut shuffles) = (Dead::default(), Vec::new());
        let narrow = |mut map: Shuffled| {
            map.shuffles.iter_mut().for_each(|shuffle| shuffle.narrow(plan.opened.shape.layout, reducer));
            map
        };
        let maps = receipts(files, context, job, &plan.maps(), narrow)?;
        let winners = Winners::of(&maps);
        for Receipt { work: map, .. } in maps {
            dead.add(&map.dead);
            shuffles.extend(map.shuffles);
        }
        let shuffled = store::Shuffled::in_store(files, shuffles);
        let segments = store::reduce(files, &plan.opened, attempt.txn, context, &shuffled, &dead)?;
        let written = |&(bucket, _): &(u32, Segment)| {
            [FileKind::Data, FileKind::Index].map(|kind| plan.opened.shape.file(kind, bucket, attempt.txn).0)
        };
        files.sync(&Vec::from_iter(segments.iter().flat_map(written)))?;
        Ok(Reduced { maps: winners, segments })
    })
}

/// The receipts of `tasks`, the work of each passed through `shrink` as soon as it is read.
pub(super) fn receipts<T: DeserializeOwned + Send>(
    files: &Files,
    context: &Context,
    job: Txn,
    tasks: &[Task],
    shrink: impl Fn(T) -> T + Sync,
) -> Result<Vec<Receipt<T>>> {
    parallel::map(files.request_threads(context), tasks, |task| {
        match files.document_if_present::<Receipt<T>>(&task.receipt(job))? {
            Some(Receipt { attempt, work }) => Ok(Receipt { attempt, work: shrink(work) }),
            None => Err(Error::Refused(format!(
                "{task} of job {job} is not done yet; `blobpack job status {job}` shows what is left to run"
            ))),
        }
    })
}
