//! Finding a key's blocks in an index.

use std::ops::RangeInclusive;

use super::pages::{HeldFile, PageCache, PageReader, Pages};
use super::run::Heads;
use crate::error::{Error, Result};
use crate::format::OUT_OF_RANGE;
use crate::format::commit::Segment;
use crate::format::index::{BlockRef, EXTENT, Entry, Extent, PAGE_WORDS, Word};
use crate::format::records::{self, OVERHEAD};
use crate::format::seal::{CHECKSUM, HEADER};
use crate::format::span::{Content, Summary};
use crate::store::memory::prefetch_all;
use crate::store::sealed::{OpenFile, SealedFile};

pub struct Index {
    pub entries: Pages,
    pub blocks: Pages,
    pub segment: Segment,
}

impl Index {
    pub fn new(file: SealedFile, segment: &Segment) -> Self {
        let entries = Pages { file, offset: HEADER as u64, words: segment.entries };
        Self { blocks: entries.followed_by(segment.blocks.into()), entries, segment: *segment }
    }

    /// The same index, with all of its file read at once.
    pub fn in_memory(&self) -> Result<Self> {
        Ok(Self::new(self.file().in_memory(self.segment.index_bytes() as usize)?, &self.segment))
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
        self.decode_extents(&bytes)
    }

    /// The same from a copy of the file.
    pub fn extents_in(&self, held: &HeldFile) -> Result<Vec<Extent>> {
        self.decode_extents(&held.bytes()[self.blocks.end() as usize..])
    }

    fn decode_extents(&self, bytes: &[u8]) -> Result<Vec<Extent>> {
        let (file, offset) = (self.file(), self.blocks.end());
        let table = file.seal.open(offset, bytes).map_err(file.damaged_at(offset))?;
        let extents: Vec<Extent> = table.as_chunks().0.iter().map(Extent::decode).collect();
        let is_inside =
            |extent: &Extent| self.segment.start <= extent.offset && extent.end() <= self.segment.end;
        if extents.iter().all(is_inside) { Ok(extents) } else { Err(file.damaged_at(offset)(OUT_OF_RANGE)) }
    }

    pub fn no_such_block(&self) -> Error {
        Error::damaged(&self.file().name, "an entry names a block that the index does not have")
    }

    /// The whole table of blocks.
    pub fn table(&self) -> Result<Vec<Word>> {
        let mut table = Vec::new();
        self.blocks.read_all(|words| table.extend_from_slice(words))?;
        Ok(table)
    }

    /// The part of that table in which these fingerprints may be.
    pub fn table_for(&self, fingerprints: &RangeInclusive<u32>) -> Result<Vec<Word>> {
        let file = self.file().open()?;
        let mut search = Search::in_file(self, &file, usize::MAX / 2);
        let first = search.first_entry(*fingerprints.start())?;
        let mut is_wanted = vec![false; self.blocks.words as usize];
        for number in first.saturating_sub(self.segment.is_sparse().into())..self.entries.words {
            let entry = Entry::from(search.entries.word(number)?);
            if entry.fingerprint() > *fingerprints.end() {
                break;
            }
            *is_wanted.get_mut(entry.block() as usize).ok_or_else(|| self.no_such_block())? = true;
        }
        let mut table = Vec::new();
        for first in (0..self.blocks.words).filter(|&number| is_wanted[number as usize]) {
            let end = first + BlockRef::from(search.blocks.word(first)?).words() as u64;
            for number in first..end.min(self.blocks.words) {
                table.push(search.blocks.word(number)?);
            }
        }
        Ok(table)
    }

    /// The parts of the extents that the blocks in `table` cover.
    pub fn clip(&self, mut extents: &[Extent], table: &[Word]) -> Result<Vec<Extent>> {
        let mut clipped = Vec::new();
        for item in self.items(table) {
            let (word, summary) = item?;
            let (offset, end) = (word.offset(), summary.map_or(word.end(), |summary| summary.end));
            let holder = extents.iter().position(|extent| extent.offset <= offset && end <= extent.end());
            extents = &extents[holder.ok_or_else(|| self.no_such_block())?..];
            Extent { offset, length: end - offset, ..extents[0] }.join(&mut clipped);
        }
        Ok(clipped)
    }

