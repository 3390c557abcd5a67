//! What the indexes say of a batch of keys.

use std::ops::Range;
use std::sync::Arc;

use crate::store::index::{Hit, Matches};
use crate::store::open_segment::OpenSegment;

/// What gathering a hit takes besides its records.
pub const OVERHEAD: usize = 32;

pub struct Hits {
    pub keys: Range<usize>,
    pub segments: Vec<Arc<OpenSegment>>,
    /// By key, and then in input order.
    pub matches: Matches,
    /// Where each key's hits start, and where the last one's end.
    starts: Vec<usize>,
}

impl Hits {
    /// Joins the results of searches, which come in input order.
    pub fn new(keys: Range<usize>, segments: Vec<Arc<OpenSegment>>, searches: Vec<Matches>) -> Self {
        // Counted two places up, so that filling moves each start down to where it belongs.
        let mut starts = vec![0; keys.len() + 2];
        let all = searches.iter().flat_map(|search| &search.hits);
        all.for_each(|hit| starts[hit.key as usize - keys.start + 2] += 1);
        (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut matches =
            Matches { hits: vec![Hit::default(); starts[starts.len() - 1]], summaries: Vec::new() };
        for search in searches {
            for mut hit in search.hits {
                if hit.span_blocks().is_some() {
                    hit.block = hit.block.moved_by(matches.summaries.len() as u64);
                }
                let next = &mut starts[hit.key as usize - keys.start + 1];
                matches.hits[*next] = hit;
                *next += 1;
            }
            matches.summaries.extend(search.summaries);
        }
        Self { keys, segments, matches, starts }
    }

    pub fn memory(&self) -> usize {
        self.matches.memory() + size_of_val(&*self.starts) + self.segments.len() * OpenSegment::MEMORY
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
            let follows = std::mem::replace(&mut end, hit.block.end()) == hit.block.offset();
            in_a_row = if follows { in_a_row + 1 } else { 0 };
            // A key that goes on through several blocks fills them, and they were compressed.
            let filled = if in_a_row >= 2 { 3 * hit.block.length() } else { 0 };
            OVERHEAD + self.segments[hit.segment as usize].usual_size.max(filled)
        };
        let hits = &self.matches.hits[self.of(key..key + 1)];
        1 + hits.iter().filter(|hit| hit.span_blocks().is_none()).map(guess).sum::<usize>()
    }

    #[inline]
    pub fn of(&self, keys: Range<usize>) -> Range<usize> {
        self.starts[keys.start - self.keys.start]..self.starts[keys.end - self.keys.start]
    }
}
