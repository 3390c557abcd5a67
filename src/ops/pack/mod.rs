//! `pack`: taking inputs into a store in one process, with checkpoints.

mod checkpoint;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use checkpoint::{CheckpointWriter, PackStart, Remaining};

use super::identity::LedgerIndex;
use super::ingest::{
    Announcer, Ingester, Outcome, Outcomes, PendingInputs, SpareNumbers, Tracker, Workload, existing_layout,
    find, pending, read_inputs, record,
};
pub use super::ingest::{LayoutOptions, PackOptions, Report};
use crate::context::Context;
use crate::error::{Error, Refusal, Result};
use crate::format::commit::Commit;
use crate::format::names::{MANIFEST, Txn};
use crate::format::records::INPUT_NUMBERS;
use crate::input::Reader;
use crate::parallel::{self, lock};
use crate::store::ledger::Ledger;
use crate::store::{Destination, Files, Purpose, Snapshot, Transaction};
use crate::time;

pub fn pack(files: &Files, context: &Context, options: &PackOptions) -> Result<Report> {
    // A new store has no ledger and no checkpoint to compare sizes and times with, so the search need not fetch
    // them.
    let is_new = !files.is_remote() && matches!(files.read_if_present(MANIFEST), Ok(None));
    let found = find(files, context, options, !is_new)?;
    let mut transaction = Transaction::begin(files, context, Purpose::Pack)?;
    options.layout.apply(&mut transaction, found.bytes)?;
    // The index borrows the ledger, which the transaction has no use for until the inputs are read.
    let ledger = std::mem::take(&mut transaction.ledger);
    let index = LedgerIndex::new(&ledger, options.read.signature());
    let pending = pending(found, &index, options);

    let command = checkpoint::command(&transaction, options);
    let PackStart { destination, remaining, receipts } =
        checkpoint::start(&mut transaction, command, &pending.inputs)?;
    let first_number = transaction.reserve_inputs(pending.inputs.list.len() as u64);
    let numbers = SpareNumbers::new(transaction.next().next_input..INPUT_NUMBERS);
    // A pipe cannot be checked or read again, so a pack of one has no checkpoint.
    let checkpoints = (!pending.inputs.has_pipe).then(|| CheckpointWriter {
        files,
        txn: transaction.txn(),
        command,
        receipts,
    });
    let (commit, txn) = (&transaction.base.commit, transaction.txn());
    let packer = Packer {
        options,
        context,
        destination: &destination,
        index,
        commit,
        txn,
        first_number,
        numbers: &numbers,
    };
    let read = packer.read(pending, remaining, checkpoints);
    transaction.ledger = ledger;
    transaction.reserve_inputs_below(numbers.first_unused());

    let finished = read
        .and_then(|(report, done)| destination.finish(&mut transaction, &done.dead).map(|()| (report, done)));
    if finished.as_ref().is_err_and(would_recur) {
        transaction.start_afresh()?;
    }
    let (report, done) = finished?;
    record(&mut transaction, done, &report)?;
    let blocks = |commit: &Commit| (commit.compression, commit.block_size);
    if transaction.ledger.is_changed() || blocks(transaction.next()) != blocks(&transaction.base.commit) {
        transaction.commit()?;
    }
    Ok(report)
}

/// Whether carrying on from the checkpoint would only meet this error again.
fn would_recur(error: &Error) -> bool {
    use Refusal::{HeadersDiffer, MostlyWrongFormat, NoKey, NothingToPack, TooManyBad};
    matches!(
        error,
        Error::Damaged { .. }
            | Error::Refused(
                NoKey { .. }
                    | NothingToPack { .. }
                    | TooManyBad { .. }
                    | MostlyWrongFormat { .. }
                    | HeadersDiffer { .. }
            )
    )
}

/// Reads and reports as [`pack`] would, and writes nothing.
pub fn dry_run(files: &Files, context: &Context, options: &PackOptions) -> Result<Report> {
    let found = find(files, context, options, true)?;
    let snapshot = match Snapshot::open(files.clone()) {
        Err(Error::NoStore(_)) => None,
        opened => Some(opened?),
    };
    let ledger = snapshot.as_ref().map(Ledger::read).transpose()?.unwrap_or_default();
    let existing = snapshot.as_ref().and_then(|snapshot| existing_layout(&snapshot.commit, &ledger));
    let layout = options.layout.layout(existing, context.hash, found.bytes)?;
    let commit = &snapshot.as_ref().map_or_else(|| Commit::empty(layout), |snapshot| snapshot.commit.clone());
    let index = LedgerIndex::new(&ledger, options.read.signature());
    let pending = pending(found, &index, options);
    let (first_number, count) = (commit.next_input, pending.inputs.list.len());
    let (destination, numbers) =
        (&Destination::nowhere(layout), &SpareNumbers::new(first_number + count as u64..INPUT_NUMBERS));
    let packer =
        Packer { options, context, destination, index, commit, txn: commit.txn, first_number, numbers };
    Ok(packer.read(pending, Remaining::none(count), None)?.0)
}

