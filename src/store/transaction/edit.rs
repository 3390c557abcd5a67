//! The changes that can be made to the next commit. Each keeps it consistent.

use std::collections::BTreeSet;

use super::Transaction;
use crate::error::Result;
use crate::format::codec::Compression;
use crate::format::commit::{BLOCK_SIZES, Job, List, Segment};
use crate::format::dead::Dead;
use crate::format::hash::Hash128;
use crate::format::names::Txn;
use crate::format::seal::FileKind;
use crate::route::Layout;
use crate::store::ledger::Stretch;

/// How many ended jobs a commit remembers, for a driver that asks again.
const RESULTS_KEPT: usize = 32;

impl Transaction {
    /// For a store that has no records yet, or this layout already.
    pub fn set_layout(&mut self, layout: Layout) {
        debug_assert!(layout == self.next.shape.layout || self.next.lists.is_empty());
        self.next.shape.layout = layout;
    }

    /// Empties all buckets, and gives the store this layout.
    pub fn start_over(&mut self, layout: Layout) {
        self.next.lists.clear();
        self.lists.clear();
        self.forget_dead();
        self.set_layout(layout);
    }

    /// Sets how new blocks are made. What is `None` stays as it is.
    pub fn set_blocks(&mut self, compression: Option<Compression>, block_size: Option<u32>) {
        let block_size = block_size.map(|size| size.clamp(*BLOCK_SIZES.start(), *BLOCK_SIZES.end()));
        self.next.compression = compression.unwrap_or(self.next.compression);
        self.next.block_size = block_size.or(self.next.block_size);
    }

    /// Sets aside so many input numbers, and returns the first.
    pub fn reserve_inputs(&mut self, count: u64) -> u64 {
        self.next.next_input += count;
        self.next.next_input - count
    }

    /// Makes sure that no later input gets a number below `end`.
    pub fn reserve_inputs_below(&mut self, end: u64) {
        self.next.next_input = self.next.next_input.max(end);
    }

    pub fn add_dead(&mut self, dead: &Dead) {
        self.next.dead.add(dead);
    }

    /// Takes the records of these stretches out of the store.
    pub fn mark_dead<'a>(&mut self, stretches: impl IntoIterator<Item = &'a Stretch>) {
        let with_records = stretches.into_iter().filter(|stretch| stretch.totals.records > 0);
        self.mark_inputs_dead(with_records.map(|stretch| stretch.number));
    }

    pub fn mark_inputs_dead(&mut self, inputs: impl IntoIterator<Item = u64>) {
        inputs.into_iter().for_each(|input| self.next.dead.add_input(input));
    }

    pub fn mark_keys_dead(&mut self, keys: BTreeSet<Hash128>, inputs: impl IntoIterator<Item = u64>) {
        self.next.dead.add_keys(keys, inputs);
    }

    /// For keys whose buckets have been rewritten without their dead records.
    pub fn forget_dead_keys(&mut self, keys: &[Hash128]) {
        keys.iter().for_each(|&key| self.next.dead.forget_key(key));
    }

    /// For when no bucket has a dead record any more.
    pub fn forget_dead(&mut self) {
        self.next.dead = Dead::default();
    }

    /// Notes the time of a pack, in nanoseconds since 1970.
    pub fn set_last_pack(&mut self, time: Option<i64>) {
        self.next.last_pack = time;
    }

    /// Notes which option has chosen the key for inputs of a format.
    pub fn set_key_option(&mut self, format: String, option: String) {
        self.next.key_options.insert(format, option);
    }

    /// Opens a job, whose id is that of this transaction.
    pub fn open_job(&mut self) {
        self.next.jobs.push(Job { id: self.txn(), result: None });
    }

    /// Ends a job with the result that this transaction has written.
    pub fn end_job(&mut self, id: Txn) {
        self.forget_jobs(&[id]);
        let (result, jobs) = (Some(self.txn()), &mut self.next.jobs);
        jobs.push(Job { id, result });
        let has_ended = |job: &Job| job.result.is_some();
        if jobs.iter().filter(|job| has_ended(job)).count() > RESULTS_KEPT
            && let Some(oldest) = jobs.iter().position(has_ended)
        {
            jobs.remove(oldest);
        }
    }

    pub fn forget_jobs(&mut self, ids: &[Txn]) {
        self.next.jobs.retain(|job| !ids.contains(&job.id));
    }

    /// Makes the commit replace all ledger files, so that nothing stays of entries that were changed.
    pub fn rewrite_ledger(&mut self) {
        self.rewrite_ledger = true;
    }

    /// Empties the buckets of a reducer whose list is lost.
    pub fn forget_list(&mut self, reducer: u32) {
        self.next.lists.remove(&reducer);
    }

    /// Makes the commit write a reducer's list anew.
    pub fn rewrite_list(&mut self, reducer: u32) -> Result<()> {
        self.list_mut(reducer).map(drop)
    }

    fn list_mut(&mut self, reducer: u32) -> Result<&mut List> {
        if self.next.lists.contains_key(&reducer) {
            self.lists.insert(reducer, self.base.list(reducer)?.clone());
            self.next.lists.remove(&reducer);
        }
        Ok(self.lists.entry(reducer).or_default())
    }

    /// Keeps the first `kept` of a bucket's segments, and follows them with a newly written one.
    pub fn set_segments(&mut self, bucket: u32, kept: usize, new: Option<Segment>) -> Result<()> {
        let shape = self.next.shape;
        if let Some(new) = new.filter(|new| self.held(bucket, new).is_none()) {
            let files = [(FileKind::Data, new.data), (FileKind::Index, new.index)];
            self.unsynced.extend(files.map(|(kind, txn)| shape.file(kind, bucket, txn).0));
        }
        let segments = self.list_mut(shape.layout.reducer(bucket))?.entry(bucket).or_default();
        segments.truncate(kept);
        segments.reserve_exact(1);
        segments.extend(new);
        Ok(())
    }
}
