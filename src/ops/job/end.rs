//! `job commit` and `job abort`.

use std::time::Duration;

use foldhash::HashMap;

use super::attempt::undo;
use super::conflict::check_store;
use super::plan::Plan;
use super::receipt::{Receipt, Winners, receipts};
use super::status::{JobResult, JobState, JobStatus, of_open_job};
use super::tasks::ReduceWork;
use super::{Task, find_job};
use crate::context::Context;
use crate::error::{Error, Refusal, Result};
use crate::format::commit::Shape;
use crate::format::dead::Dead;
use crate::format::document;
use crate::format::names::{self, Txn};
use crate::format::seal::FileKind;
use crate::input::Reader;
use crate::ops::ingest::{Announcer, Outcomes, Remark, Report, record};
use crate::parallel;
use crate::store::{Files, Purpose, Transaction, damage};

/// How often a remote commit is tried against other writers.
const TRIES: usize = 5;

/// Returns the report, and how long the job has taken since its plan.
pub fn commit(files: &Files, context: &Context, job: Txn) -> Result<(Report, Duration)> {
    let ended = end(files, context, job, |transaction| publish_winners(transaction, job))?;
    Announcer::new(&*context.progress).announce(&ended.remarks);
    let cause = ended.status.refusal.unwrap_or_else(|| "it was aborted".into());
    ended.report.ok_or_else(|| Refusal::JobEnded { job: job.to_string(), cause }.into())
}

pub fn abort(files: &Files, context: &Context, job: Txn) -> Result<()> {
    let ended = end(files, context, job, |_| {
        // Even a job whose files are damaged must be able to end.
        let status = damage(Plan::read(files, job).and_then(|plan| of_open_job(files, context, job, &plan)))?;
        let status = status.unwrap_or(JobStatus {
            job,
            state: JobState::Open,
            refusal: None,
            maps: Vec::new(),
            reduces: Vec::new(),
        });
        Ok(JobResult { status, report: None, remarks: Vec::new() })
    })?;
    match ended.report {
        None => Ok(()),
        Some(_) => Err(Refusal::JobCommitted { job: job.to_string() }.into()),
    }
}

/// Ends a job as `decide` says, unless it has ended, and returns how it did.
fn end(
    files: &Files,
    context: &Context,
    id: Txn,
    decide: impl Fn(&mut Transaction) -> Result<JobResult>,
) -> Result<JobResult> {
    // A driver that is retried may find its earlier attempt still holding the lock.
    let context = &Context { wait: true, ..context.clone() };
    let try_once = || {
        let mut transaction = Transaction::begin(files, context, Purpose::Change)?;
        if let Some(result) = find_job(transaction.next(), id)?.result {
            return JobResult::read(files, id, result);
        }
        let mut ended = decide(&mut transaction)?;
        ended.status.state = if ended.report.is_some() { JobState::Committed } else { JobState::Aborted };
        let remarks = std::mem::take(&mut ended.remarks);
        ended.remarks = remarks.iter().filter_map(Remark::without_content).collect();
        files.replace(&names::job_result(id, transaction.txn()), &document::encode(&ended))?;
        ended.remarks = remarks;
        transaction.end_job(id);
        transaction.commit().map(|_| ended)
    };
    for _ in 1..TRIES {
        let ended = try_once();
        // If another process has ended the job first, this one may also have found the job's files deleted.
        let may_have_lost = matches!(
            ended,
            Err(Error::Overtaken(_) | Error::Damaged { .. } | Error::Refused(Refusal::TaskNotDone { .. }))
        );
        if !(files.is_remote() && may_have_lost) {
            return ended;
        }
    }
    try_once()
}

