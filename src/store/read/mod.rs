//! Reading records: by key through `lookup`, `gather` and `window`, or whole through `merge`.

pub mod block_reader;
pub mod cursor;
mod data_file;
pub mod gather;
pub mod index_reader;
pub mod lookup;
pub mod merge;
pub mod pages;
pub mod scanner;
pub mod survey;
pub mod watch;
pub mod window;
