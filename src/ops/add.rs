//! Adding records that are in no file, for the library's writer.

use std::sync::Mutex;

use super::ingest::{InputSink, LayoutOptions, SpareNumbers};
use crate::error::Result;
use crate::format::dead::Dead;
use crate::input::Sink;
use crate::parallel::{self, lock};
use crate::store::ledger::{Entry, Stretch};
use crate::store::{Destination, Saved, Transaction, write_runs};
use crate::time;

/// Commits all records that `fill` gives, as one input with no name, or none if it fails.
pub fn add(
    mut transaction: Transaction,
    layout: &LayoutOptions,
    fill: impl FnOnce(&mut dyn Sink) -> Result<()> + Send,
) -> Result<()> {
    layout.apply(&mut transaction, 0)?;
    let number = transaction.reserve_inputs(1);
    let destination = Destination::new(&transaction, Saved::default())?;
    // The two locks only pass `fill` to one thread, and its result back.
    let (context, fill, filled) = (&transaction.context, Mutex::new(Some(fill)), Mutex::default());
    write_runs(&destination, context, context.memory / 4 * 3, |writer| {
        // The first thread to get here takes `fill` and fills arenas. The other threads only write them.
        let Some(fill) = lock(&fill).take() else { return Ok(()) };
        let (mut dead, no_spares) = (Dead::default(), SpareNumbers::new(0..0));
        let mut sink = InputSink::new(writer, &transaction.ledger, &mut dead, Some(number), &no_spares);
        sink.want_all()?;
        fill(&mut sink)?;
        *lock(&filled) = (sink.finish()?.pop().unwrap_or_default(), dead);
        Ok(())
    })?;
    let (taken, dead) = parallel::unlock(filled);
    destination.finish(&mut transaction, &dead)?;
    let (packed_at, read, totals) = (Some(time::now()), taken.read, taken.totals);
    transaction.set_last_pack(packed_at);
    let stretches = vec![Stretch { number, is_open: true, packed_at, read, totals, ..Stretch::default() }];
    transaction.ledger.put(Entry {
        id: number,
        origin: transaction.txn().random,
        stretches,
        ..Entry::default()
    });
    transaction.commit().map(drop)
}
