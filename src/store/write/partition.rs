//! Sorting one partition of an arena, and writing it as a run.

use super::arena::{Arena, SortKey, Sorter};
use super::destination::Destination;
use crate::error::{Error, Result};
use crate::format::block::RunId;
use crate::store::run_writer::RunWriter;

/// How many records ahead of the one being copied are fetched from memory.
const LOOK_AHEAD: usize = 16;

/// Records of this size fill a block each, so longer runs would gain nothing.
const LARGE_RECORD: usize = 4 << 10;

/// Each thread has one.
pub(super) struct PartitionWriter {
    writer: RunWriter,
    sorter: Sorter,
    /// Whether its thread reads no input.
    pub is_spare: bool,
}

impl PartitionWriter {
    pub fn new(destination: &Destination, is_spare: bool) -> Result<Self> {
        Ok(Self { writer: RunWriter::new(destination.blocking())?, sorter: Sorter::default(), is_spare })
    }

    /// Whether the arena that it has just written from is one of large values that do not compress.
    pub fn is_io_bound(&self, arena: &Arena) -> bool {
        self.writer.has_given_up_compressing() && arena.mean_length() >= LARGE_RECORD
    }

    pub fn write(
        &mut self,
        destination: &Destination,
        arena: &Arena,
        run: RunId,
        partition: u32,
    ) -> Result<()> {
        let Self { writer, sorter, .. } = self;
        writer.start(run);
        for bucket in (partition..destination.layout().buckets).step_by(destination.partitions() as usize) {
            let sort_keys = arena.sorted(bucket, sorter);
            let mut group_end = 0;
            for at in 0..sort_keys.len() {
                if let Some(&ahead) = sort_keys.get(at + LOOK_AHEAD) {
                    arena.prefetch(ahead);
                }
                if at == group_end {
                    group_end += sort_collisions(arena, &mut sort_keys[at..]);
                }
                let stored = arena.record(sort_keys[at]).map_err(|fault| Error::damaged("memory", fault))?;
                writer.push(sort_keys[at].fingerprint(), &stored);
                if writer.is_full() {
                    destination.append(partition, writer)?;
                }
            }
        }
        if writer.is_empty() { Ok(()) } else { destination.append(partition, writer) }
    }
}

/// Sorts the records that share the first one's fingerprint by key, and returns how many they are.
#[inline(always)]
fn sort_collisions(arena: &Arena, sort_keys: &mut [SortKey]) -> usize {
    let first = sort_keys[0];
    let length =
        sort_keys.iter().take_while(|sort_key| sort_key.fingerprint() == first.fingerprint()).count();
    if sort_keys[1..length].iter().any(|&sort_key| arena.key(sort_key) != arena.key(first)) {
        sort_keys[..length].sort_by_key(|&sort_key| arena.key(sort_key));
    }
    length
}
