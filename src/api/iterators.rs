//! Going through a store, or a shard of it, at the caller's pace. After an error, an iterator has ended.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::context::Context;
use crate::error::Result;
use crate::ops::select::{Selection, Shard};
use crate::record::{Kind, Record};
use crate::store::{Depth, Merge, Slice, Snapshot};

/// A whole value, in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Value {
    /// The value itself.
    pub bytes: Vec<u8>,
    /// Its label, which is empty if it has none.
    pub label: Vec<u8>,
    /// Text or blob.
    pub kind: Kind,
    /// The number of the input that brought it.
    pub input: u64,
}

impl Value {
    pub(super) fn starting_with(record: &Record<'_>) -> Self {
        let (head, input) = (record.head, record.input);
        Self { bytes: record.bytes.to_vec(), label: head.label.to_vec(), kind: head.kind, input }
    }
}

/// Reads a shard's buckets one after another. It starts no thread, so a forked child can go on with it.
pub(super) struct ShardScan {
    snapshot: Arc<Snapshot>,
    context: Context,
    selection: Selection,
    depth: Depth,
    /// The buckets that are still to be read.
    buckets: std::ops::Range<u32>,
    merge: Option<Merge>,
}

impl ShardScan {
    pub fn new(snapshot: Arc<Snapshot>, context: &Context, shard: Shard, depth: Depth) -> Self {
        let (buckets, context) = (0..snapshot.layout().buckets, Context { threads: 1, ..context.clone() });
        Self { snapshot, context, selection: Selection::of(shard), depth, buckets, merge: None }
    }

    /// Visits the next few live records, and returns false at the end.
    pub fn step(&mut self, visit: impl FnMut(&Record<'_>) -> Result<()>) -> Result<bool> {
        self.try_step(visit).map_err(|error| {
            (self.buckets, self.merge) = (0..0, None);
            self.snapshot.explain(error)
        })
    }

    fn try_step(&mut self, mut visit: impl FnMut(&Record<'_>) -> Result<()>) -> Result<bool> {
        let Self { snapshot, context, selection, depth, buckets, merge } = self;
        let dead = &snapshot.commit.dead;
        if let Some(merge) = merge
            && merge.step(
                &mut (),
                |_, stored| if dead.holds(&stored.record) { Ok(()) } else { visit(&stored.record) },
            )?
        {
            return Ok(true);
        }
        *merge = None;
        if let Some(bucket) = buckets.find(|&bucket| selection.holds_bucket(snapshot, bucket)) {
            *merge = Some(Selection::merge(snapshot, context, &Slice::whole(bucket), *depth, &mut ())?);
        }
        Ok(merge.is_some())
    }
}

/// See [`Store::keys`](crate::Store::keys).
pub struct KeyIter {
    scan: ShardScan,
    last: Vec<u8>,
}

impl KeyIter {
    pub(super) fn new(scan: ShardScan) -> Self {
        Self { scan, last: Vec::new() }
    }
}

impl Iterator for KeyIter {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            // A step passes the records of one key only.
            let mut is_new = false;
            let stepped = self.scan.step(|record| {
                if record.head.key != self.last {
                    record.head.key.clone_into(&mut self.last);
                    is_new = true;
                }
                Ok(())
            });
            match stepped {
                Ok(true) if is_new => return Some(Ok(self.last.clone())),
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

/// See [`Store::records`](crate::Store::records).
pub struct Records {
    scan: ShardScan,
    ready: VecDeque<(Vec<u8>, Value)>,
    /// A value of which more chunks are to come.
    begun: Option<Value>,
}

impl Records {
    pub(super) fn new(scan: ShardScan) -> Self {
        Self { scan, ready: VecDeque::new(), begun: None }
    }

    /// Reads on until a record is ready, unless there is no more.
    fn fill(&mut self) -> Result<()> {
        let Self { scan, ready, begun } = self;
        while ready.is_empty() {
            let stepped = scan.step(|record| {
                match begun.as_mut().filter(|_| !record.starts_value()) {
                    Some(value) => value.bytes.extend_from_slice(record.bytes),
                    None => *begun = Some(Value::starting_with(record)),
                }
                ready.extend(
                    begun.take_if(|_| record.ends_value()).map(|value| (record.head.key.to_vec(), value)),
                );
                Ok(())
            });
            if !stepped.inspect_err(|_| ready.clear())? {
                break;
            }
        }
        Ok(())
    }
}

impl Iterator for Records {
    type Item = Result<(Vec<u8>, Value)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.fill().map(|()| self.ready.pop_front()).transpose()
    }
}

/// See [`Store::items`](crate::Store::items).
pub struct Items(Records);

impl Items {
    pub(super) fn new(records: Records) -> Self {
        Self(records)
    }

    fn try_next(&mut self) -> Result<Option<(Vec<u8>, Vec<Value>)>> {
        let Some((key, first)) = self.0.next().transpose()? else { return Ok(None) };
        let mut values = vec![first];
        loop {
            self.0.fill()?;
            match self.0.ready.pop_front_if(|(next, _)| *next == key) {
                Some((_, value)) => values.push(value),
                None => return Ok(Some((key, values))),
            }
        }
    }
}

impl Iterator for Items {
    type Item = Result<(Vec<u8>, Vec<Value>)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.try_next().transpose()
    }
}
