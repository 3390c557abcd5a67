//! From keys to the blocks that may hold them.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::data_file::DataFile;
use super::gather;
use super::window::{self, Window};
use crate::context::Context;
use crate::error::Result;
use crate::format::index::BlockRef;
use crate::parallel;
use crate::route::Place;
use crate::store::memory::prefetch_line;
use crate::store::snapshot::Snapshot;

/// A batch of keys, in the order asked.
#[derive(Default)]
pub struct Keys {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Keys {
    pub fn push(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Whether the batch has taken its share of `memory`.
    pub fn is_full(&self, memory: usize) -> bool {
        self.bytes.len() + self.len() * 32 >= memory / 6
    }

    pub(super) fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.ends)
    }

    #[inline]
    pub(super) fn prefetch(&self, number: usize) {
        prefetch_line(self.get(number));
    }

    #[inline]
    pub fn get(&self, number: usize) -> &[u8] {
        &self.bytes[number.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[number]]
    }
}

/// A block that may hold a key.
#[derive(Clone, Copy, Default)]
pub struct Hit {
    pub block: BlockRef,
    /// Its place in [`Hits::files`].
    pub file: u32,
    pub key: u32,
}

pub struct Hits {
    pub keys: Range<usize>,
    pub files: Vec<DataFile>,
    /// By key, and then in input order.
    pub all: Vec<Hit>,
    /// Where each key's hits start, and where the last one's end.
    starts: Vec<usize>,
}

impl Hits {
    pub fn memory(&self) -> usize {
        size_of_val(&*self.all)
            + size_of_val(&*self.starts)
            + self.files.iter().map(DataFile::memory).sum::<usize>()
    }

    /// The first of `keys` that will probably fit in `room`, at least one, and the size guessed for them.
    pub fn first_within(&self, keys: Range<usize>, room: usize) -> (Range<usize>, usize) {
        let mut total = 0;
        for key in keys.clone() {
            let size = self.guess_size(key);
            if total > 0 && total + size > room {
                return (keys.start..key, total);
            }
            total += size;
        }
        (keys, total)
    }

    fn guess_size(&self, key: usize) -> usize {
        let (mut end, mut in_a_row) = (0, 0);
        let guess = |hit: &Hit| {
            in_a_row = if std::mem::replace(&mut end, hit.block.end()) == hit.block.offset() {
                in_a_row + 1
            } else {
                0
            };
            // A key that goes on through several blocks fills them, and they were compressed.
            let filled = if in_a_row >= 2 { 3 * hit.block.length() } else { 0 };
            gather::OVERHEAD + self.files[hit.file as usize].usual_size.max(filled)
        };
        1 + self.all[self.of(key..key + 1)].iter().map(guess).sum::<usize>()
    }

    #[inline]
    pub fn of(&self, keys: Range<usize>) -> Range<usize> {
        self.starts[keys.start - self.keys.start]..self.starts[keys.end - self.keys.start]
    }
}

/// Hands `answer` the keys in order, as many at a time as fit in memory.
pub fn lookup(
    snapshot: &Snapshot,
    keys: &Keys,
    context: &Context,
    mut answer: impl FnMut(&Window<'_>) -> Result<()>,
) -> Result<()> {
    let (mut start, mut count) = (0, keys.len());
    while start < keys.len() {
        let end = keys.len().min(start + count);
        let most_hits = if end - start == 1 { usize::MAX } else { context.memory / 8 / size_of::<Hit>() };
        match search(snapshot, keys, start..end, most_hits, snapshot.files.request_threads(context))? {
            Some(hits) => {
                let roomy = hits.all.len() < most_hits / 4;
                window::read(snapshot, keys, &hits, context, &mut answer)?;
                (start, count) = (end, if roomy { keys.len().min(count * 2) } else { count });
            }
            None => count = (end - start).div_ceil(2),
        }
    }
    Ok(())
}

/// `None` if the keys have more than `most_hits`.
fn search(
    snapshot: &Snapshot,
    keys: &Keys,
    range: Range<usize>,
    most_hits: usize,
    threads: usize,
) -> Result<Option<Hits>> {
    let layout = snapshot.layout();
    let mut places: Vec<(Place, u32)> =
        range.clone().map(|key| (layout.place(keys.get(key)), key as u32)).collect();
    places.sort_unstable_by_key(|(place, _)| u64::from(place.bucket) << 32 | u64::from(place.fingerprint));
    let groups: Vec<_> = places.chunk_by(|one, next| one.0.bucket == next.0.bucket).collect();

    let total = AtomicUsize::new(0);
    let found = parallel::map(threads, &groups, |group| -> Result<_> {
        let bucket = group[0].0.bucket;
        let (mut files, mut hits) = (Vec::with_capacity(1), Vec::new());
        for segments in snapshot.segments(bucket)?.chunk_by(|one, next| one.data == next.data) {
            for segment in segments {
                let index = snapshot.index(bucket, segment);
                let mut search = index.search(group.len())?;
                for keys in group.chunks(16).take_while(|_| total.load(Relaxed) <= most_hits) {
                    let before = hits.len();
                    for &(place, key) in keys {
                        search.find(place.fingerprint, |block| {
                            hits.push(Hit { block, file: files.len() as u32, key })
                        })?;
                    }
                    total.fetch_add(hits.len() - before, Relaxed);
                }
            }
            files.push(DataFile::of(snapshot, bucket, segments)?);
        }
        Ok((files, hits))
    })?;
    Ok((total.into_inner() <= most_hits).then(|| order_by_key(range, found)))
}

fn order_by_key(keys: Range<usize>, by_bucket: Vec<(Vec<DataFile>, Vec<Hit>)>) -> Hits {
    // Counted two places up, so that filling moves each start down to where it belongs.
    let mut starts = vec![0; keys.len() + 2];
    by_bucket
        .iter()
        .flat_map(|(_, hits)| hits)
        .for_each(|hit| starts[hit.key as usize - keys.start + 2] += 1);
    (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    let (mut files, mut all) = (Vec::new(), vec![Hit::default(); starts[starts.len() - 1]]);
    for (more_files, hits) in by_bucket {
        for hit in hits {
            let next = &mut starts[hit.key as usize - keys.start + 1];
            all[*next] = Hit { file: hit.file + files.len() as u32, ..hit };
            *next += 1;
        }
        files.extend(more_files);
    }
    Hits { keys, files, all, starts }
}
