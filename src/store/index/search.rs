//! Finding the blocks that may hold a key.

use std::ops::RangeInclusive;

use super::pages::{MappedIndex, PageCache, PageReader};
use super::reader::Index;
use crate::error::Result;
use crate::format::index::{BlockRef, IndexEntry, PAGE_WORDS, Word};
use crate::format::span::Summary;
use crate::store::prefetch;
use crate::store::sealed::SealedReader;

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
    pub fn in_map(index: &'a Index, map: &'a MappedIndex) -> Self {
        let blocks = PageReader::Mapped(&index.blocks, map, index.entries.count());
        Self { index, entries: PageReader::Mapped(&index.entries, map, 0), blocks }
    }

    /// For about so many fingerprints, which are best asked in ascending order.
    pub fn in_file(index: &'a Index, file: &'a SealedReader<'a>, lookups: usize) -> Self {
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
            && let entry = IndexEntry::from(self.entries.word(next)?)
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

    /// The part of the table of blocks in which these fingerprints may be.
    pub fn table_for(&mut self, fingerprints: &RangeInclusive<u32>) -> Result<Vec<Word>> {
        let index = self.index;
        let first = self.first_entry(*fingerprints.start())?;
        let mut is_wanted = vec![false; index.blocks.words as usize];
        for number in first.saturating_sub(index.segment.is_sparse().into())..index.entries.words {
            let entry = IndexEntry::from(self.entries.word(number)?);
            if entry.fingerprint() > *fingerprints.end() {
                break;
            }
            *is_wanted.get_mut(entry.block() as usize).ok_or_else(|| index.no_such_block())? = true;
        }
        let mut table = Vec::new();
        for first in (0..index.blocks.words).filter(|&number| is_wanted[number as usize]) {
            let end = first + BlockRef::from(self.blocks.word(first)?).words() as u64;
            for number in first..end.min(index.blocks.words) {
                table.push(self.blocks.word(number)?);
            }
        }
        Ok(table)
    }

    #[inline]
    fn follow<'k>(
        &mut self,
        entry: IndexEntry,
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
        self.blocks.copy(number..end, &mut matches.summaries)?;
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
    let is_before = |at: usize| IndexEntry::from(words[at]).fingerprint() < fingerprint;
    let mut at = ((share * words.len() as f32) as usize).min(words.len());
    prefetch::all(words[at.saturating_sub(20)..words.len().min(at + 28)].as_flattened());
    while at > 0 && !is_before(at - 1) {
        at -= 1;
    }
    while at < words.len() && is_before(at) {
        at += 1;
    }
    at
}
