//! `job status`: each task's winner and attempts.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::receipt::winner;
use super::{Task, find_job};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::names::{self, Txn};
use crate::ops::ingest::{Remark, Report};
use crate::parallel;
use crate::store::{Files, Snapshot, damage};

/// What an attempt that failed leaves behind, as `ATTEMPT.failed`.
#[derive(Serialize, Deserialize)]
pub(super) struct Failure {
    pub error: String,
    /// Whether the cause was an input that could not be read.
    pub unreadable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    Open,
    Committed,
    Aborted,
}

#[derive(Serialize, Deserialize)]
pub struct JobStatus {
    pub job: Txn,
    pub state: JobState,
    /// If `commit` ended it with nothing committed, why.
    pub refusal: Option<String>,
    pub maps: Vec<TaskStatus>,
    pub reduces: Vec<TaskStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct TaskStatus {
    pub task: u32,
    pub winner: Option<String>,
    pub attempts: Vec<AttemptStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct AttemptStatus {
    pub attempt: String,
    pub state: AttemptState,
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AttemptState {
    /// It is still running, or it was killed.
    Unfinished,
    Lost,
    Failed,
    Won,
}

/// How a job ended.
#[derive(Serialize, Deserialize)]
pub(super) struct JobResult {
    pub status: JobStatus,
    /// If the job was committed, its report and the time since its plan.
    pub report: Option<(Report, Duration)>,
    /// A result of format 1 has a field `remarks` of another type, which is not read.
    #[serde(default, rename = "messages")]
    pub remarks: Vec<Remark>,
}

impl JobResult {
    pub fn read(files: &Files, job: Txn, result: Txn) -> Result<Self> {
        let name = names::job_result(job, result);
        let ended: Self = files.document(&name)?;
        if ended.status.job == job {
            Ok(ended)
        } else {
            Err(Error::damaged(&name, "it is that of another job"))
        }
    }
}

pub fn check_result(files: &Files, job: Txn, result: Txn) -> Result<()> {
    JobResult::read(files, job, result).map(drop)
}

impl JobStatus {
    pub(super) fn was_won_by(&self, task: Task, attempt: &str) -> bool {
        let task = match task {
            Task::Map(number) => self.maps.get(number as usize),
            Task::Reduce(number) => self.reduces.get(number as usize),
        };
        self.state == JobState::Committed && task.is_none_or(|task| task.winner.as_deref() == Some(attempt))
    }
}

pub fn status(files: &Files, context: &Context, job: Txn) -> Result<JobStatus> {
    match find_job(&Snapshot::open(files.clone())?.commit, job)?.result {
        Some(result) => Ok(JobResult::read(files, job, result)?.status),
        None => of_open_job(files, context, job, &Plan::read(files, job)?),
    }
}

pub(super) fn of_open_job(files: &Files, context: &Context, job: Txn, plan: &Plan) -> Result<JobStatus> {
    let listed = files.list(&names::job(job))?;
    let mut notes = BTreeMap::<&str, BTreeMap<&str, AttemptState>>::new();
    for (folder, file) in listed.iter().filter_map(|file| file.name.rsplit_once('/')) {
        let (attempt, state) = match file.split_once('.') {
            Some((attempt, "started")) => (attempt, AttemptState::Unfinished),
            Some((attempt, "lost")) => (attempt, AttemptState::Lost),
            Some((attempt, "failed")) => (attempt, AttemptState::Failed),
            _ => continue,
        };
        let known = notes.entry(folder).or_default().entry(attempt).or_insert(state);
        *known = state.max(*known);
    }
    let of_task = |&task: &Task| -> Result<TaskStatus> {
        let (Task::Map(number) | Task::Reduce(number), folder) = (task, task.folder(job));
        let winner = winner(files, job, task)?;
        let attempts = notes.get(folder.as_str()).into_iter().flatten().map(|(&attempt, &state)| {
            let failure = (state == AttemptState::Failed)
                .then(|| damage(files.document::<Failure>(&format!("{folder}/{attempt}.failed"))));
            let state = if winner.as_deref() == Some(attempt) { AttemptState::Won } else { state };
            Ok(AttemptStatus {
                attempt: attempt.into(),
                state,
                error: failure.transpose()?.and_then(Result::ok).map(|failure| failure.error),
            })
        });
        Ok(TaskStatus { task: number, attempts: attempts.collect::<Result<_>>()?, winner })
    };
    let of_tasks = |tasks: Vec<Task>| parallel::map(files.request_threads(context), &tasks, of_task);
    Ok(JobStatus {
        job,
        state: JobState::Open,
        refusal: None,
        maps: of_tasks(plan.maps())?,
        reduces: of_tasks(plan.reduces())?,
    })
}
