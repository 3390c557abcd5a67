//! Packs many files of keyed records into a few, and gets every value of any key back at once.
//!
//! Most work is done with the `blobpack` command. This library is for programs that read a store,
//! or add records that are in no file.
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

mod api;
mod cli;
mod context;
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

pub use api::{Store, Writer, write};
#[doc(hidden)]
pub use cli::main;
pub use error::{Error, Refusal, Result};
pub use record::{Chunk, Head, Kind, Record};