    /// The word with this number in the table, and its summary if it leads one.
    pub fn item<'t>(&self, table: &'t [Word], number: usize) -> Result<(BlockRef, Option<&'t [u8]>)> {
        let word = BlockRef::from(*table.get(number).ok_or_else(|| self.no_such_block())?);
        let summary =
            |length| table[number + 1..].as_flattened().get(..length).ok_or_else(|| self.no_such_block());
        Ok((word, word.summary_length().map(summary).transpose()?))
    }

    /// Each word of the table that stands for blocks, with its summary if it leads one.
    fn items<'t>(&self, table: &'t [Word]) -> impl Iterator<Item = Result<(BlockRef, Option<Summary<'t>>)>> {
        let mut number = 0;
        std::iter::from_fn(move || {
            let at = number;
            number += BlockRef::from(*table.get(at)?).words();
            let parse = |(word, summary): (_, Option<_>)| {
                Ok((word, summary.map(|bytes| self.parse(word, bytes)).transpose()?))
            };
            Some(self.item(table, at).and_then(parse))
        })
    }

    /// The summaries in the table.
    pub fn summaries<'t>(&self, table: &'t [Word]) -> impl Iterator<Item = Result<Summary<'t>>> {
        self.items(table).filter_map(|item| item.map(|(_, summary)| summary).transpose())
    }

    #[inline]
    fn parse<'t>(&self, word: BlockRef, summary: &'t [u8]) -> Result<Summary<'t>> {
        Summary::parse(word.offset(), summary).map_err(|fault| Error::damaged(&self.file().name, fault))
    }

    /// What `table` says of the large values, for a reader that does not want their bytes.
    pub fn heads(&self, extents: &[Extent], table: &[Word]) -> Result<Vec<Heads>> {
        let mut all = Vec::<Heads>::new();
        let starts: foldhash::HashSet<u64> = extents.iter().map(|extent| extent.offset).collect();
        for summary in self.summaries(table) {
            let Summary { offset, end, content: Content::Value(value), .. } = summary? else { continue };
            if starts.contains(&offset) || all.last().is_none_or(|last| last.range.end != offset) {
                all.push(Heads { range: offset..end, records: Vec::new() });
            }
            let Some(Heads { range, records }) = all.last_mut() else { continue };
            let (start, head) = (records.len(), value.record.head);
            records.resize(start + OVERHEAD + head.key.len() + head.label.len(), 0);
            let length = records::encode(&value.record, &mut records[start..]);
            records.truncate(start + length);
            range.end = end;
        }
        Ok(all)
    }
}

/// A block that may hold a key, or the summary of one of its spans, whose blocks are the hits that follow.
#[derive(Clone, Copy, Default)]
pub struct Hit {
    /// For a summary, its place in [`Matches::summaries`] and its number of blocks.
    pub block: BlockRef,
    pub segment: u32,
    pub key: u32,
}

impl Hit {
    /// `None` for a block.
    #[inline]
    pub fn span_blocks(&self) -> Option<usize> {
        self.block.summary_length()
    }
}

/// What searches have found.
#[derive(Default)]
pub struct Matches {
    pub hits: Vec<Hit>,
    /// Each after the word that leads it.
    pub summaries: Vec<u8>,
}

impl Matches {
    pub fn clear(&mut self) {
        self.hits.clear();
        self.summaries.clear();
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.hits) + self.summaries.len()
    }
}

/// The summary that a hit stands for, if it does.
#[inline]
pub fn summary_of(hit: Hit, summaries: &[u8]) -> Option<Summary<'_>> {
    hit.span_blocks()?;
    let (&word, rest) = summaries[hit.block.offset() as usize..].split_first_chunk()?;
    let word = BlockRef::from(word);
    Summary::parse(word.offset(), &rest[..word.summary_length()?]).ok()
}

pub struct Search<'a> {
    index: &'a Index,
    entries: PageReader<'a>,
    blocks: PageReader<'a>,
}

impl<'a> Search<'a> {
    #[inline]
    pub fn in_memory(index: &'a Index, held: &'a HeldFile) -> Self {
        let blocks = PageReader::Held(&index.blocks, held, index.entries.count());
        Self { index, entries: PageReader::Held(&index.entries, held, 0), blocks }
    }

