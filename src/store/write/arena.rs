//! The memory in which records gather until they are sorted and written.
//!
//! Records grow from the front and their slots from the back, so one fixed budget serves records
//! of any size:
//!
//! ```text
//! | records →        (sort keys, once grouped)    ← slots |
//! ```

use memmap2::MmapMut;

use crate::error::Result;
use crate::format::Malformed;
use crate::format::records::{self, LARGEST_RECORD, OVERHEAD, Stored};
use crate::record::Record;
use crate::route::Place;
use crate::store::memory::pages;
use crate::store::prefetch;

/// A record's bucket, fingerprint and offset.
type Slot = [u32; 3];
const SLOT: usize = size_of::<Slot>();
const SORT_KEY: usize = size_of::<u64>();
const LEAST_SIZE: usize = 2 * LARGEST_RECORD;

/// A record's fingerprint and offset in one number, so that sorting them sorts by hash, then arrival.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct SortKey(u64);

impl SortKey {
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
    /// Once grouped, where each bucket's sort keys start, and where the last one's end.
    starts: Vec<u32>,
    mean_length: usize,
    is_half: bool,
}

impl Arena {
    pub fn new(size: usize) -> Result<Self> {
        let size = size.clamp(LEAST_SIZE, u32::MAX as usize) / SORT_KEY * SORT_KEY;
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
        if bytes + needed + (records + 2) * (SLOT + SORT_KEY) > self.memory.len() {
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
        let sort_keys: &mut [u64] =
            bytemuck::cast_slice_mut(&mut front[bytes.next_multiple_of(SORT_KEY)..][..records * SORT_KEY]);

        self.mean_length = bytes / records.max(1);
        self.starts.clear();
        self.starts.resize(buckets as usize + 1, 0);
        slots.iter().for_each(|&[bucket, ..]| self.starts[bucket as usize] += 1);
        running_total(&mut self.starts);
        // Slots lie newest first, so filling each bucket from its end leaves it oldest first.
        for &[bucket, fingerprint, offset] in slots {
            let start = &mut self.starts[bucket as usize];
            *start -= 1;
            sort_keys[*start as usize] = u64::from(fingerprint) << 32 | u64::from(offset);
        }
    }

    #[inline(always)]
    pub fn record(&self, sort_key: SortKey) -> Result<Stored<'_>, Malformed> {
        let mut bytes = &self.memory[sort_key.offset()..];
        records::take_body(records::take_key(&mut bytes)?, &mut bytes)
    }

    #[inline(always)]
    pub fn prefetch(&self, sort_key: SortKey) {
        prefetch::start(&self.memory[sort_key.offset()..], self.mean_length);
    }

    pub fn key(&self, sort_key: SortKey) -> &[u8] {
        records::take_key(&mut &self.memory[sort_key.offset()..]).unwrap_or_default()
    }

    /// Puts a bucket's records in `sorter`, in order of fingerprint and arrival.
    pub fn sorted<'a>(&self, bucket: u32, sorter: &'a mut Sorter) -> &'a mut [SortKey] {
        let all =
            &self.memory[self.level.bytes.next_multiple_of(SORT_KEY)..][..self.level.records * SORT_KEY];
        let range = self.starts[bucket as usize] as usize..self.starts[bucket as usize + 1] as usize;
        sorter.sort(&bytemuck::cast_slice(all)[range])
    }
}

/// One thread's room for sorting.
#[derive(Default)]
pub struct Sorter {
    sort_keys: Vec<SortKey>,
    spare: Vec<SortKey>,
}

impl Sorter {
    /// A radix sort of the fingerprints, which unlike comparing them has no branches to mispredict.
    /// It is stable, and the sort keys come in order of arrival.
    fn sort(&mut self, sort_keys: &[SortKey]) -> &mut [SortKey] {
        const BITS: usize = 11;
        if sort_keys.len() < 512 {
            sort_keys.clone_into(&mut self.sort_keys);
            self.sort_keys.sort_unstable();
            return &mut self.sort_keys;
        }
        let digit = |sort_key: SortKey, pass: usize| {
            sort_key.fingerprint() as usize >> (pass * BITS) & ((1 << BITS) - 1)
        };
        let mut ends = [[0; 1 << BITS]; 3];
        for &sort_key in sort_keys {
            (0..3).for_each(|pass| ends[pass][digit(sort_key, pass)] += 1);
        }
        let mut scatter = |pass: usize, from: &[SortKey], to: &mut Vec<SortKey>| {
            to.resize(from.len(), SortKey::default());
            running_total(&mut ends[pass]);
            for &sort_key in from.iter().rev() {
                let end = &mut ends[pass][digit(sort_key, pass)];
                *end -= 1;
                to[*end as usize] = sort_key;
            }
        };
        scatter(0, sort_keys, &mut self.sort_keys);
        scatter(1, &self.sort_keys, &mut self.spare);
        scatter(2, &self.spare, &mut self.sort_keys);
        &mut self.sort_keys
    }
}

fn running_total(counts: &mut [u32]) {
    let mut total = 0;
    for count in counts {
        total += *count;
        *count = total;
    }
}
