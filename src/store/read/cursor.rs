//! A run, and a position in it.

use std::ops::Range;
use std::sync::Arc;

use super::scanner::Scanner;
use super::watch::Watch;
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::format::block::{FOREIGN_BLOCK, LARGEST_HEADER, RunId};
use crate::format::codec::Decompressor;
use crate::format::index::{BlockRef, Extent};
use crate::format::records::{self, Stored};
use crate::route::{Layout, Place};
use crate::store::sealed::SealedFile;

pub struct Run {
    pub(super) file: Arc<SealedFile>,
    extents: Vec<Extent>,
}

impl Run {
    /// The runs that a file's extents, in order, make up.
    pub fn all_of(file: &Arc<SealedFile>, extents: &[Extent]) -> Vec<Self> {
        let runs = extents.chunk_by(|one, next| one.run == next.run);
        runs.map(|extents| Self { file: file.clone(), extents: extents.to_vec() }).collect()
    }

    pub fn id(&self) -> RunId {
        self.extents[0].run
    }

    pub fn bytes(&self) -> u64 {
        self.extents.iter().map(|extent| extent.length).sum()
    }

    fn largest_block(&self) -> usize {
        LARGEST_HEADER + self.extents.iter().map(|extent| extent.largest as usize).max().unwrap_or(0)
    }

    /// The least memory in which it can be read.
    pub(super) fn cost(&self) -> usize {
        let (block, (least_read, _)) = (self.largest_block(), self.file.read_sizes());
        size_of::<Cursor>() + block + least_read.max(block).min(self.bytes() as usize)
    }
}

/// What the cursors of one merge have in common.
pub(super) struct Shared<'a> {
    pub layout: Layout,
    pub decompressor: Decompressor,
    pub watch: &'a mut dyn Watch,
}

/// A position in a run, just after a key.
pub(super) struct Cursor {
    scanner: Scanner,
    extents: std::vec::IntoIter<Extent>,
    run: RunId,
    largest_block: usize,
    block_offset: u64,
    key: Range<usize>,
    at: usize,
    /// That of the key; `None` at the end.
    pub place: Option<Place>,
}

impl Cursor {
    pub fn new(run: Run, spare_memory: usize) -> Self {
        let (largest_block, (least_read, most_read)) = (run.largest_block(), run.file.read_sizes());
        let (id, mut extents) = (run.id(), run.extents.into_iter());
        let first = extents.next().map_or(0..0, |extent| extent.offset..extent.end());
        let scanner = Scanner::new(run.file, first, most_read.min(least_read + spare_memory));
        Self { scanner, extents, run: id, largest_block, block_offset: 0, key: 0..0, at: 0, place: None }
    }

    /// Whether the next key is in a block that may not have been read yet.
    #[inline]
    pub fn may_have_to_wait(&self) -> bool {
        self.at == self.scanner.records().len() && self.scanner.runs_out_within(self.largest_block)
    }

    pub fn is_low(&self) -> bool {
        self.scanner.runs_out_within(self.scanner.read_size / 2)
    }

    pub fn top_up(&mut self) -> Result<()> {
        self.scanner.top_up()
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.scanner.records()[self.key.clone()]
    }

    fn damaged(&self, fault: Malformed) -> Error {
        self.scanner.file.damaged_at(self.block_offset)(fault)
    }

    #[inline]
    pub fn read_key(&mut self, shared: &mut Shared<'_>) -> Result<()> {
        if self.at == self.scanner.records().len() && !self.next_block(shared)? {
            self.place = None;
            return Ok(());
        }
        let block = self.scanner.records();
        let mut rest = &block[self.at..];
        let key = records::take_key(&mut rest).map_err(|fault| self.damaged(fault))?;
        self.at = block.len() - rest.len();
        self.key = self.at - key.len()..self.at;
        self.place = Some(shared.layout.place(key));
        Ok(())
    }

    fn next_block(&mut self, shared: &mut Shared<'_>) -> Result<bool> {
        while self.scanner.rest.is_empty() {
            let Some(extent) = self.extents.next() else { return Ok(false) };
            self.scanner.jump_to(extent.offset..extent.end());
        }
        (self.block_offset, self.at) = (self.scanner.rest.start, 0);
        let header = self.scanner.next(&mut shared.decompressor)?.map_err(|fault| self.damaged(fault))?;
        if header.run != self.run {
            return Err(self.damaged(FOREIGN_BLOCK));
        }
        shared.watch.block(BlockRef::new(self.block_offset, header.length), self.scanner.records());
        Ok(true)
    }

    /// Visits the records of this block that share the key.
    #[inline]
    pub fn visit_key(&mut self, mut visit: impl FnMut(&Stored<'_>) -> Result<()>) -> Result<()> {
        let block = self.scanner.records();
        let (key, mut rest) = (&block[self.key.clone()], &block[self.at..]);
        loop {
            visit(&records::take_body(key, &mut rest).map_err(|fault| self.damaged(fault))?)?;
            match rest {
                [0, more @ ..] => rest = more,
                _ => break,
            }
        }
        self.at = block.len() - rest.len();
        Ok(())
    }
}
