//! Finding, decompressing and parsing inputs. Nothing here knows of a store.
//!
//! ```text
//! find ─▶ Input ─▶ RawInput ─▶ codec (0 to 3 layers) ─▶ Stream ─▶ format ─▶ Emitter ─▶ Sink
//!                                                         └─▶ Digest
//! ```

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing))]

mod ahead;
mod codec;
mod detect;
mod digest;
mod emitter;
mod fault;
mod find;
mod format;
mod json_fields;
mod magic;
mod options;
mod parse;
mod raw;
mod reader;
mod remote;
mod rules;
mod sink;
mod source;
mod stream;
#[cfg(test)]
mod tests;

pub use ahead::InputReadAhead;
pub use codec::InputCodec;
pub use digest::{Digest, FIRST_MARK, Prefixes};
pub use fault::{Fault, Reason};
pub use find::{FindOptions, Inputs, find, glob};
pub use options::{Decode, Escape, Format, ReadOptions};
pub use reader::{HEAD, Reader};
pub use sink::{BadRecord, LineSpan, Reading, Sink};
pub use source::{Input, Source, Stamp, spell, unspell};
