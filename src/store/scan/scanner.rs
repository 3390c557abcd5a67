//! Reading blocks that lie end to end, in large reads.

use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::format::Malformed;
use crate::format::block::{self, Header, LARGEST_HEADER};
use crate::format::compress::{BlockDecompressor, room};
use crate::store::sealed::SealedFile;

/// How many reads the system is ahead of a scanner whose file is not cached.
const READS_AHEAD: u64 = 4;

pub struct Scanner {
    pub file: Arc<SealedFile>,
    /// What is left to scan.
    pub rest: Range<u64>,
    pub read_size: usize,
    buffer: Vec<u8>,
    /// The part of the file that is in the buffer.
    buffered: Range<u64>,
    plain: Vec<u8>,
    /// The last block, and where it starts in the buffer.
    block: Option<(Header, usize)>,
    /// Whether a read has had to wait. From then on, the system is kept a step ahead.
    pub is_cold: bool,
}

impl Scanner {
    pub fn new(file: Arc<SealedFile>, rest: Range<u64>, read_size: usize) -> Self {
        Self {
            file,
            rest,
            read_size,
            buffer: Vec::new(),
            buffered: 0..0,
            plain: Vec::new(),
            block: None,
            is_cold: false,
        }
    }

    /// Checks and decompresses the next block and moves past it. If it is not sound, nothing moves.
    #[inline]
    pub fn next(&mut self, decompressor: &mut BlockDecompressor) -> Result<Result<Header, Malformed>> {
        let header = match Header::parse(self.peek(LARGEST_HEADER)?) {
            Ok(header) => header,
            fault => return Ok(fault),
        };
        let length = self.peek(header.length)?.len();
        let at = (self.rest.start - self.buffered.start) as usize;
        let opened = block::open(
            &self.buffer[at..at + length],
            &self.file.seal,
            self.rest.start,
            crc32fast::hash,
            decompressor,
            &mut self.plain,
        );
        if opened.is_ok() {
            self.block = Some((header, at));
            self.rest.start += length as u64;
        }
        Ok(opened)
    }

    /// The records of the block that `next` has just returned.
    #[inline]
    pub fn records(&self) -> &[u8] {
        self.block.map_or(&[], |(header, at)| header.records(&self.buffer[at..], &self.plain))
    }

    /// The next `length` bytes, or all that are left.
    #[inline]
    fn peek(&mut self, length: usize) -> Result<&[u8]> {
        let Range { start, end } = self.rest;
        let end = end.min(start + length as u64);
        if start < self.buffered.start || end > self.buffered.end {
            self.refill(start, end)?;
        }
        Ok(&self.buffer[(start - self.buffered.start) as usize..][..(end - start) as usize])
    }

    /// Whether a read will be needed within the next `length` bytes.
    pub fn runs_out_within(&self, length: usize) -> bool {
        let end = self.rest.end.min(self.rest.start + length as u64);
        !self.rest.is_empty() && (self.rest.start < self.buffered.start || end > self.buffered.end)
    }

    /// Reads ahead of need. The records of the last block stay as they are.
    pub fn top_up(&mut self) -> Result<()> {
        if self.rest.is_empty() {
            return Ok(());
        }
        let start = self.block.map_or(self.rest.start, |(_, at)| self.buffered.start + at as u64);
        self.refill(start, self.rest.start)?;
        self.block = self.block.map(|(header, _)| (header, 0));
        Ok(())
    }

    /// Has the system start on the first read.
    pub fn announce(&mut self) {
        self.is_cold = true;
        if let Ok(file) = self.file.reader() {
            file.will_read(self.rest.start..self.rest.end.min(self.rest.start + self.read_size as u64));
        }
    }

    /// Moves on to another part of the file.
    pub fn jump_to(&mut self, rest: Range<u64>) {
        (self.rest, self.block) = (rest, None);
    }

    fn refill(&mut self, start: u64, at_least_to: u64) -> Result<()> {
        let mut kept = 0;
        if self.buffered.contains(&start) {
            let (from, to) = (start - self.buffered.start, self.buffered.end - self.buffered.start);
            self.buffer.copy_within(from as usize..to as usize, 0);
            kept = (to - from) as usize;
        }
        let end = (start + self.read_size as u64).min(self.rest.end).max(at_least_to);
        self.buffered = 0..0;
        let unread = &mut room(&mut self.buffer, (end - start) as usize)[kept..];
        let next = end..self.rest.end.min(end + READS_AHEAD * self.read_size as u64);
        self.is_cold = self.file.read_in_passing(start + kept as u64, unread, next, self.is_cold)?;
        self.buffered = start..end;
        Ok(())
    }
}
