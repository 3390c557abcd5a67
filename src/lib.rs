//! Packs many files of keyed records into a few, and gets every value of any key back at once.
//!
//! A [`Store`] reads one generation, a [`Writer`] adds records that are in no file, and [`pack`] adds
//! files as the `blobpack` command does. [`Options`] has the threads, the memory and cancelling for all three.
//! Without the default feature `cli`, the crate leaves out the command and the crates that only it needs.
//!
//! ```
//! use blobpack::{Head, Store};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("events.store");
//! blobpack::write(&path, |writer| {
//!     writer.add(Head::text(b"user-1"), b"signed in")?;
//!     writer.add(Head::text(b"user-2"), b"signed up")?;
//!     writer.add(Head::text(b"user-1"), b"signed out")
//! })?;
//!
//! let mut events = Vec::new();
//! Store::open(&path)?.get(b"user-1", |record| {
//!     events.push(String::from_utf8_lossy(record.bytes).into_owned());
//!     Ok(())
//! })?;
//! assert_eq!(events, ["signed in", "signed out"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]
// Some operations are reached only through the command.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod api;
#[cfg(feature = "cli")]
mod cli;
mod context;
mod dense;
mod error;
mod format;
mod input;
mod ops;
mod output;
mod parallel;
mod record;
mod route;
mod storage;
mod store;
#[cfg(test)]
mod tests;
mod text;
mod time;

pub use api::{Generation, Items, KeyIter, Options, Records, Store, Value, Writer, pack, write};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::{Allocator, embed, main};
pub use context::Progress;
pub use error::{Error, Refusal, Result};
pub use format::codec::{Codec, Compression};
pub use format::commit::Totals;
pub use input::{Decode, Escape, FindOptions, Format, ReadOptions};
pub use ops::ingest::{Counts, Limit, OnChange, Rules};
pub use ops::pack::{LayoutOptions, PackOptions, Report};
pub use ops::select::Shard;
pub use record::{Chunk, Head, Kind, Record};
pub use store::{ByteRange, InputSet, Keys, Location, Pick, Which};

/// Has `cargo test` run the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;
