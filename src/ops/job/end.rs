//! `job commit` and `job abort`.

use std::time::Duration;

use foldhash::HashSet;

use super::find_job;
use super::plan::Plan;
use super::status::{Ended, JobStatus, State, of_open_job};
use super::tasks::{Reduced, receipts};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::commit::Job;
use crate::format::document;
use crate::format::names::{self, Txn};
use crate::ops::pack::Report;
use crate::ops::pack::lineage::earlier_paths;
use crate::ops::pack::outcome::{Announcer, Done, Outcome, Verdict};
use crate::ops::pack::settle::settle;
use crate::store::ledger::{Entry, Status};
use crate::store::{Files, Purpose, Transaction, damage};
use crate::text::printable;

/// So many jobs that have ended keep their result.
const RESULTS_KEPT: usize = 32;
/// How often a remote commit is tried against other writers.
const TRIES: usize = 5;

/// Returns the report, and how long the job has taken since its plan.
pub fn commit(files: &Files, context: &Context, job: Txn) -> Result<(Report, Duration)> {
    let ended = end(files, context, job, |transaction| publish_winners(transaction, job))?;
    Announcer::new(&*context.progress).announce(&ended.remarks);
    let cause = ended.refusal.unwrap_or_else(|| "it was aborted".into());
    ended.report.ok_or_else(|| Error::Refused(format!("job {job} has ended with nothing committed: {cause}")))
}

pub fn abort(files: &Files, context: &Context, job: Txn) -> Result<()> {
    let ended = end(files, context, job, |_| {
        // Even a job whose files are damaged must be able to end.
        let status = damage(Plan::read(files, job).and_then(|plan| of_open_job(files, context, job, &plan)))?;
        let status =
            status.unwrap_or(JobStatus { job, state: State::Open, maps: Vec::new(), reduces: Vec::new() });
        Ok(Ended { status, report: None, refusal: None, remarks: Vec::new() })
    })?;
    match ended.report {
        None => Ok(()),
        Some(_) => Err(Error::Refused(format!(
            "job {job} is committed already; `blobpack rm --input` takes its inputs out again"
        ))),
    }
}

/// Ends a job as `decide` says, unless it has ended, and returns how it did.
fn end(
    files: &Files,
    context: &Context,
    id: Txn,
    decide: impl Fn(&mut Transaction) -> Result<Ended>,
) -> Result<Ended> {
    // A retried driver may find its former self still at work.
    let context = &Context { wait: true, ..context.clone() };
    let try_once = || {
        let mut transaction = Transaction::begin(files, context, Purpose::Change)?;
        if let Some(result) = find_job(&transaction.next, id)?.result {
            return Ended::read(files, id, result);
        }
        let mut ended = decide(&mut transaction)?;
        ended.status.state = if ended.report.is_some() { State::Committed } else { State::Aborted };
        files.replace(&names::job_result(id, transaction.txn()), &document::encode(&ended))?;
        let (result, jobs) = (Some(transaction.txn()), &mut transaction.next.jobs);
        jobs.retain(|job| job.id != id);
        jobs.push(Job { id, result });
        let has_ended = |job: &Job| job.result.is_some();
        if jobs.iter().filter(|job| has_ended(job)).count() > RESULTS_KEPT
            && let Some(oldest) = jobs.iter().position(has_ended)
        {
            jobs.remove(oldest);
        }
        transaction.commit().map(|_| ended)
    };
    for _ in 1..TRIES {
        let ended = try_once();
        // The loser of a race may also have had the job's files cleared away from under it.
        let may_have_lost =
            matches!(ended, Err(Error::Overtaken(_) | Error::Damaged { .. } | Error::Refused(_)));
        if !(files.is_remote() && may_have_lost) {
            return ended;
        }
    }
    try_once()
}

fn publish_winners(transaction: &mut Transaction, job: Txn) -> Result<Ended> {
    let (files, context) = (&transaction.files().clone(), &transaction.context.clone());
    let plan = Plan::read(files, job)?;
    let maps = receipts::<Done>(files, context, job, &plan.maps(), |done| done)?;
    let segments = receipts::<Reduced>(files, context, job, &plan.reduces(), |segments| segments)?;
    let mut outcomes: Vec<Outcome> = maps.into_iter().flat_map(|done| done.outcomes).collect();
    outcomes.sort_unstable_by_key(|outcome| outcome.position);
    let remarks = plan.remarks.iter().chain(outcomes.iter().flat_map(|outcome| &outcome.remarks));
    let mut ended = Ended {
        status: of_open_job(files, context, job, &plan)?,
        report: None,
        refusal: None,
        remarks: Announcer::shown(remarks),
    };

    let mut report = plan.report.clone();
    let checked = check_store(transaction, &plan, &outcomes)
        .and_then(|()| outcomes.iter().try_for_each(|outcome| report.add(outcome, &plan.rules)))
        .and_then(|()| report.conclude(&plan.rules, plan.is_new_store));
    // No later try could do better, so the job ends here and its files are cleared away.
    if let Err(refusal) = checked {
        return Ok(Ended { refusal: Some(refusal.to_string()), ..ended });
    }
    transaction.add_segments(segments.into_iter().flatten().collect())?;
    settle(transaction, outcomes, &plan.read, &report)?;
    ended.report = Some((report, plan.planned_at.elapsed().unwrap_or_default()));
    Ok(ended)
}

/// Refuses if what has happened to the store since the plan would have changed what the maps did.
fn check_store(transaction: &Transaction, plan: &Plan, outcomes: &[Outcome]) -> Result<()> {
    let refuse = |what: &str| Err(Error::Refused(format!("{what} since the job was planned; plan it again")));
    if transaction.next.shape != plan.opened.shape {
        return refuse("the store's layout has changed");
    }
    if transaction.ledger.banned().0.len() != plan.banned_keys {
        return refuse("keys have been removed for ever");
    }
    let changed: Vec<&Entry> = transaction
        .ledger
        .entries()
        .filter(|entry| entry.commit > plan.opened.number && entry.status != Status::Skipped)
        .collect();
    let numbers: HashSet<u64> = changed.iter().map(|entry| entry.number).collect();
    let paths: HashSet<&str> =
        changed.iter().flat_map(|entry| entry.names()).map(|name| name.path.as_str()).collect();
    let contents: HashSet<_> =
        changed.iter().filter_map(|entry| entry.content).filter(|content| content.length > 0).collect();
    let clashes = |outcome: &&Outcome| {
        let path = outcome.entry.path().unwrap_or_default();
        matches!(outcome.verdict, Verdict::Grown(old) | Verdict::Replaces(old) if numbers.contains(&old))
            || paths.contains(path)
            || earlier_paths(path).any(|path| paths.contains(path.as_str()))
            || outcome.entry.content.is_some_and(|content| contents.contains(&content))
    };
    match outcomes.iter().find(clashes) {
        Some(outcome) => refuse(&format!(
            "another command has dealt with {} or its content",
            printable(outcome.entry.path().unwrap_or_default())
        )),
        None => Ok(()),
    }
}
