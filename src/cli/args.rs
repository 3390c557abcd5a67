//! The commands and the options that they share. Help, man pages and completions all come from here.

use std::ffi::OsString;
use std::num::NonZeroUsize;

use clap::{Args, Parser, Subcommand};

use super::{compact, dump, get, inputs, job, ls, merge, pack, repair, rm, stat, verify};
use crate::Options;
use crate::text::{parse_positive, parse_size};

pub const STORE_VARIABLE: &str = "BLOBPACK_STORE";
pub const USUAL_STORE: &str = "blobpack.store";

/// Pack many files of keyed records into a few, and get every value of any key back at once
#[derive(Parser)]
#[command(
    name = "blobpack",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  blobpack pack logs/ --key user.id
  blobpack get u-1842 | jq .path
  blobpack verify

Exit status:
  0  all done, or nothing to do
  1  the answer is no: a key is absent, or verify found damage
  2  failed, or wrongly called; the store is as it was
  3  committed, but something was left out, and stderr says what"
)]
pub struct Arguments {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command", next_display_order = 900)]
pub struct Global {
    /// The store: a folder, s3://bucket/prefix or hdfs://host:port/path
    #[arg(short, long, global = true, env = STORE_VARIABLE, hide_env_values = true, default_value = USUAL_STORE)]
    pub store: OsString,

    #[command(flatten)]
    pub limits: Limits,

    /// Report as JSON on stdout: one object, or one a line for a listing
    #[arg(long, global = true)]
    pub json: bool,

    /// Print only warnings and errors on stderr
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

// The options that `blobpack.pack` and the other Python calls take too.
#[derive(Args)]
pub struct Limits {
    /// How many threads to use [default: one for each core]
    #[arg(short = 'j', long, global = true, value_name = "N", value_parser = parse_positive::<NonZeroUsize>)]
    threads: Option<NonZeroUsize>,

    /// How much memory to use, such as 512M [default: 128M a thread, at most half of the machine's]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_memory)]
    memory: Option<u64>,

    /// If another writer is at work, wait for it instead of failing
    #[arg(long, global = true)]
    wait: bool,
}

impl Limits {
    pub fn options(&self) -> Options {
        let mut options = Options::new().wait(self.wait);
        if let Some(threads) = self.threads {
            options = options.threads(threads.into());
        }
        if let Some(memory) = self.memory {
            options = options.memory(memory);
        }
        options
    }
}

// Building the options of all commands would be much of the time of a single `get`. Since they
// are built late, a doc comment on a struct of options would take the place of its command's help.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Add the records of files, folders or stdin to the store
    ///
    /// All inputs go in with one commit. A corrupt input is left out whole and reported. Running it
    /// again adds only what is new, and an interrupted run carries on where it was.
    #[command(after_help = "\
Examples:
  blobpack pack logs/ --key user.id
  blobpack pack parts/ --decode base64 --max-bad-inputs 1%
  blobpack pack /var/log/nginx --include 'access.log*' --key-regex '^(\\S+)' --on-change append
  psql -Atc 'select ...' | blobpack pack -d '|' --name export-2027-01-02")]
    Pack(Box<pack::PackArguments>),

    /// Print every value of each key
    ///
    /// Keys come in the order asked, and each key's values in input order. An absent key is named on
    /// stderr and makes the status 1; the others are still printed.
    #[command(after_help = "\
Examples:
  blobpack get u-1842 | jq .path
  blobpack get photo-17 --label jpg --last > photo.jpg
  cut -f1 wanted.tsv | blobpack get --keys-from - --to tsv")]
    Get(get::GetArguments),

    /// Print every record, with each key's values together
    #[command(after_help = "\
Examples:
  blobpack dump | gzip > all.tsv.gz
  blobpack dump --shard 0/8 --to tar > shard-0.tar
  blobpack dump --to cdb | cdb -c all.cdb")]
    Dump(dump::DumpArguments),

