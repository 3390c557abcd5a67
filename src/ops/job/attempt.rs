//! One attempt at a task. It may be killed at any point, run beside another, or wake after the job has ended.

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::plan::Plan;
use super::receipt::{Receipt, winner};
use super::status::{Failure, JobResult};
use super::{Task, find_job};
use crate::error::{Error, Refusal, Result};
use crate::format::document;
use crate::format::names::{self, Role, Txn};
use crate::store::{Files, Snapshot, damage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum AttemptResult {
    Won,
    /// Another attempt has the receipt.
    Lost,
    JobEnded,
}

/// Deletes the receipt by which `attempt` won a task, if it is still there, and notes why. The task can then be
/// run again.
pub(super) fn undo(files: &Files, job: Txn, task: Task, attempt: &str, cause: &str) -> Result<()> {
    if winner(files, job, task)?.as_deref() != Some(attempt) {
        return Ok(());
    }
    let failure = Failure { error: cause.into(), unreadable: false };
    files.replace(&format!("{}/{attempt}.failed", task.folder(job)), &document::encode(&failure))?;
    files.delete(&task.receipt(job))
}

pub(super) struct Attempt<'a> {
    pub files: &'a Files,
    pub job: Txn,
    pub task: Task,
    /// Names its data files and indexes.
    pub txn: Txn,
    name: String,
}

impl<'a> Attempt<'a> {
    pub fn new(files: &'a Files, job: Txn, task: Task, id: Option<&str>) -> Self {
        let txn = Txn::new(job.commit);
        let safe = |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
        let id: String = id.unwrap_or("attempt").chars().take(100).map(safe).collect();
        Self { files, job, task, txn, name: format!("{id}-{:08x}", txn.random as u32) }
    }

    /// The start of the names of its notes, and the folder for its shuffle files.
    pub fn stem(&self) -> String {
        format!("{}/{}", self.task.folder(self.job), self.name)
    }

    /// Does the task's `work` unless there is no need, and tries for the receipt.
    pub fn run<T: Serialize + DeserializeOwned>(
        &self,
        work: impl FnOnce(Snapshot, &Plan) -> Result<T>,
    ) -> Result<AttemptResult> {
        let snapshot = Snapshot::open(self.files.clone())?;
        if find_job(&snapshot.commit, self.job)?.result.is_some() {
            return Ok(AttemptResult::JobEnded);
        }
        let attempted = self.try_to_win(snapshot, work);
        // From here on a stalled attempt may find that its files are gone, or that they are in the store.
        let now = Snapshot::open(self.files.clone())?;
        let job = now.commit.job(self.job);
        if job.is_some_and(|job| job.result.is_none()) {
            return attempted;
        }
        // If the job is forgotten, nothing says who won, so the output must stay.
        if let Some(result) = job.and_then(|job| job.result)
            && !JobResult::read(self.files, self.job, result)?.status.was_won_by(self.task, &self.name)
        {
            self.delete_output()?;
        }
        self.delete_all(&self.task.folder(self.job), |_| true)?;
        self.files.delete(&self.task.receipt(self.job))?;
        self.files.storage.prune(&self.task.folder(self.job));
        Ok(AttemptResult::JobEnded)
    }

    fn try_to_win<T: Serialize + DeserializeOwned>(
        &self,
        snapshot: Snapshot,
        work: impl FnOnce(Snapshot, &Plan) -> Result<T>,
    ) -> Result<AttemptResult> {
        let (plan, receipt) = (Plan::read(self.files, self.job)?, self.task.receipt(self.job));
        if !plan.maps().contains(&self.task) && !plan.reduces().contains(&self.task) {
            let (maps, reduces) = (plan.maps().len(), plan.reduces().len());
            return Err(Refusal::NoSuchTask { task: self.task.to_string(), maps, reduces }.into());
        }
        match damage(self.files.document_if_present::<Receipt<IgnoredAny>>(&receipt))? {
            Ok(Some(_)) => return Ok(AttemptResult::Lost),
            Ok(None) => {}
            Err(_) => self.files.delete(&receipt)?,
        }
        self.files.write(&format!("{}.started", self.stem()), b"")?;
        // The error is returned even if it cannot be written down.
        let work = match work(snapshot, &plan) {
            Ok(work) => work,
            Err(error) => {
                let _ = self.record_failure(&error).and_then(|()| self.delete_output());
                return Err(error);
            }
        };
        let winner = match self.files.first_document(&receipt, &Receipt { attempt: self.name.clone(), work })
        {
            Ok(first) => first.attempt,
            // The receipt may be there all the same, so the output must stay.
            Err(error) => {
                let _ = self.record_failure(&error);
                return Err(error);
            }
        };
        if winner == self.name {
            return Ok(AttemptResult::Won);
        }
        self.files.write(&format!("{}.lost", self.stem()), b"")?;
        self.delete_output()?;
        Ok(AttemptResult::Lost)
    }

    fn record_failure(&self, error: &Error) -> Result<()> {
        let failure = Failure { error: error.to_string(), unreadable: matches!(error, Error::Unreadable(_)) };
        self.files.replace(&format!("{}.failed", self.stem()), &document::encode(&failure))
    }

    /// How many attempts at this task have failed on an unreadable input.
    pub fn unreadable_failures(&self) -> Result<usize> {
        let mut count = 0;
        for file in self.files.list(&self.task.folder(self.job))? {
            if file.name.ends_with(".failed")
                && damage(self.files.document::<Failure>(&file.name))?.is_ok_and(|failure| failure.unreadable)
            {
                count += 1;
            }
        }
        Ok(count)
    }

    fn delete_output(&self) -> Result<()> {
        match self.task {
            Task::Map(_) => {
                self.delete_all(&self.stem(), |_| true)?;
                self.files.storage.prune(&self.stem());
                Ok(())
            }
            Task::Reduce(reducer) => self.delete_all(&names::reducer(reducer), |name| match Role::of(name) {
                Some(Role::Data { txn, .. } | Role::Index { txn, .. }) => txn == self.txn,
                _ => false,
            }),
        }
    }

    fn delete_all(&self, folder: &str, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        self.files
            .list(folder)?
            .iter()
            .filter(|file| is_chosen(&file.name))
            .try_for_each(|file| self.files.delete(&file.name))
    }
}
