//! A pack as steps that any engine can run, retry, and run twice at once.
//!
//! `plan` opens the job with a commit, which sets input numbers aside and keeps clean-up away from
//! the job's files. Each attempt at a task writes under its own name and then tries to create the
//! task's receipt. `commit` or `abort` ends the job with another commit, so the two cannot both win.
//! A task whose files prove damaged is undone, by deleting its receipt, and can then be run again.
//!
//! ```text
//! jobs/JOB/plan.json
//!          inputs-N.json          the inputs of map N
//!          map-N.json             receipts
//!          reduce-N.json
//!          map-N/ATTEMPT.*        notes on each attempt, and shuffle files
//!          result.TXN.json        all that stays when the job has ended
//! ```

mod attempt;
mod conflict;
mod end;
mod plan;
mod receipt;
mod status;
mod tasks;

use std::fmt;

pub use attempt::AttemptResult;
pub use end::{abort, commit};
pub use plan::plan;
pub use status::{JobState, JobStatus, TaskStatus, check_result, status};
pub use tasks::{map, reduce};

use crate::error::{Refusal, Result};
use crate::format::commit::{Commit, Job};
use crate::format::names::{self, Txn};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    Map(u32),
    Reduce(u32),
}

impl fmt::Display for Task {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Map(number) => write!(out, "map-{number}"),
            Self::Reduce(number) => write!(out, "reduce-{number}"),
        }
    }
}

impl Task {
    fn folder(self, job: Txn) -> String {
        format!("{}/{self}", names::job(job))
    }

    fn receipt(self, job: Txn) -> String {
        format!("{}.json", self.folder(job))
    }
}

fn find_job(commit: &Commit, id: Txn) -> Result<Job> {
    commit.job(id).ok_or_else(|| Refusal::NoSuchJob { job: id.to_string() }.into())
}
