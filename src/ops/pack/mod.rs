//! `pack`: adding the records of inputs to a store, each input whole or not at all, and only once.

mod checkpoint;
pub(super) mod examine;
pub(super) mod history;
pub(crate) mod intake;
pub(super) mod lineage;
pub(super) mod lookups;
pub(crate) mod options;
pub(super) mod outcome;
mod packer;
mod report;
pub(super) mod settle;
pub(super) mod tasks;

use std::hash::{Hash, Hasher};

use checkpoint::{Resumed, Saver};
use history::History;
pub use options::{LayoutOptions, PackOptions};
use outcome::{Announcer, Done, Remark};
use packer::Packer;
pub use report::Report;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::commit::Commit;
use crate::format::document;
use crate::input::{self, Input, Reader};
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

    let command = command_hash(&transaction, options, &inputs);
    let Start { destination, done, receipts } = carry_on(&mut transaction, command, &inputs)?;
    let first_number = transaction.reserve_inputs(inputs.len() as u64);
    // What a pipe gave cannot be checked, nor read again.
    let saver = inputs.iter().all(|input| !input.source.is_pipe()).then(|| Saver {
        files,
        txn: transaction.txn(),
        command,
        next_input: transaction.next.next_input,
        receipts,
    });
    let packer = Packer {
        options,
        context,
        announcer,
        destination: &destination,
        ledger: &transaction.ledger,
        commit: &transaction.base.commit,
        first_number,
    };
    let read = packer.read(&inputs, report, done, saver);
    // A refusal would only be met again, whereas after a full disk or a lost connection the work is worth keeping.
    if matches!(read, Err(Error::Refused(_))) {
        transaction.start_afresh()?;
    }
    let (report, done) = read?;
    drop(inputs);

    let finished = destination.finish(&mut transaction, &done.dead);
    // Carrying on from the checkpoint would meet the same damage again.
    if matches!(finished, Err(Error::Damaged { .. })) {
        transaction.start_afresh()?;
    }
    finished?;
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
    let ledger = snapshot.as_ref().map(Ledger::read).transpose()?.unwrap_or_default();
    let existing = snapshot.as_ref().and_then(|snapshot| options::settled_layout(&snapshot.commit, &ledger));
    let layout = options.layout.settle(existing, context.hash, &inputs)?;
    let commit = snapshot.map_or_else(|| Commit::empty(layout), |snapshot| snapshot.commit);
    let (report, remarks) = drop_unchanged(&mut inputs, &ledger, options);
    let announcer = Announcer::new(&*context.progress);
    announcer.announce(&remarks);
    let packer = Packer {
        options,
        context,
        announcer,
        destination: &Destination::nowhere(layout),
        ledger: &ledger,
        commit: &commit,
        first_number: 0,
    };
    let (report, _) = packer.read(&inputs, report, Done::default(), None)?;
    Ok(report)
}

pub(super) fn find(files: &Files, context: &Context, options: &PackOptions) -> Result<Vec<Input>> {
    // Wrong reading options are refused before the search, which may be long.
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

/// What a checkpoint must have been saved under to be of use to this pack.
fn command_hash(transaction: &Transaction, options: &PackOptions, inputs: &[Input]) -> Hash128 {
    let (base, next) = (&transaction.base.commit, &transaction.next);
    let mut paths = twox_hash::XxHash3_64::new();
    inputs.iter().for_each(|input| (&input.path, &input.key).hash(&mut paths));
    let command = (base.txn, next.number, next.shape, next.compression, &options.read, &options.rules);
    Hash128::of(&document::to_json(&(command, paths.finish())))
}

/// Where a pack writes, and what an earlier process has done of it.
struct Start {
    destination: Destination,
    done: Done,
    receipts: Vec<String>,
}

/// Takes up the checkpoint if it fits, and otherwise starts afresh.
fn carry_on(transaction: &mut Transaction, command: Hash128, inputs: &[Input]) -> Result<Start> {
    let resumed = checkpoint::resume(transaction.files(), command, inputs, transaction.next.next_input)?;
    if let Some(Resumed { done, saved, next_input, receipts }) = resumed
        && let Ok(destination) = damage(Destination::new(transaction, saved))?
    {
        let count = counted(done.outcomes.len() as u64, "input");
        transaction.context.progress.note(&format!("resuming from a checkpoint, with {count} done"));
        transaction.next.next_input = next_input;
        return Ok(Start { destination, done, receipts });
    }
    transaction.start_afresh()?;
    let destination = Destination::new(transaction, Saved::default())?;
    Ok(Start { destination, done: Done::default(), receipts: Vec::new() })
}
