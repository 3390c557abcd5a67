//! `repair`: rebuilding whatever is damaged from what is sound.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read};
use std::sync::Arc;

use super::check::check_buckets;
use super::problems::{Problem, Problems};
use super::rebuild::{self, DataFile, Rebuilder};
use super::select::data_bytes;
use crate::context::Context;
use crate::error::Result;
use crate::format::commit::{Segment, Totals};
use crate::format::names::{self, Role, SET_ASIDE};
use crate::format::seal::HEADER;
use crate::parallel;
use crate::record::Record;
use crate::store::ledger::Status;
use crate::store::{
    Census, Files, Purpose, Run, SealedFile, Snapshot, Transaction, damage, find_sound_blocks,
};

#[derive(Default)]
pub struct Repaired {
    pub problems: Vec<Problem>,
    /// The inputs that lost records, each with how many.
    pub losses: Vec<(Option<String>, u64)>,
    /// Inputs whose records are there, but which the ledger no longer knows.
    pub unknown_inputs: u64,
    pub set_aside: Vec<String>,
}

pub fn repair(files: &Files, context: &Context) -> Result<Repaired> {
    // Opening the store for writing mends the manifest, so it is looked at first.
    let mut problems = Problems::default();
    problems.check_commit(&Snapshot::open(files.clone())?)?;
    let mut transaction = Transaction::begin(files, context, Purpose::Repair)?;
    let lost_results = problems.check_job_results(&transaction.base)?;
    transaction.forget_jobs(&lost_results);
    read_ledger(&mut transaction, &mut problems)?;
    let unlisted = read_lists(&mut transaction, &mut problems)?;

    let base = &transaction.base;
    let buckets = base.buckets(1, |bucket| !unlisted.contains(&base.layout().reducer(bucket)))?;
    context.progress.stage("checking", Some(data_bytes(&buckets)));
    let (sound, by_bucket) = check_buckets(base, context, &buckets, false)?;
    let mut damaged = Vec::new();
    for (bucket, Problems(found)) in by_bucket {
        damaged.push(bucket);
        problems.0.extend(found);
    }

    context.progress.stage("rebuilding", None);
    let rebuilder = Rebuilder::new(&transaction, sound.census);
    let misplaced = misplaced_files(base, &damaged)?;
    let live = |record: &Record<'_>| !base.commit.dead.holds(record);
    let mut rebuilt = parallel::map(context.threads, &damaged, |&bucket| {
        rebuilder.rebuild(bucket, sound_runs(base, bucket, base.segments(bucket)?, &misplaced)?, live)
    })?;
    let mut to_set_aside: Vec<String> = problems.0.iter().map(|problem| problem.file.clone()).collect();
    let mut unlisted_files = rebuild::data_files(files, |reducer| unlisted.contains(&reducer))?;
    unlisted_files.retain(|&bucket, found| {
        found.retain(|file| base.commit.may_name(file.txn));
        unlisted.contains(&base.layout().reducer(bucket)) && !found.is_empty()
    });
    rebuilt.extend(rebuild_unlisted(&transaction, &rebuilder, &unlisted_files)?);
    to_set_aside.extend(unlisted_files.into_values().flatten().map(|file| file.name));
    let census = rebuilder.finish(&mut transaction, rebuilt)?;

    let mut report = Repaired { problems: problems.0, ..Repaired::default() };
    reconcile(&mut transaction, &census, &mut report)?;
    if report.problems.is_empty() && !transaction.ledger.is_changed() {
        return transaction.leave().map(|_| report);
    }
    report.set_aside = set_aside(files, to_set_aside)?;
    transaction.rewrite_ledger();
    transaction.commit()?;
    Ok(report)
}

fn read_ledger(transaction: &mut Transaction, problems: &mut Problems) -> Result<()> {
    let base = &transaction.base;
    let mut sound = Vec::new();
    for (name, file) in base.commit.ledger_files() {
        if problems.check_copies(base, name.clone(), file)? > 0 {
            sound.push((name, file));
        }
    }
    let read = |(name, file): (String, _)| base.files.read_either(&name, file).map(|bytes| (name, bytes));
    transaction.ledger.apply(sound.into_iter().map(read), base.commit.shape.store_id)
}

/// Has each list with a bad copy written anew, and returns the reducers that have no good one.
fn read_lists(transaction: &mut Transaction, problems: &mut Problems) -> Result<Vec<u32>> {
    let mut unlisted = Vec::new();
    for (reducer, file) in transaction.next().lists.clone() {
        match problems.check_copies(&transaction.base, names::list(reducer, file.txn), file)? {
            0 => {
                transaction.forget_list(reducer);
                unlisted.push(reducer);
            }
            1 => transaction.rewrite_list(reducer)?,
            _ => {}
        }
    }
    Ok(unlisted)
}

