//! Reading a segment's index: whole through `reader`, or for some keys through `search`.

mod pages;
mod reader;
mod search;

pub use pages::{MappedIndex, Pages};
pub use reader::Index;
pub use search::{Hit, Matches, Search, summary_of};
