//! Seeing each block that a merge reads, for progress and for checks.

use crate::context::Progress;
use crate::format::block::Header;
use crate::store::sealed::SealedFile;

/// Sees each block of a merge's runs once, as it is read.
pub trait BlockObserver {
    fn block(&mut self, file: &SealedFile, offset: u64, header: &Header, records: &[u8]);

    /// Blocks of this length have been passed over.
    fn skipped(&mut self, _length: u64) {}
}

impl BlockObserver for () {
    fn block(&mut self, _: &SealedFile, _: u64, _: &Header, _: &[u8]) {}
}

/// Reports the blocks' bytes as progress, a megabyte at a time.
pub struct Meter<'a> {
    progress: &'a dyn Progress,
    unreported: u64,
}

impl<'a> Meter<'a> {
    pub fn new(progress: &'a dyn Progress) -> Self {
        Self { progress, unreported: 0 }
    }

    fn count(&mut self, length: u64) {
        self.unreported += length;
        if self.unreported >= 1 << 20 {
            self.progress.advance(std::mem::take(&mut self.unreported));
        }
    }
}

impl BlockObserver for Meter<'_> {
    fn block(&mut self, _: &SealedFile, _: u64, header: &Header, _: &[u8]) {
        self.count(header.length as u64);
    }

    fn skipped(&mut self, length: u64) {
        self.count(length);
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.progress.advance(self.unreported);
    }
}
