//! Writing an index, from one sorted stream of entries or from many.

use crate::error::{Error, Refusal, Result};
use crate::format::index::{self, BlockRef, Extent, IndexEntry, PAGE, PAGE_WORDS, SparseFilter};
use crate::format::seal::Seal;
use crate::store::files::Writing;
use crate::store::index::Pages;

/// How many entries are encoded and written at once.
const BATCH: usize = 64 * PAGE_WORDS;

/// Sorted entries, and the blocks that they number from 0.
pub enum EntrySource {
    InMemory(Vec<IndexEntry>, Vec<BlockRef>),
    /// The pages of entries, and how many words of blocks follow them.
    Written(Pages, u64),
}

impl EntrySource {
    pub fn entries(&self) -> u64 {
        match self {
            Self::InMemory(entries, _) => entries.len() as u64,
            Self::Written(entries, _) => entries.words,
        }
    }
}

pub struct IndexWriter {
    file: Writing,
    seal: Seal,
    pending: Vec<IndexEntry>,
    bytes: Vec<u8>,
    entries: u64,
    blocks: Vec<BlockRef>,
    /// For a sparse index.
    sparse: Option<SparseFilter<u32>>,
    omitted: u64,
}

/// What a segment says of its index.
pub struct IndexCounts {
    pub entries: u64,
    pub omitted: u64,
    pub blocks: u32,
}

impl IndexWriter {
    pub fn new(file: Writing, seal: Seal) -> Self {
        let (bytes, pending, blocks) = (seal.header().to_vec(), Vec::new(), Vec::new());
        Self { file, seal, pending, bytes, entries: 0, blocks, sparse: None, omitted: 0 }
    }

    /// For one run, whose entries will be pushed in order.
    pub fn sparse(self, is_sparse: bool) -> Self {
        Self { sparse: is_sparse.then(SparseFilter::default), ..self }
    }

    /// Adds entries that come after all so far, and the blocks that they number from 0.
    pub fn push(&mut self, entries: &[IndexEntry], blocks: &[BlockRef]) -> Result<()> {
        let first_block = self.block_count()?;
        self.blocks.extend(blocks);
        let Some(sparse) = &mut self.sparse else { return self.push_entries(entries, first_block) };
        let mut kept = Vec::new();
        for entry in entries.iter().map(|entry| entry.counted_from(first_block)) {
            sparse.offer(entry.fingerprint(), entry.block(), |fingerprint, block| {
                kept.push(IndexEntry::new(fingerprint, block))
            });
        }
        self.omitted = self.omitted + entries.len() as u64 - kept.len() as u64;
        self.push_entries(&kept, 0)
    }

    fn block_count(&self) -> Result<u32> {
        self.blocks.len().try_into().map_err(|_| Refusal::IndexFull.into())
    }

    fn push_entries(&mut self, mut entries: &[IndexEntry], first_block: u32) -> Result<()> {
        while let Some(next) =
            entries.split_off(..entries.len().min(BATCH - self.pending.len())).filter(|next| !next.is_empty())
        {
            self.pending.extend(next.iter().map(|entry| entry.counted_from(first_block)));
            if self.pending.len() == BATCH {
                self.encode_pending();
                self.file.write(&self.bytes)?;
                self.bytes.clear();
            }
        }
        Ok(())
    }

    fn offset(&self) -> u64 {
        self.file.length + self.bytes.len() as u64
    }

    fn encode_pending(&mut self) {
        index::encode_pages(&self.pending, &self.seal, self.offset(), &mut self.bytes);
        self.entries += self.pending.len() as u64;
        self.pending.clear();
    }

    /// Adds all of `sources`, which are in input order.
    pub fn merge(&mut self, sources: Vec<EntrySource>, memory: usize) -> Result<()> {
        let pages_each = (memory / PAGE / sources.len().max(1)).clamp(1, 256) as u64;
        let mut streams =
            sources.into_iter().map(|source| self.take_blocks(source)).collect::<Result<Vec<_>>>()?;
        let (mut buffer, mut round) = (Vec::new(), Vec::new());
        loop {
            streams.iter_mut().try_for_each(|stream| stream.top_up(pages_each, &mut buffer))?;
            // Nothing that is still unread can come before this.
            let bound = streams.iter().filter_map(EntryStream::last_read).min();
            round.clear();
            streams.iter_mut().for_each(|stream| round.extend_from_slice(stream.take_up_to(bound)));
            // A stable sort finds the sorted stretches and merges them.
            round.sort();
            self.push_entries(&round, 0)?;
            if bound.is_none() {
                return Ok(());
            }
        }
    }

    /// Numbers a source's blocks after those so far, which makes entries sort in input order.
    fn take_blocks(&mut self, source: EntrySource) -> Result<EntryStream> {
        let first_block = self.block_count()?;
        let (entries, unread) = match source {
            EntrySource::InMemory(mut entries, blocks) => {
                self.blocks.extend(blocks);
                entries.iter_mut().for_each(|entry| *entry = entry.counted_from(first_block));
                (entries, None)
            }
            EntrySource::Written(entries, blocks) => {
                entries
                    .followed_by(blocks)
                    .read_all(|words| self.blocks.extend(words.iter().map(|&word| BlockRef::from(word))))?;
                (Vec::new(), Some((entries, 0)))
            }
        };
        Ok(EntryStream { entries, taken: 0, unread, first_block })
    }

    pub fn finish(mut self, extents: &[Extent]) -> Result<IndexCounts> {
        let blocks = self.block_count()?;
        self.encode_pending();
        index::encode_pages(&self.blocks, &self.seal, self.offset(), &mut self.bytes);
        let mut table = Vec::new();
        extents.iter().for_each(|extent| extent.encode(&mut table));
        self.seal.wrap(self.offset(), &table, &mut self.bytes);
        self.file.write(&self.bytes)?;
        self.file.finish()?;
        Ok(IndexCounts { entries: self.entries, omitted: self.omitted, blocks })
    }
}

struct EntryStream {
    entries: Vec<IndexEntry>,
    taken: usize,
    /// The pages, and the first of them that is not read yet.
    unread: Option<(Pages, u64)>,
    first_block: u32,
}

impl EntryStream {
    fn top_up(&mut self, count: u64, buffer: &mut Vec<u8>) -> Result<()> {
        let Some((pages, next)) = &mut self.unread else { return Ok(()) };
        if self.entries.len() - self.taken < count as usize * PAGE_WORDS / 2 {
            self.entries.drain(..std::mem::take(&mut self.taken));
            pages.read(*next..*next + count, buffer, |words| {
                self.entries
                    .extend(words.iter().map(|&word| IndexEntry::from(word).counted_from(self.first_block)));
            })?;
            if !self.entries.is_sorted() {
                return Err(Error::damaged(&pages.file.name, "its entries are out of order"));
            }
            *next += count;
            if *next >= pages.count() {
                self.unread = None;
            }
        }
        Ok(())
    }

    /// `None` once there is nothing more to read.
    fn last_read(&self) -> Option<IndexEntry> {
        self.unread.as_ref().and(self.entries.last().copied())
    }

    fn take_up_to(&mut self, bound: Option<IndexEntry>) -> &[IndexEntry] {
        let ready = &self.entries[self.taken..];
        let count = ready.partition_point(|&entry| bound.is_none_or(|bound| entry <= bound));
        self.taken += count;
        &ready[..count]
    }
}