/// Rebuilds buckets from whichever of their data files are there. With no list, only the ledger tells
/// what was committed: an input with more records than it says has met a superseded file, and none
/// of its records here can be trusted.
fn rebuild_unlisted(
    transaction: &Transaction,
    rebuilder: &Rebuilder,
    data_files: &BTreeMap<u32, Vec<DataFile>>,
) -> Result<Vec<(u32, Option<Segment>)>> {
    let (Snapshot { files, commit, .. }, ledger) = (&transaction.base, &transaction.ledger);
    let (mut chosen, mut found) = (Vec::new(), rebuilder.census());
    for (&bucket, own) in data_files {
        let (runs, census) = rebuild::choose_runs(files, commit.shape, own, Some(commit.number))?;
        chosen.push((bucket, runs));
        found.add(census);
    }
    let stretches = rebuild::stretches(ledger)?;
    let is_trusted = |record: &Record<'_>| {
        let fits = |&(status, totals): &(Status, Totals)| {
            status.is_live() && found.of(record.input).records <= totals.records
        };
        stretches.get(&record.input).is_some_and(fits)
            && !commit.dead.holds(record)
            && !ledger.banned().holds(record.head.key)
    };
    chosen.into_iter().map(|(bucket, runs)| rebuilder.rebuild(bucket, runs, is_trusted)).collect()
}

type ByHeader = BTreeMap<[u8; HEADER], String>;

/// The data files of damaged buckets that start with another file's header, and so may be that file.
fn misplaced_files(base: &Snapshot, damaged: &[u32]) -> Result<ByHeader> {
    let mut found = ByHeader::new();
    for &bucket in damaged {
        for data in base.segments(bucket)?.iter().map(|segment| base.data(bucket, segment)) {
            if let Ok(header) = damage(data.read_header())?
                && header != *data.seal.header()
            {
                found.insert(header, data.name);
            }
        }
    }
    Ok(found)
}

fn sound_runs(base: &Snapshot, bucket: u32, segments: &[Segment], misplaced: &ByHeader) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for segment in segments {
        let own = base.data(bucket, segment);
        let elsewhere = misplaced
            .get(own.seal.header())
            .map(|name| SealedFile::new(&base.files, (name.clone(), own.seal)));
        // A copy of the store may have appended other runs to its copy of the file.
        let indexed = damage(base.index(bucket, segment).extents())?.ok();
        let is_own = |run: &Run| {
            indexed
                .as_ref()
                .is_none_or(|all| all.binary_search_by_key(&run.id(), |extent| extent.run).is_ok())
        };
        let mut best: Vec<Run> = Vec::new();
        for file in [own].into_iter().chain(elsewhere).map(Arc::<SealedFile>::new) {
            let mut found =
                Run::all_of(&file, &find_sound_blocks(&file, segment.start..segment.end, |_| ())?);
            found.retain(is_own);
            best = std::cmp::max_by_key(found, best, |runs| runs.iter().map(Run::bytes).sum::<u64>());
        }
        runs.extend(best);
    }
    Ok(runs)
}

/// Makes the ledger say what the data files now hold.
fn reconcile(transaction: &mut Transaction, census: &Census, report: &mut Repaired) -> Result<()> {
    let dead = transaction.next().dead.clone();
    transaction.ledger.update_all_after_loss(|entry| {
        let mut lost = None;
        for stretch in
            entry.stretches.iter_mut().filter(|stretch| stretch.totals != census.of(stretch.number))
        {
            // Where later files of the ledger are lost, only the commit knows that a stretch has gone.
            if dead.holds_input(stretch.number) {
                stretch.retire(Status::Replaced);
                continue;
            }
            let totals = census.of(stretch.number);
            *lost.get_or_insert(0) += stretch.totals.records.saturating_sub(totals.records);
            (stretch.status, stretch.totals) = (Status::Damaged, totals);
        }
        report.losses.extend(lost.map(|lost| (entry.path().map(String::from), lost)));
    })?;
    report.unknown_inputs = rebuild::enter_unknown_inputs(transaction, census)?;
    Ok(())
}

/// Copies damaged files to where clean-up leaves them alone, and returns the copies' paths.
fn set_aside(files: &Files, mut names: Vec<String>) -> Result<Vec<String>> {
    names.retain(|name| {
        matches!(
            Role::of(name),
            Some(
                Role::Data { .. }
                    | Role::Index { .. }
                    | Role::Bundle { .. }
                    | Role::List { .. }
                    | Role::Ledger(_)
            )
        )
    });
    names.sort();
    names.dedup();
    let (mut copies, mut buffer) = (Vec::new(), vec![0; 1 << 20]);
    for name in names {
        let mut from = match files.storage.stream(&name) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => continue,
            opened => opened.map_err(files.failed("read", &name))?,
        };
        let copy = format!("{SET_ASIDE}/{name}");
        files.delete(&copy)?;
        let mut to = files.create(&copy)?;
        while let length @ 1.. = from.read(&mut buffer).map_err(files.failed("read", &name))? {
            to.write(&buffer[..length])?;
        }
        to.finish()?;
        copies.push(copy);
    }
    files.sync(&copies)?;
    Ok(copies.iter().map(|name| files.path(name)).collect())
}
