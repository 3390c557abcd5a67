//! Reading single blocks, and those near them in the same call.

use std::ops::Range;

use super::data_file::DataFile;
use crate::error::Result;
use crate::format::block::{self, FOREIGN_BLOCK, Header};
use crate::format::codec::{Codec, Decompressor, room};
use crate::format::index::BlockRef;
use crate::store::sealed::{OpenFile, SealedFile};

/// Those at the front of `blocks` that are worth taking in one read.
pub fn within_reach(
    file: &SealedFile,
    blocks: impl Iterator<Item = BlockRef>,
) -> impl Iterator<Item = BlockRef> {
    let (gap, length) = if file.is_remote() { (64 << 10, 2 << 20) } else { (4 << 10, 256 << 10) };
    let mut covered: Option<Range<u64>> = None;
    blocks.take_while(move |block| {
        let range = covered.get_or_insert(block.offset()..block.end());
        let near = (range.start..=range.end + gap).contains(&block.offset());
        range.end = range.end.max(block.end());
        near && block.offset() - range.start < length
    })
}

#[derive(Default)]
pub struct BlockReader<'a> {
    file: Option<OpenFile<'a>>,
    buffer: Vec<u8>,
    buffered: Range<u64>,
    decompressor: Decompressor,
    plain: Vec<u8>,
}

impl<'a> BlockReader<'a> {
    /// The records of `block`. Of the blocks that come `next`, those that lie close are read along with it.
    pub fn read(
        &mut self,
        data: &'a DataFile,
        block: BlockRef,
        next: impl Iterator<Item = BlockRef>,
    ) -> Result<(&[u8], Codec)> {
        let file = &data.file;
        let open = match &mut self.file {
            Some(open) if std::ptr::eq(open.file, file) => open,
            other => {
                (*other, self.buffered) = (None, 0..0);
                other.insert(file.open()?)
            }
        };
        if block.offset() < self.buffered.start || block.end() > self.buffered.end {
            let end =
                within_reach(file, [block].into_iter().chain(next)).map(BlockRef::end).fold(0, u64::max);
            self.buffered = 0..0;
            open.read(block.offset(), room(&mut self.buffer, (end - block.offset()) as usize))?;
            self.buffered = block.offset()..end;
        }
        let bytes = &self.buffer[(block.offset() - self.buffered.start) as usize..][..block.length()];
        let opened = block::open(bytes, &file.seal, block.offset(), &mut self.decompressor, &mut self.plain);
        let is_indexed = |header: &Header| header.length == block.length() && data.has_run(header.run);
        let opened = opened.and_then(|header| Some(header).filter(is_indexed).ok_or(FOREIGN_BLOCK));
        let header = opened.map_err(file.damaged_at(block.offset()))?;
        Ok((header.records(bytes, &self.plain), header.codec))
    }
}
