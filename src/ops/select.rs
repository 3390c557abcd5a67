//! Choosing a part of a store, and scanning it.

use std::ffi::OsString;
use std::str::FromStr;

use crate::context::Context;
use crate::error::{Refusal, Result};
use crate::format::commit::Segment;
use crate::parallel;
use crate::record::Record;
use crate::store::{BlockObserver, Depth, Keys, Merge, MergeLimits, Meter, Pick, Slice, Snapshot};

/// One of several shares of a store, which together hold each key once. They are shares of its
/// buckets, so with more shards than buckets some are empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    /// The whole store.
    pub const ALL: Self = Self { index: 0, count: 1 };

    /// Share `index`, from 0, of `count`.
    pub fn new(index: u32, count: u32) -> Result<Self> {
        if index < count {
            Ok(Self { index, count })
        } else {
            Err(Refusal::NoSuchShard { index, count }.into())
        }
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Self::new(index.parse().ok()?, count.parse().ok()?).ok());
        shard.ok_or("a shard is I/N with I from 0 to N-1, such as 0/8")
    }
}

// Which keys `dump` and `ls` take.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct Selection {
    /// Only this bucket, from 0
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub bucket: Option<u32>,

    /// Only this reducer's buckets, from 0
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub reducer: Option<u32>,

    /// Only share I (from 0) of N; the N shares together hold each key once
    #[cfg_attr(feature = "cli", arg(long, value_name = "I/N"))]
    pub shard: Option<Shard>,

    /// Only keys that start with this; all keys are still read
    #[cfg_attr(feature = "cli", arg(long, value_name = "P"))]
    pub prefix: Option<OsString>,

    /// Which values of those keys. A scan applies only its labels and inputs.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub pick: Pick,
}

impl Selection {
    pub fn of(shard: Shard) -> Self {
        Self { shard: Some(shard), ..Self::default() }
    }

    pub fn is_everything(&self) -> bool {
        self.bucket.is_none() && self.reducer.is_none() && self.shard.is_none_or(|shard| shard.count == 1)
    }

    pub fn holds_bucket(&self, snapshot: &Snapshot, bucket: u32) -> bool {
        self.bucket.is_none_or(|only| only == bucket)
            && self.reducer.is_none_or(|only| only == snapshot.layout().reducer(bucket))
            && self.shard.is_none_or(|shard| bucket % shard.count == shard.index)
    }

    /// The chosen buckets that are not empty. It also starts the progress stage `work`, with their size as its
    /// total.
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
            .buckets(snapshot.files.overlap(context), |bucket| self.holds_bucket(snapshot, bucket))?;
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
        visit: impl FnMut(&Record<'_>) -> Result<()>,
    ) -> Result<()> {
        self.scan_to(Depth::Values, snapshot, context, &Slice::whole(bucket), visit)
    }

    #[inline]
    pub fn scan_to(
        &self,
        depth: Depth,
        snapshot: &Snapshot,
        context: &Context,
        slice: &Slice,
        mut visit: impl FnMut(&Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let prefix = self.prefix.as_ref().map(|prefix| prefix.as_encoded_bytes());
        let mut meter = Meter::new(&*context.progress);
        let mut merge = Self::merge(snapshot, context, slice, depth, &mut meter)?;
        let is_wanted = |record: &Record<'_>| {
            !snapshot.commit.dead.holds(record)
                && self.pick.admits(record)
                && prefix.is_none_or(|prefix| record.head.key.starts_with(prefix))
        };
        while merge.step(&mut meter, |place, stored| {
            if slice.fingerprints.contains(&place.fingerprint) && is_wanted(&stored.record) {
                visit(&stored.record)
            } else {
                Ok(())
            }
        })? {}
        Ok(())
    }

    /// Starts reading a slice's records, along with dead ones and a few of its neighbours'.
    pub fn merge(
        snapshot: &Snapshot,
        context: &Context,
        slice: &Slice,
        depth: Depth,
        observer: &mut dyn BlockObserver,
    ) -> Result<Merge> {
        let limits = MergeLimits::new(&snapshot.files, context, 4);
        let runs = snapshot.runs_for(slice, depth, snapshot.segments(slice.bucket)?, limits.requests)?;
        Merge::new(runs, snapshot.layout(), &limits, observer)
    }

    fn each_key(
        &self,
        snapshot: &Snapshot,
        context: &Context,
        slice: &Slice,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut last = Vec::new();
        self.scan_to(Depth::Heads, snapshot, context, slice, |record| {
            if record.head.key == last {
                return Ok(());
            }
            record.head.key.clone_into(&mut last);
            take(&last)
        })
    }

    /// Passes each key of a slice to `take` once, in batches of the size of a lookup.
    pub fn keys(
        &self,
        snapshot: &Snapshot,
        context: &Context,
        slice: &Slice,
        mut take: impl FnMut(&Keys) -> Result<()>,
    ) -> Result<()> {
        let mut keys = Keys::default();
        self.each_key(snapshot, context, slice, |key| {
            keys.push(key);
            if keys.is_full(context.memory) { take(&std::mem::take(&mut keys)) } else { Ok(()) }
        })?;
        take(&keys)
    }

    /// Folds the keys of each bucket into one result, on all threads.
    pub fn fold_keys<T: Default + Send>(
        &self,
        snapshot: &Snapshot,
        context: &Context,
        add: impl Fn(&mut T, &[u8]) + Sync,
    ) -> Result<Vec<T>> {
        let folded = self.buckets(snapshot, context, "reading").and_then(|buckets| {
            let context = for_scans(snapshot, context, &buckets);
            parallel::map(context.threads, &buckets, |&(bucket, _)| {
                let mut result = T::default();
                self.each_key(snapshot, &context, &Slice::whole(bucket), |key| {
                    add(&mut result, key);
                    Ok(())
                })?;
                Ok(result)
            })
        });
        folded.map_err(|error| snapshot.explain(error))
    }
}

/// The context for scanning these buckets. A scan of a small remote bucket is mostly waiting, so it has as many
/// threads as there is memory for.
pub fn for_scans(snapshot: &Snapshot, context: &Context, buckets: &[(u32, &[Segment])]) -> Context {
    let largest = buckets.chunks(1).map(data_bytes).max().unwrap_or(0) as usize;
    // A scan has a quarter of its thread's memory, and must hold its blocks decompressed too.
    let fitting = context.memory / (4 * largest.min(context.memory) + (2 << 20));
    let threads =
        fitting.min(snapshot.files.request_threads(context)).min(buckets.len()).max(context.threads);
    Context { threads, most_requests: context.requests(), ..context.clone() }
}

pub fn data_bytes(buckets: &[(u32, &[Segment])]) -> u64 {
    buckets.iter().flat_map(|(_, segments)| *segments).map(Segment::data_bytes).sum()
}
