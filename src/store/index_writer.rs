//! Writing an index, from one sorted stream of entries or from many.

use super::files::{Files, Writing};
use super::index_reader::Pages;
use crate::error::Result;
use crate::format::index::{self, Entry, Extent, PAGE, PAGE_ENTRIES};
use crate::format::seal::Seal;

/// How many entries are encoded and written at once.
const BATCH: usize = 64 * PAGE_ENTRIES;

/// Entries sorted by fingerprint.
pub enum Source {
    Held(Vec<Entry>),
    Written(Pages),
}

impl Source {
    pub fn entries(&self) -> u64 {
        match self {
            Self::Held(entries) => entries.len() as u64,
            Self::Written(pages) => pages.entries,
        }
    }
}

pub struct IndexWriter {
    file: Writing,
    seal: Seal,
    pending: Vec<Entry>,
    bytes: Vec<u8>,
    count: u64,
}

impl IndexWriter {
    pub fn create(files: &Files, (name, seal): (String, Seal)) -> Result<Self> {
        Ok(Self {
            file: files.create(&name)?,
            seal,
            pending: Vec::new(),
            bytes: seal.header().to_vec(),
            count: 0,
        })
    }

    pub fn push(&mut self, mut entries: &[Entry]) -> Result<()> {
        while let Some(filling) = entries.split_off(..BATCH - self.pending.len()) {
            self.pending.extend(filling);
            self.encode_pending();
            self.file.write(&self.bytes)?;
            self.bytes.clear();
        }
        self.pending.extend(entries);
        Ok(())
    }

    fn offset(&self) -> u64 {
        self.file.length + self.bytes.len() as u64
    }

    fn encode_pending(&mut self) {
        index::encode_pages(&self.pending, &self.seal, self.offset(), &mut self.bytes);
        self.count += self.pending.len() as u64;
        self.pending.clear();
    }

    /// Pushes the entries of all sources; where fingerprints are equal, those of the earlier source first.
    pub fn merge(&mut self, sources: Vec<Source>, memory: usize) -> Result<()> {
        let pages_each = (memory / PAGE / sources.len().max(1)).clamp(1, 256) as u64;
        let mut streams: Vec<Stream> = sources.into_iter().map(Stream::new).collect();
        let (mut buffer, mut round) = (Vec::new(), Vec::<Entry>::new());
        loop {
            streams.iter_mut().try_for_each(|stream| stream.top_up(pages_each, &mut buffer))?;
            // Nothing that is still unread can come before this.
            let bound =
                streams.iter().enumerate().filter_map(|(at, stream)| Some((stream.unread_from()?, at))).min();
            round.clear();
            for (at, stream) in streams.iter_mut().enumerate() {
                let ready = &stream.entries[stream.taken..];
                let count = ready
                    .partition_point(|entry| bound.is_none_or(|bound| (entry.fingerprint(), at) <= bound));
                round.extend(&ready[..count]);
                stream.taken += count;
            }
            // A stable sort finds the sorted stretches and merges them.
            round.sort_by_key(Entry::fingerprint);
            self.push(&round)?;
            if bound.is_none() {
                return Ok(());
            }
        }
    }

    /// Returns the number of entries.
    pub fn finish(mut self, extents: &[Extent]) -> Result<u64> {
        self.encode_pending();
        let mut table = Vec::new();
        extents.iter().for_each(|extent| extent.encode(&mut table));
        self.seal.wrap(self.offset(), &table, &mut self.bytes);
        self.file.write(&self.bytes)?;
        self.file.finish()?;
        Ok(self.count)
    }
}

struct Stream {
    entries: Vec<Entry>,
    taken: usize,
    /// The pages, and the first of them that is not read yet.
    unread: Option<(Pages, u64)>,
}

impl Stream {
    fn new(source: Source) -> Self {
        match source {
            Source::Held(entries) => Self { entries, taken: 0, unread: None },
            Source::Written(pages) => Self { entries: Vec::new(), taken: 0, unread: Some((pages, 0)) },
        }
    }

    fn top_up(&mut self, count: u64, buffer: &mut Vec<u8>) -> Result<()> {
        let Some((pages, next)) = &mut self.unread else { return Ok(()) };
        if self.entries.len() - self.taken < count as usize * PAGE_ENTRIES / 2 {
            self.entries.drain(..std::mem::take(&mut self.taken));
            pages.read(*next..*next + count, buffer, &mut self.entries)?;
            *next += count;
            if *next >= pages.count() {
                self.unread = None;
            }
        }
        Ok(())
    }

    /// The least fingerprint that the unread entries may have, if there are any.
    fn unread_from(&self) -> Option<u32> {
        self.unread.as_ref().and(self.entries.last()).map(Entry::fingerprint)
    }
}
