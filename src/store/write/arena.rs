//! The memory in which records gather until they are sorted and written.
//!
//! Records grow from the front and their slots from the back, so one fixed budget serves records
//! of any size:
//!
//! ```text
//! | records →        (words, once grouped)        ← slots |
//! ```

use memmap2::MmapMut;

use crate::error::Result;
use crate::format::Malformed;
use crate::format::records::{self, LARGEST_RECORD, OVERHEAD, Stored};
use crate::record::Record;
use crate::route::Place;
use crate::store::memory::{pages, prefetch};

/// A record's bucket, fingerprint and offset.
type Slot = [u32; 3];
const SLOT: usize = size_of::<Slot>();
const WORD: usize = size_of::<u64>();
const LEAST_SIZE: usize = 2 * LARGEST_RECORD;

/// A record's fingerprint and offset in one number, so that sorting them sorts by hash, then arrival.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Word(u64);

impl Word {
    pub fn fingerprint(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn offset(self) -> usize {
        self.0 as u32 as usize
    }
}

/// How full an arena was at some moment.
#[derive(Clone, Copy, Default)]
pub struct Level {
    bytes: usize,
    records: usize,
}

pub struct Arena {
    memory: MmapMut,
    level: Level,
    /// Once grouped, where each bucket's words start, and where the last one's end.
    starts: Vec<u32>,
    mean_length: usize,
    is_half: bool,
}

impl Arena {
    pub fn new(size: usize) -> Result<Self> {
        let size = size.clamp(LEAST_SIZE, u32::MAX as usize) / WORD * WORD;
        Ok(Self {
            memory: pages(size)?,
            level: Level::default(),
            starts: Vec::new(),
            mean_length: 0,
            is_half: false,
        })
    }

    pub fn level(&self) -> Level {
        self.level
    }

    pub fn is_empty(&self) -> bool {
        self.level.records == 0
    }

    pub fn emptied(self) -> Self {
        Self { level: Level::default(), ..self }
    }

    /// Of its records, once they are grouped.
    pub fn mean_length(&self) -> usize {
        self.mean_length
    }

    pub fn can_halve(&self, least_size: usize) -> bool {
        !self.is_half && self.memory.len() / 2 >= least_size.max(LEAST_SIZE)
    }

    /// Two empty arenas in its place.
    pub fn halves(self) -> Result<[Self; 2]> {
        let half = || Self::new(self.memory.len() / 2).map(|arena| Self { is_half: true, ..arena });
        Ok([half()?, half()?])
    }

    /// Forgets the records that came after `level`.
    pub fn drop_to(&mut self, level: Level) {
        self.level = level;
    }

    /// Adds a record, unless there is no room for it.
    #[inline(always)]
    pub fn push(&mut self, place: Place, record: &Record<'_>) -> bool {
        let Level { bytes, records } = self.level;
        let needed = OVERHEAD + record.head.key.len() + record.head.label.len() + record.bytes.len();
        if bytes + needed + (records + 2) * (SLOT + WORD) > self.memory.len() {
            return false;
        }
        let length = records::encode(record, &mut self.memory[bytes..]);
        let slot: Slot = [place.bucket, place.fingerprint, bytes as u32];
        let at = self.memory.len() - (records + 1) * SLOT;
        self.memory[at..at + SLOT].copy_from_slice(bytemuck::bytes_of(&slot));
        self.level = Level { bytes: bytes + length, records: records + 1 };
        true
    }

    /// Groups the records by bucket, after which each bucket can be sorted by any thread.
    pub fn group(&mut self, buckets: u32) {
        let Level { bytes, records } = self.level;
        let slots_start = self.memory.len() - records * SLOT;
        let (front, slots) = self.memory.split_at_mut(slots_start);
        let slots: &[Slot] = bytemuck::cast_slice(slots);
        let words: &mut [u64] =
            bytemuck::cast_slice_mut(&mut front[bytes.next_multiple_of(WORD)..][..records * WORD]);

        self.mean_length = bytes / records.max(1);
        self.starts.clear();
        self.starts.resize(buckets as usize + 1, 0);
        slots.iter().for_each(|&[bucket, ..]| self.starts[bucket as usize] += 1);
        running_total(&mut self.starts);
        // Slots lie newest first, so filling each bucket from its end leaves it oldest first.
        for &[bucket, fingerprint, offset] in slots {
            let start = &mut self.starts[bucket as usize];
            *start -= 1;
            words[*start as usize] = u64::from(fingerprint) << 32 | u64::from(offset);
        }
    }

    #[inline(always)]
    pub fn record(&self, word: Word) -> Result<Stored<'_>, Malformed> {
        let mut bytes = &self.memory[word.offset()..];
        records::take_body(records::take_key(&mut bytes)?, &mut bytes)
    }

    #[inline(always)]
    pub fn prefetch(&self, word: Word) {
        prefetch(&self.memory[word.offset()..], self.mean_length);
    }

    pub fn key(&self, word: Word) -> &[u8] {
        records::take_key(&mut &self.memory[word.offset()..]).unwrap_or_default()
    }

    /// Puts a bucket's records in `sorter`, in order of fingerprint and arrival.
    pub fn sorted<'a>(&self, bucket: u32, sorter: &'a mut Sorter) -> &'a mut [Word] {
        let all = &self.memory[self.level.bytes.next_multiple_of(WORD)..][..self.level.records * WORD];
        let range = self.starts[bucket as usize] as usize..self.starts[bucket as usize + 1] as usize;
        sorter.sort(&bytemuck::cast_slice(all)[range])
    }
}

/// One thread's room for sorting.
#[derive(Default)]
pub struct Sorter {
    words: Vec<Word>,
    spare: Vec<Word>,
}

impl Sorter {
    /// A radix sort of the fingerprints, which unlike comparing them has no branches to mispredict.
    /// It is stable, and the words come in order of arrival.
    fn sort(&mut self, words: &[Word]) -> &mut [Word] {
        const BITS: usize = 11;
        if words.len() < 512 {
            words.clone_into(&mut self.words);
            self.words.sort_unstable();
            return &mut self.words;
        }
        let digit =
            |word: Word, pass: usize| word.fingerprint() as usize >> (pass * BITS) & ((1 << BITS) - 1);
        let mut ends = [[0; 1 << BITS]; 3];
        for &word in words {
            (0..3).for_each(|pass| ends[pass][digit(word, pass)] += 1);
        }
        let mut scatter = |pass: usize, from: &[Word], to: &mut Vec<Word>| {
            to.resize(from.len(), Word::default());
            running_total(&mut ends[pass]);
            for &word in from.iter().rev() {
                let end = &mut ends[pass][digit(word, pass)];
                *end -= 1;
                to[*end as usize] = word;
            }
        };
        scatter(0, words, &mut self.words);
        scatter(1, &self.words, &mut self.spare);
        scatter(2, &self.spare, &mut self.words);
        &mut self.words
    }
}

fn running_total(counts: &mut [u32]) {
    let mut total = 0;
    for count in counts {
        total += *count;
        *count = total;
    }
}
