//! Writing buckets anew from whatever sound blocks their data files hold, for both kinds of `repair`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};

use crate::error::Result;
use crate::format::commit::{Segment, Shape, Totals};
use crate::format::names::{self, Role, Txn};
use crate::format::seal::{FileKind, HEADER, Seal, data_files_in};
use crate::parallel::{self, lock};
use crate::record::Record;
use crate::storage::Listed;
use crate::store::ledger::{Entry, Ledger, Status, Stretch};
use crate::store::{Census, Files, Rewriter, Run, SealedFile, Transaction, find_sound_blocks};

pub const UNVERIFIED: &str = "recovered from data files alone, and so unverified";

/// A data file that has been found with no list to go by.
pub struct DataFile {
    pub bucket: u32,
    pub txn: Txn,
    pub name: String,
    /// Where it lies in the file of that name.
    pub bytes: Range<u64>,
    is_bundled: bool,
}

impl DataFile {
    pub fn open(&self, files: &Files, seal: Seal) -> SealedFile {
        let file = SealedFile::new(files, (self.name.clone(), seal));
        if self.is_bundled { file.within(self.bytes.clone()) } else { file }
    }
}

/// The data files that are there, by bucket. Those in the bundles of the wanted `reducers` count too.
pub fn data_files(files: &Files, reducers: impl Fn(u32) -> bool) -> Result<BTreeMap<u32, Vec<DataFile>>> {
    let mut found = BTreeMap::<u32, Vec<DataFile>>::new();
    for Listed { name, size, .. } in files.list("")? {
        let mut add = |bucket, txn, bytes, is_bundled| {
            found.entry(bucket).or_default().push(DataFile {
                bucket,
                txn,
                name: name.clone(),
                bytes,
                is_bundled,
            })
        };
        match Role::of(&name) {
            Some(Role::Data { bucket, txn }) => add(bucket, txn, 0..size, false),
            Some(Role::Bundle { reducer, .. }) if reducers(reducer) => {
                for (claims, bytes) in data_files_in(&files.read_if_present(&name)?.unwrap_or_default()) {
                    add(claims.bucket, claims.txn, bytes, true);
                }
            }
            _ => {}
        }
    }
    Ok(found)
}

/// The runs of a bucket's files, in input order, and a count of their records. Files that share an
/// input are versions of each other, and only one is taken: the newest if the last commit is known,
/// else the fullest, since the newest may be a rewrite that never ended.
pub fn choose_runs(
    files: &Files,
    shape: Shape,
    data_files: &[DataFile],
    last_commit: Option<u32>,
) -> Result<(Vec<Run>, Census)> {
    let mut candidates = Vec::new();
    for found @ &DataFile { bucket, txn, .. } in data_files {
        let file = Arc::new(found.open(files, shape.file(FileKind::Data, bucket, txn).1));
        let mut census = Census::default();
        let mut extents = find_sound_blocks(&file, HEADER as u64..u64::MAX, |record| census.count(record))?;
        extents.retain(|extent| last_commit.is_none_or(|last| extent.run.commit <= last));
        candidates.push((txn, census, Run::all_of(&file, &extents)));
    }
    candidates.sort_by_key(|(txn, census, _)| {
        std::cmp::Reverse((last_commit.map_or(census.total().records, |_| 0), *txn))
    });
    let mut taken = HashSet::default();
    candidates.retain(|(_, census, _)| {
        let is_new = census.inputs().all(|input| !taken.contains(&input));
        if is_new {
            taken.extend(census.inputs());
        }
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
pub struct Rebuilder {
    rewriter: Rewriter,
    census: Mutex<Census>,
}

impl Rebuilder {
    pub fn new(transaction: &Transaction, census: Census) -> Self {
        Self { rewriter: transaction.rewriter(u64::MAX), census: Mutex::new(census) }
    }

    pub fn rebuild(
        &self,
        bucket: u32,
        runs: Vec<Run>,
        keep: impl Fn(&Record<'_>) -> bool,
    ) -> Result<(u32, Option<Segment>)> {
        let mut census = Census::default();
        let mut written = self.rewriter.rewrite(runs, |record| {
            let is_kept = keep(record);
            if is_kept {
                census.count(record);
            }
            is_kept
        })?;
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
        for (bucket, segment) in rebuilt {
            transaction.set_segments(bucket, 0, segment)?;
        }
        let census = parallel::unlock(self.census);
        transaction.add_dead(&census.partial());
        Ok(census)
    }
}

/// What a ledger that may have lost files knows of each input number.
pub fn stretches(ledger: &Ledger) -> Result<HashMap<u64, (Status, Totals)>> {
    let mut all = HashMap::default();
    for entry in ledger.entries() {
        let stretches = ledger.with_archived(entry)?.stretches;
        all.extend(stretches.iter().map(|stretch| (stretch.number, (stretch.status, stretch.totals))));
    }
    Ok(all)
}

/// Gives each input that has records but no entry a nameless one, and returns how many they are.
pub fn enter_unknown_inputs(transaction: &mut Transaction, census: &Census) -> Result<u64> {
    let known = stretches(&transaction.ledger)?;
    let mut unknown: Vec<u64> = census.inputs().filter(|input| !known.contains_key(input)).collect();
    unknown.sort_unstable();
    let numbers = transaction.ledger.entries().map(|entry| entry.id).chain(known.into_keys());
    transaction.reserve_inputs_below(numbers.map(|number| number + 1).fold(census.next_input(), u64::max));
    for &number in &unknown {
        let (status, totals) = (Status::Salvaged, census.of(number));
        let stretch =
            Stretch { number, status, is_open: true, read: totals.records, totals, ..Stretch::default() };
        let id = transaction.reserve_inputs(1);
        let mut entry =
            Entry { id, origin: names::random(), status, stretches: vec![stretch], ..Entry::default() };
        entry.more_mut().detail = Some(UNVERIFIED.into());
        transaction.ledger.put(entry);
    }
    Ok(unknown.len() as u64)
}
