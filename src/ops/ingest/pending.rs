//! Finding the inputs that have to be read.

use super::options::PackOptions;
use super::remarks::{Announcer, Remark};
use super::report::Report;
use crate::context::Context;
use crate::error::Result;
use crate::input::{self, Input, Inputs, Reader};
use crate::ops::identity::{LedgerIndex, Policy, same_records};
use crate::store::Files;
use crate::store::ledger::{Entry, Hash128, Status};
use crate::text::{printable, word};

pub fn find(files: &Files, context: &Context, options: &PackOptions, needs_stamps: bool) -> Result<Inputs> {
    // Wrong reading options are refused before the search, which may be long.
    Reader::new(&options.read)?;
    context.progress.stage("finding inputs", None);
    let found = input::find(
        &options.find,
        &options.read,
        &files.storage.location(),
        context.overlap(false),
        needs_stamps,
    )?;
    found.notes.iter().for_each(|note| context.progress.note(note));
    found.warnings.iter().for_each(|warning| context.progress.warn(warning));
    Ok(found.inputs)
}

pub struct PendingInputs {
    pub inputs: Inputs,
    /// The report so far, which counts the inputs that need no reading as unchanged.
    pub report: Report,
    pub remarks: Vec<Remark>,
}

/// Drops the inputs that the ledger knows by path, size and time.
pub fn pending(found: Inputs, index: &LedgerIndex<'_>, options: &PackOptions) -> PendingInputs {
    let (count, mut remarks, policy) = (found.list.len() as u64, Vec::new(), options.rules.policy());
    let mut entries = index.ledger.reader();
    let needs_work = |input: &Input| {
        let at_path = input.path.iter().flat_map(|path| index.at(path, &mut entries));
        let Some(entry) = on_record(input, at_path, index, policy) else { return true };
        if let (Status::Skipped, Some(reason)) = (entry.status, entry.more().reason)
            && remarks.len() < Announcer::ENOUGH
        {
            let (path, reason) = (printable(&input.shown), word(reason));
            remarks.push(Remark::Note(format!("{path} is on record as {reason} and has not changed")));
        }
        has_new_options(&entry, &index.options)
    };
    let inputs = if index.ledger.is_empty() { found } else { found.list.iter().filter(needs_work).collect() };
    PendingInputs {
        report: Report::new(count, inputs.list.len() as u64, options.read.key_option()),
        inputs,
        remarks,
    }
}

/// The entry at the input's path that already accounts for it, if there is one.
pub(super) fn on_record(
    input: &Input,
    at_path: impl IntoIterator<Item = Entry>,
    index: &LedgerIndex<'_>,
    policy: Policy,
) -> Option<Entry> {
    let (path, stamp, key) = (input.path.as_ref()?, input.stamp?, input.key.as_deref().map(Hash128::of));
    at_path.into_iter().find(|entry| index.on_record(entry, path, stamp, key, policy))
}

/// Whether these options would give other records than it was packed with, and the user has not been told.
pub(super) fn has_new_options(entry: &Entry, options: &str) -> bool {
    entry.status.is_live()
        && entry.packed_content().is_some()
        && [&entry.options, entry.packed_options()].iter().all(|old| !same_records(entry, old, options))
}
