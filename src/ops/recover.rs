//! Getting records out of data files that no commit or list vouches for: `repair --into`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use foldhash::HashSet;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::commit::{Segment, Shape, Totals};
use crate::format::names::{Role, Txn};
use crate::format::seal::{FileKind, HEADER, Seal};
use crate::parallel::{self, lock};
use crate::record::Record;
use crate::route::Layout;
use crate::store::ledger::{Entry, Ledger, Status};
use crate::store::{Census, Files, Purpose, Rewriter, Run, Snapshot, Transaction, damage, survey};

const UNVERIFIED: &str = "recovered from data files alone, and so unverified";

/// Makes a new store of all sound blocks of a ruined one, which stays as it is.
pub fn recover(ruin: &Files, into: &Files, context: &Context) -> Result<Totals> {
    if let Err(too_new @ Error::TooNew { .. }) = Snapshot::open(ruin.clone()) {
        return Err(too_new);
    }
    let shape = guess_shape(ruin, context)?;
    let mut transaction = Transaction::begin(into, context, Purpose::Add)?;
    if !transaction.is_new_store() {
        return Err(Error::Refused(format!(
            "{} is a store already; give --into a new or empty folder",
            into.location()
        )));
    }
    transaction.next.shape.layout = shape.layout;
    let ledger_is_whole = read_any_ledger(ruin, &mut transaction.ledger)?;

    context.progress.stage("recovering", None);
    let (ledger, rebuilder) = (&transaction.ledger, Rebuilder::new(&transaction, Census::default()));
    let buckets = Vec::from_iter(data_files(ruin, |bucket, _| bucket < shape.layout.buckets)?);
    let rebuilt = parallel::map(context.threads, &buckets, |(bucket, txns)| {
        rebuilder.rebuild(*bucket, choose_runs(ruin, shape, *bucket, txns, None)?.0, |record| {
            let live = ledger.get(record.input).map_or(!ledger_is_whole, |entry| entry.status.is_live());
            live && !ledger.banned().holds(record.head.key)
        })
    })?;
    let census = rebuilder.finish(&mut transaction, rebuilt)?;

    for mut entry in transaction.ledger.entries().cloned().collect::<Vec<_>>() {
        if entry.status.is_live() {
            (entry.status, entry.totals) = (Status::Salvaged, census.of(entry.number));
            // With no time on record, the next pack reads it again, and a sound copy replaces this.
            entry.name.iter_mut().for_each(|name| name.stamp = None);
            entry.more_mut().detail = Some(UNVERIFIED.into());
        }
        transaction.ledger.put(entry);
    }
    enter_unknown_inputs(&mut transaction.ledger, &census);
    transaction.next.next_input =
        transaction.ledger.entries().map(|entry| entry.number + 1).fold(census.next_input(), u64::max);
    transaction.rewrite_ledger();
    transaction.commit()?;
    Ok(census.total())
}

/// The store and the layout that most of the data files' bytes claim.
fn guess_shape(ruin: &Files, context: &Context) -> Result<Shape> {
    let mut votes = BTreeMap::<(u64, u32), u64>::new();
    let mut folders = Vec::new();
    for file in ruin.list("")? {
        let Some(Role::Data { bucket, txn }) = Role::of(&file.name) else { continue };
        let Ok(header) = damage(ruin.sealed((file.name.clone(), Seal::scratch(txn))).read_header())? else {
            continue;
        };
        let Some((store, buckets)) = Seal::claims(&header) else { continue };
        if header == *Seal::new(FileKind::Data, store, buckets, bucket, txn).header() {
            *votes.entry((store, buckets)).or_default() += file.size;
            folders.push((buckets, bucket, txn, file.name));
        }
    }
    let nothing =
        || Error::Refused(format!("{} holds no data file that can be read; check --store", ruin.location()));
    let ((store_id, buckets), _) = votes.into_iter().max_by_key(|&(_, bytes)| bytes).ok_or_else(nothing)?;
    folders.retain(|&(count, ..)| count == buckets);
    // The number of reducers is written nowhere but in the files' folders.
    let usual = Layout::choose(context.hash, Some(buckets), None, buckets)?;
    let shapes = [usual.reducers]
        .into_iter()
        .chain(1..=buckets.min(4096))
        .map(|reducers| Shape { store_id, layout: Layout { reducers, ..usual } });
    let mut fitting = shapes.filter(|shape| {
        folders.iter().all(|(_, bucket, txn, name)| shape.file(FileKind::Data, *bucket, *txn).0 == *name)
    });
    fitting.next().ok_or_else(|| {
        Error::Refused(format!(
            "the data files of {} are not in their reducers' folders; move them back",
            ruin.location()
        ))
    })
}

