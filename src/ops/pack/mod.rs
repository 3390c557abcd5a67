//! `pack`: adding the records of inputs to a store, each input whole or not at all, and only once.

mod checkpoint;
pub(super) mod examine;
pub(super) mod history;
pub(crate) mod intake;
pub(super) mod lineage;
mod lookups;
pub(crate) mod options;
pub(super) mod outcome;
mod report;
pub(super) mod settle;
pub(super) mod tasks;

use std::hash::{Hash, Hasher};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use checkpoint::{Resumed, Saver};
use examine::Examiner;
use history::History;
pub use options::{LayoutOptions, PackOptions};
use outcome::{Announcer, Done, Outcome, Remark};
pub use report::Report;
use tasks::{Tracker, Work, read_inputs};

use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::commit::Commit;
use crate::format::document;
use crate::input::{self, Input, Reader};
use crate::parallel::{self, lock};
use crate::store::ledger::{Hash128, Ledger, Status};
use crate::store::{Destination, Files, Purpose, Saved, Snapshot, Transaction, damage};
use crate::text::{counted, printable, word};

pub fn pack(files: &Files, context: &Context, options: &PackOptions) -> Result<Report> {
    let mut inputs = find(files, context, options)?;
    let mut transaction = Transaction::begin(files, context, Purpose::Pack)?;
    options.layout.apply(&mut transaction, &inputs)?;
    let (report, remarks) = drop_unchanged(&mut inputs, &transaction.ledger, options);
    let announcer = Announcer::new(&*context.progress);
    announcer.announce(&remarks);

    let command = fingerprint(&transaction, options, &inputs);
    let (destination, resumed) = carry_on(&mut transaction, command, &inputs)?;
    let first_number = transaction.reserve_inputs(inputs.len() as u64);
    // What a pipe gave cannot be checked, nor read again.
    let saver = inputs.iter().all(|input| !input.source.is_pipe()).then(|| Saver {
        files,
        txn: transaction.txn(),
        command,
        next_input: transaction.next.next_input,
        receipts: resumed.1,
    });
    let run = Run { options, context, announcer, destination: &destination };
    let read = run.read(
        &inputs,
        (&transaction.ledger, &transaction.base.commit),
        first_number,
        report,
        resumed.0,
        saver,
    );
    let concluded = read.and_then(|(report, done)| {
        report.conclude(&options.rules, transaction.is_new_store()).map(|()| (report, done))
    });
    // A refusal would only be met again, whereas after a full disk or a lost connection the work is worth keeping.
    if matches!(concluded, Err(Error::Refused(_))) {
        transaction.start_afresh()?;
    }
    let (report, done) = concluded?;
    drop(inputs);

    destination.finish(&mut transaction, &done.dead).or_else(|error| match error {
        Error::Damaged { .. } => transaction.start_afresh().and(Err(error)),
        _ => Err(error),
    })?;
    settle::settle(&mut transaction, done.outcomes, &options.read, &report)?;
    if transaction.ledger.is_changed() || transaction.next.compression != transaction.base.commit.compression
    {
        transaction.commit()?;
    }
    Ok(report)
}

/// Reads and reports as [`pack`] would, and writes nothing.
pub fn dry_run(files: &Files, context: &Context, options: &PackOptions) -> Result<Report> {
    let mut inputs = find(files, context, options)?;
    let snapshot = match Snapshot::open(files.clone()) {
        Err(Error::NoStore(_)) => None,
        opened => Some(opened?),
    };
    let layout = options.layout.settle(snapshot.as_ref().map(Snapshot::layout), context.hash, &inputs)?;
    let ledger = snapshot.as_ref().map(Ledger::read).transpose()?.unwrap_or_default();
    let commit = snapshot.map_or_else(|| Commit::empty(layout), |snapshot| snapshot.commit);
    let (report, remarks) = drop_unchanged(&mut inputs, &ledger, options);
    let run = Run {
        options,
        context,
        announcer: Announcer::new(&*context.progress),
        destination: &Destination::nowhere(layout),
    };
    run.announcer.announce(&remarks);
    let (report, _) = run.read(&inputs, (&ledger, &commit), 0, report, Done::default(), None)?;
    report.conclude(&options.rules, commit.number == 0)?;
    Ok(report)
}

pub(super) fn find(files: &Files, context: &Context, options: &PackOptions) -> Result<Vec<Input>> {
    Reader::new(&options.read)?;
    context.progress.stage("finding inputs", None);
    let found = input::find(&options.find, &options.read, &files.0.location(), context.threads)?;
    found.notes.iter().for_each(|note| context.progress.note(note));
    Ok(found.inputs)
}

