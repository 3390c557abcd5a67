//! What a pack is asked to do.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Refusal, Result};
use crate::format::codec::Compression;
use crate::format::commit::{BLOCK_SIZES, Commit};
use crate::input::{FindOptions, ReadOptions};
use crate::ops::identity::Policy;
use crate::route::{Hash, Layout};
use crate::store::Transaction;
use crate::store::ledger::Ledger;
use crate::text::parse_size;

// The structs here use `#[doc]`, since clap would take a plain doc comment for the help of the command.
#[doc = concat!("What to pack, and how. The fields within are named as the options of `blobpack pack` are.")]
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct PackOptions {
    /// Which files to take.
    #[cfg_attr(feature = "cli", command(flatten))]
    pub find: FindOptions,
    /// How to cut them into records.
    #[cfg_attr(feature = "cli", command(flatten))]
    pub read: ReadOptions,
    /// What becomes of bad and changed ones.
    #[cfg_attr(feature = "cli", command(flatten, next_help_heading = "Bad and changed inputs"))]
    pub rules: Rules,
    /// How to store the records.
    #[cfg_attr(feature = "cli", command(flatten, next_help_heading = "Layout"))]
    pub layout: LayoutOptions,
}

#[doc = concat!("What becomes of bad and changed inputs.")]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct Rules {
    /// Up to N (or P%) bad inputs, report them but exit with 0; past that, commit nothing
    #[cfg_attr(feature = "cli", arg(long, value_name = "N|P%"))]
    pub max_bad_inputs: Option<Limit>,

    /// Up to N (or P%) bad records, report them but exit with 0; past that, commit nothing
    #[cfg_attr(feature = "cli", arg(long, value_name = "N|P%"))]
    pub max_bad_records: Option<Limit>,

    /// Keep the whole records before the damage in a corrupt input, marked as unverified
    #[cfg_attr(feature = "cli", arg(long))]
    pub salvage: bool,

    /// What to do with a packed path that now has other content [default: skip]
    #[cfg_attr(feature = "cli", arg(long, value_name = "ACTION"))]
    pub on_change: Option<OnChange>,

    /// Pack an input even if its content is in the store under another name
    #[cfg_attr(feature = "cli", arg(long))]
    pub allow_duplicates: bool,
}

impl Rules {
    pub(crate) fn policy(&self) -> Policy {
        Policy {
            appends: self.on_change == Some(OnChange::Append),
            replaces: self.on_change == Some(OnChange::Replace),
            allows_duplicates: self.allow_duplicates,
            salvages: self.salvage,
        }
    }
}

/// What becomes of a packed path that now has other content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum OnChange {
    /// Leave it out, and say so
    Skip,
    /// It is a correction: drop the old records, unless the new file is bad
    Replace,
    /// It is new data under an old name, as with rotated logs: keep both
    Append,
}

/// How many inputs or records may be bad.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Limit {
    /// At most this number.
    Count(u64),
    /// At most this percentage.
    Percent(f64),
}

impl Limit {
    /// Whether `bad` is too many out of `all`.
    pub(crate) fn is_exceeded(self, bad: u64, all: u64) -> bool {
        match self {
            Self::Count(most) => bad > most,
            Self::Percent(percent) => bad as f64 * 100.0 > percent * all as f64,
        }
    }
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let limit = match text.strip_suffix('%') {
            Some(percent) => {
                percent.parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).map(Self::Percent)
            }
            None => text.parse().ok().map(Self::Count),
        };
        limit.ok_or("a limit is a count such as 10, or a share such as 0.5%")
    }
}

#[doc = concat!("A store's buckets and blocks. What is left out stays as the store has it.")]
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct LayoutOptions {
    /// Data files in all [default for a new store: 64, or one for each GiB of input up to 1024]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub buckets: Option<u32>,

    /// Folders for the data files [default: one for 8 buckets]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub reducers: Option<u32>,

    /// zstd, zstd:LEVEL, lz4 or none; the store remembers it [default: zstd:1]
    #[cfg_attr(feature = "cli", arg(long, value_name = "CODEC"))]
    pub compress: Option<Compression>,

    /// Records are compressed, checked and read in blocks of this size; the store remembers it. Small ones
    /// make lookups faster and the store larger [default: 32K with zstd, else 2K]
    #[cfg_attr(feature = "cli", arg(long, value_name = "SIZE", value_parser = parse_block_size))]
    pub block_size: Option<u32>,
}

impl LayoutOptions {
    /// The layout of a store that has one already, or else of a new one for so much input.
    pub(crate) fn layout(&self, existing: Option<Layout>, hash: Hash, input_bytes: u64) -> Result<Layout> {
        let Some(layout) = existing else {
            return Layout::choose(hash, self.buckets, self.reducers, Layout::usual_buckets(input_bytes));
        };
        for (part, asked, has) in
            [("buckets", self.buckets, layout.buckets), ("reducers", self.reducers, layout.reducers)]
        {
            if let Some(asked) = asked.filter(|&asked| asked != has) {
                return Err(Refusal::OtherLayout { part, has, asked }.into());
            }
        }
        Ok(layout)
    }

    pub(crate) fn apply(&self, transaction: &mut Transaction, input_bytes: u64) -> Result<()> {
        let existing = existing_layout(&transaction.base.commit, &transaction.ledger);
        transaction.set_layout(self.layout(existing, transaction.context.hash, input_bytes)?);
        transaction.set_blocks(self.compress, self.block_size);
        Ok(())
    }
}

fn parse_block_size(text: &str) -> Result<u32, String> {
    let size = u32::try_from(parse_size(text)?).ok().filter(|size| BLOCK_SIZES.contains(size));
    size.ok_or_else(|| "a block has 512 bytes to 256K".into())
}

/// The store's layout, or `None` if it is still open to choice: the store is new, or has had only aborted jobs.
pub fn existing_layout(commit: &Commit, ledger: &Ledger) -> Option<Layout> {
    let is_used = !ledger.is_empty() || !commit.lists.is_empty() || commit.open_jobs().next().is_some();
    is_used.then_some(commit.shape.layout)
}
