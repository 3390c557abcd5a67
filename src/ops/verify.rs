//! `verify`: checking every byte of a store, and that its indexes, data and ledger agree.

use super::check::check_buckets;
pub use super::problems::Problem;
use super::problems::Problems;
use super::select::{Selection, Shard, data_bytes};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::names::{self, MANIFEST};
use crate::parallel;
use crate::store::ledger::Ledger;
use crate::store::{Census, Files, Snapshot};
use crate::text::printable;

#[derive(Default)]
pub struct Verified {
    /// Not known after a quick check.
    pub keys: Option<u64>,
    pub records: u64,
    /// Whether there is a sound commit for `repair` to start from.
    pub has_commit: bool,
    pub problems: Vec<Problem>,
}

pub fn verify(files: Files, context: &Context, quick: bool, shard: Option<Shard>) -> Result<Verified> {
    let mut problems = Problems::default();
    let opened = Snapshot::open(files).map_err(|error| match error {
        Error::NoCommit(_) => Error::damaged(MANIFEST, "it is missing, and so are all commits"),
        other => other,
    });
    let Some(snapshot) = problems.note(opened)? else {
        return Ok(Verified { problems: problems.0, ..Verified::default() });
    };
    let selection = Selection { shard, ..Selection::default() };

    problems.check_commit(&snapshot)?;
    problems.check_job_results(&snapshot)?;
    let ledger_files = snapshot.commit.ledger_files().map(|(name, file)| (name, file, None));
    let lists = snapshot.commit.lists.iter();
    let lists = lists.map(|(&reducer, &file)| (names::list(reducer, file.txn), file, Some(reducer)));
    let twice_written = Vec::from_iter(ledger_files.chain(lists));
    let checked = parallel::map(
        snapshot.files.overlap(context),
        &twice_written,
        |(name, file, reducer)| -> Result<_> {
            let mut own = Problems::default();
            let is_readable = own.check_copies(&snapshot, name.clone(), *file)? > 0;
            Ok((own, reducer.filter(|_| is_readable).map(|reducer| snapshot.list(reducer)).transpose()?))
        },
    )?;
    let mut buckets = Vec::new();
    for (own, list) in checked {
        problems.0.extend(own.0);
        buckets.extend(list.into_iter().flatten().map(|(&bucket, segments)| (bucket, segments.as_slice())));
    }
    buckets.retain(|&(bucket, _)| selection.holds_bucket(&snapshot, bucket));
    context.progress.stage("verifying", (!quick).then(|| data_bytes(&buckets)));
    let (sound, damaged) = check_buckets(&snapshot, context, &buckets, quick)?;
    problems.0.extend(damaged.into_iter().flat_map(|(_, problems)| problems.0));

    if let Some(gone) = problems.0.last().and_then(|last| snapshot.why_missing(&last.file)) {
        return Err(gone);
    }
    // Once something is known to be lost, counts that differ are no news.
    if problems.0.is_empty() && !quick && selection.is_everything() {
        compare_with_ledger(&snapshot, &sound.census, &mut problems)?;
    }
    let records = if quick { snapshot.commit.totals.records } else { sound.census.total().records };
    Ok(Verified { keys: (!quick).then_some(sound.keys), records, has_commit: true, problems: problems.0 })
}

fn compare_with_ledger(snapshot: &Snapshot, census: &Census, problems: &mut Problems) -> Result<()> {
    let Some(ledger) = problems.note(Ledger::read(snapshot))? else { return Ok(()) };
    for entry in ledger.whole_entries() {
        let Some(entry) = problems.note(entry)? else { return Ok(()) };
        if entry.stretches.iter().any(|stretch| stretch.totals != census.of(stretch.number)) {
            let found: u64 = entry.stretches.iter().map(|stretch| census.of(stretch.number).records).sum();
            let (path, expected) = (printable(entry.path().unwrap_or("-")), entry.totals().records);
            problems.add(
                "ledger",
                format!("{path} should have {expected} records in the store, and has {found}"),
            );
        }
    }
    if census.total() != snapshot.commit.totals || !census.partial().is_empty() {
        problems.add("ledger", "the data files and the commit do not agree on the store's totals");
    }
    Ok(())
}
