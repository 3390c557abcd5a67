//! `stat`: what a store holds, from its commit and lists alone.

use serde::Serialize;

use crate::context::Context;
use crate::error::Result;
use crate::format::codec::Compression;
use crate::format::commit::{Health, Segment, Totals};
use crate::format::document;
use crate::format::names::Txn;
use crate::format::seal::HEADER;
use crate::store::Snapshot;
use crate::store::ledger::Ledger;
use crate::time;

#[derive(Serialize)]
pub struct Stat {
    #[serde(flatten)]
    pub totals: Totals,
    pub store_bytes: u64,
    pub buckets: u32,
    pub reducers: u32,
    pub format_version: u32,
    pub commit: u32,
    pub compression: Compression,
    pub data_bytes: u64,
    pub index_bytes: u64,
    pub empty_buckets: u32,
    pub largest_bucket_bytes: u64,
    pub segments: u64,
    /// Buckets in which a key's values may lie apart.
    pub scattered_buckets: u64,
    pub dead_records: u64,
    /// An estimate of what they take on disk.
    pub dead_bytes: u64,
    pub open_jobs: Vec<Txn>,
    /// When a pack last changed the store.
    pub last_pack: Option<String>,
    #[serde(flatten)]
    pub health: Health,
}

pub fn stat(snapshot: &Snapshot, context: &Context) -> Result<Stat> {
    let (commit, layout) = (&snapshot.commit, snapshot.layout());
    let buckets = snapshot.buckets(snapshot.files.request_threads(context), |_| true)?;
    let segments = || buckets.iter().flat_map(|(_, segments)| *segments);
    let (data_bytes, index_bytes) =
        (segments().map(Segment::data_bytes).sum(), segments().map(Segment::index_bytes).sum());
    let twice: u64 =
        commit.lists.values().chain(&commit.ledger).chain(&commit.archive).map(|file| 2 * file.size).sum();
    let headers = segments().filter(|segment| segment.start == HEADER as u64).count() * HEADER;
    let commit_and_manifest = 2 * document::encode(commit).len();
    let stored: Totals = segments().map(|segment| segment.totals).sum();
    let weight = |totals: Totals| totals.value_bytes as f64 + totals.records as f64;
    let dead_share = 1.0 - weight(commit.totals) / weight(stored).max(1.0);
    Ok(Stat {
        totals: commit.totals,
        store_bytes: data_bytes + index_bytes + twice + (headers + commit_and_manifest) as u64,
        buckets: layout.buckets,
        reducers: layout.reducers,
        format_version: commit.format_version,
        commit: commit.number,
        compression: commit.compression,
        data_bytes,
        index_bytes,
        empty_buckets: layout.buckets - buckets.len() as u32,
        largest_bucket_bytes: buckets
            .iter()
            .map(|(_, segments)| segments.iter().map(Segment::data_bytes).sum())
            .max()
            .unwrap_or(0),
        segments: segments().count() as u64,
        scattered_buckets: buckets.iter().filter(|(_, segments)| !Segment::is_one_run(segments)).count()
            as u64,
        dead_records: stored.records.saturating_sub(commit.totals.records),
        dead_bytes: (dead_share * (data_bytes + index_bytes) as f64) as u64,
        open_jobs: commit.open_jobs().collect(),
        last_pack: commit.last_pack.map(time::rfc_3339),
        health: commit.health.map_or_else(|| Ledger::read(snapshot).map(|ledger| ledger.health()), Ok)?,
    })
}
