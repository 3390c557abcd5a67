//! Rewriting shuffle files into segments, a partition on each thread.

use super::rewrite::Rewriter;
use super::shuffle::Shuffled;
use crate::context::Context;
use crate::error::Result;
use crate::format::commit::{Commit, Segment};
use crate::format::dead::Dead;
use crate::format::names::Txn;
use crate::parallel;
use crate::store::files::Files;

/// What a thread needs to merge well while it holds the parts of an upload.
const MEMORY_PER_UPLOAD: usize = 64 << 20;

/// Writes a segment, named by `txn`, for each bucket that has records which are not `dead`. The files are not synced.
pub fn reduce(
    files: &Files,
    commit: &Commit,
    txn: Txn,
    context: &Context,
    shuffled: &Shuffled,
    dead: &Dead,
) -> Result<Vec<(u32, Segment)>> {
    context.progress.stage("reducing", Some(shuffled.bytes()));
    let partitions = shuffled.partitions();
    let mut context = for_rewriting(files, context, shuffled.bytes());
    context.threads = context.threads.min(partitions.len()).max(1);
    let rewriter = Rewriter::new(files, commit, txn, &context);
    let written = parallel::map(context.threads, &partitions, |&partition| {
        rewriter.rewrite(shuffled.runs(partition), |record| !dead.holds(record))
    })?;
    Ok(written.into_iter().flatten().collect())
}

/// The context for rewriting so many `bytes` in many parts. On a remote store a thread waits at the
/// end of each file, so there are two for each core; and a small job is nearly all waiting.
pub fn for_rewriting(files: &Files, context: &Context, bytes: u64) -> Context {
    let threads = match files.is_remote() {
        false => context.threads,
        true if bytes <= context.memory as u64 / 8 => context.requests(),
        true => (2 * context.threads)
            .min(context.memory / MEMORY_PER_UPLOAD)
            .clamp(context.threads, context.requests()),
    };
    Context { threads, ..context.clone() }
}
