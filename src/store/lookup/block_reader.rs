//! Reading single blocks, and those that come next in the same call.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::context::Context;
use crate::error::Result;
use crate::format::block::{self, FOREIGN_BLOCK, Header};
use crate::format::compress::{BlockDecompressor, room};
use crate::format::index::BlockRef;
use crate::parallel::{self, lock};
use crate::storage::ReadAt;
use crate::store::open_segment::OpenSegment;
use crate::store::prefetch;

/// Once a local read has had to wait, the system is told of so many that will follow.
const MOST_ANNOUNCED: usize = 32;
/// About as many bytes as a core can have on their way from memory.
pub const FETCHED_AHEAD: usize = 4 << 10;
/// Asking for more at once stalls the core, and summing less at once keeps crc32fast from its widest loop.
const FETCHED_AT_ONCE: usize = 2 << 10;

/// How much is read along with the block that is needed now.
#[derive(Clone, Copy)]
pub struct ReadLimits {
    /// Blocks with no more than this between them come in one read, of about this length at most.
    gap: u64,
    length: u64,
    /// How many such reads are made at once.
    reads: usize,
}

impl ReadLimits {
    pub const LOCAL: Self = Self { gap: 4 << 10, length: 256 << 10, reads: 1 };

    /// For one of many threads that share out the blocks.
    pub fn for_gathering(is_remote: bool) -> Self {
        if is_remote { Self { gap: 64 << 10, length: 2 << 20, reads: 1 } } else { Self::LOCAL }
    }

    /// For a thread that reads one key's blocks in turn.
    pub fn for_streaming(is_remote: bool, context: &Context) -> Self {
        let reads = (context.memory_per_thread() >> 22).min(context.requests() / context.threads).max(1);
        if is_remote { Self { length: 1 << 20, reads, ..Self::LOCAL } } else { Self::LOCAL }
    }

    /// Those at the front of `blocks` that are worth taking in one read.
    pub fn count(self, blocks: impl Iterator<Item = BlockRef>) -> usize {
        let mut covered = None;
        blocks
            .take_while(|&block| self.extend(covered.get_or_insert(block.offset()..block.end()), block))
            .count()
    }

    /// The reads that take in these blocks, in their order.
    fn ranges(self, blocks: impl Iterator<Item = BlockRef>) -> impl Iterator<Item = Range<u64>> {
        let mut blocks = blocks.peekable();
        std::iter::from_fn(move || {
            let mut range = blocks.next().map(|first| first.offset()..first.end())?;
            while blocks.next_if(|&block| self.extend(&mut range, block)).is_some() {}
            Some(range)
        })
    }

    fn extend(self, range: &mut Range<u64>, block: BlockRef) -> bool {
        let is_near = (range.start..=range.end + self.gap).contains(&block.offset())
            && block.offset() - range.start < self.length;
        if is_near {
            range.end = range.end.max(block.end());
        }
        is_near
    }
}

/// A block that has passed its checks.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub records: &'a [u8],
    pub header: Header,
}

#[derive(Default)]
pub struct BlockReader {
    ahead: ReadAhead,
    decompressor: BlockDecompressor,
    plain: Vec<u8>,
}

impl BlockReader {
    /// Reads `block`, and along with it those that come `next` and are within the limits.
    #[inline]
    pub fn read<'a>(
        &'a mut self,
        segment: &'a Arc<OpenSegment>,
        block: BlockRef,
        mut next: impl Iterator<Item = BlockRef>,
        limits: ReadLimits,
    ) -> Result<Block<'a>> {
        let (bytes, following) = match segment.mapped(block) {
            Some(bytes) if bytes.len() > FETCHED_AHEAD => {
                (bytes, Some(next.next().and_then(|next| segment.mapped(next)).unwrap_or_default()))
            }
            Some(bytes) => (bytes, None),
            None => (self.ahead.read(segment, block, next, limits)?, None),
        };
        let crc =
            |body: &[u8]| following.map_or_else(|| crc32fast::hash(body), |next| crc_of_mapped(body, next));
        let (file, offset) = (&segment.data, block.offset());
        let header = block::open(bytes, &file.seal, offset, crc, &mut self.decompressor, &mut self.plain)
            .map_err(file.damaged_at(offset))?;
        if header.length != block.length() || !segment.has_run(header.run)? {
            return Err(file.damaged_at(offset)(FOREIGN_BLOCK));
        }
        Ok(Block { records: header.records(bytes, &self.plain), header })
    }

    /// Lets go of the open file, and keeps the buffers.
    #[inline]
    pub fn close(&mut self) {
        self.ahead.file = None;
    }
}

