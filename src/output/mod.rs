//! Writing records out. Nothing here reads a store.

mod batch;
mod cdb;
mod encode;
mod files;
mod jsonl;
mod keys;
mod names;
mod options;
mod parquet;
mod tar;
mod terminal;
#[cfg(test)]
mod tests;
mod tsv;
mod values;

pub use self::keys::{Count, Field, KeyList, KeyStyle};
pub use self::names::{MAX_PATH, NUMBER_WIDTH};
pub use self::options::{OutputFormat, OutputOptions};
use crate::error::Result;
use crate::record::Record;

/// What some formats must know of a key's values before the first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outline {
    /// How many follow; 0 for an absent key.
    pub values: u64,
    /// For a format that gives each value a path: the number of the first value, if they are numbered.
    pub first_number: Option<u64>,
    /// For the same formats, if another key's file has the name of a folder that this key needs: the length
    /// of the key's start in which slashes still make folders.
    pub folders: Option<usize>,
}

/// One `--to` format. It adds bytes to `out`, which the caller drains between calls.
pub trait Output: Send {
    /// Whether `begin_key` is to be called.
    fn needs_outline(&self) -> bool {
        self.names_values()
    }

    /// Whether it makes a path for each value, and so needs `first_number` and `folders` in the outline.
    fn names_values(&self) -> bool {
        false
    }

    /// Whether it needs the bytes of values. If not, it gets only the outline, or records that may lack their
    /// bytes.
    fn needs_bytes(&self) -> bool {
        true
    }

    fn begin_key(&mut self, _key: &[u8], _outline: Outline, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    /// Takes a record, or its next chunk.
    fn record(&mut self, record: &Record<'_>, out: &mut Vec<u8>) -> Result<()>;

    /// Is called after the last record of a bucket or a slice, when the last key has no more records.
    fn end_bucket(&mut self, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    /// Writes what ends the format.
    fn finish(&mut self, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    /// How many blobs were written with no length or separator to tell where they end.
    fn bare_blobs(&self) -> u64 {
        0
    }
}

fn push_number(number: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Adds a record's bytes as they are, and a newline where its value ends.
fn push_line(record: &Record<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(record.bytes);
    if record.ends_value() {
        out.push(b'\n');
    }
}
