//! `pack`: taking inputs into a store in one process, with checkpoints.

mod checkpoint;
mod packer;

use checkpoint::{PackStart, Saver};
use packer::Packer;

use super::identity::LedgerIndex;
pub use super::ingest::{LayoutOptions, PackOptions, Report};
use super::ingest::{Numbers, existing_layout, find, pending, record};
use crate::context::Context;
use crate::error::{Error, Refusal, Result};
use crate::format::commit::Commit;
use crate::format::names::MANIFEST;
use crate::format::records::INPUT_NUMBERS;
use crate::store::ledger::Ledger;
use crate::store::{Destination, Files, Purpose, Snapshot, Transaction};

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
    let numbers = Numbers::new(transaction.next.next_input..INPUT_NUMBERS);
    // A pipe cannot be checked or read again, so a pack of one has no checkpoint.
    let saver =
        (!pending.inputs.has_pipe).then(|| Saver { files, txn: transaction.txn(), command, receipts });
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
    let read = packer.read(pending, remaining, saver);
    (transaction.ledger, transaction.next.next_input) = (ledger, numbers.first_unused());

    let finished = read
        .and_then(|(report, done)| destination.finish(&mut transaction, &done.dead).map(|()| (report, done)));
    if finished.as_ref().is_err_and(would_recur) {
        transaction.start_afresh()?;
    }
    let (report, done) = finished?;
    record(&mut transaction, done, &report)?;
    let blocks = |commit: &Commit| (commit.compression, commit.block_size);
    if transaction.ledger.is_changed() || blocks(&transaction.next) != blocks(&transaction.base.commit) {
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
        (&Destination::nowhere(layout), &Numbers::new(first_number + count as u64..INPUT_NUMBERS));
    let packer =
        Packer { options, context, destination, index, commit, txn: commit.txn, first_number, numbers };
    Ok(packer.read(pending, checkpoint::Remaining::none(count), None)?.0)
}
