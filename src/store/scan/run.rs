//! A run: records in sorted order, in some parts of a file.

use std::ops::Range;
use std::sync::Arc;

use crate::format::block::{LARGEST_HEADER, RunId};
use crate::format::index::Extent;
use crate::store::sealed::SealedFile;

/// Blocks of large values that lie end to end, and a record for each value that has all but its bytes.
pub struct Heads {
    pub range: Range<u64>,
    pub records: Vec<u8>,
}

/// What a reader of a run meets next.
pub(super) enum RunPart {
    Blocks(Range<u64>),
    Heads(Heads),
}

pub struct Run {
    pub(super) file: Arc<SealedFile>,
    pub is_of_first_segment: bool,
    id: RunId,
    largest_block: usize,
    pub(super) parts: Vec<RunPart>,
}

impl Run {
    /// The runs that a file's extents, in order, make up.
    pub fn all_of(file: &Arc<SealedFile>, extents: &[Extent]) -> Vec<Self> {
        Self::with_heads(file, extents, Vec::new())
    }

    /// The same, with `heads` standing in for their blocks. They are in order, and each lies within an extent.
    pub fn with_heads(file: &Arc<SealedFile>, extents: &[Extent], heads: Vec<Heads>) -> Vec<Self> {
        let mut heads = heads.into_iter().peekable();
        let run = |extents: &[Extent]| {
            let mut parts = Vec::with_capacity(extents.len());
            for extent in extents {
                let (mut start, end) = (extent.offset, extent.end());
                while let Some(next) =
                    heads.next_if(|next| start <= next.range.start && next.range.end <= end)
                {
                    // Passing over them costs another read, unless nothing else is left.
                    let is_long = next.range.end - next.range.start >= file.read_sizes().0 as u64;
                    if is_long || next.range.start == start || next.range.end == end {
                        parts.push(RunPart::Blocks(
                            std::mem::replace(&mut start, next.range.end)..next.range.start,
                        ));
                        parts.push(RunPart::Heads(next));
                    }
                }
                parts.push(RunPart::Blocks(start..end));
            }
            parts.retain(|part| !matches!(part, RunPart::Blocks(range) if range.is_empty()));
            let largest = extents.iter().map(|extent| extent.largest as usize).max().unwrap_or(0);
            let (id, largest_block) = (extents[0].run, LARGEST_HEADER + largest);
            Self { file: file.clone(), is_of_first_segment: false, id, largest_block, parts }
        };
        extents.chunk_by(|one, next| one.run == next.run).map(run).collect()
    }

    pub fn id(&self) -> RunId {
        self.id
    }

    /// How many have to be read.
    pub fn bytes(&self) -> u64 {
        let length = |part: &RunPart| match part {
            RunPart::Blocks(range) => range.end - range.start,
            RunPart::Heads(_) => 0,
        };
        self.parts.iter().map(length).sum()
    }

    pub(super) fn largest_block(&self) -> usize {
        self.largest_block
    }

    /// The least memory in which it can be read.
    pub(super) fn cost(&self) -> usize {
        const CURSOR: usize = 320;
        let (block, (least_read, _)) = (self.largest_block, self.file.read_sizes());
        match self.bytes() as usize {
            0 => CURSOR,
            bytes => CURSOR + block + least_read.max(block).min(bytes),
        }
    }
}
