//! Folding files by size tier, so that many small commits leave only a few.

use super::Transaction;
use crate::error::Result;
use crate::format::commit::Segment;
use crate::parallel;

/// Data files that cannot be appended to are folded up to this size.
const SMALL_DATA_FILE: u64 = 16 << 20;

/// Of files with these sizes, oldest first, the first that is to be folded into a new one. Each that
/// stays is several times larger than all after it, so they are few, and little is written often.
pub fn first_to_fold(sizes: &[u64], mut new: u64, always_below: u64) -> usize {
    for (at, &size) in sizes.iter().enumerate().rev() {
        if size >= always_below && size > 3 * new {
            return at + 1;
        }
        new += size;
    }
    0
}

impl Transaction {
    /// Adds segments that have data files of their own, and folds the small ones by size tier.
    pub fn add_segments(&mut self, added: Vec<(u32, Segment)>) -> Result<()> {
        let layout = self.next.shape.layout;
        let reducers = added.iter().map(|&(bucket, _)| layout.reducer(bucket));
        let unchanged = reducers.filter(|reducer| self.next.lists.contains_key(reducer));
        self.base.read_lists(self.files().request_threads(&self.context), unchanged)?;
        let mut folds = Vec::new();
        for (bucket, segment) in added {
            let old = self.segments(bucket)?;
            let sizes: Vec<u64> = old.iter().map(Segment::data_bytes).collect();
            let small_from = old
                .iter()
                .rposition(|old| old.data_bytes() > SMALL_DATA_FILE || old.data != old.index)
                .map_or(0, |at| at + 1);
            let first = small_from + first_to_fold(&sizes[small_from..], segment.data_bytes(), 0);
            if first < old.len() && segment.data_bytes() <= SMALL_DATA_FILE {
                folds.push((bucket, first, [&old[first..], &[segment]].concat()));
            } else {
                self.set_segments(bucket, sizes.len(), Some(segment))?;
            }
        }
        let bytes = folds.iter().map(|(_, _, segments)| Segment::total_data_bytes(segments)).sum();
        let rewriter = self.rewriter(bytes);
        let folded = parallel::map(rewriter.threads, &folds, |(bucket, _, segments)| {
            rewriter.rewrite(self.base.runs(*bucket, segments)?, |record| !self.next.dead.holds(record))
        })?;
        for ((bucket, kept, _), mut folded) in folds.into_iter().zip(folded) {
            self.set_segments(bucket, kept, folded.pop().map(|(_, segment)| segment))?;
        }
        Ok(())
    }
}
