//! Writing records out. Nothing here knows of a store.

use crate::error::Result;
use crate::record::Record;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum OutputFormat {
    Values,
    Tsv,
    Jsonl,
    Batch,
    Cdb,
    Tar,
    Files,
}

/// How `get` and `dump` print.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct OutputOptions {
    #[arg(long, value_name = "FORMAT")]
    pub to: Option<OutputFormat>,
}

impl OutputOptions {
    /// Refuses options that contradict each other, and binary formats for a terminal. It is cheap:
    /// `dump` opens one for each bucket and joins their bytes, with `finish` called only on the last.
    pub fn open(&self, _default: OutputFormat, _to_terminal: bool) -> Result<Box<dyn Output>> {
        todo!()
    }
}

/// What some formats must know of a key's values before the first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outline {
    /// How many follow; 0 for an absent key.
    pub values: u64,
    /// Whether each has a label, and no two the same.
    pub labels_differ: bool,
}

/// One `--to` format. It adds bytes to `out`, which the caller drains between calls.
pub trait Output: Send {
    /// Whether `begin_key` is to be called.
    fn needs_outline(&self) -> bool {
        false
    }

    fn begin_key(&mut self, _key: &[u8], _outline: Outline, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    /// Takes a record, or its next chunk.
    fn record(&mut self, record: &Record<'_>, out: &mut Vec<u8>) -> Result<()>;

    /// Writes what ends the format.
    fn finish(&mut self, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    /// Whether several blobs went out end to end, with nothing to tell where one stops.
    fn ran_blobs_together(&self) -> bool {
        false
    }
}
