//! Reading pages of words, in an index or a spill file.

use std::ops::Range;

use crate::error::Result;
use crate::format::codec::room;
use crate::format::index::{self, PAGE, PAGE_WORDS, Word};
use crate::format::seal::CHECKSUM;
use crate::store::sealed::{OpenFile, SealedFile};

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
        file: &OpenFile<'_>,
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

/// Random access to pages.
pub struct PageCache<'a> {
    pages: &'a Pages,
    /// How many pages are read at once; at most 32.
    span: u64,
    slots: Vec<Slot>,
}

#[derive(Clone, Default)]
struct Slot {
    span: Option<u64>,
    bytes: Vec<u8>,
    length: usize,
    /// A bit for each page, so that each is checked on first use and damage to its neighbours does no harm.
    checked: u32,
}

impl<'a> PageCache<'a> {
    pub fn new(pages: &'a Pages, span: u64, most_pages: u64) -> Self {
        Self {
            pages,
            span,
            slots: vec![Slot::default(); pages.count().clamp(1, most_pages).div_ceil(span) as usize],
        }
    }

    /// `page` must be one of the pages.
    #[inline]
    pub fn get(&mut self, file: &OpenFile<'_>, page: u64) -> Result<&[Word]> {
        let (span, within, slots) = (page / self.span, (page % self.span) as usize, self.slots.len());
        let slot = &mut self.slots[span as usize % slots];
        if slot.span != Some(span) {
            slot.span = None;
            slot.length =
                self.pages.read_raw(file, span * self.span..(span + 1) * self.span, &mut slot.bytes)?.len();
            (slot.span, slot.checked) = (Some(span), 0);
        }
        let bytes = &slot.bytes[within * PAGE..slot.length.min((within + 1) * PAGE)];
        if slot.checked & 1 << within == 0 {
            self.pages.check(page, bytes)?;
            slot.checked |= 1 << within;
        }
        Ok(bytes[CHECKSUM..].as_chunks().0)
    }
}
