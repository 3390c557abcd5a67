//! Read-ahead for small inputs: many are requested at once, so that the waits for them overlap.

use std::cell::Cell;
use std::fs::File;
use std::io::Read;

use super::raw::RawInput;
use super::source::{Input, SMALL_INPUT, Source};
use crate::context::Context;
use crate::parallel::{self, Sleeps, Threads};
use crate::storage::ReadAt;

/// The most inputs that are requested at once.
const BATCH: usize = 128;
/// Read-ahead of local files stops after this many batches, to test whether reads still have to wait.
const BATCHES_WHILE_COLD: u32 = 16;

/// The read-ahead of one thread. It is off while local files are in the page cache, where it would only cost
/// time.
pub struct InputReadAhead {
    requests: usize,
    memory: u64,
    sleeps: Sleeps,
    has_waited: bool,
    cold_batches: u32,
}

impl InputReadAhead {
    pub fn new(context: &Context) -> Self {
        let (requests, memory) =
            (context.requests() / context.threads, context.memory_per_thread() as u64 / 8);
        Self { requests, memory, sleeps: Sleeps::from_now(), has_waited: false, cold_batches: 0 }
    }

    /// Takes the next batch from `next`: one input, or several if they are small and are remote or not
    /// cached.
    pub fn choose(&mut self, mut next: impl Iterator<Item = Input>) -> Vec<Input> {
        let mut batch = Vec::from_iter(next.next());
        // The files count as not cached after two waits in a row, since a single wait may have been for a
        // lock or an arena.
        let has_waited = self.sleeps.have_grown();
        if std::mem::replace(&mut self.has_waited, has_waited) && has_waited {
            self.cold_batches = BATCHES_WHILE_COLD;
        }
        let is_remote = batch.iter().any(|first| first.source.is_remote());
        if (is_remote || self.cold_batches > 0) && batch.iter().all(is_small) {
            self.cold_batches = self.cold_batches.saturating_sub(1);
            let mut bytes = 0;
            batch.extend(next.take(BATCH - 1).take_while(|input| {
                bytes += input.size();
                is_small(input) && bytes <= self.memory
            }));
        }
        batch
    }

    /// Downloads the remote inputs of a batch and returns their bytes. For local ones it only asks the system
    /// to fill the page cache.
    pub fn fetch(&self, batch: &[Input]) -> Vec<Option<Vec<u8>>> {
        if batch.len() == 1 {
            return vec![None];
        }
        let is_remote = batch.iter().any(|input| input.source.is_remote());
        let threads = Threads { at_first: if is_remote { self.requests } else { 1 }, at_most: self.requests };
        let Ok(fetched) = parallel::map(threads, batch, |input| Ok::<_, !>(fetch(input)));
        fetched
    }
}

fn is_small(input: &Input) -> bool {
    !input.source.is_pipe() && input.size() <= SMALL_INPUT
}

/// Errors are ignored here. The reader meets them again when it opens the input, and reports them.
fn fetch(input: &Input) -> Option<Vec<u8>> {
    if let Source::File(path) = &input.source {
        File::open(path).ok()?.will_read(0..SMALL_INPUT);
        return None;
    }
    let (mut bytes, grew) = (Vec::with_capacity(input.stamp?.size as usize + 1), Cell::new(false));
    RawInput::open(&input.source, input.stamp, &grew, &|_| {}).ok()?.read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
