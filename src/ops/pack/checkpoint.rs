//! The checkpoint of a long pack: which inputs are done, and where their records lie. Readers never see it.
//!
//! A resumed pack does not read an input again if the checkpoint knows its path, size and time. All other
//! records that the earlier process wrote are marked as dead.

use std::ops::Range;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::format::document;
use crate::format::names::{self, CHECKPOINT, Txn};
use crate::input::Inputs;
use crate::ops::gaps::gaps;
use crate::ops::identity::stable_hash;
use crate::ops::ingest::{Outcomes, PackOptions, SpareNumbers};
use crate::route::Layout;
use crate::store::ledger::Hash128;
use crate::store::{Destination, Files, Saved, Transaction, damage};
use crate::text::counted;

/// A receipt is held in memory whole, to be written and to be read. Tests have only a few inputs.
const INPUTS_PER_RECEIPT: usize = if cfg!(test) { 2 } else { 20_000 };

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    command: Hash128,
    /// Kept because a new store's layout depends on the size of the inputs, which may have changed since.
    layout: Layout,
    /// Input numbers from this one on have not been used.
    next_input: u64,
    receipts: Vec<String>,
    saved: Saved,
}

/// Where a pack writes, and what an earlier process has done of it.
pub struct PackStart {
    pub destination: Destination,
    pub remaining: Remaining,
    pub receipts: Vec<String>,
}

pub struct Remaining {
    pub done: Outcomes,
    /// The indexes of the inputs that are left, and the position of each input.
    pub todo: Vec<Range<usize>>,
    pub positions: Vec<u32>,
}

impl Remaining {
    pub fn none(inputs: usize) -> Self {
        Self::around(Outcomes::default(), &vec![None; inputs])
    }

    /// Fits the other inputs in between those that are done, whose runs have their positions already.
    fn around(done: Outcomes, done_at: &[Option<u32>]) -> Self {
        let (mut todo, mut positions) = (Vec::new(), Vec::with_capacity(done_at.len()));
        for group in done_at.chunk_by(|one, next| one.is_some() == next.is_some()) {
            let (start, end) = (positions.len(), positions.len() + group.len());
            if group[0].is_some() {
                positions.extend(group.iter().flatten());
                continue;
            }
            let before = positions.last().copied().unwrap_or(0);
            let most = done_at.get(end).copied().flatten().map_or(u32::MAX, |after| after.saturating_sub(1));
            positions.extend(
                (1..=group.len() as u32).map(|step| before.saturating_add(step).min(most.max(before))),
            );
            todo.push(start..end);
        }
        Self { done, todo, positions }
    }
}

/// A hash of the base commit and the options. A checkpoint is used only if it has the same.
pub fn command(transaction: &Transaction, PackOptions { read, rules, layout, .. }: &PackOptions) -> Hash128 {
    let (base, next) = (&transaction.base.commit, transaction.next());
    let blocks = (next.compression, next.block_size, layout.buckets, layout.reducers);
    Hash128::of(&document::to_json(&(base.txn, next.number, blocks, read, rules.policy())))
}

/// Takes up the checkpoint if it fits, and otherwise starts afresh.
pub fn start(transaction: &mut Transaction, command: Hash128, inputs: &Inputs) -> Result<PackStart> {
    let layout = transaction.next().shape.layout;
    if let Ok(Some(start)) = damage(resume(transaction, command, inputs))? {
        return Ok(start);
    }
    transaction.set_layout(layout);
    transaction.start_afresh()?;
    let destination = Destination::new(transaction, Saved::default())?;
    Ok(PackStart { destination, remaining: Remaining::none(inputs.list.len()), receipts: Vec::new() })
}

fn resume(transaction: &mut Transaction, command: Hash128, inputs: &Inputs) -> Result<Option<PackStart>> {
    let files = transaction.files();
    let found = files.document_if_present::<Checkpoint>(CHECKPOINT)?;
    let Some(Checkpoint { layout, next_input, receipts, saved, .. }) =
        found.filter(|found| found.command == command && found.layout.check().is_ok())
    else {
        return Ok(None);
    };
    let by_path: HashMap<u64, usize> =
        inputs.list.iter().map(|input| stable_hash(input.path)).zip(0..).collect();
    let (mut done, mut done_at, mut numbers) =
        (Outcomes::default(), vec![None; inputs.list.len()], Vec::new());
    let mut list = inputs.list.cursor();
    // An input that has been read twice is in two receipts, and only the later can have its records alive.
    for name in receipts.iter().rev() {
        let receipt: Outcomes = files.document(name)?;
        done.dead.add(&receipt.dead);
        for outcome in receipt.outcomes.iter().filter(|outcome| !outcome.is_transient()) {
            let at = by_path.get(&stable_hash(outcome.name.as_ref().map(|name| &name.path)));
            if let Some(&at) = at.filter(|&&at| done_at[at].is_none() && outcome.is_of(&list.get(at))) {
                done_at[at] = Some(outcome.position);
                numbers.extend(outcome.written.iter().map(|&number| number..number + 1));
                done.push(&outcome);
            }
        }
    }
    if done.outcomes.is_empty() {
        return Ok(None);
    }
    gaps(transaction.next().next_input..next_input, numbers)
        .into_iter()
        .for_each(|other| done.dead.add_inputs(other));
    transaction.set_layout(layout);
    let destination = Destination::new(transaction, saved)?;
    transaction.reserve_inputs_below(next_input);
    let count = counted(done.outcomes.len() as u64, "input");
    transaction.context.progress.note(&format!("resuming from a checkpoint, with {count} done"));
    Ok(Some(PackStart { destination, remaining: Remaining::around(done, &done_at), receipts }))
}

pub struct CheckpointWriter<'a> {
    pub files: &'a Files,
    pub txn: Txn,
    pub command: Hash128,
    pub receipts: Vec<String>,
}

impl CheckpointWriter<'_> {
    /// Adds the inputs of tasks that have ended since the last time.
    pub fn save(&mut self, done: &Outcomes, destination: &Destination, numbers: &SpareNumbers) -> Result<()> {
        let saved = destination.save()?;
        let (first, mut outcomes) = (self.receipts.len(), done.outcomes.iter().peekable());
        let mut dead = done.dead.clone();
        while outcomes.peek().is_some() {
            let mut receipt = Outcomes::default();
            receipt.dead = std::mem::take(&mut dead);
            outcomes.by_ref().take(INPUTS_PER_RECEIPT).for_each(|outcome| receipt.push(&outcome));
            let name = format!("{}/receipt-{}.json", names::work(self.txn), self.receipts.len());
            self.files.write(&name, &document::encode(&receipt))?;
            self.receipts.push(name);
        }
        self.files.sync(&self.receipts[first..])?;
        let (command, layout, receipts) = (self.command, destination.layout(), self.receipts.clone());
        let checkpoint = Checkpoint { command, layout, next_input: numbers.first_unused(), receipts, saved };
        self.files.replace(CHECKPOINT, &document::encode(&checkpoint))
    }
}
