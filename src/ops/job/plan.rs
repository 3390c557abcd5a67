//! `job plan`: listing the inputs once, and cutting them into tasks.

use std::ops::Range;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Task;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::commit::{Commit, Job};
use crate::format::document;
use crate::format::names::{self, Txn};
use crate::input::{Input, ReadOptions};
use crate::ops::pack::options::{Rules, size, total_size};
use crate::ops::pack::outcome::Remark;
use crate::ops::pack::{PackOptions, Report, drop_unchanged, find};
use crate::parallel;
use crate::store::ledger::Hash128;
use crate::store::{Files, Purpose, Transaction, damage};

/// How much input a map gets unless the user says otherwise.
const TASK_BYTES: u64 = 512 << 20;
/// Opening a file takes about as long as reading this much of it.
const FILE_COST: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    /// Of the command and its inputs, so that planning again finds this job.
    command: Hash128,
    /// The commit that opened the job.
    pub opened: Commit,
    pub planned_at: SystemTime,
    pub read: ReadOptions,
    pub rules: Rules,
    pub first_number: u64,
    /// The positions of each map's inputs.
    pub maps: Vec<Range<u32>>,
    pub banned_keys: usize,
    pub is_new_store: bool,
    pub report: Report,
    pub remarks: Vec<Remark>,
}

impl Plan {
    fn name(job: Txn) -> String {
        format!("{}/plan.json", names::job(job))
    }

    pub fn inputs_name(job: Txn, map: u32) -> String {
        format!("{}/inputs-{map}.json", names::job(job))
    }

    pub fn read(files: &Files, job: Txn) -> Result<Self> {
        files.document(&Self::name(job))
    }

    pub fn maps(&self) -> Vec<Task> {
        (0..self.maps.len() as u32).map(Task::Map).collect()
    }

    pub fn reduces(&self) -> Vec<Task> {
        let count = if self.maps.is_empty() { 0 } else { self.opened.shape.layout.reducers };
        (0..count).map(Task::Reduce).collect()
    }

    fn summary(&self) -> Planned {
        Planned { job: self.opened.txn, maps: self.maps.len(), reduces: self.reduces().len() }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Inputs<T> {
    pub inputs: T,
}

#[derive(Serialize)]
pub struct Planned {
    pub job: Txn,
    pub maps: usize,
    pub reduces: usize,
}

pub fn plan(files: &Files, context: &Context, options: &PackOptions, tasks: Option<u32>) -> Result<Planned> {
    let mut inputs = find(files, context, options)?;
    if let Some(pipe) = inputs.iter().find(|input| input.source.is_pipe()) {
        let name = crate::text::printable(&pipe.shown);
        return Err(Error::Refused(format!(
            "{name} is a pipe, which the tasks of a job cannot read; save it to a file first"
        )));
    }
    let mut transaction = Transaction::begin(files, context, Purpose::Add)?;
    options.layout.apply(&mut transaction, &inputs)?;
    let (report, remarks) = drop_unchanged(&mut inputs, &transaction.ledger, options);
    let (next, banned_keys) = (&transaction.next, transaction.ledger.banned().0.len());
    let command = (next.shape, next.compression, banned_keys, &options.read, &options.rules, tasks, &inputs);
    let command = Hash128::of(&document::to_json(&command));
    for job in transaction.base.commit.open_jobs() {
        if let Some(plan) = damage(Plan::read(files, job))?.ok().filter(|plan| plan.command == command) {
            context
                .progress
                .note(&format!("carrying on with job {job}, which has the same inputs and options"));
            return Ok(plan.summary());
        }
    }
    for job in transaction.base.commit.open_jobs() {
        let advice = "if it is of no more use, free its files with `blobpack job abort`";
        context.progress.note(&format!("job {job}, of other inputs or options, is still open; {advice}"));
    }
    let is_new_store = transaction.ledger.entries().next().is_none();
    if inputs.is_empty() {
        report.conclude(&options.rules, is_new_store)?;
    }

    let job = transaction.txn();
    let plan = Plan {
        command,
        first_number: transaction.reserve_inputs(inputs.len() as u64),
        opened: transaction.next.clone(),
        planned_at: SystemTime::now(),
        read: options.read.clone(),
        rules: options.rules.clone(),
        maps: cut(&inputs, tasks),
        banned_keys,
        is_new_store,
        report,
        remarks,
    };
    let mut names = parallel::map(
        files.request_threads(context),
        &Vec::from_iter((0..).zip(&plan.maps)),
        |&(map, range)| {
            let (name, inputs) =
                (Plan::inputs_name(job, map), &inputs[range.start as usize..range.end as usize]);
            files.write(&name, &document::encode(&Inputs { inputs })).map(|()| name)
        },
    )?;
    files.write(&Plan::name(job), &document::encode(&plan))?;
    names.push(Plan::name(job));
    files.sync(&names)?;
    transaction.next.jobs.push(Job { id: job, result: None });
    transaction.commit()?;
    Ok(plan.summary())
}

/// Consecutive inputs, in tasks of about equal size.
fn cut(inputs: &[Input], tasks: Option<u32>) -> Vec<Range<u32>> {
    let mut left = total_size(inputs) + FILE_COST * inputs.len() as u64;
    let mut tasks = tasks.map_or(left.div_ceil(TASK_BYTES), u64::from).min(inputs.len() as u64);
    let (mut maps, mut start, mut taken) = (Vec::new(), 0, 0);
    for (end, input) in (1..).zip(inputs) {
        taken += size(input) + FILE_COST;
        if taken >= left.div_ceil(tasks) || inputs.len() as u64 - u64::from(end) < tasks {
            maps.push(start..end);
            (start, left, taken, tasks) = (end, left - taken, 0, tasks - 1);
        }
    }
    maps
}
