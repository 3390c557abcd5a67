//! Finding a fingerprint's blocks in an index.

use super::pages::{PageCache, Pages};
use crate::error::{Error, Result};
use crate::format::OUT_OF_RANGE;
use crate::format::commit::Segment;
use crate::format::index::{BlockRef, EXTENT, Entry, Extent, PAGE_WORDS, Word};
use crate::format::seal::{CHECKSUM, HEADER};
use crate::store::sealed::{OpenFile, SealedFile};

pub struct Index {
    pub entries: Pages,
    pub blocks: Pages,
    segment: Segment,
}

impl Index {
    pub fn new(file: SealedFile, segment: &Segment) -> Self {
        let entries = Pages { file, offset: HEADER as u64, words: segment.entries };
        Self { blocks: entries.followed_by(segment.blocks.into()), entries, segment: *segment }
    }

    pub fn file(&self) -> &SealedFile {
        &self.entries.file
    }

    pub fn extents(&self) -> Result<Vec<Extent>> {
        let (file, offset) = (self.file(), self.blocks.end());
        let length = CHECKSUM + self.segment.extents as usize * EXTENT;
        // Much memory is taken only for a table that is really there.
        if length > 1 << 20 {
            file.open()?.read(offset + length as u64 - 1, &mut [0])?;
        }
        let mut bytes = vec![0; length];
        file.open()?.read(offset, &mut bytes)?;
        let table = file.seal.open(offset, &bytes).map_err(file.damaged_at(offset))?;
        let extents: Vec<Extent> = table.as_chunks().0.iter().map(Extent::decode).collect();
        let is_inside =
            |extent: &Extent| self.segment.start <= extent.offset && extent.end() <= self.segment.end;
        if extents.iter().all(is_inside) { Ok(extents) } else { Err(file.damaged_at(offset)(OUT_OF_RANGE)) }
    }

    pub fn no_such_block(&self) -> Error {
        Error::damaged(&self.file().name, "an entry names a block that the index does not have")
    }

    /// For `lookups` fingerprints that will be asked in ascending order.
    pub fn search(&self, lookups: usize) -> Result<Search<'_>> {
        // One large read beats several small ones where reads are slow or most pages are needed.
        let span = |wide: bool| if wide || self.file().is_remote() { 16 } else { 1 };
        Ok(Search {
            index: self,
            file: self.file().open()?,
            entries: PageCache::new(
                &self.entries,
                span(lookups as u64 * 2 > self.entries.count() && lookups > 1),
                64,
            ),
            // A key's blocks lie in many runs, so these are not asked in order.
            blocks: PageCache::new(&self.blocks, span(false), 512),
            floor: (0, 0),
        })
    }
}

pub struct Search<'a> {
    index: &'a Index,
    file: OpenFile<'a>,
    entries: PageCache<'a>,
    blocks: PageCache<'a>,
    /// A page before which no later fingerprint lies, and the last fingerprint asked.
    floor: (u64, u64),
}

impl Search<'_> {
    /// Yields the blocks that may hold a key, in input order.
    pub fn find(&mut self, fingerprint: u32, mut found: impl FnMut(BlockRef)) -> Result<()> {
        let first = self.first_page(fingerprint)?;
        self.floor = (first, fingerprint.into());
        for page in first..self.index.entries.count() {
            let words = self.entries.get(&self.file, page)?;
            let below = words.partition_point(|&word| Entry::from(word).fingerprint() < fingerprint);
            for entry in words[below..].iter().map(|&word| Entry::from(word)) {
                if entry.fingerprint() != fingerprint {
                    return Ok(());
                } else if u64::from(entry.block()) >= self.index.blocks.words {
                    return Err(self.index.no_such_block());
                }
                let block = entry.block() as usize;
                found(self.blocks.get(&self.file, (block / PAGE_WORDS) as u64)?[block % PAGE_WORDS].into());
            }
        }
        Ok(())
    }

    /// The first page that does not end below `fingerprint`. Fingerprints are spread evenly, so
    /// interpolation finds it in a probe or two; bisection takes over if hot keys have upset that.
    fn first_page(&mut self, fingerprint: u32) -> Result<u64> {
        let wanted = u64::from(fingerprint);
        let (mut low, mut low_value) = self.floor;
        let (mut high, mut high_value) = (self.index.entries.count(), 1 << 32);
        let mut probes = 0;
        while low < high {
            let share =
                if probes < 4 { (wanted - low_value) as f64 / (high_value - low_value) as f64 } else { 0.5 };
            let page = (low + (share * (high - low) as f64) as u64).min(high - 1);
            let words = self.entries.get(&self.file, page)?;
            let value =
                |word: Option<&Word>| word.map_or(0, |&word| u64::from(Entry::from(word).fingerprint()));
            let (first, last) = (value(words.first()), value(words.last()));
            if last < wanted {
                (low, low_value) = (page + 1, last);
            } else if first >= wanted {
                (high, high_value) = (page, first + 1);
            } else {
                return Ok(page);
            }
            probes += 1;
        }
        Ok(low)
    }
}
