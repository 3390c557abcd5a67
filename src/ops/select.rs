//! Choosing a part of a store, and scanning it.

use std::ffi::OsString;
use std::str::FromStr;

use crate::context::Context;
use crate::error::{Refusal, Result};
use crate::format::commit::Segment;
use crate::record::Record;
use crate::store::{Keys, Means, Meter, Snapshot, merge};

/// One of several equal shares of the buckets.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? }));
        shard
            .filter(|shard| shard.index < shard.count)
            .ok_or("a shard is I/N with I from 0 to N-1, such as 0/8")
    }
}

// Which keys `dump` and `ls` take.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Selection {
    /// Only this bucket, from 0
    #[arg(long, value_name = "N")]
    pub bucket: Option<u32>,

    /// Only this reducer's buckets, from 0
    #[arg(long, value_name = "N")]
    pub reducer: Option<u32>,

    /// Only share I (from 0) of N; the N shares together hold each key once
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,

    /// Only keys that start with this; all data is still read
    #[arg(long, value_name = "P")]
    pub prefix: Option<OsString>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.bucket.is_none() && self.reducer.is_none() && self.shard.is_none_or(|shard| shard.count == 1)
    }

    pub fn holds_bucket(&self, snapshot: &Snapshot, bucket: u32) -> bool {
        self.bucket.is_none_or(|only| only == bucket)
            && self.reducer.is_none_or(|only| only == snapshot.layout().reducer(bucket))
            && self.shard.is_none_or(|shard| bucket % shard.count == shard.index)
    }

    /// The chosen buckets that are not empty. It announces their size as that of the stage `work`.
    pub fn buckets<'a>(
        &self,
        snapshot: &'a Snapshot,
        context: &Context,
        work: &'static str,
    ) -> Result<Vec<(u32, &'a [Segment])>> {
        let layout = snapshot.layout();
        for (name, chosen, count) in
            [("bucket", self.bucket, layout.buckets), ("reducer", self.reducer, layout.reducers)]
        {
            if let Some(chosen) = chosen.filter(|&chosen| chosen >= count) {
                return Err(Refusal::NoSuchPart { part: name, number: chosen, count }.into());
            }
        }
        let buckets = snapshot
            .buckets(snapshot.files.request_threads(context), |bucket| self.holds_bucket(snapshot, bucket))?;
        context.progress.stage(work, Some(data_bytes(&buckets)));
        Ok(buckets)
    }

    /// Visits a bucket's live records, each key's together and in input order.
    #[inline]
    pub fn scan(
        &self,
        snapshot: &Snapshot,
        context: &Context,
        bucket: u32,
        mut visit: impl FnMut(&Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let prefix = self.prefix.as_ref().map(|prefix| prefix.as_encoded_bytes());
        let runs = snapshot.runs(bucket, snapshot.segments(bucket)?)?;
        merge(
            runs,
            snapshot.layout(),
            Means::new(&snapshot.files, context, 4),
            &mut Meter::new(&*context.progress),
            |_, stored| {
                let record = &stored.record;
                let wanted = !snapshot.commit.dead.holds(record)
                    && prefix.is_none_or(|prefix| record.head.key.starts_with(prefix));
                if wanted { visit(record) } else { Ok(()) }
            },
        )
    }

    /// Hands over each key of a bucket once, in batches that are fit for a lookup.
    pub fn keys(
        &self,
        snapshot: &Snapshot,
        context: &Context,
        bucket: u32,
        mut take: impl FnMut(&Keys) -> Result<()>,
    ) -> Result<()> {
        let mut keys = Keys::default();
        self.scan(snapshot, context, bucket, |record| {
            if keys.is_empty() || keys.get(keys.len() - 1) != record.head.key {
                if keys.is_full(context.memory) {
                    take(&std::mem::take(&mut keys))?;
                }
                keys.push(record.head.key);
            }
            Ok(())
        })?;
        take(&keys)
    }
}

pub fn data_bytes(buckets: &[(u32, &[Segment])]) -> u64 {
    buckets.iter().flat_map(|(_, segments)| *segments).map(Segment::data_bytes).sum()
}
