//! `stat`: what a store holds, from its commit and lists alone.

use serde::Serialize;

use super::select::data_bytes;
use crate::context::Context;
use crate::error::Result;
use crate::format::codec::Compression;
use crate::format::commit::{Commit, Health, Segment, Totals};
use crate::format::document;
use crate::format::names::Txn;
use crate::format::seal::HEADER;
use crate::route::Layout;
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
    /// If `compact` is due, why and with how many buckets.
    pub compact_due: Option<CompactDue>,
    #[serde(flatten)]
    pub health: Health,
}

pub fn stat(snapshot: &Snapshot, context: &Context) -> Result<Stat> {
    let (commit, layout) = (&snapshot.commit, snapshot.layout());
    let buckets = snapshot.buckets(snapshot.files.request_threads(context), |_| true)?;
    let segments = || buckets.iter().flat_map(|(_, segments)| *segments);
    let (data_bytes, index_bytes) = (data_bytes(&buckets), segments().map(Segment::index_bytes).sum());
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
            .map(|(_, segments)| Segment::total_data_bytes(segments))
            .max()
            .unwrap_or(0),
        segments: segments().count() as u64,
        scattered_buckets: buckets.iter().filter(|(_, segments)| !Segment::is_one_run(segments)).count()
            as u64,
        dead_records: stored.records.saturating_sub(commit.totals.records),
        dead_bytes: (dead_share * (data_bytes + index_bytes) as f64) as u64,
        open_jobs: commit.open_jobs().collect(),
        compact_due: compact_due(commit, &buckets, dead_share),
        last_pack: commit.last_pack.map(time::rfc_3339),
        health: commit.health.map_or_else(|| Ledger::read(snapshot).map(|ledger| ledger.health()), Ok)?,
    })
}

#[derive(Debug, PartialEq, Serialize)]
pub struct CompactDue {
    pub reason: &'static str,
    pub buckets: u32,
}

/// `rm` of one key rewrites a bucket, which should take no more than seconds.
const LARGE_BUCKET: u64 = 4 << 30;
/// A lookup reads a block in each run that has its key.
const MANY_APPENDS: u32 = 64;
/// Values of this size fill a block each, however they lie.
const LARGE_VALUE: u64 = 16 << 10;

fn compact_due(commit: &Commit, buckets: &[(u32, &[Segment])], dead_share: f64) -> Option<CompactDue> {
    let (count, bytes) = (commit.shape.layout.buckets, data_bytes(buckets));
    let has_many_appends = |(_, segments): &&(u32, &[Segment])| {
        let runs: u64 = segments.iter().map(|segment| u64::from(segment.extents)).sum();
        let commits = segments.first().map_or(0, |first| commit.number.saturating_sub(first.data.commit));
        runs >= MANY_APPENDS.into() && commits >= MANY_APPENDS
    };
    let has_small_values = commit.totals.value_bytes / LARGE_VALUE < commit.totals.records;
    let (reason, buckets) = if bytes / u64::from(count) > LARGE_BUCKET && Layout::usual_buckets(bytes) > count
    {
        ("its buckets have grown large, which slows rm", Layout::usual_buckets(bytes))
    } else if dead_share > 0.25 && bytes > 64 << 20 {
        ("over a quarter of it is dead records", count)
    } else if has_small_values && 2 * buckets.iter().filter(has_many_appends).count() > buckets.len() {
        ("many appends have scattered its keys, which slows lookups", count)
    } else {
        return None;
    };
    Some(CompactDue { reason, buckets })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::route::Hash;

    #[test]
    fn large_buckets_and_dead_records_make_compact_due() {
        let commit = Commit::empty(Layout::choose(Hash::default(), None, None, 64).unwrap());
        let due = |bytes: u64, dead_share| {
            let json = serde_json::json!({
                "data": commit.txn.to_string(), "index": commit.txn.to_string(), "start": 0, "end": bytes,
                "entries": 0, "blocks": 0, "extents": 900, "totals": Totals::default(),
            });
            let segments: [Segment; 1] = [serde_json::from_str(&json.to_string()).unwrap()];
            let buckets = Vec::from_iter((0..64).map(|bucket| (bucket, &segments[..])));
            compact_due(&commit, &buckets, dead_share).map(|due| due.buckets)
        };
        assert_eq!([due(1 << 30, 0.2), due(1 << 30, 0.3), due(8 << 30, 0.0)], [None, Some(64), Some(512)]);
    }
}
