//! Reading and changing a store.
//!
//! A [`Snapshot`] is one generation, and a [`Transaction`] makes the next.

mod census;
mod files;
mod head;
pub mod ledger;
mod memory;
mod read;
mod sealed;
mod snapshot;
mod transaction;
mod write;

pub use census::Census;
pub use files::{Files, damage};
pub use head::read_commit;
pub use read::Location;
pub use read::gather::Gathering;
pub use read::index_reader::Index;
pub use read::keys::Keys;
pub use read::lookup::{lookup, lookup_for};
pub use read::merge::{Means, Merge, merge};
pub use read::pick::{ByteRange, InputSet, Pick, Which};
pub use read::point::{is_few, lookup_each, lookup_one};
pub use read::run::Run;
pub use read::survey::survey;
pub use read::values::Values;
pub use read::watch::{Meter, Watch};
pub use read::window::Window;
pub use sealed::SealedFile;
pub use snapshot::{Depth, Slice, Snapshot};
pub use transaction::{Purpose, Transaction};
pub use write::destination::{Destination, Saved};
pub use write::feed::{Feed, Mark};
pub use write::load::load;
pub use write::reduce::reduce;
pub use write::rewrite::Rewriter;
pub use write::shuffle::{Shuffle, Shuffled, Shuffler};
