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
            // What is rewritten tends to stay, so here room counts for more than time.
            blocking: Blocking { tries_columns: true, ..Blocking::of(commit) },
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
        let mut segments =
            SegmentWriter { rewriter: self, writer, is_sparse, open: None, written: Vec::new() };
        let mut bucket = 0;
        merge(runs, self.shape.layout, &self.limits, &mut Meter::new(&*self.progress), |place, stored| {
            if !keep(&stored.record) {
                return Ok(());
            }
            if place.bucket != bucket {
                segments.finish(std::mem::replace(&mut bucket, place.bucket))?;
            }
            segments.writer.push(place.fingerprint, stored);
            if segments.writer.is_full() { segments.write_piece(bucket) } else { Ok(()) }
        })?;
        segments.finish(bucket)?;
        Ok(segments.written)
    }
}

/// One call of [`Rewriter::rewrite`].
struct SegmentWriter<'a> {
    rewriter: &'a Rewriter,
    writer: RunWriter,
    is_sparse: bool,
    /// Its files are created with its first piece, which shows whether it is small.
    open: Option<NewSegment>,
    written: Vec<(u32, Segment)>,
}

struct NewSegment {
    seal: Seal,
    data: Writing,
    index: IndexWriter,
    extents: Vec<Extent>,
    totals: Totals,
}

impl SegmentWriter<'_> {
    fn begin(&mut self, bucket: u32) -> Result<NewSegment> {
        let Rewriter { files, shape, txn, .. } = self.rewriter;
        let length = if self.writer.is_full() { usize::MAX } else { self.writer.close_block() };
        let create = files.for_segment(length);
        let [(name, seal), (index_name, index_seal)] =
            [FileKind::Data, FileKind::Index].map(|kind| shape.file(kind, bucket, *txn));
        let mut data = create(&name)?;
        data.write(seal.header())?;
        let index = IndexWriter::new(create(&index_name)?, index_seal).sparse(self.is_sparse);
        Ok(NewSegment { seal, data, index, extents: Vec::new(), totals: Totals::default() })
    }

    fn write_piece(&mut self, bucket: u32) -> Result<()> {
        let segment = self.open.take().map_or_else(|| self.begin(bucket), Ok)?;
        let NewSegment { seal, data, index, extents, totals } = self.open.insert(segment);
        self.writer.take(seal, data.length, |piece| {
            piece.extent.join(extents);
            *totals += piece.totals;
            data.write(piece.bytes)?;
            index.push(piece.entries, piece.blocks)
        })
    }

    fn finish(&mut self, bucket: u32) -> Result<()> {
        if !self.writer.is_empty() {
            self.write_piece(bucket)?;
        }
        let Some(NewSegment { data, index, extents, totals, .. }) = self.open.take() else { return Ok(()) };
        let (txn, start, end) = (self.rewriter.txn, HEADER as u64, data.length);
        data.finish()?;
        let IndexCounts { entries, omitted, blocks } = index.finish(&extents)?;
        let (extents, bundle) = (extents.len() as u32, None);
        let segment =
            Segment { data: txn, start, end, index: txn, entries, omitted, blocks, extents, totals, bundle };
        self.written.push((bucket, segment));
        Ok(())
    }
}
