//! A data file as a lookup sees it.

use std::ops::RangeInclusive;

use crate::error::Result;
use crate::format::block::RunId;
use crate::format::commit::{Segment, Totals};
use crate::format::index::Extent;
use crate::format::records::LARGEST_RECORD;
use crate::store::sealed::SealedFile;
use crate::store::snapshot::Snapshot;

pub struct DataFile {
    pub file: SealedFile,
    /// The mean size of the records that one of its index entries leads to.
    pub usual_size: usize,
    made_in: u32,
    /// Each commit that has appended to it, with the sequence numbers of its runs.
    appends: Vec<(u32, RangeInclusive<u32>)>,
}

impl DataFile {
    /// The one that these segments share.
    pub fn of(snapshot: &Snapshot, bucket: u32, segments: &[Segment]) -> Result<Self> {
        let mut appends = Vec::new();
        for segment in segments.iter().filter(|segment| segment.index != segment.data) {
            let extents = snapshot.index(bucket, segment).extents()?;
            appends.extend(extents.chunk_by(|one, next| one.run.commit == next.run.commit).map(span));
        }
        let (file, made_in) = (snapshot.data(bucket, &segments[0]), segments[0].data.commit);
        Ok(Self { file, usual_size: usual_size(segments), made_in, appends })
    }

    /// False for a run that a copy of the store has appended to its own copy of this file.
    pub fn has_run(&self, run: RunId) -> bool {
        let append = self.appends.binary_search_by_key(&run.commit, |&(commit, _)| commit);
        run.commit == self.made_in || append.is_ok_and(|at| self.appends[at].1.contains(&run.sequence))
    }

    pub fn memory(&self) -> usize {
        // With its name, and its bucket's entry in the snapshot's lists.
        480 + size_of_val(&*self.appends)
    }
}

fn span(of_one_commit: &[Extent]) -> (u32, RangeInclusive<u32>) {
    let sequences = of_one_commit.iter().map(|extent| extent.run.sequence);
    (of_one_commit[0].run.commit, sequences.clone().fold(u32::MAX, u32::min)..=sequences.fold(0, u32::max))
}

fn usual_size(segments: &[Segment]) -> usize {
    let Totals { records, value_bytes } = segments.iter().map(|segment| segment.totals).sum();
    let entries: u64 = segments.iter().map(|segment| segment.entries).sum();
    // A record takes a few bytes besides its value.
    (((value_bytes as f64 + 4.0 * records as f64) / entries as f64) as usize).min(LARGEST_RECORD)
}
