//! Working out a bucket's indexes from its blocks as they pass, to compare them with those on disk.
//!
//! Each entry is hashed together with what it leads to. The sums of those compare two sets of
//! entries, whatever their order.

use std::ops::Range;

use foldhash::HashMap;
use twox_hash::XxHash3_64;

use crate::context::Progress;
use crate::error::{Error, Result};
use crate::format::block::Header;
use crate::format::index::{BlockRef, IndexEntry, SparseFilter, Word};
use crate::format::records::RecordParser;
use crate::format::seal::Seal;
use crate::format::span::Span;
use crate::route::Layout;
use crate::store::{BlockObserver, Index, Meter, SealedFile};

fn item_hash(word: BlockRef, summary: Option<&[u8]>) -> u64 {
    let word = u64::from_le_bytes(word.into());
    summary.map_or(word, |summary| XxHash3_64::oneshot_with_seed(word, summary))
}

fn entry_hash(fingerprint: u32, item: u64) -> u64 {
    XxHash3_64::oneshot([Word::from(IndexEntry::new(fingerprint, 0)), item.to_le_bytes()].as_flattened())
}

/// One segment's index.
pub struct SegmentCheck {
    data: Seal,
    range: Range<u64>,
    /// That of its entries, less those that the blocks so far call for.
    sum: u64,
    sparse: Option<SparseFilter<u64>>,
    /// The spans, by the offset of their next block.
    spans: HashMap<u64, Pending>,
}

struct Pending {
    range: Range<u64>,
    so_far: Option<Box<Span>>,
}

impl SegmentCheck {
    pub fn read(index: &Index, data: Seal) -> Result<Self> {
        let (table, segment) = (index.table()?, &index.segment);
        let (mut sum, mut last, mut in_order, mut followed) = (0u64, None, true, Ok(()));
        index.entries.read_all(|words| {
            for entry in words.iter().map(|&word| IndexEntry::from(word)) {
                in_order &= last.replace(entry) < Some(entry);
                match index.item(&table, entry.block() as usize) {
                    Ok((word, summary)) => {
                        sum = sum.wrapping_add(entry_hash(entry.fingerprint(), item_hash(word, summary)))
                    }
                    Err(error) => followed = Err(error),
                }
            }
        })?;
        if !in_order {
            return Err(Error::damaged(&index.file().name, "its entries are out of order"));
        }
        followed?;
        let spans = index.summaries(&table).map(|summary| {
            summary
                .map(|summary| (summary.offset, Pending { range: summary.offset..summary.end, so_far: None }))
        });
        let sparse = segment.is_sparse().then(SparseFilter::default);
        Ok(Self {
            data,
            range: segment.start..segment.end,
            sum,
            sparse,
            spans: spans.collect::<Result<_>>()?,
        })
    }

    fn expect(&mut self, fingerprint: u32, item: u64) {
        let mut count = |fingerprint, item| self.sum = self.sum.wrapping_sub(entry_hash(fingerprint, item));
        match &mut self.sparse {
            Some(sparse) => sparse.offer(fingerprint, item, count),
            None => count(fingerprint, item),
        }
    }

    /// `None` if the index says what cannot be true of this block.
    fn add_block(&mut self, layout: Layout, block: BlockRef, header: &Header, bytes: &[u8]) -> Option<()> {
        let mut records = RecordParser::new(bytes);
        let Some(Pending { range, so_far }) = self.spans.remove(&block.offset()) else {
            let (mut key, mut last) = (&[][..], None);
            while let Some(stored) = records.next().ok()? {
                if !std::ptr::eq(key, stored.record.head.key) {
                    key = stored.record.head.key;
                    let fingerprint = layout.place(key).fingerprint;
                    if last.replace(fingerprint) != Some(fingerprint) {
                        self.expect(fingerprint, item_hash(block, None));
                    }
                }
            }
            return Some(());
        };
        let own = Span::of(bytes)?.stored(block.length(), header.codec);
        let span = match so_far {
            Some(mut span) => span.take_in(&own).then_some(span)?,
            None => Box::new(own),
        };
        if block.end() < range.end {
            return self
                .spans
                .insert(block.end(), Pending { range, so_far: Some(span) })
                .is_none()
                .then_some(());
        }
        let (summary, key) = (span.summary(), records.next().ok()??.record.head.key);
        let item = item_hash(BlockRef::summary(range.start, summary.len()), Some(&summary));
        self.expect(layout.place(key).fingerprint, item);
        Some(())
    }
}

pub struct IndexCheck<'a> {
    layout: Layout,
    segments: Vec<SegmentCheck>,
    is_possible: bool,
    meter: Meter<'a>,
}

impl<'a> IndexCheck<'a> {
    pub fn new(layout: Layout, segments: Vec<SegmentCheck>, progress: &'a dyn Progress) -> Self {
        Self { layout, segments, is_possible: true, meter: Meter::new(progress) }
    }

    /// Once all blocks have passed, whether the indexes are just what they call for.
    pub fn agrees(&self) -> bool {
        self.is_possible && self.segments.iter().all(|segment| segment.sum == 0 && segment.spans.is_empty())
    }
}

impl BlockObserver for IndexCheck<'_> {
    fn block(&mut self, file: &SealedFile, offset: u64, header: &Header, records: &[u8]) {
        self.meter.block(file, offset, header, records);
        let segment = self
            .segments
            .iter_mut()
            .find(|segment| segment.range.contains(&offset) && segment.data == file.seal);
        let block = BlockRef::new(offset, header.length);
        self.is_possible &=
            segment.and_then(|segment| segment.add_block(self.layout, block, header, records)).is_some();
    }
}