/// Takes in the ledger files that can be read, and says whether there were some and all could.
fn read_any_ledger(ruin: &Files, ledger: &mut Ledger) -> Result<bool> {
    let mut copies = BTreeMap::<Txn, Vec<String>>::new();
    for file in ruin.list("ledger")? {
        if let Some(Role::Ledger(txn)) = Role::of(&file.name) {
            copies.entry(txn).or_default().push(file.name);
        }
    }
    let mut read = 0;
    for names in copies.values() {
        for name in names {
            let bytes = ruin.read_if_present(name)?.unwrap_or_default();
            // Tried on a scratch ledger first, because the checksum comes last.
            if !bytes.is_empty() && Ledger::default().apply(name, &bytes).is_ok() {
                ledger.apply(name, &bytes)?;
                read += 1;
                break;
            }
        }
    }
    Ok(read > 0 && read == copies.len())
}

/// The data files that are there, by bucket.
pub(super) fn data_files(
    files: &Files,
    wanted: impl Fn(u32, Txn) -> bool,
) -> Result<BTreeMap<u32, Vec<Txn>>> {
    let mut found = BTreeMap::<u32, Vec<Txn>>::new();
    for file in files.list("")? {
        match Role::of(&file.name) {
            Some(Role::Data { bucket, txn }) if wanted(bucket, txn) => {
                found.entry(bucket).or_default().push(txn)
            }
            _ => {}
        }
    }
    Ok(found)
}

/// The runs of a bucket's files, in input order, and a count of their records. Files that share an
/// input are versions of each other, and only one is taken: the newest if the last commit is known,
/// else the fullest, since the newest may be a rewrite that never ended.
pub(super) fn choose_runs(
    files: &Files,
    shape: Shape,
    bucket: u32,
    txns: &[Txn],
    last_commit: Option<u32>,
) -> Result<(Vec<Run>, Census)> {
    let mut candidates = Vec::new();
    for &txn in txns {
        let (file, mut census) =
            (Arc::new(files.sealed(shape.file(FileKind::Data, bucket, txn))), Census::default());
        let mut extents = survey(&file, HEADER as u64..u64::MAX, |record| census.count(record))?;
        extents.retain(|extent| last_commit.is_none_or(|last| extent.run.commit <= last));
        candidates.push((txn, census, Run::all_of(&file, &extents)));
    }
    candidates.sort_by_key(|(txn, census, _)| {
        std::cmp::Reverse((last_commit.map_or(census.total().records, |_| 0), *txn))
    });
    let mut taken = HashSet::default();
    candidates.retain(|(_, census, _)| {
        let is_new = census.inputs().all(|input| !taken.contains(&input));
        taken.extend(census.inputs().filter(|_| is_new));
        is_new
    });
    candidates.sort_by_key(|&(txn, ..)| txn);
    let (mut chosen, mut counted) = (Vec::new(), Census::default());
    for (_, census, runs) in candidates {
        chosen.extend(runs);
        counted.add(census);
    }
    Ok((chosen, counted))
}

/// Writes buckets anew, and counts what goes into them.
pub(super) struct Rebuilder {
    rewriter: Rewriter,
    census: Mutex<Census>,
}

impl Rebuilder {
    pub fn new(transaction: &Transaction, census: Census) -> Self {
        Self { rewriter: transaction.rewriter(), census: Mutex::new(census) }
    }

    pub fn rebuild(
        &self,
        bucket: u32,
        runs: Vec<Run>,
        keep: impl Fn(&Record<'_>) -> bool,
    ) -> Result<(u32, Option<Segment>)> {
        let mut census = Census::default();
        let mut written =
            self.rewriter.rewrite(runs, |record| keep(record).then(|| census.count(record)).is_some())?;
        lock(&self.census).add(census);
        Ok((bucket, written.pop().map(|(_, segment)| segment)))
    }

    /// What has been counted so far.
    pub fn census(&self) -> Census {
        lock(&self.census).clone()
    }

    /// Puts the buckets in the transaction. A value that has lost a chunk is dead from then on.
    pub fn finish(
        self,
        transaction: &mut Transaction,
        rebuilt: Vec<(u32, Option<Segment>)>,
    ) -> Result<Census> {
        rebuilt.into_iter().try_for_each(|(bucket, segment)| transaction.set_segments(bucket, 0, segment))?;
        let census = parallel::unlock(self.census);
        transaction.next.dead.add(&census.partial());
        Ok(census)
    }
}

/// Gives each input that has records but no entry a nameless one, and returns how many they are.
pub(super) fn enter_unknown_inputs(ledger: &mut Ledger, census: &Census) -> u64 {
    let mut unknown: Vec<u64> = census.inputs().filter(|&input| ledger.get(input).is_none()).collect();
    unknown.sort_unstable();
    for &number in &unknown {
        let mut entry =
            Entry { number, status: Status::Salvaged, totals: census.of(number), ..Entry::default() };
        entry.more_mut().detail = Some(UNVERIFIED.into());
        ledger.put(entry);
    }
    unknown.len() as u64
}