fn publish_winners(transaction: &mut Transaction, job: Txn) -> Result<JobResult> {
    let (files, context) = (&transaction.files().clone(), &transaction.context.clone());
    let plan = Plan::read(files, job)?;
    let maps = receipts::<Outcomes>(files, context, job, &plan.maps(), |done| done)?;
    let reduces = receipts::<ReduceWork>(files, context, job, &plan.reduces(), |reduced| reduced)?;
    undo_stale_reduces(files, context, &plan, Winners::of(&maps), &reduces)?;
    let mut done = Outcomes::default();
    maps.into_iter().for_each(|map| done.add(map.work));
    // The reduces have dropped what died in a map, but not what proves to be a copy only now.
    done.dead = Dead::default();
    let mut reader = Reader::new(&plan.read)?;
    done.remove_overlaps(plan.rules.allow_duplicates, &mut reader, |_, _| {});
    let remarks = plan.remarks.iter().cloned().chain(done.in_order().flat_map(|outcome| outcome.remarks));
    let mut ended = JobResult {
        status: of_open_job(files, context, job, &plan)?,
        report: None,
        remarks: Announcer::shown(remarks),
    };

    // A receipt may have been replaced since it was read. An attempt that is not named here deletes its files.
    for (task, receipt) in ended.status.reduces.iter_mut().zip(&reduces) {
        task.winner = Some(receipt.attempt.clone());
    }

    let mut report = plan.report.clone();
    let checked = check_store(transaction, &plan, &done, &mut reader)
        .and_then(|()| done.in_order().try_for_each(|outcome| report.add(&outcome, &plan.rules)))
        .and_then(|()| report.conclude(&plan.rules, plan.is_new_store));
    // No later try could do better, so the job ends here and its files are cleared away.
    if let Err(refusal) = checked {
        ended.status.refusal = Some(refusal.to_string());
        return Ok(ended);
    }
    transaction.add_dead(&done.dead);
    transaction.add_segments(reduces.into_iter().flat_map(|reduce| reduce.work.segments).collect())?;
    record(transaction, done, &report)?;
    ended.report = Some((report, plan.planned_at.elapsed().unwrap_or_default()));
    Ok(ended)
}

/// Fails if the work of some reduces cannot be committed, and leaves those to be run again.
fn undo_stale_reduces(
    files: &Files,
    context: &Context,
    plan: &Plan,
    maps: Winners,
    reduces: &[Receipt<ReduceWork>],
) -> Result<()> {
    let (job, reduces) = (plan.opened.txn, Vec::from_iter((0..).zip(reduces)));
    let undone = parallel::map(files.request_threads(context), &reduces, |&(reducer, receipt)| {
        let Some(cause) = why_stale(files, plan.opened.shape, maps, reducer, &receipt.work)? else {
            return Ok(None);
        };
        let task = Task::Reduce(reducer);
        undo(files, job, task, &receipt.attempt, &cause).map(|()| Some((task, cause)))
    })?;
    let mut undone = undone.into_iter().flatten();
    let Some((first, cause)) = undone.next() else { return Ok(()) };
    let tasks = match undone.count() {
        0 => first.to_string(),
        others => format!("{first} and {others} more"),
    };
    Err(Refusal::TasksUndone { job: job.to_string(), tasks, cause }.into())
}

/// Why a reduce's work cannot be committed, if files of the job have been lost since it ran.
fn why_stale(
    files: &Files,
    shape: Shape,
    maps: Winners,
    reducer: u32,
    work: &ReduceWork,
) -> Result<Option<String>> {
    if work.maps != maps {
        return Ok(Some(format!("a map was run again after reduce-{reducer} had read it")));
    }
    let listed = files.list(&names::reducer(reducer))?;
    let sizes: HashMap<&str, u64> = listed.iter().map(|file| (&*file.name, file.size)).collect();
    for (bucket, segment) in &work.segments {
        for (kind, size) in [(FileKind::Data, segment.end), (FileKind::Index, segment.index_bytes())] {
            let (name, _) = shape.file(kind, *bucket, segment.data);
            if sizes.get(&*name) != Some(&size) {
                return Ok(Some(format!("{name} is missing, or is not as reduce-{reducer} wrote it")));
            }
        }
    }
    Ok(None)
}
