//! What can go wrong. An error says what happened; the command line adds what to do (`cli/advice.rs`).

mod refusal;

use std::io;

pub use refusal::Refusal;

use crate::text::printable;

/// The result of anything that touches a store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Except after [`Error::Unsure`], the store is as it was before.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request cannot be met as it stands, so it is of no use to try it again.
    #[error(transparent)]
    Refused(#[from] Refusal),

    /// There is no store at this location.
    #[error("no store at {0}")]
    NoStore(String),

    /// A store's files are there, but nothing says which of them count.
    #[error("{0} has neither a commit nor manifest.json")]
    NoCommit(String),

    /// The store at this location was moved or deleted after it was opened.
    #[error("the store at {0} was moved or deleted while it was being read")]
    Moved(String),

    /// A later commit has superseded the generation, and its files have been cleared away.
    #[error("commit {generation} of {store} has been superseded, and its files are gone")]
    Expired {
        /// The store's location.
        store: String,
        /// The number of the commit that was being read.
        generation: u32,
    },

    /// Another writer holds the store.
    #[error("another writer is at work on {0}")]
    Busy(String),

    /// Another writer committed first.
    #[error("another writer committed to {0} first, so nothing was changed")]
    Overtaken(String),

    /// The storage failed at the very commit, which may or may not have been made.
    #[error("cannot tell whether the commit was made ({0})")]
    Unsure(String),

    /// The store needs a later release.
    #[error("{store} uses {needs}, which this blobpack does not know")]
    TooNew {
        /// The store's location.
        store: String,
        /// The format version or feature.
        needs: String,
    },

    /// A file of the store is missing or fails its checks.
    #[error("{} is damaged: {file}: {detail}", Owner::of(file))]
    Damaged {
        /// The file's name within the store.
        file: String,
        /// What is wrong, and where.
        detail: String,
    },

    /// The operating system or a remote service failed.
    #[error("cannot {action} {path}: {cause}")]
    Io {
        /// What was tried, as a verb.
        action: &'static str,
        /// The file it was tried on.
        path: String,
        /// What the system said.
        cause: io::Error,
    },

    /// An input of a cluster task could not be read.
    #[error("cannot read {0}")]
    Unreadable(String),

    /// Results could not be written out.
    #[error("cannot write the output: {0}")]
    Output(io::Error),

    /// The caller asked for the work to stop.
    #[error("cancelled")]
    Cancelled,

    /// The work could not go on after an earlier failure, which the text gives.
    #[error("{0}")]
    Aborted(String),
}

impl Error {
    pub(crate) fn io(action: &'static str, path: impl AsRef<[u8]>, cause: io::Error) -> Self {
        Self::Io { action, path: printable(path), cause }
    }

    pub(crate) fn damaged(file: &str, detail: impl ToString) -> Self {
        Self::Damaged { file: printable(file), detail: detail.to_string() }
    }
}

/// What a damaged file belongs to. `verify` and `repair` know only what is committed.
pub(crate) enum Owner<'a> {
    Store,
    OpenJob(&'a str),
    Scratch,
}

impl<'a> Owner<'a> {
    pub fn of(file: &'a str) -> Self {
        match file.splitn(3, '/').collect::<Vec<_>>()[..] {
            ["jobs", job, name] if !name.starts_with("result.") => Self::OpenJob(job),
            ["work", ..] => Self::Scratch,
            _ => Self::Store,
        }
    }
}

impl std::fmt::Display for Owner<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::Store => "the store",
            Self::OpenJob(_) => "a file of the job",
            Self::Scratch => "a scratch file",
        })
    }
}
