//! Finding the gaps between ranges.

use std::ops::Range;

/// The parts of `whole` that lie between the `covered` ranges, which may come in any order.
pub fn gaps(whole: Range<u64>, covered: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut covered = Vec::from_iter(covered);
    covered.sort_unstable_by_key(|range| (range.start, range.end));
    let (mut gaps, mut start) = (Vec::new(), whole.start);
    for range in covered {
        if start < range.start {
            gaps.push(start..range.start);
        }
        start = range.end;
    }
    if start < whole.end {
        gaps.push(start..whole.end);
    }
    gaps
}
