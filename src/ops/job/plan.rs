//! `job plan`: listing the inputs once, and cutting them into tasks.

use std::ops::Range;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Task;
use crate::context::Context;
use crate::dense::DenseVec;
use crate::error::{Refusal, Result};
use crate::format::commit::Commit;
use crate::format::document;
use crate::format::names::{self, Txn};
use crate::input::{Input, Inputs, ReadOptions};
use crate::ops::identity::{LedgerIndex, stable_hash};
use crate::ops::ingest::{PackOptions, PendingInputs, Remark, Report, Rules, find, pending};
use crate::parallel;
use crate::store::ledger::{Entry, Hash128, Ledger};
use crate::store::{Files, Purpose, Transaction, damage};

/// How much input a map gets unless the user says otherwise.
const TASK_BYTES: u64 = 512 << 20;
/// Opening a file takes about as long as reading this much of it.
const FILE_COST: u64 = 64 << 10;
/// A request for an object takes some 20 ms, and a connection carries 50 MB/s.
const OBJECT_COST: u64 = 1 << 20;
/// An input may be read three times, and each read may make up to three stretches.
const NUMBERS_PER_STRETCH: u64 = 9;

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    /// A hash of the options and the inputs, by which the same command finds this job again.
    command: Hash128,
    /// The commit that opened the job.
    pub opened: Commit,
    pub planned_at: SystemTime,
    pub read: ReadOptions,
    pub rules: Rules,
    /// An input's number is this plus its position.
    pub first_number: u64,
    /// For each map, the numbers for further stretches of its inputs.
    pub spare_numbers: Vec<Range<u64>>,
    /// The positions of each map's inputs.
    pub maps: Vec<Range<u32>>,
    /// The fingerprint of the banned keys.
    pub bans: u64,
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

    fn summary(&self) -> PlanSummary {
        PlanSummary { job: self.opened.txn, maps: self.maps.len(), reduces: self.reduces().len() }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct MapInputs {
    pub inputs: DenseVec<Input>,
}

#[derive(Serialize)]
pub struct PlanSummary {
    pub job: Txn,
    pub maps: usize,
    pub reduces: usize,
}

pub fn plan(
    files: &Files,
    context: &Context,
    options: &PackOptions,
    tasks: Option<u32>,
) -> Result<PlanSummary> {
    let found = find(files, context, options, true)?;
    if let Some(pipe) = found.list.iter().take_while(|_| found.has_pipe).find(|input| input.source.is_pipe())
    {
        let name = crate::text::printable(&pipe.shown);
        return Err(Refusal::PipeInJob { name }.into());
    }
    let mut transaction = Transaction::begin(files, context, Purpose::Add)?;
    options.layout.apply(&mut transaction, found.bytes)?;
    let PendingInputs { inputs, mut report, remarks } =
        pending(found, &LedgerIndex::new(&transaction.ledger, options.read.signature()), options);
    let (next, bans) = (transaction.next(), transaction.ledger.banned().fingerprint());
    let all_inputs = inputs.list.iter().fold(0, |all, input| stable_hash((all, document::to_json(&input))));
    let blocks = (next.compression, next.block_size);
    let command = (next.shape, blocks, bans, &options.read, &options.rules, tasks, all_inputs);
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
    let is_new_store = transaction.ledger.is_empty();
    if inputs.list.is_empty() {
        report.conclude(&options.rules, is_new_store)?;
    }

    let (job, maps) = (transaction.txn(), cut(&inputs, tasks));
    let first_number = transaction.reserve_inputs(inputs.list.len() as u64);
    let old_stretches = stretches_to_reread(&transaction.ledger, options.rules.policy().replaces);
    let reserve = |map: &Range<u32>| {
        let count = NUMBERS_PER_STRETCH * (map.len() as u64 + old_stretches);
        let first = transaction.reserve_inputs(count);
        first..first + count
    };
    let plan = Plan {
        command,
        first_number,
        spare_numbers: maps.iter().map(reserve).collect(),
        opened: transaction.next().clone(),
        planned_at: SystemTime::now(),
        read: options.read.clone(),
        rules: options.rules.clone(),
        maps,
        bans,
        is_new_store,
        report,
        remarks,
    };
    let mut names = parallel::map(
        files.request_threads(context),
        &Vec::from_iter((0..).zip(&plan.maps)),
        |&(map, range)| {
            let (name, mut list) = (Plan::inputs_name(job, map), inputs.list.cursor());
            let inputs = range.clone().map(|at| list.get(at as usize)).collect();
            files.write(&name, &document::encode(&MapInputs { inputs })).map(|()| name)
        },
    )?;
    files.write(&Plan::name(job), &document::encode(&plan))?;
    names.push(Plan::name(job));
    files.sync(&names)?;
    transaction.open_job();
    transaction.commit()?;
    Ok(plan.summary())
}

/// How many archived stretches a map may have to read again.
fn stretches_to_reread(ledger: &Ledger, replaces: bool) -> u64 {
    let has_lost_records =
        |entry: &Entry| entry.content.as_ref().is_some_and(|all| entry.totals().records < all.records);
    let entries = ledger.entries().filter(|entry| replaces || has_lost_records(entry));
    entries.map(|entry| u64::from(entry.archived.0)).sum()
}

/// Consecutive inputs, in tasks of about equal size.
fn cut(Inputs { list: inputs, .. }: &Inputs, tasks: Option<u32>) -> Vec<Range<u32>> {
    let cost = |input: Input| input.size() + if input.source.is_remote() { OBJECT_COST } else { FILE_COST };
    let mut left: u64 = inputs.iter().map(cost).sum();
    let mut tasks = tasks.map_or(left.div_ceil(TASK_BYTES), u64::from).min(inputs.len() as u64);
    let (mut maps, mut start, mut taken) = (Vec::new(), 0, 0);
    for (end, input) in (1..).zip(inputs.iter()) {
        taken += cost(input);
        if taken >= left.div_ceil(tasks) || inputs.len() as u64 - u64::from(end) < tasks {
            maps.push(start..end);
            (start, left, taken, tasks) = (end, left - taken, 0, tasks - 1);
        }
    }
    maps
}
