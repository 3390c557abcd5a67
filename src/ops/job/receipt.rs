//! Receipts: which attempt has done a task, and what it made.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::Task;
use crate::context::Context;
use crate::error::{Refusal, Result};
use crate::format::names::Txn;
use crate::parallel;
use crate::store::ledger::Hash128;
use crate::store::{Files, damage};

#[derive(Serialize, Deserialize)]
pub(super) struct Receipt<T> {
    pub attempt: String,
    pub work: T,
}

/// A hash of the names of the attempts that have won some tasks.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Winners(Hash128);

impl Winners {
    pub fn of<T>(receipts: &[Receipt<T>]) -> Self {
        Self(Hash128::of(String::from_iter(receipts.iter().map(|receipt| &*receipt.attempt)).as_bytes()))
    }
}

/// A damaged receipt counts as none, and the next attempt replaces it.
fn read<T: DeserializeOwned>(files: &Files, job: Txn, task: Task) -> Result<Option<Receipt<T>>> {
    Ok(damage(files.document_if_present(&task.receipt(job)))?.unwrap_or(None))
}

pub(super) fn winner(files: &Files, job: Txn, task: Task) -> Result<Option<String>> {
    Ok(read::<IgnoredAny>(files, job, task)?.map(|receipt| receipt.attempt))
}

/// The receipts of `tasks`, the work of each passed through `shrink` as soon as it is read.
pub(super) fn receipts<T: DeserializeOwned + Send>(
    files: &Files,
    context: &Context,
    job: Txn,
    tasks: &[Task],
    shrink: impl Fn(T) -> T + Sync,
) -> Result<Vec<Receipt<T>>> {
    parallel::map(files.request_threads(context), tasks, |&task| match read(files, job, task)? {
        Some(Receipt { attempt, work }) => Ok(Receipt { attempt, work: shrink(work) }),
        None => Err(Refusal::TaskNotDone { job: job.to_string(), task: task.to_string() }.into()),
    })
}