    /// For about so many fingerprints, which are best asked in ascending order.
    pub fn in_file(index: &'a Index, file: &'a OpenFile<'a>, lookups: usize) -> Self {
        // One large read beats several small ones where reads are slow or most pages are needed.
        let is_remote = index.file().is_remote();
        let is_wide = is_remote || (lookups > 1 && lookups as u64 * 2 > index.entries.count());
        let entries = PageCache::new(&index.entries, file, if is_wide { 16 } else { 1 }, 64);
        // Unless there is only one run, a key's blocks lie far apart, and are not asked in order.
        let group = if is_wide && index.segment.extents == 1 { 16 } else { 1 + u64::from(is_remote) };
        let blocks = PageCache::new(&index.blocks, file, group, 512);
        Self { index, entries: PageReader::Cached(entries), blocks: PageReader::Cached(blocks) }
    }

    /// Adds a key's hits, in input order, as copies of `hit`. The key's bytes are seldom needed.
    #[inline]
    pub fn find<'k>(
        &mut self,
        fingerprint: u32,
        key: impl Fn() -> &'k [u8],
        hit: Hit,
        matches: &mut Matches,
    ) -> Result<()> {
        let first = self.first_entry(fingerprint)?;
        let mut next = first;
        while next < self.index.entries.words
            && let entry = Entry::from(self.entries.word(next)?)
            && entry.fingerprint() == fingerprint
        {
            self.follow(entry, &key, hit, matches)?;
            next += 1;
        }
        if self.index.segment.is_sparse() && next == first && first > 0 {
            let before = self.entries.word(first - 1)?.into();
            self.follow(before, &key, hit, matches)?;
        }
        Ok(())
    }

    #[inline]
    fn follow<'k>(
        &mut self,
        entry: Entry,
        key: &impl Fn() -> &'k [u8],
        hit: Hit,
        matches: &mut Matches,
    ) -> Result<()> {
        let (number, words) = (u64::from(entry.block()), self.index.blocks.words);
        if number >= words {
            return Err(self.index.no_such_block());
        }
        let block = BlockRef::from(self.blocks.word(number)?);
        let Some(length) = block.summary_length() else {
            matches.hits.push(Hit { block, ..hit });
            return Ok(());
        };
        let (start, end) = (matches.summaries.len(), number + block.words() as u64);
        if end > words {
            return Err(self.index.no_such_block());
        }
        for number in number..end {
            matches.summaries.extend(self.blocks.word(number)?);
        }
        let summary = self.index.parse(block, &matches.summaries[start + size_of::<Word>()..][..length])?;
        if summary.key == key() {
            let lead = BlockRef::summary(start as u64, summary.block_count);
            matches.hits.extend([lead].into_iter().chain(summary.blocks()).map(|block| Hit { block, ..hit }));
        } else {
            matches.summaries.truncate(start);
        }
        Ok(())
    }

    /// The number of the first entry that is not below `fingerprint`. Fingerprints are spread evenly, so
    /// interpolation finds its page in a probe or two; bisection takes over if hot keys have upset that.
    #[inline]
    fn first_entry(&mut self, fingerprint: u32) -> Result<u64> {
        const WORDS: u64 = PAGE_WORDS as u64;
        let entries = self.index.entries.words;
        let distance =
            |from: u32| (((i128::from(fingerprint) - i128::from(from)) * i128::from(entries)) >> 32) as i64;
        let (mut low, mut high, mut guess) = (0, self.index.entries.count(), distance(0) as u64);
        for probe in 0.. {
            if low == high {
                break;
            }
            let page = if probe < 6 { (guess / WORDS).clamp(low, high - 1) } else { low.midpoint(high) };
            let [first, last] = self.entries.bounds(page)?;
            if fingerprint <= first {
                (high, guess) = (page, (page * WORDS).saturating_add_signed(distance(first)));
            } else if fingerprint > last {
                (low, guess) = (page + 1, ((page + 1) * WORDS).saturating_add_signed(distance(last)));
            } else {
                let share = (fingerprint - first) as f32 / (last - first) as f32;
                return Ok(page * WORDS + first_in_page(self.entries.get(page)?, fingerprint, share) as u64);
            }
        }
        Ok(entries.min(low * WORDS))
    }
}

/// The same within one page, starting from the `share` of it that is likely to come before.
#[inline]
fn first_in_page(words: &[Word], fingerprint: u32, share: f32) -> usize {
    let is_before = |at: usize| Entry::from(words[at]).fingerprint() < fingerprint;
    let mut at = ((share * words.len() as f32) as usize).min(words.len());
    prefetch_all(words[at.saturating_sub(20)..words.len().min(at + 28)].as_flattened());
    while at > 0 && !is_before(at - 1) {
        at -= 1;
    }
    while at < words.len() && is_before(at) {
        at += 1;
    }
    at
}
