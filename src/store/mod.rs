//! Reading and changing a store.
//!
//! A [`Snapshot`] is one generation. It is read by key through `lookup`, or whole through `merge`.
//! A [`Transaction`] makes the next one. Unsorted records get there through `load`, and sorted ones
//! through `rewrite`.

mod append;
mod block_reader;
mod census;
mod destination;
mod feed;
mod files;
mod gather;
mod head;
mod index_reader;
mod index_writer;
pub mod ledger;
mod load;
mod lookup;
mod merge;
mod opening;
mod pages;
mod rewrite;
mod run_writer;
mod scanner;
mod shuffle;
mod snapshot;
mod spill;
mod survey;
mod sweep;
mod transaction;
mod window;

pub use census::Census;
pub use destination::{Destination, Saved};
pub use feed::{Feed, Mark};
pub use files::{Files, SealedFile, damage};
pub use head::read_commit;
pub use index_reader::Index;
pub use load::load;
pub use lookup::{Keys, lookup};
pub use merge::{Meter, Run, Watch, merge};
pub use rewrite::Rewriter;
pub use shuffle::{Shuffle, Shuffler};
pub use snapshot::Snapshot;
pub use survey::survey;
pub use transaction::{Purpose, Transaction};
pub use window::{Origin, ValueReader};
