//! Reading and changing a store.
//!
//! A [`Snapshot`] is one generation, and a [`Transaction`] makes the next.

mod census;
mod files;
mod head;
mod held;
mod index;
pub mod ledger;
mod lookup;
mod mapping;
mod memory;
mod open_segment;
mod prefetch;
mod run_writer;
mod scan;
mod sealed;
mod snapshot;
mod transaction;
mod write;

pub use census::Census;
pub use files::{Files, damage};
pub use head::read_commit;
pub use index::Index;
pub use lookup::{
    ByteRange, InputSet, KeyValues, Keys, Location, Pick, Prefetch, Which, Window, is_few, lookup_batch,
    lookup_each, lookup_one,
};
pub use scan::{BlockObserver, Depth, Merge, MergeLimits, Meter, Run, Slice, find_sound_blocks, merge};
pub use sealed::SealedFile;
pub use snapshot::Snapshot;
pub use transaction::{Lingering, Purpose, Transaction};
pub use write::destination::{Destination, Saved};
pub use write::pipeline::{ArenaWriter, Mark, write_runs};
pub use write::reduce::reduce;
pub use write::rewrite::Rewriter;
pub use write::shuffle::{Shuffle, Shuffled, Shuffler};
