//! Loading the records of stores into a store, whatever their layouts.

use std::sync::Mutex;

use super::select::{Selection, data_bytes};
use crate::context::Context;
use crate::error::Result;
use crate::parallel::{self, lock};
use crate::record::Record;
use crate::store::{Census, Destination, Snapshot, write_runs};

pub struct CopySource<'a> {
    pub snapshot: &'a Snapshot,
    /// A record's input number in the new store, or `None` to leave it out.
    pub renumber: &'a (dyn Fn(&Record<'_>) -> Option<u64> + Sync),
}

/// Returns what was copied, by the new input numbers.
pub fn copy(sources: &[CopySource<'_>], destination: &Destination, context: &Context) -> Result<Census> {
    let (mut work, mut bytes) = (Vec::new(), 0);
    for (task, source) in (0..).zip(sources) {
        let buckets = source.snapshot.buckets(source.snapshot.files.request_threads(context), |_| true)?;
        bytes += data_bytes(&buckets);
        work.extend(buckets.into_iter().map(|(bucket, _)| (task, source, bucket)));
    }
    context.progress.stage("copying", Some(bytes));
    // The locks guard the buckets that are left, and the sum of the threads' counts.
    let (work, copied) = (Mutex::new(work.into_iter()), Mutex::new(Census::default()));
    let next = || lock(&work).next();
    write_runs(destination, context, context.memory / 2, |writer| {
        let (mut census, mut current) = (Census::default(), None);
        // A key lies in one bucket of a source, so its values stay in order if each source is one task.
        while let Some((task, source, bucket)) = next() {
            if current.replace(task) != Some(task) {
                writer.begin_task(task)?;
            }
            Selection::default().scan(source.snapshot, context, bucket, |record| {
                let Some(input) = (source.renumber)(record) else { return Ok(()) };
                let record = Record { input, ..*record };
                census.count(&record);
                writer.push(&record)
            })?;
        }
        lock(&copied).add(census);
        Ok(())
    })?;
    Ok(parallel::unlock(copied))
}
