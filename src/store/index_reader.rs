//! Reading an index: by fingerprint, or from end to end.

use std::ops::Range;

use super::files::{OpenFile, SealedFile};
use crate::error::Result;
use crate::format::OUT_OF_RANGE;
use crate::format::codec::room;
use crate::format::commit::Segment;
use crate::format::index::{self, BlockRef, EXTENT, Entry, Extent, PAGE, PAGE_ENTRIES};
use crate::format::seal::{CHECKSUM, HEADER};

/// Pages of entries, in an index or a spill file.
pub struct Pages {
    pub file: SealedFile,
    pub offset: u64,
    pub entries: u64,
}

impl Pages {
    pub fn count(&self) -> u64 {
        self.entries.div_ceil(PAGE_ENTRIES as u64)
    }

    fn offset_of(&self, page: u64) -> u64 {
        self.offset + (page * PAGE as u64).min(index::pages_length(self.entries))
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

    fn check<'a>(&self, page: u64, bytes: &'a [u8]) -> Result<&'a [Entry]> {
        let offset = self.offset_of(page);
        self.file.seal.open(offset, bytes).map(index::entries).map_err(self.file.damaged_at(offset))
    }

    /// Adds the entries of some pages to `entries`.
    pub fn read(&self, pages: Range<u64>, buffer: &mut Vec<u8>, entries: &mut Vec<Entry>) -> Result<()> {
        let bytes = self.read_raw(&self.file.open()?, pages.clone(), buffer)?;
        for (page, bytes) in pages.zip(bytes.chunks(PAGE)) {
            entries.extend(self.check(page, bytes)?);
        }
        Ok(())
    }
}

pub struct Index {
    pub pages: Pages,
    segment: Segment,
}

impl Index {
    pub fn new(file: SealedFile, segment: &Segment) -> Self {
        Self { pages: Pages { file, offset: HEADER as u64, entries: segment.entries }, segment: *segment }
    }

    pub fn extents(&self) -> Result<Vec<Extent>> {
        let (file, offset) = (&self.pages.file, self.pages.offset_of(self.pages.count()));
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

    /// For `lookups` fingerprints that will be asked in ascending order.
    pub fn search(&self, lookups: usize) -> Result<Search<'_>> {
        // One large read beats several small ones where reads are slow or most pages are needed.
        let wide = self.pages.file.is_remote() || lookups as u64 * 2 > self.pages.count();
        Ok(Search {
            pages: &self.pages,
            file: self.pages.file.open()?,
            span: if wide { 16 } else { 1 },
            cache: Default::default(),
            floor: (0, 0),
        })
    }
}

pub struct Search<'a> {
    pages: &'a Pages,
    file: OpenFile<'a>,
    /// How many pages are read at once.
    span: u64,
    cache: [Span; 4],
    /// A page before which no later fingerprint lies, and a fingerprint in it.
    floor: (u64, u64),
}

#[derive(Default)]
struct Span {
    number: Option<u64>,
    bytes: Vec<u8>,
    length: usize,
    /// A bit for each page, so that each is checked on first use and damage to its neighbours does no harm.
    checked: u32,
}

impl Search<'_> {
    /// Yields the blocks that may hold a key, in input order.
    pub fn find(&mut self, fingerprint: u32, mut found: impl FnMut(BlockRef)) -> Result<()> {
        let first = self.first_page(fingerprint)?;
        self.floor = (first, fingerprint.into());
        for page in first..self.pages.count() {
            let entries = self.page(page)?;
            let rest = &entries[entries.partition_point(|entry| entry.fingerprint() < fingerprint)..];
            let matching = rest.iter().take_while(|entry| entry.fingerprint() == fingerprint);
            if matching.map(|entry| found(entry.block())).count() < rest.len() {
                break;
            }
        }
        Ok(())
    }

    /// The first page that does not end below `fingerprint`. Fingerprints are spread evenly, so
    /// interpolation finds it in a probe or two; bisection takes over if hot keys have upset that.
    fn first_page(&mut self, fingerprint: u32) -> Result<u64> {
        let wanted = u64::from(fingerprint);
        let (mut low, mut low_value) = self.floor;
        let (mut high, mut high_value) = (self.pages.count(), 1 << 32);
        let mut probes = 0;
        while low < high {
            let guess = match probes {
                0..4 => {
                    u128::from(wanted - low_value) * u128::from(high - low)
                        / u128::from(high_value - low_value)
                }
                _ => u128::from(high - low) / 2,
            };
            let page = low + guess as u64;
            let entries = self.page(page)?;
            let value = |entry: Option<&Entry>| entry.map_or(0, |entry| u64::from(entry.fingerprint()));
            let (first, last) = (value(entries.first()), value(entries.last()));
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

    fn page(&mut self, page: u64) -> Result<&[Entry]> {
        let (number, within) = (page / self.span, (page % self.span) as usize);
        let span = &mut self.cache[number as usize % 4];
        if span.number != Some(number) {
            span.number = None;
            span.length = self
                .pages
                .read_raw(&self.file, number * self.span..(number + 1) * self.span, &mut span.bytes)?
                .len();
            (span.number, span.checked) = (Some(number), 0);
        }
        let bytes = &span.bytes[within * PAGE..span.length.min((within + 1) * PAGE)];
        if span.checked & 1 << within == 0 {
            self.pages.check(page, bytes)?;
            span.checked |= 1 << within;
        }
        Ok(index::entries(&bytes[CHECKSUM..]))
    }
}
