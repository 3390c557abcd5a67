//! Reading records: one key through `point`, many through `lookup`, or all through `merge`.
//!
//! Either kind of lookup finds a key's `hits` in the indexes, and hands out its `values`.

pub mod block_reader;
pub mod cursor;
pub mod gather;
mod hits;
pub mod index_reader;
pub mod keys;
pub mod lookup;
mod mapping;
pub mod merge;
pub mod open_segment;
pub mod pages;
pub mod pick;
pub mod point;
mod records_of_key;
pub mod run;
pub mod scanner;
pub mod survey;
pub mod values;
pub mod watch;
pub mod window;

pub use records_of_key::Location;
