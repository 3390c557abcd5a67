//! Reading pages of words, in an index or a spill file.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::Result;
use crate::format::compress::room;
use crate::format::index::{self, IndexEntry, PAGE, PAGE_WORDS, Word};
use crate::format::seal::CHECKSUM;
use crate::store::mapping::Mapping;
use crate::store::sealed::{SealedFile, SealedReader};

#[derive(Clone)]
pub struct Pages {
    pub file: SealedFile,
    pub offset: u64,
    pub words: u64,
}

impl Pages {
    pub fn count(&self) -> u64 {
        self.words.div_ceil(PAGE_WORDS as u64)
    }

    pub fn end(&self) -> u64 {
        self.offset.saturating_add(index::pages_length(self.words))
    }

    /// The pages that start where these end.
    pub fn followed_by(&self, words: u64) -> Self {
        Self { file: self.file.clone(), offset: self.end(), words }
    }

    fn offset_of(&self, page: u64) -> u64 {
        self.offset.saturating_add(page.saturating_mul(PAGE as u64)).min(self.end())
    }

    fn read_raw<'a>(
        &self,
        file: &SealedReader<'_>,
        pages: Range<u64>,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        let (start, end) = (self.offset_of(pages.start), self.offset_of(pages.end));
        let bytes = room(buffer, (end - start) as usize);
        file.read(start, bytes)?;
        Ok(bytes)
    }

    fn check<'a>(&self, page: u64, bytes: &'a [u8]) -> Result<&'a [Word]> {
        let offset = self.offset_of(page);
        self.file
            .seal
            .open(offset, bytes)
            .map(|body| body.as_chunks().0)
            .map_err(self.file.damaged_at(offset))
    }

    /// Visits the words of some pages, a page at a time.
    pub fn read(
        &self,
        pages: Range<u64>,
        buffer: &mut Vec<u8>,
        mut visit: impl FnMut(&[Word]),
    ) -> Result<()> {
        const AT_ONCE: u64 = 256;
        let (file, end) = (self.file.open()?, pages.end.min(self.count()));
        for first in (pages.start..end).step_by(AT_ONCE as usize) {
            let bytes = self.read_raw(&file, first..end.min(first + AT_ONCE), buffer)?;
            (first..)
                .zip(bytes.chunks(PAGE))
                .try_for_each(|(page, bytes)| self.check(page, bytes).map(&mut visit))?;
        }
        Ok(())
    }

    pub fn read_all(&self, visit: impl FnMut(&[Word])) -> Result<()> {
        self.read(0..self.count(), &mut Vec::new(), visit)
    }
}

/// An index that is mapped into memory. Each page is checked on first use, so damage to its neighbours does no harm.
pub struct MappedIndex {
    bytes: Mapping,
    /// By page, those of blocks after those of entries: its packed [`bounds`], or `UNCHECKED`.
    checked: Box<[AtomicU64]>,
}

/// A page that really has these bounds is checked on each use.
const UNCHECKED: u64 = u64::MAX;

/// The first and the last fingerprint in a page of entries.
fn bounds(page: &[Word]) -> [u32; 2] {
    [page[0], page[page.len() - 1]].map(|word| IndexEntry::from(word).fingerprint())
}

impl MappedIndex {
    pub fn new(bytes: Mapping) -> Self {
        Self { checked: (0..bytes.len() / PAGE + 2).map(|_| UNCHECKED.into()).collect(), bytes }
    }
}

/// Random access to pages.
pub enum PageReader<'a> {
    /// With the number of pages in the file that come before these.
    Mapped(&'a Pages, &'a MappedIndex, u64),
    Cached(PageCache<'a>),
}

impl PageReader<'_> {
    /// `page` must be one of the pages.
    #[inline]
    pub fn get(&mut self, page: u64) -> Result<&[Word]> {
        let (pages, map, before) = match self {
            Self::Mapped(pages, map, before) => (pages, map, *before),
            Self::Cached(cache) => return cache.get(page),
        };
        let words = (pages.words - page * PAGE_WORDS as u64).min(PAGE_WORDS as u64) as usize;
        let start = pages.offset as usize + page as usize * PAGE;
        let bytes = &map.bytes[start..start + CHECKSUM + words * size_of::<Word>()];
        let checked = &map.checked[(before + page) as usize];
        if checked.load(Relaxed) == UNCHECKED {
            checked.store(bytemuck::cast(bounds(pages.check(page, bytes)?)), Relaxed);
        }
        Ok(bytes[CHECKSUM..].as_chunks().0)
    }

    /// For a page of entries. One that is mapped need not be touched again, which saves a trip to memory.
    #[inline]
    pub fn bounds(&mut self, page: u64) -> Result<[u32; 2]> {
        if let Self::Mapped(_, map, before) = self
            && let known = map.checked[(*before + page) as usize].load(Relaxed)
            && known != UNCHECKED
        {
            return Ok(bytemuck::cast(known));
        }
        self.get(page).map(bounds)
    }

    /// Adds these words, which must all be there, to `out`.
    #[inline]
    pub fn copy(&mut self, mut numbers: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        while !numbers.is_empty() {
            let words =
                &self.get(numbers.start / PAGE_WORDS as u64)?[(numbers.start % PAGE_WORDS as u64) as usize..];
            let count = words.len().min((numbers.end - numbers.start) as usize);
            out.extend_from_slice(words[..count].as_flattened());
            numbers.start += count as u64;
        }
        Ok(())
    }

    /// `number` must be that of one of the words.
    #[inline]
    pub fn word(&mut self, number: u64) -> Result<Word> {
        Ok(self.get(number / PAGE_WORDS as u64)?[(number % PAGE_WORDS as u64) as usize])
    }
}

pub struct PageCache<'a> {
    pages: &'a Pages,
    file: &'a SealedReader<'a>,
    /// How many pages are read at once; a power of two, and at most 32.
    group: u64,
    slots: Vec<CachedPages>,
}

#[derive(Clone, Default)]
struct CachedPages {
    group: Option<u64>,
    bytes: Vec<u8>,
    length: usize,
    /// A bit for each page, so that each is checked on first use and damage to its neighbours does no harm.
    checked: u32,
}

impl<'a> PageCache<'a> {
    pub fn new(pages: &'a Pages, file: &'a SealedReader<'a>, group: u64, most_pages: u64) -> Self {
        let slots = pages.count().clamp(1, most_pages).div_ceil(group).next_power_of_two();
        Self { pages, file, group, slots: vec![CachedPages::default(); slots as usize] }
    }

    #[inline]
    fn get(&mut self, page: u64) -> Result<&[Word]> {
        let (group, within) = (page >> self.group.trailing_zeros(), (page & (self.group - 1)) as usize);
        let slots = self.slots.len();
        let slot = &mut self.slots[group as usize & (slots - 1)];
        if slot.group != Some(group) {
            slot.group = None;
            let pages = group * self.group..(group + 1) * self.group;
            slot.length = self.pages.read_raw(self.file, pages, &mut slot.bytes)?.len();
            (slot.group, slot.checked) = (Some(group), 0);
        }
        let bytes = &slot.bytes[within * PAGE..slot.length.min((within + 1) * PAGE)];
        if slot.checked & 1 << within == 0 {
            self.pages.check(page, bytes)?;
            slot.checked |= 1 << within;
        }
        Ok(bytes[CHECKSUM..].as_chunks().0)
    }
}
