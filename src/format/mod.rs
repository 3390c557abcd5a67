//! The bytes of a store, as `docs/format.md` gives them. No I/O.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing))]

pub mod block;
pub mod codec;
mod columns;
pub mod commit;
pub mod compress;
pub mod dead;
pub mod document;
pub mod hash;
pub mod index;
pub mod names;
pub mod records;
pub mod seal;
mod segment;
pub mod span;
#[cfg(test)]
mod tests;
pub mod varint;

/// That of new commits. A commit may lead to files that an earlier version wrote.
pub const FORMAT_VERSION: u32 = 2;

/// Bytes that are not what the format calls for. The caller knows the file and the offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

pub const BAD_CHECKSUM: Malformed = Malformed("the checksum does not match");
pub const OUT_OF_RANGE: Malformed = Malformed("a number in it is out of range");