/// Takes out the inputs that need not be read, and starts the report.
pub(super) fn drop_unchanged(
    inputs: &mut Vec<Input>,
    ledger: &Ledger,
    options: &PackOptions,
) -> (Report, Vec<Remark>) {
    let (history, found) = (History::new(ledger, &options.rules, options.read.signature()), inputs.len());
    let mut remarks = Vec::new();
    inputs.retain(|input| {
        let Some(entry) = history.unchanged(input) else { return true };
        if let (Status::Skipped, Some(reason)) = (entry.status, entry.more().reason) {
            remarks.push(Remark::Note(format!(
                "{} is on record as {} and has not changed",
                printable(&input.shown),
                word(reason)
            )));
        }
        false
    });
    inputs.shrink_to_fit();
    (Report::new(found as u64, inputs.len() as u64, options.read.key_option()), remarks)
}

fn fingerprint(transaction: &Transaction, options: &PackOptions, inputs: &[Input]) -> Hash128 {
    let (base, next) = (&transaction.base.commit, &transaction.next);
    let mut paths = twox_hash::XxHash3_64::new();
    inputs.iter().for_each(|input| (&input.path, &input.key).hash(&mut paths));
    let command = (base.txn, next.number, next.shape, next.compression, &options.read, &options.rules);
    Hash128::of(&document::to_json(&(command, paths.finish())))
}

/// Takes up the checkpoint if it fits, and otherwise starts afresh.
fn carry_on(
    transaction: &mut Transaction,
    command: Hash128,
    inputs: &[Input],
) -> Result<(Destination, (Done, Vec<String>))> {
    let resumed = checkpoint::resume(transaction.files(), command, inputs, transaction.next.next_input)?;
    if let Some(Resumed { done, saved, next_input, receipts }) = resumed
        && let Ok(destination) = damage(Destination::new(transaction, saved))?
    {
        let count = counted(done.outcomes.len() as u64, "input");
        transaction.context.progress.note(&format!("resuming from a checkpoint, with {count} done"));
        transaction.next.next_input = next_input;
        return Ok((destination, (done, receipts)));
    }
    transaction.start_afresh()?;
    Ok((Destination::new(transaction, Saved::default())?, Default::default()))
}

/// A pack in one process.
struct Run<'a> {
    options: &'a PackOptions,
    context: &'a Context,
    announcer: Announcer<'a>,
    destination: &'a Destination,
}

impl Run<'_> {
    fn read(
        &self,
        inputs: &[Input],
        (ledger, commit): (&Ledger, &Commit),
        first_number: u64,
        report: Report,
        done: Done,
        saver: Option<Saver<'_>>,
    ) -> Result<(Report, Done)> {
        let PackOptions { read, rules, .. } = self.options;
        let examiner = Examiner {
            history: &History::new(ledger, rules, read.signature()),
            banned: ledger.banned(),
            read,
            rules,
            key_options: &commit.key_options,
            first_number,
            keys_shown: if self.destination.is_nowhere() { 5 } else { 0 },
            progress: &*self.context.progress,
        };
        let mut positions: Vec<u64> = done.outcomes.iter().map(|outcome| outcome.position.into()).collect();
        positions.sort_unstable();
        let todo = checkpoint::gaps(positions, 0..inputs.len() as u64)
            .into_iter()
            .map(|gap| gap.start as usize..gap.end as usize);
        let longest_task = if saver.is_some() { self.context.checkpoint_every } else { Duration::MAX };
        let log = Log { saved: done.outcomes.len(), saved_at: Instant::now(), done, saver };
        let tracking = Tracking { run: self, report: Mutex::new(report), log: Mutex::new(log) };
        lock(&tracking.log).done.outcomes.iter().try_for_each(|outcome| tracking.input_read(outcome))?;
        let work = Work { inputs, first_position: 0, todo: todo.collect(), longest_task };
        read_inputs(work, &examiner, self.destination, self.context, &tracking)?;
        Ok((parallel::unlock(tracking.report), parallel::unlock(tracking.log).done))
    }
}

struct Tracking<'a> {
    run: &'a Run<'a>,
    report: Mutex<Report>,
    log: Mutex<Log<'a>>,
}

struct Log<'a> {
    done: Done,
    saver: Option<Saver<'a>>,
    /// How many of the outcomes are in the checkpoint.
    saved: usize,
    saved_at: Instant,
}

impl Tracker for Tracking<'_> {
    fn input_read(&self, outcome: &Outcome) -> Result<()> {
        self.run.announcer.announce(&outcome.remarks);
        lock(&self.report).add(outcome, &self.run.options.rules)
    }

    fn task_done(&self, done: Done, timed_out: bool) -> Result<()> {
        let (log, every) = (&mut *lock(&self.log), self.run.context.checkpoint_every);
        log.done.add(done);
        // Many tasks end at about the same time, and one save in a few seconds is enough.
        let is_due = log.saved_at.elapsed() >= if timed_out { every / 10 } else { every };
        // After a failure nothing more is saved: a failed sync must not be retried.
        if let Some(mut saver) = log.saver.take_if(|_| is_due && log.saved < log.done.outcomes.len()) {
            saver.save(&log.done.outcomes[log.saved..], &log.done.dead, self.run.destination)?;
            (log.saver, log.saved, log.saved_at) = (Some(saver), log.done.outcomes.len(), Instant::now());
        }
        Ok(())
    }
}
