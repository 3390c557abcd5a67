//! A position in a run.

use std::iter::Peekable;
use std::ops::Range;

use super::observer::BlockObserver;
use super::run::{Run, RunPart};
use super::scanner::Scanner;
use crate::context::Cancel;
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::format::block::{FOREIGN_BLOCK, RunId};
use crate::format::compress::BlockDecompressor;
use crate::format::records::{self, Stored};
use crate::route::{Layout, Place};

/// What the cursors of one merge have in common.
pub(super) struct Common {
    pub layout: Layout,
    pub decompressor: BlockDecompressor,
    pub cancel: Cancel,
}

/// A position in a run, just after a key.
pub(super) struct Cursor {
    pub scanner: Scanner,
    parts: Peekable<std::vec::IntoIter<RunPart>>,
    /// The records that stand in for blocks, while those are being passed over.
    heads: Option<Vec<u8>>,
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
        let (run, file, mut parts) = (run.id(), run.file, run.parts.into_iter().peekable());
        let first = match parts.next_if(|first| matches!(first, RunPart::Blocks(_))) {
            Some(RunPart::Blocks(range)) => range,
            _ => 0..0,
        };
        let scanner = Scanner::new(file, first, most_read.min(least_read + spare_memory));
        Self {
            scanner,
            parts,
            heads: None,
            run,
            largest_block,
            block_offset: 0,
            key: 0..0,
            at: 0,
            place: None,
        }
    }

    #[inline]
    fn records(&self) -> &[u8] {
        self.heads.as_deref().unwrap_or_else(|| self.scanner.records())
    }

    /// Whether the next key is in a block that may not have been read yet.
    #[inline]
    pub fn may_have_to_wait(&self) -> bool {
        self.at == self.records().len() && self.scanner.runs_out_within(self.largest_block)
    }

    pub fn is_low(&self) -> bool {
        self.scanner.runs_out_within(self.scanner.read_size / 2)
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.records()[self.key.clone()]
    }

    fn damaged(&self, fault: Malformed) -> Error {
        self.scanner.file.damaged_at(self.block_offset)(fault)
    }

    #[inline]
    pub fn read_key(&mut self, common: &mut Common, observer: &mut dyn BlockObserver) -> Result<()> {
        if self.at == self.records().len() && !self.next_block(common, observer)? {
            self.place = None;
            return Ok(());
        }
        let block = self.records();
        let mut rest = &block[self.at..];
        let key = records::take_key(&mut rest).map_err(|fault| self.damaged(fault))?;
        let end = block.len() - rest.len();
        (self.place, self.key, self.at) = (Some(common.layout.place(key)), end - key.len()..end, end);
        Ok(())
    }

    fn next_block(&mut self, common: &mut Common, observer: &mut dyn BlockObserver) -> Result<bool> {
        common.cancel.check()?;
        while self.scanner.rest.is_empty() {
            match self.parts.next() {
                None => return Ok(false),
                Some(RunPart::Blocks(range)) => self.scanner.jump_to(range),
                Some(RunPart::Heads(heads)) => {
                    observer.skipped(heads.range.end - heads.range.start);
                    (self.heads, self.at) = (Some(heads.records), 0);
                    return Ok(true);
                }
            }
        }
        (self.block_offset, self.heads, self.at) = (self.scanner.rest.start, None, 0);
        let header = self.scanner.next(&mut common.decompressor)?.map_err(|fault| self.damaged(fault))?;
        if header.run != self.run {
            return Err(self.damaged(FOREIGN_BLOCK));
        }
        observer.block(&self.scanner.file, self.block_offset, &header, self.records());
        Ok(true)
    }

    /// Visits the records of this block that share the key.
    #[inline]
    pub fn visit_key(&mut self, mut visit: impl FnMut(&Stored<'_>) -> Result<()>) -> Result<()> {
        let block = self.records();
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