/// The CRC-32 of bytes that have yet to come from memory. Later parts are fetched while earlier ones are summed,
/// and at the end the start of the `next` block.
fn crc_of_mapped(bytes: &[u8], next: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    let parts = || bytes.chunks(FETCHED_AT_ONCE);
    let mut ahead = parts().skip(FETCHED_AHEAD / FETCHED_AT_ONCE).chain(next.chunks(FETCHED_AT_ONCE));
    for part in parts() {
        ahead.next().inspect(|later| prefetch::all_for_one_use(later));
        hasher.update(part);
    }
    hasher.finalize()
}

#[derive(Default)]
struct ReadAhead {
    file: Option<(Arc<OpenSegment>, Arc<dyn ReadAt>)>,
    /// The parts of that file that lie, end to end, in the buffer.
    ranges: Vec<Range<u64>>,
    buffer: Vec<u8>,
    /// The end of the last range that the system has been told of.
    announced: u64,
}

impl ReadAhead {
    fn read(
        &mut self,
        segment: &Arc<OpenSegment>,
        block: BlockRef,
        next: impl Iterator<Item = BlockRef>,
        limits: ReadLimits,
    ) -> Result<&[u8]> {
        let file = match &mut self.file {
            Some((open, file)) if Arc::ptr_eq(open, segment) => file,
            other => {
                *other = None;
                self.ranges.clear();
                &other.insert((segment.clone(), segment.data.reader()?)).1
            }
        };
        let mut at = 0;
        for range in &self.ranges {
            if range.start <= block.offset() && block.end() <= range.end {
                return Ok(&self.buffer[at + (block.offset() - range.start) as usize..][..block.length()]);
            }
            at += length(range);
        }

        // They count only once they have been read.
        let mut ranges = std::mem::take(&mut self.ranges);
        ranges.clear();
        let mut later = limits.ranges([block].into_iter().chain(next));
        ranges.extend(later.by_ref().take(limits.reads));
        let mut unread = room(&mut self.buffer, ranges.iter().map(length).sum());
        let read = |(offset, buffer): (u64, &mut [u8])| segment.data.read_with(&**file, offset, buffer);
        if ranges.len() > 1 {
            let parts =
                ranges.iter().filter_map(|range| Some((range.start, unread.split_off_mut(..length(range))?)));
            let parts = Mutex::new(parts);
            let work = || std::iter::from_fn(|| lock(&parts).next()).try_for_each(read);
            parallel::on_threads(ranges.len(), work).into_iter().collect::<Result<()>>()?;
        } else if !file.read_cached(block.offset(), unread) {
            self.announced = announce(&**file, later, self.announced);
            read((block.offset(), unread))?;
        }
        self.ranges = ranges;
        Ok(&self.buffer[..block.length()])
    }
}

/// Has the system start on the first few `ranges`, but not again on those up to the one that ends at
/// `announced`. Returns where the last of them ends.
#[cold]
fn announce(file: &dyn ReadAt, ranges: impl Iterator<Item = Range<u64>>, announced: u64) -> u64 {
    let ranges = Vec::from_iter(ranges.take(MOST_ANNOUNCED));
    let known = ranges.iter().position(|range| range.end == announced).map_or(0, |at| at + 1);
    ranges[known..].iter().for_each(|range| file.will_read(range.clone()));
    ranges.last().map_or(0, |last| last.end)
}

fn length(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}
