//! Writing records: unsorted ones through `pipeline` to a `destination`, and sorted ones through `rewrite`.

pub mod append;
pub mod arena;
pub mod destination;
pub mod index_writer;
mod partition;
pub mod pipeline;
pub mod reduce;
pub mod rewrite;
pub mod scratch;
pub mod shuffle;
pub mod spill;
