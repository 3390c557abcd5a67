//! `compact`: rewriting buckets so that each key's values lie together and dead records are gone.

use std::sync::Mutex;

use super::copy::{Source, copy};
use super::pack::LayoutOptions;
use crate::context::Context;
use crate::error::Result;
use crate::format::commit::Segment;
use crate::format::dead::Dead;
use crate::parallel::{self, lock};
use crate::record::Record;
use crate::route::Layout;
use crate::store::{Census, Destination, Files, Purpose, Saved, Transaction};

/// Returns how many buckets were rewritten.
pub fn compact(files: &Files, context: &Context, options: &LayoutOptions) -> Result<u64> {
    let mut transaction = Transaction::begin(files, context, Purpose::Change)?;
    let old = transaction.base.layout();
    // The reducers stay as they are unless the buckets change.
    let reducers = options
        .reducers
        .or(options.buckets.is_none_or(|buckets| buckets == old.buckets).then_some(old.reducers));
    let layout = Layout::choose(old.hash, options.buckets.or(Some(old.buckets)), reducers, old.buckets)?;
    let everything = options.compress.is_some()
        || options.block_size.is_some()
        || !transaction.next.dead.is_empty()
        || layout != old;
    options.set_blocks(&mut transaction.next);

    let all = transaction.base.buckets(files.request_threads(context), |_| true)?;
    let concerned = all.into_iter().filter(|(_, segments)| everything || !Segment::is_one_run(segments));
    let buckets: Vec<u32> = concerned.map(|(bucket, _)| bucket).collect();
    if buckets.is_empty() && !everything {
        return Ok(0);
    }
    if layout == old {
        rewrite_buckets(&mut transaction, &buckets, |_| false)?;
        transaction.next.dead = Dead::default();
    } else {
        transaction.start_over(layout);
        let destination = Destination::through_shuffle(&transaction, Saved::default())?;
        copy(
            &[Source { snapshot: &transaction.base, renumber: &|record| Some(record.input) }],
            &destination,
            context,
        )?;
        destination.finish(&mut transaction, &Dead::default())?;
    }
    transaction.rewrite_ledger();
    transaction.commit()?;
    Ok(buckets.len() as u64)
}

/// Rewrites each bucket as one segment, without its dead records and those that `remove` picks.
/// Returns a count of the latter.
pub(super) fn rewrite_buckets(
    transaction: &mut Transaction,
    buckets: &[u32],
    remove: impl Fn(&Record<'_>) -> bool + Sync,
) -> Result<Census> {
    let (base, dead, context) = (&transaction.base, &transaction.next.dead, &transaction.context);
    let mut bytes = 0;
    for &bucket in buckets {
        bytes += base.segments(bucket)?.iter().map(Segment::data_bytes).sum::<u64>();
    }
    context.progress.stage("rewriting", Some(bytes));
    let (rewriter, removed) = (transaction.rewriter(), Mutex::new(Census::default()));
    let segments = parallel::map(context.threads, buckets, |&bucket| -> Result<_> {
        let mut census = Census::default();
        let mut written = rewriter.rewrite(base.runs(bucket, base.segments(bucket)?)?, |record| {
            if dead.holds(record) {
                return false;
            }
            let is_removed = remove(record);
            if is_removed {
                census.count(record);
            }
            !is_removed
        })?;
        lock(&removed).add(census);
        Ok(written.pop().map(|(_, segment)| segment))
    })?;
    for (&bucket, segment) in buckets.iter().zip(segments) {
        transaction.set_segments(bucket, 0, segment)?;
    }
    Ok(parallel::unlock(removed))
}
