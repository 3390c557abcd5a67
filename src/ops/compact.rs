//! `compact`: rewriting buckets so that each key's values lie together and dead records are gone.

use super::copy::{CopySource, copy};
use super::ingest::LayoutOptions;
use super::reclaim::{Reclaimed, Scope, choose, reclaim};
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
    transaction.set_blocks(options.compress, options.block_size);
    transaction.rewrite_ledger();

    if layout != old {
        return change_layout(transaction, layout);
    }
    let scope =
        Scope::Store(if has_new_blocks { |_| true } else { |segments| !Segment::is_one_run(segments) });
    let buckets = choose(&transaction, &scope)?;
    if buckets.is_empty() && !has_new_blocks && transaction.next().dead.is_empty() {
        return Ok(Reclaimed::default());
    }
    reclaim(transaction, &scope, &buckets)
}

/// Every record moves, so this is one step.
fn change_layout(mut transaction: Transaction, layout: Layout) -> Result<Reclaimed> {
    let threads = transaction.files().request_threads(&transaction.context);
    let buckets = transaction.base.buckets(threads, |_| true)?.len() as u64;
    transaction.start_over(layout);
    let destination = Destination::through_shuffle(&transaction, Saved::default())?;
    let source = CopySource { snapshot: &transaction.base, renumber: &|record| Some(record.input) };
    copy(&[source], &destination, &transaction.context)?;
    destination.finish(&mut transaction, &Dead::default())?;
    Ok(Reclaimed { buckets, lingering: transaction.commit()?, failure: None })
}
