//! `compact`: rewriting buckets so that each key's values lie together and dead records are gone.

use super::copy::{CopySource, copy};
use super::ingest::LayoutOptions;
use super::reclaim::{Reclaimed, Scope, reclaim};
use crate::context::Context;
use crate::error::Result;
use crate::format::commit::Segment;
use crate::format::dead::Dead;
use crate::route::Layout;
use crate::store::{Destination, Files, Purpose, Saved, Transaction};

pub fn compact(files: &Files, context: &Context, options: &LayoutOptions) -> Result<Reclaimed> {
    let mut transaction = Transaction::begin(files, context, Purpose::Change)?;
    let old = transaction.base.layout();
    // The reducers stay as they are unless the buckets change.
    let reducers = options
        .reducers
        .or(options.buckets.is_none_or(|buckets| buckets == old.buckets).then_some(old.reducers));
    let layout = Layout::choose(old.hash, options.buckets.or(Some(old.buckets)), reducers, old.buckets)?;
    let has_new_blocks = options.compress.is_some() || options.block_size.is_some();
    options.set_blocks(&mut transaction.next);
    transaction.rewrite_ledger();

    let all = transaction.base.buckets(files.request_threads(context), |_| true)?;
    let (buckets, is_compact) =
        (all.len() as u64, all.iter().all(|(_, segments)| Segment::is_one_run(segments)));
    if layout != old {
        return change_layout(transaction, layout).map(|()| Reclaimed { buckets, ..Reclaimed::default() });
    }
    if has_new_blocks {
        return reclaim(transaction, Scope::Store(|_| true));
    }
    if is_compact && transaction.next.dead.is_empty() {
        return Ok(Reclaimed::default());
    }
    reclaim(transaction, Scope::Store(|segments| !Segment::is_one_run(segments)))
}

/// Every record moves, so this is one step.
fn change_layout(mut transaction: Transaction, layout: Layout) -> Result<()> {
    transaction.start_over(layout);
    let destination = Destination::through_shuffle(&transaction, Saved::default())?;
    let source = CopySource { snapshot: &transaction.base, renumber: &|record| Some(record.input) };
    copy(&[source], &destination, &transaction.context)?;
    destination.finish(&mut transaction, &Dead::default())?;
    transaction.commit().map(drop)
}
