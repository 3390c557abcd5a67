//! A segment as lookups see it, with what is worth keeping from one to the next.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use memmap2::Advice;
use once_cell::race::OnceBox;

use super::index::{Index, MappedIndex, Search};
use super::mapping::Mapping;
use super::memory::take;
use crate::error::Result;
use crate::format::block::RunId;
use crate::format::commit::{Segment, Totals};
use crate::format::index::{BlockRef, Extent};
use crate::format::records::LARGEST_RECORD;
use crate::record::CHUNK;
use crate::store::sealed::SealedFile;

/// A remote index of this size comes in one request, which takes no longer than one for a page.
const SMALL_INDEX: u64 = 256 << 10;

/// Threads that race to fill a cell each do the work, and none waits. So a fork leaves none locked.
pub struct OpenSegment {
    pub data: SealedFile,
    index: Index,
    /// The mean size of one key's records in one block.
    pub usual_size: usize,
    /// Each commit that has appended to it, with the sequence numbers of its runs.
    appends: OnceBox<Vec<(u32, RangeInclusive<u32>)>>,
    /// Whether a thread has set out to map its files.
    is_mapped: AtomicBool,
    /// Of a small remote index.
    copied_index: OnceBox<Index>,
    mapped_index: OnceBox<MappedIndex>,
    mapped_data: OnceBox<Mapping>,
}

impl OpenSegment {
    /// What one takes, with the names of its files.
    pub const MEMORY: usize = size_of::<Self>() + 3 * 80;

    pub fn new(data: SealedFile, index: Index) -> Self {
        Self {
            data,
            usual_size: usual_size(&index.segment),
            index,
            appends: OnceBox::new(),
            is_mapped: false.into(),
            copied_index: OnceBox::new(),
            mapped_index: OnceBox::new(),
            mapped_data: OnceBox::new(),
        }
    }

    /// Maps its files, unless that has been tried.
    #[inline]
    pub fn map_once(&self) {
        if !self.is_mapped.load(Relaxed) && !self.is_mapped.swap(true, Relaxed) {
            self.map();
        }
    }

    #[cold]
    fn map(&self) {
        let segment = &self.index.segment;
        if let Some(map) = Mapping::new(self.index.file(), 0..segment.index_bytes(), Advice::Random) {
            let _ = self.mapped_index.set(Box::new(MappedIndex::new(map)));
        }
        // Reading around a cold page wastes the disk on small blocks, and saves many waits on large ones.
        let has_small_blocks = segment.data_bytes() < u64::from(segment.blocks) * (4 << 10)
            && segment.totals.value_bytes < segment.totals.records.saturating_mul(4 << 10);
        let advice = if has_small_blocks { Advice::Random } else { Advice::Normal };
        if let Some(map) = Mapping::new(&self.data, segment.start..segment.end, advice) {
            let _ = self.mapped_data.set(Box::new(map));
        }
    }

    /// The bytes of a block, if they are mapped. The chunks of long values are left to plain reads,
    /// which stream them without growing the process.
    #[inline]
    pub fn mapped(&self, block: BlockRef) -> Option<&[u8]> {
        let map = self.mapped_data.get().filter(|_| block.length() < CHUNK)?;
        let start = usize::try_from(block.offset().checked_sub(self.index.segment.start)?).ok()?;
        map.get(start..)?.get(..block.length())
    }

    pub fn entry_pages(&self) -> u64 {
        self.index.entries.count()
    }

    /// Lends out a search for about so many fingerprints. What it keeps for later is taken from `budget`.
    #[inline]
    pub fn search<T>(
        &self,
        lookups: usize,
        budget: &AtomicU64,
        work: impl FnOnce(&mut Search<'_>) -> Result<T>,
    ) -> Result<T> {
        if let Some(map) = self.mapped_index.get() {
            return work(&mut Search::in_map(&self.index, map));
        }
        let (mut index, size, own) = (self.nearest_index(), self.index.segment.index_bytes(), OnceBox::new());
        if index.file().is_remote() && size <= SMALL_INDEX {
            let copy = Box::new(index.in_memory()?);
            index = if take(budget, size) { &self.copied_index } else { &own }.get_or_init(|| copy);
        }
        work(&mut Search::in_file(index, &index.file().open()?, lookups))
    }

    fn nearest_index(&self) -> &Index {
        self.copied_index.get().unwrap_or(&self.index)
    }

    /// False for a run that a copy of the store has appended to its own copy of the data file.
    #[inline]
    pub fn has_run(&self, run: RunId) -> Result<bool> {
        if run.commit == self.index.segment.data.commit {
            return Ok(true);
        }
        let appends = self.appends.get_or_try_init(|| -> Result<_> {
            let extents = self.nearest_index().extents()?;
            Ok(Box::new(
                extents.chunk_by(|one, next| one.run.commit == next.run.commit).map(sequences).collect(),
            ))
        })?;
        let append = appends.binary_search_by_key(&run.commit, |&(commit, _)| commit);
        Ok(append.is_ok_and(|at| appends[at].1.contains(&run.sequence)))
    }
}

fn sequences(of_one_commit: &[Extent]) -> (u32, RangeInclusive<u32>) {
    let sequences = of_one_commit.iter().map(|extent| extent.run.sequence);
    (of_one_commit[0].run.commit, sequences.clone().fold(u32::MAX, u32::min)..=sequences.fold(0, u32::max))
}

fn usual_size(segment: &Segment) -> usize {
    let Totals { records, value_bytes } = segment.totals;
    let entries = segment.entries as f64 + segment.omitted as f64;
    // A record takes a few bytes besides its value.
    (((value_bytes as f64 + 4.0 * records as f64) / entries) as usize).min(LARGEST_RECORD)
}
