//! The options that say which files are inputs.

use std::ffi::OsString;
use std::path::PathBuf;

// clap would take a plain doc comment on a struct for the help of its command.
#[doc = concat!("Which files a pack takes.")]
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", command(next_help_heading = "Finding inputs"))]
pub struct FindOptions {
    /// Files, folders, s3:// or hdfs:// paths, or - for stdin
    #[cfg_attr(feature = "cli", arg(value_name = "INPUT", help_heading = None::<&str>))]
    pub inputs: Vec<OsString>,

    /// Take more inputs from this file, one a line; - for stdin
    #[cfg_attr(feature = "cli", arg(short = 'T', long, value_name = "FILE"))]
    pub files_from: Option<PathBuf>,

    /// Paths in the --files-from list end with NUL, as find -print0 writes them
    #[cfg_attr(feature = "cli", arg(short = '0', long, requires = "files_from"))]
    pub null: bool,

    /// In folders, take only files whose name, or path under the folder, matches. May repeat
    #[cfg_attr(feature = "cli", arg(long, value_name = "GLOB"))]
    pub include: Vec<String>,

    /// In folders, leave out files and folders whose name, or path under the folder, matches. May repeat
    #[cfg_attr(feature = "cli", arg(long, value_name = "GLOB"))]
    pub exclude: Vec<String>,

    /// In folders, also take names that start with . or _; and take Hadoop's ._COPYING_ and MapFile index files
    #[cfg_attr(feature = "cli", arg(long))]
    pub hidden: bool,

    /// Read the output of this shell command, and commit only if it succeeds
    #[cfg_attr(feature = "cli", arg(long, value_name = "COMMAND", allow_hyphen_values = true))]
    pub exec: Option<String>,

    /// A name for stdin or --exec in the ledger, so that a retried pipeline does not add its records twice
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub name: Option<String>,
}
