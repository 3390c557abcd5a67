//! `blobpack job`.

use std::fmt::Write;
use std::num::NonZeroU32;

use anyhow::Result;
use serde_json::json;

use super::pack;
use super::session::{Exit, Session};
use crate::format::names::Txn;
use crate::ops::job::{self, AttemptResult, JobState, JobStatus, TaskStatus};
use crate::ops::pack::PackOptions;
use crate::text::{counted, parse_positive, word};

#[derive(clap::Subcommand)]
pub enum Step {
    /// List the inputs, cut them into tasks, and print the job's id
    ///
    /// While the job is open, the same command finds it again, so that only what is missing is redone.
    #[command(
        after_help = "Example:\n  blobpack -s s3://logs/store job plan s3://logs/2027/ --key user.id --json"
    )]
    Plan {
        /// How many map tasks [default: one for each 512 MiB of input, counting 1 MiB more for each remote file and 64 KiB for each local one]
        #[arg(long, value_name = "N", value_parser = parse_positive::<NonZeroU32>)]
        tasks: Option<NonZeroU32>,
        #[command(flatten)]
        options: Box<PackOptions>,
    },

    /// Read one task's inputs into a shuffle file
    #[command(after_help = "Example:\n  blobpack job map 000001-9f3a51c2e0b4d688 0")]
    Map(TaskArguments),

    /// Write one reducer's data files and indexes, once all maps are done
    #[command(after_help = "Example:\n  blobpack job reduce 000001-9f3a51c2e0b4d688 0")]
    Reduce(TaskArguments),

    /// Publish the job in one commit, once all reduces are done; prints and exits as pack does
    #[command(after_help = "Example:\n  blobpack job commit 000001-9f3a51c2e0b4d688")]
    Commit(JobArgument),

    /// Show each task's winner, its other attempts with their errors, and what is left to do
    #[command(after_help = "Example:\n  blobpack job status 000001-9f3a51c2e0b4d688")]
    Status(JobArgument),

    /// End the job with nothing committed, and clear its files away
    #[command(after_help = "Example:\n  blobpack job abort 000001-9f3a51c2e0b4d688")]
    Abort(JobArgument),
}

#[derive(clap::Args)]
pub struct JobArgument {
    /// The id that `job plan` printed
    job: Txn,
}

#[derive(clap::Args)]
pub struct TaskArguments {
    /// The id that `job plan` printed
    job: Txn,

    /// The task's number, from 0
    #[arg(value_name = "N")]
    task: u32,

    /// The engine's name for this attempt, for `job status` to show
    #[arg(long, value_name = "ID")]
    attempt: Option<String>,
}

pub fn run(session: &Session, step: &Step) -> Result<Exit> {
    let (files, context) = (&session.files, &session.context);
    match step {
        Step::Plan { tasks, options } => {
            let planned = job::plan(files, context, options, tasks.map(u32::from))?;
            session.print_text(if session.json {
                json!(planned).to_string()
            } else {
                planned.job.to_string()
            })?;
            let (maps, reduces) =
                (counted(planned.maps as u64, "map"), counted(planned.reduces as u64, "reduce"));
            session.console.note_lazily(|| format!("planned {maps} and {reduces}"));
        }
        Step::Map(TaskArguments { job, task, attempt }) => {
            report_attempt(session, job::map(files, context, *job, *task, attempt.as_deref())?)
        }
        Step::Reduce(TaskArguments { job, task, attempt }) => {
            report_attempt(session, job::reduce(files, context, *job, *task, attempt.as_deref())?)
        }
        Step::Commit(JobArgument { job }) => {
            let (report, took) = job::commit(files, context, *job)?;
            return Ok(pack::print_report(session, &report, took, false));
        }
        Step::Status(JobArgument { job }) => {
            let status = job::status(files, context, *job)?;
            session.print_text(if session.json { json!(status).to_string() } else { describe(&status)? })?;
        }
        Step::Abort(JobArgument { job }) => {
            job::abort(files, context, *job)?;
            session.report(json!({"job": job, "state": JobState::Aborted}), || format!("aborted job {job}"));
        }
    }
    Ok(Exit::Done)
}

fn report_attempt(session: &Session, result: AttemptResult) {
    let text = match result {
        AttemptResult::Won => "the task is done",
        AttemptResult::Lost => "another attempt has done the task",
        AttemptResult::JobEnded => "the job has ended",
    };
    session.report(json!({"result": result}), || text.into());
}

fn describe(status: &JobStatus) -> Result<String> {
    let done = |tasks: &[TaskStatus]| {
        format!("{} of {}", tasks.iter().filter(|task| task.winner.is_some()).count(), tasks.len())
    };
    let mut text = format!(
        "job {} is {}: {} maps and {} reduces are done",
        status.job,
        word(status.state),
        done(&status.maps),
        done(&status.reduces)
    );
    if let Some(refusal) = &status.refusal {
        write!(text, "\nits commit was refused: {refusal}")?;
    }
    for (kind, tasks) in [("map", &status.maps), ("reduce", &status.reduces)] {
        for task in tasks {
            write!(
                text,
                "\n{kind} {}: {}",
                task.task,
                task.winner.as_ref().map_or("to do".into(), |name| format!("won by {name}"))
            )?;
            for other in task.attempts.iter().filter(|attempt| Some(&attempt.attempt) != task.winner.as_ref())
            {
                let error = other.error.as_ref().map_or(String::new(), |error| format!(": {error}"));
                write!(text, "\n  {} {}{error}", word(other.state), other.attempt)?;
            }
        }
    }
    Ok(text)
}