/// What a pack and a dry run read their inputs with.
struct Packer<'a> {
    options: &'a PackOptions,
    context: &'a Context,
    destination: &'a Destination,
    index: LedgerIndex<'a>,
    /// The commit that the pack builds on, and the name of its own.
    commit: &'a Commit,
    txn: Txn,
    first_number: u64,
    numbers: &'a SpareNumbers,
}

impl Packer<'_> {
    /// Reads the inputs that are not done yet, and holds the whole pack to its limits.
    fn read(
        self,
        PendingInputs { inputs, report, remarks }: PendingInputs,
        Remaining { done, todo, positions }: Remaining,
        checkpoints: Option<CheckpointWriter<'_>>,
    ) -> Result<(Report, Outcomes)> {
        let PackOptions { read, rules, .. } = self.options;
        let (announcer, progress) = (Announcer::new(&*self.context.progress), &*self.context.progress);
        announcer.announce(&remarks);
        let ingester = Ingester {
            index: &self.index,
            read,
            policy: rules.policy(),
            key_options: &self.commit.key_options,
            numbers: self.numbers,
            txn: self.txn,
            now: time::now(),
            keys_shown: if self.destination.is_nowhere() { 5 } else { 0 },
            progress,
        };
        let longest_task = if checkpoints.is_some() { self.context.checkpoint_every } else { Duration::MAX };
        let state = SaveState {
            saved: Outcomes::default(),
            unsaved: Outcomes::default(),
            saved_at: Instant::now(),
            checkpoints,
        };
        let tracker = PackTracker {
            packer: &self,
            announcer: &announcer,
            report: Mutex::new(report),
            state: Mutex::new(state),
        };
        let mut bytes_left = inputs.bytes;
        for outcome in done.outcomes.iter() {
            let stamp = outcome.name.as_ref().and_then(|name| name.stamp);
            bytes_left = bytes_left.saturating_sub(stamp.map_or(0, |stamp| stamp.size));
            tracker.input_read(&outcome)?;
        }
        lock(&tracker.state).saved = done;
        progress.stage("packing", (!inputs.has_pipe).then_some(bytes_left));
        let work = Workload {
            inputs: &inputs,
            first_number: self.first_number,
            todo,
            position: &|at| positions[at],
            longest_task,
        };
        read_inputs(work, &ingester, self.destination, self.context, &tracker)?;

        let (mut report, SaveState { saved: mut done, unsaved, .. }) =
            (parallel::unlock(tracker.report), parallel::unlock(tracker.state));
        done.add(unsaved);
        done.remove_overlaps(rules.allow_duplicates, &mut Reader::new(read)?, |before, after| {
            report.revise(before, after);
            announcer.announce(&after.remarks);
        });
        report.conclude(rules, self.commit.number == 0)?;
        Ok((report, done))
    }
}

struct PackTracker<'a> {
    packer: &'a Packer<'a>,
    announcer: &'a Announcer<'a>,
    /// Guards the counts. It is held only to count one input.
    report: Mutex<Report>,
    /// Guards the outcomes and the checkpoint. It is held while a checkpoint is saved, so only one thread saves.
    state: Mutex<SaveState<'a>>,
}

struct SaveState<'a> {
    /// The outcomes that are in the checkpoint, and the others.
    saved: Outcomes,
    unsaved: Outcomes,
    saved_at: Instant,
    checkpoints: Option<CheckpointWriter<'a>>,
}

impl Tracker for PackTracker<'_> {
    fn input_read(&self, outcome: &Outcome) -> Result<()> {
        self.announcer.announce(&outcome.remarks);
        lock(&self.report).add(outcome, &self.packer.options.rules)
    }

    fn task_done(&self, done: Outcomes, timed_out: bool) -> Result<()> {
        let (state, every) = (&mut *lock(&self.state), self.packer.context.checkpoint_every);
        state.unsaved.add(done);
        // Many tasks end at about the same time, and one save in a few seconds is enough.
        let is_due = state.saved_at.elapsed() >= if timed_out { every / 10 } else { every };
        // After a failure nothing more is saved: a failed sync must not be retried.
        if let Some(mut checkpoints) =
            state.checkpoints.take_if(|_| is_due && !state.unsaved.outcomes.is_empty())
        {
            checkpoints.save(&state.unsaved, self.packer.destination, self.packer.numbers)?;
            state.saved.add(std::mem::take(&mut state.unsaved));
            (state.checkpoints, state.saved_at) = (Some(checkpoints), Instant::now());
        }
        Ok(())
    }
}
