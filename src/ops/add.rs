//! Adding records that are in no file, for the library's writer.

use std::sync::Mutex;

use super::pack::LayoutOptions;
use super::pack::intake::Intake;
use crate::error::Result;
use crate::format::dead::Dead;
use crate::input::Sink;
use crate::parallel::{self, lock};
use crate::store::ledger::Entry;
use crate::store::{Destination, Saved, Transaction, load};

/// Commits all records that `fill` gives, as one input with no name, or none if it fails.
pub fn add(
    mut transaction: Transaction,
    layout: &LayoutOptions,
    fill: impl FnOnce(&mut dyn Sink) -> Result<()> + Send,
) -> Result<()> {
    layout.apply(&mut transaction, &[])?;
    let number = transaction.reserve_inputs(1);
    let destination = Destination::new(&transaction, Saved::default())?;
    let (context, fill, filled) = (&transaction.context, Mutex::new(Some(fill)), Mutex::default());
    load(&destination, context, context.memory / 4 * 3, |feed| {
        // One thread fills arenas, and the others write them.
        let Some(fill) = lock(&fill).take() else { return Ok(()) };
        let mut dead = Dead::default();
        let mut intake = Intake::new(feed, &transaction.ledger, &mut dead, number);
        fill(&mut intake)?;
        *lock(&filled) = (intake.totals, dead);
        Ok(())
    })?;
    let (totals, dead) = parallel::unlock(filled);
    destination.finish(&mut transaction, &dead)?;
    transaction.ledger.put(Entry { number, read: totals.records, totals, ..Entry::default() });
    transaction.commit().map(drop)
}
