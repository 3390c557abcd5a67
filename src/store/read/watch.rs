//! Looking on as a merge reads its blocks.

use crate::context::Progress;
use crate::format::index::BlockRef;

/// Sees each block of a merge's runs once, as it is read.
pub trait Watch {
    fn block(&mut self, block: BlockRef, records: &[u8]);
}

impl Watch for () {
    fn block(&mut self, _: BlockRef, _: &[u8]) {}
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
}

impl Watch for Meter<'_> {
    fn block(&mut self, block: BlockRef, _: &[u8]) {
        self.unreported += block.length() as u64;
        if self.unreported >= 1 << 20 {
            self.progress.advance(std::mem::take(&mut self.unreported));
        }
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.progress.advance(self.unreported);
    }
}
