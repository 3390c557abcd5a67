//! The checkpoint of a long pack: which inputs are done, and where their records lie. Readers never see it.

use serde::{Deserialize, Serialize};

use super::outcome::{Done, Outcome};
use crate::error::Result;
use crate::format::dead::Dead;
use crate::format::document;
use crate::format::names::{self, CHECKPOINT, Txn};
use crate::input::Input;
use crate::ops::gaps::gaps;
use crate::store::ledger::Hash128;
use crate::store::{Destination, Files, Saved, damage};

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    /// Of the command, its inputs' paths and the commit it builds on.
    command: Hash128,
    /// Input numbers from this one on have not been used.
    next_input: u64,
    receipts: Vec<String>,
    saved: Saved,
}

/// Work that an earlier process has done.
pub struct Resumed {
    pub done: Done,
    pub saved: Saved,
    pub next_input: u64,
    pub receipts: Vec<String>,
}

/// Reads the checkpoint, if it is sound and of this very command, and none of its inputs has changed.
pub fn resume(
    files: &Files,
    command: Hash128,
    inputs: &[Input],
    first_input: u64,
) -> Result<Option<Resumed>> {
    let found = damage(files.document_if_present::<Checkpoint>(CHECKPOINT))?.ok().flatten();
    let Some(Checkpoint { next_input, receipts, saved, .. }) = found.filter(|found| found.command == command)
    else {
        return Ok(None);
    };
    let mut done = Done::default();
    for name in &receipts {
        let Ok(receipt) = damage(files.document(name))? else { return Ok(None) };
        done.add(receipt);
    }
    let is_unchanged = |outcome: &Outcome| {
        let now = inputs.get(outcome.position as usize).and_then(|input| input.stamp);
        outcome.entry.name.as_ref().is_none_or(|name| name.stamp == now)
    };
    if !done.outcomes.iter().all(is_unchanged) {
        return Ok(None);
    }
    // It may be readable by now.
    done.outcomes.retain(|outcome| !outcome.is_unreadable());
    // Inputs that were under way have left records behind. They are read again under new numbers.
    let numbers = done.outcomes.iter().map(|outcome| outcome.entry.number);
    for unfinished in gaps(first_input..next_input, numbers.map(|number| number..number + 1)) {
        done.dead.add_inputs(unfinished);
    }
    Ok(Some(Resumed { done, saved, next_input, receipts }))
}

pub struct Saver<'a> {
    pub files: &'a Files,
    pub txn: Txn,
    pub command: Hash128,
    pub next_input: u64,
    pub receipts: Vec<String>,
}

impl Saver<'_> {
    /// Adds the inputs of tasks that have ended since the last time.
    pub fn save(&mut self, outcomes: &[Outcome], dead: &Dead, destination: &Destination) -> Result<()> {
        #[derive(Serialize)]
        struct Receipt<'a> {
            outcomes: &'a [Outcome],
            dead: &'a Dead,
        }
        let saved = destination.save()?;
        let name = format!("{}/receipt-{}.json", names::work(self.txn), self.receipts.len());
        self.files.write(&name, &document::encode(&Receipt { outcomes, dead }))?;
        self.files.sync(std::slice::from_ref(&name))?;
        self.receipts.push(name);
        let checkpoint = Checkpoint {
            command: self.command,
            next_input: self.next_input,
            receipts: self.receipts.clone(),
            saved,
        };
        self.files.replace(CHECKPOINT, &document::encode(&checkpoint))
    }
}
