//! Rewriting buckets without their dead records, a few at a time, so that little free room is needed.

use std::io::ErrorKind;

use crate::error::{Error, Result};
use crate::format::commit::Segment;
use crate::format::dead::Dead;
use crate::format::hash::Hash128;
use crate::parallel;
use crate::store::{MergeLimits, Meter, Transaction, merge};

/// Each step ends with a commit, which frees the old files of its buckets.
const STEPS: u64 = 8;
const LEAST_STEP: u64 = 32 << 20;

/// Which buckets are rewritten.
pub enum Scope {
    /// These, in ascending order. They hold all dead records of the `cleared` keys.
    Only { buckets: Vec<u32>, cleared: Vec<Hash128> },
    /// All that hold a dead record, and those that this picks.
    Store(fn(&[Segment]) -> bool),
}

#[derive(Default)]
pub struct Reclaimed {
    pub buckets: u64,
    /// The superseded files that had to stay for now.
    pub lingering: Vec<String>,
    /// Why it has stopped before its end.
    pub failure: Option<Error>,
}

/// Commits what the transaction has, and then reclaims. Only a failure of that commit is an error.
pub fn commit_and_reclaim(mut transaction: Transaction, scope: Scope) -> Result<Reclaimed> {
    // A remote store has room, and keeps its old files for a while anyway.
    if transaction.files().is_remote() {
        return reclaim(transaction, scope);
    }
    let lingering = transaction.commit_step()?;
    if !transaction.may_go_on() {
        return Ok(Reclaimed { lingering, ..Reclaimed::default() });
    }
    Ok(reclaim(transaction, scope)
        .unwrap_or_else(|error| Reclaimed { failure: Some(error), ..Reclaimed::default() }))
}

/// Fails only if it has committed nothing.
pub fn reclaim(mut transaction: Transaction, scope: Scope) -> Result<Reclaimed> {
    let buckets = choose(&transaction, &scope)?;
    let bytes: u64 = buckets.iter().map(|&(_, bytes)| bytes).sum();
    let mut step = if transaction.files().is_remote() { u64::MAX } else { (bytes / STEPS).max(LEAST_STEP) };
    let (mut report, mut left) = (Reclaimed::default(), &buckets[..]);
    loop {
        let mut taken = 0;
        let least = if step == 0 { 1 } else { transaction.context.threads };
        let fitting = left.iter().take_while(|(_, bytes)| {
            taken += bytes;
            taken <= step
        });
        let (now, later) = left.split_at(fitting.count().max(least).min(left.len()));
        let progress = &transaction.context.progress;
        progress.stage("rewriting", Some(bytes));
        progress.advance(bytes - left.iter().map(|&(_, bytes)| bytes).sum::<u64>());
        match rewrite(&mut transaction, now, later.is_empty().then_some(&scope)) {
            Ok(lingering) => {
                (report.buckets, report.lingering, left) =
                    (report.buckets + now.len() as u64, lingering, later)
            }
            Err(error) if is_full(&error) && now.len() > 1 && transaction.may_go_on() => {
                transaction.roll_back()?;
                step = 0;
            }
            Err(error) if report.buckets == 0 => return Err(error),
            Err(error) => return Ok(Reclaimed { failure: Some(error), ..report }),
        }
        if left.is_empty() || !transaction.may_go_on() {
            return Ok(report);
        }
    }
}

/// The buckets to rewrite, each with its size.
fn choose(transaction: &Transaction, scope: &Scope) -> Result<Vec<(u32, u64)>> {
    let (base, dead, context) = (&transaction.base, &transaction.next.dead, &transaction.context);
    let is_named =
        |bucket| !matches!(scope, Scope::Only { buckets, .. } if buckets.binary_search(&bucket).is_err());
    let all = base.buckets(base.files.request_threads(context), is_named)?;
    context.progress.stage("searching", None);
    let chosen = parallel::map(context.threads, &all, |&(bucket, segments)| -> Result<_> {
        let is_chosen = match scope {
            Scope::Only { .. } => true,
            Scope::Store(picks) => picks(segments) || holds_dead(transaction, bucket, segments, dead)?,
        };
        Ok(is_chosen.then(|| (bucket, segments.iter().map(Segment::data_bytes).sum())))
    })?;
    Ok(chosen.into_iter().flatten().collect())
}

fn holds_dead(transaction: &Transaction, bucket: u32, segments: &[Segment], dead: &Dead) -> Result<bool> {
    let (base, context) = (&transaction.base, &transaction.context);
    if dead.is_empty() {
        return Ok(false);
    }
    let (mut is_found, mut meter) = (false, Meter::new(&*context.progress));
    let scanned = merge(
        base.runs(bucket, segments)?,
        base.layout(),
        &MergeLimits::new(&base.files, context, 4),
        &mut meter,
        |_, stored| {
            is_found = dead.holds(&stored.record);
            // One is enough, and an error is the way to end a scan.
            if is_found { Err(Error::Cancelled) } else { Ok(()) }
        },
    );
    if is_found { Ok(true) } else { scanned.map(|()| false) }
}

/// Rewrites each bucket as one segment, and commits. The last step is given the scope that it completes.
fn rewrite(
    transaction: &mut Transaction,
    buckets: &[(u32, u64)],
    completed: Option<&Scope>,
) -> Result<Vec<String>> {
    let (base, dead) = (&transaction.base, &transaction.next.dead);
    let rewriter = transaction.rewriter(buckets.iter().map(|&(_, bytes)| bytes).sum());
    let segments = parallel::map(rewriter.threads, buckets, |&(bucket, _)| -> Result<_> {
        let mut written =
            rewriter.rewrite(base.runs(bucket, base.segments(bucket)?)?, |record| !dead.holds(record))?;
        Ok(written.pop().map(|(_, segment)| segment))
    })?;
    for (&(bucket, _), segment) in buckets.iter().zip(segments) {
        transaction.set_segments(bucket, 0, segment)?;
    }
    match completed {
        Some(Scope::Only { cleared, .. }) => {
            cleared.iter().for_each(|&key| transaction.next.dead.forget_key(key))
        }
        Some(Scope::Store(_)) => transaction.next.dead = Dead::default(),
        None => {}
    }
    transaction.commit_step()
}

fn is_full(error: &Error) -> bool {
    matches!(error, Error::Io { cause, .. } if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
}
