//! Writing sorted runs anew as one segment a bucket. `compact`, `rm`, `repair` and a reduce are all this.

use std::sync::Arc;

use super::index_writer::{IndexCounts, IndexWriter};
use crate::context::{Context, Progress};
use crate::error::Result;
use crate::format::block::RunId;
use crate::format::commit::{Commit, Segment, Shape, Totals};
use crate::format::index::Extent;
use crate::format::names::Txn;
use crate::format::seal::{FileKind, HEADER, Seal};
use crate::record::Record;
use crate::store::files::{Files, Writing};
use crate::store::run_writer::{Blocking, RunWriter};
use crate::store::scan::{MergeLimits, Meter, Run, merge};

pub struct Rewriter {
    /// How many may use it at once.
    pub threads: usize,
    files: Files,
    shape: Shape,
    blocking: Blocking,
    /// Names the new files, so one rewriter may write each bucket only once.
    txn: Txn,
    is_empty_store: bool,
    /// For each call of `rewrite`.
    limits: MergeLimits,
    progress: Arc<dyn Progress>,
}

impl Rewriter {
    /// For the store as `commit` describes it.
    pub fn new(files: &Files, commit: &Commit, txn: Txn, context: &Context) -> Self {
        Self {
            threads: context.threads,
            files: files.clone(),
            shape: commit.shape,
            blocking: Blocking::of(commit),
            txn,
            is_empty_store: commit.lists.is_empty(),
            limits: MergeLimits::new(files, context, 2),
            progress: context.progress.clone(),
        }
    }

    /// Writes the records that `keep` accepts, a bucket at a time and with two files open, and
    /// returns the buckets that got any. The files are not synced.
    pub fn rewrite(
        &self,
        runs: Vec<Run>,
        mut keep: impl FnMut(&Record<'_>) -> bool,
    ) -> Result<Vec<(u32, Segment)>> {
        let mut writer = RunWriter::new(self.blocking)?;
        writer.start(RunId { commit: self.txn.commit, ..RunId::default() });
        // A sparse index costs a lookup a block even if the key is absent, so a bucket has only one.
        let is_sparse = self.is_empty_store || runs.iter().any(|run| run.is_of_first_segment);
        let mut open: Option<NewSegment> = None;
        let mut written = Vec::new();
        merge(runs, self.shape.layout, &self.limits, &mut Meter::new(&*self.progress), |place, stored| {
            if !keep(&stored.record) {
                return Ok(());
            }
            if let Some(last) = open.take_if(|segment| segment.bucket != place.bucket) {
                written.push(last.finish(&mut writer, self.txn)?);
            }
            let segment = match &mut open {
                Some(segment) => segment,
                none => none.insert(self.begin(place.bucket, is_sparse)?),
            };
            writer.push(place.fingerprint, stored);
            if writer.is_full() { segment.write(&mut writer) } else { Ok(()) }
        })?;
        written.extend(open.map(|last| last.finish(&mut writer, self.txn)).transpose()?);
        Ok(written)
    }

    fn begin(&self, bucket: u32, is_sparse: bool) -> Result<NewSegment> {
        let (name, seal) = self.shape.file(FileKind::Data, bucket, self.txn);
        let mut data = self.files.create(&name)?;
        data.write(seal.header())?;
        let index = IndexWriter::create(&self.files, self.shape.file(FileKind::Index, bucket, self.txn))?
            .sparse(is_sparse);
        Ok(NewSegment { bucket, seal, data, index, extents: Vec::new(), totals: Totals::default() })
    }
}

struct NewSegment {
    bucket: u32,
    seal: Seal,
    data: Writing,
    index: IndexWriter,
    extents: Vec<Extent>,
    totals: Totals,
}

impl NewSegment {
    fn write(&mut self, writer: &mut RunWriter) -> Result<()> {
        writer.take(&self.seal, self.data.length, |piece| {
            piece.extent.join(&mut self.extents);
            self.totals += piece.totals;
            self.data.write(piece.bytes)?;
            self.index.push(piece.entries, piece.blocks)
        })
    }

    fn finish(mut self, writer: &mut RunWriter, txn: Txn) -> Result<(u32, Segment)> {
        self.write(writer)?;
        let end = self.data.length;
        self.data.finish()?;
        let IndexCounts { entries, omitted, blocks } = self.index.finish(&self.extents)?;
        let extents = self.extents.len() as u32;
        Ok((
            self.bucket,
            Segment {
                data: txn,
                start: HEADER as u64,
                end,
                index: txn,
                entries,
                omitted,
                blocks,
                extents,
                totals: self.totals,
            },
        ))
    }
}
