//! Rewriting buckets without their dead records, a few at a time, so that little free room is needed.

use std::io::ErrorKind;

use crate::error::{Error, Result};
use crate::format::commit::Segment;
use crate::format::dead::Dead;
use crate::format::hash::Hash128;
use crate::parallel;
use crate::store::{Lingering, Merge, MergeLimits, Meter, Transaction};

/// Each step ends with a commit, which frees the old files of its buckets.
const STEPS: u64 = 8;
const LEAST_STEP: u64 = 32 << 20;

/// Which buckets are rewritten.
pub enum Scope {
    /// These buckets, in ascending order. They hold all dead records of the `cleared` keys.
    Only { buckets: Vec<u32>, cleared: Vec<Hash128> },
    /// All that hold a dead record, and those whose segments this function accepts.
    Store(fn(&[Segment]) -> bool),
}

#[derive(Default)]
pub struct Reclaimed {
    pub buckets: u64,
    pub lingering: Lingering,
    /// Why it has stopped before its end.
    pub failure: Option<Error>,
}

/// Commits what the transaction has, and then reclaims. Only a failure of that commit is an error.
pub fn commit_and_reclaim(mut transaction: Transaction, scope: Scope) -> Result<Reclaimed> {
    // A remote store has room, and keeps its old files for a while anyway, so one commit does both.
    let is_committed = !transaction.files().is_remote();
    if is_committed {
        transaction.commit_step()?;
    }
    let chosen = check_last_commit(&transaction).and_then(|()| choose(&transaction, &scope));
    match chosen.and_then(|buckets| reclaim(transaction, &scope, &buckets)) {
        Err(error) if is_committed => Ok(Reclaimed { failure: Some(error), ..Reclaimed::default() }),
        result => result,
    }
}

/// Rewrites the buckets that [`choose`] has given for the scope. It fails only if it has committed nothing.
pub fn reclaim(mut transaction: Transaction, scope: &Scope, buckets: &[(u32, u64)]) -> Result<Reclaimed> {
    let mut report = Reclaimed::default();
    match rewrite_in_steps(&mut transaction, scope, buckets, &mut report) {
        Err(error) if report.buckets == 0 => Err(error),
        result => Ok(Reclaimed { failure: result.err(), ..report }),
    }
}

fn rewrite_in_steps(
    transaction: &mut Transaction,
    scope: &Scope,
    mut left: &[(u32, u64)],
    report: &mut Reclaimed,
) -> Result<()> {
    let bytes = size_of_all(left);
    let mut step = if transaction.files().is_remote() { u64::MAX } else { (bytes / STEPS).max(LEAST_STEP) };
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
        progress.advance(bytes - size_of_all(left));
        match rewrite(transaction, now, later.is_empty().then_some(scope)) {
            // There may still be room for one bucket at a time.
            Err(error) if is_full(&error) && now.len() > 1 && transaction.may_go_on() => {
                transaction.roll_back()?;
                step = 0;
                continue;
            }
            result => report.lingering = result?,
        }
        (report.buckets, left) = (report.buckets + now.len() as u64, later);
        if left.is_empty() {
            return Ok(());
        }
        check_last_commit(transaction)?;
    }
}

fn size_of_all(buckets: &[(u32, u64)]) -> u64 {
    buckets.iter().map(|&(_, bytes)| bytes).sum()
}

/// No step may build on a commit that has been made but could not be finished.
fn check_last_commit(transaction: &Transaction) -> Result<()> {
    match transaction.may_go_on() {
        true => Ok(()),
        false => Err(Error::Aborted("the storage failed just after a commit".into())),
    }
}

/// The buckets to rewrite, each with its size.
pub fn choose(transaction: &Transaction, scope: &Scope) -> Result<Vec<(u32, u64)>> {
    let (base, dead, context) = (&transaction.base, &transaction.next().dead, &transaction.context);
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
    let limits = MergeLimits::new(&base.files, context, 4);
    let mut merge = Merge::new(base.runs(bucket, segments)?, base.layout(), &limits, &mut meter)?;
    let mut has_more = true;
    while has_more && !is_found {
        has_more = merge.step(&mut meter, |_, stored| {
            is_found |= dead.holds(&stored.record);
            Ok(())
        })?;
    }
    Ok(is_found)
}

/// Rewrites each bucket as one segment, and commits. The last step is given the scope that it completes.
fn rewrite(
    transaction: &mut Transaction,
    buckets: &[(u32, u64)],
    completed: Option<&Scope>,
) -> Result<Lingering> {
    let (base, dead) = (&transaction.base, &transaction.next().dead);
    let rewriter = transaction.rewriter(size_of_all(buckets));
    let segments = parallel::map(rewriter.threads, buckets, |&(bucket, _)| -> Result<_> {
        let mut written =
            rewriter.rewrite(base.runs(bucket, base.segments(bucket)?)?, |record| !dead.holds(record))?;
        Ok(written.pop().map(|(_, segment)| segment))
    })?;
    for (&(bucket, _), segment) in buckets.iter().zip(segments) {
        transaction.set_segments(bucket, 0, segment)?;
    }
    match completed {
        Some(Scope::Only { cleared, .. }) => transaction.forget_dead_keys(cleared),
        Some(Scope::Store(_)) => transaction.forget_dead(),
        None => {}
    }
    transaction.commit_step()
}

fn is_full(error: &Error) -> bool {
    matches!(error, Error::Io { cause, .. } if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
}