    /// List each key once
    #[command(after_help = "\
Examples:
  blobpack ls --prefix u-18
  blobpack ls -l | sort -t $'\\t' -k2,2nr | head
  blobpack ls --values --json")]
    Ls(ls::LsArguments),

    /// Show the store's totals and layout, or where one key's values lie
    #[command(after_help = "\
Examples:
  blobpack stat --json | jq .records
  blobpack stat u-1842")]
    Stat(stat::StatArguments),

    /// List what became of each input
    #[command(after_help = "\
Examples:
  blobpack inputs --status skipped
  blobpack inputs --bad-records
  blobpack inputs --status damaged --paths | blobpack pack --files-from -")]
    Inputs(inputs::InputsArguments),

    /// Check every byte of the store, and list any damage
    #[command(after_help = "\
Examples:
  blobpack verify
  blobpack verify --shard 3/8 --json")]
    Verify(verify::VerifyArguments),

    /// Bring each key's values together, drop dead bytes, or change the layout
    ///
    /// It goes a few buckets at a time, and so needs little free space. A change of layout needs room for two
    /// more copies of the store.
    #[command(after_help = "\
Examples:
  blobpack compact
  blobpack compact --buckets 1024 --compress zstd:9")]
    Compact(compact::CompactArguments),

    /// Take out keys or inputs, and erase their bytes
    #[command(after_help = "\
Examples:
  blobpack rm u-1842 --forever
  blobpack rm --keys-from erasure-requests.txt --ignore-missing
  blobpack rm --input 'logs/2026-*' --dry-run
  blobpack rm --before 14d")]
    Rm(rm::RmArguments),

    /// Append other stores, passing over the inputs that are here already
    ///
    /// Into a new store this makes a consistent backup, even of a store that is being written, and
    /// running it again adds what is new. With --mirror it also passes on what `rm` has taken out since.
    #[command(after_help = "\
Examples:
  blobpack -s all.store merge january.store february.store
  blobpack -s /backup/logs.store merge logs.store")]
    Merge(merge::MergeArguments),

    /// Rebuild damaged files from what is sound
    ///
    /// Inputs that have lost records are marked as damaged, and packing them again makes the store
    /// whole. Damaged files are kept in the store's folder `damaged`.
    #[command(after_help = "\
Examples:
  blobpack repair
  blobpack -s ruined.store repair --into recovered.store")]
    Repair(repair::RepairArguments),

    /// Pack in steps that a cluster can run, retry, and run twice at once
    #[command(
        subcommand,
        after_help = "\
Example:
  blobpack job plan logs/ --key user.id --tasks 16 --json > plan.json
  job=$(jq -r .job plan.json)
  seq 0 $(jq '.maps - 1' plan.json) | xargs -P 4 -n 1 blobpack job map $job
  seq 0 $(jq '.reduces - 1' plan.json) | xargs -P 4 -n 1 blobpack job reduce $job
  blobpack job commit $job"
    )]
    Job(job::Step),

    /// Print a script that completes commands and options in a shell
    #[command(after_help = "\
Example:
  blobpack completions bash > ~/.local/share/bash-completion/completions/blobpack")]
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub fn writes(&self) -> bool {
        matches!(
            self,
            Self::Pack(_) | Self::Compact(_) | Self::Rm(_) | Self::Merge(_) | Self::Repair(_) | Self::Job(_)
        )
    }

    /// Whether stdout is in use while the work goes on.
    pub fn prints_data(&self) -> bool {
        matches!(self, Self::Get(_) | Self::Dump(_) | Self::Ls(_))
    }
}

/// Refuses a small bare number. `--memory 512` is not meant as bytes, and would only make the work slow.
fn parse_memory(text: &str) -> Result<u64, String> {
    match text.parse::<u16>() {
        Ok(number) => Err(format!("that is only {number} bytes; add a unit, as in {number}M")),
        Err(_) => parse_size(text),
    }
}
