//! From keys to the blocks that may hold them.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::files::SealedFile;
use super::snapshot::Snapshot;
use super::window::{self, Window};
use crate::context::Context;
use crate::error::Result;
use crate::format::index::BlockRef;
use crate::parallel;
use crate::route::Place;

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

    #[inline]
    pub fn get(&self, number: usize) -> &[u8] {
        &self.bytes[number.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[number]]
    }
}

/// A block that may hold a key.
#[derive(Clone, Copy, Default)]
pub(super) struct Hit {
    pub block: BlockRef,
    /// Its place in [`Hits::files`].
    pub file: u32,
    pub key: u32,
}

pub(super) struct Hits {
    pub keys: Range<usize>,
    pub files: Vec<SealedFile>,
    /// By key, and then in input order.
    pub all: Vec<Hit>,
    /// Where each key's hits start, and where the last one's end.
    starts: Vec<usize>,
}

impl Hits {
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
        let (mut files, mut hits) = (Vec::new(), Vec::new());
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
            files.push(snapshot.data(bucket, &segments[0]));
        }
        Ok((files, hits))
    })?;
    Ok((total.into_inner() <= most_hits).then(|| order_by_key(range, found)))
}

fn order_by_key(keys: Range<usize>, by_bucket: Vec<(Vec<SealedFile>, Vec<Hit>)>) -> Hits {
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
