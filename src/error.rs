//! What can go wrong, each with its cause and its remedy.

use std::io;

use crate::text::printable;

/// The result of anything that touches a store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Except after [`Error::Unsure`], the store is as it was before.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request cannot be met as it stands; the text says what to change.
    #[error("{0}")]
    Refused(String),

    /// There is no store at this location.
    #[error("no store at {0}; name one with --store or BLOBPACK_STORE, or make one with `blobpack pack`")]
    NoStore(String),

    /// A store's files are there, but nothing says which of them count.
    #[error(
        "{0} has neither a commit nor manifest.json; recover its records with `blobpack repair --into NEW`"
    )]
    NoCommit(String),

    /// Another writer holds the store.
    #[error("another writer is at work on {0}; try again when it is done, or add --wait")]
    Busy(String),

    /// Another writer committed first.
    #[error("another writer committed to {0} first, so nothing was changed; run the command again")]
    Overtaken(String),

    /// The storage failed at the very commit, which may or may not have been made.
    #[error("cannot tell whether the commit was made ({0}); run the command again, which adds nothing twice")]
    Unsure(String),

    /// The store needs a later release.
    #[error("{store} uses {needs}, which this blobpack does not know; upgrade blobpack")]
    TooNew {
        /// The store's location.
        store: String,
        /// The format version or feature.
        needs: String,
    },

    /// A file of the store is missing or fails its checks.
    #[error("{}", describe_damage(file, detail))]
    Damaged {
        /// The file's name within the store.
        file: String,
        /// What is wrong, and where.
        detail: String,
    },

    /// The operating system or a remote service failed.
    #[error("cannot {action} {path}: {cause}{}", remedy(cause))]
    Io {
        /// What was tried, as a verb.
        action: &'static str,
        /// The file it was tried on.
        path: String,
        /// What the system said.
        cause: io::Error,
    },

    /// An input of a cluster task could not be read.
    #[error("cannot read {0}; run the task again, and from its third attempt on the input is skipped")]
    Unreadable(String),

    /// Results could not be written out.
    #[error("cannot write the output: {0}{remedy}", remedy = remedy(.0))]
    Output(io::Error),
}

impl Error {
    pub(crate) fn io(action: &'static str, path: impl AsRef<[u8]>, cause: io::Error) -> Self {
        Self::Io { action, path: printable(path), cause }
    }

    pub(crate) fn damaged(file: &str, detail: impl ToString) -> Self {
        Self::Damaged { file: printable(file), detail: detail.to_string() }
    }
}

/// `verify` and `repair` know only what is committed, which an open job's files are not.
fn describe_damage(file: &str, detail: &str) -> String {
    match file.splitn(3, '/').collect::<Vec<_>>()[..] {
        ["jobs", job, name] if !name.starts_with("result.") => format!(
            "a file of the job is damaged: {file}: {detail}; give the job up with `blobpack job abort {job}`, and plan it again"
        ),
        ["work", ..] => format!("a scratch file is damaged: {file}: {detail}; run the command again"),
        _ => format!(
            "the store is damaged: {file}: {detail}; see all damage with `blobpack verify`, and mend it with `blobpack repair`"
        ),
    }
}

fn remedy(cause: &io::Error) -> &'static str {
    use io::ErrorKind::*;
    match cause.kind() {
        StorageFull | QuotaExceeded => "; free some space and run the command again",
        FileTooLarge => "; raise the file size limit (ulimit -f) and run the command again",
        PermissionDenied | ReadOnlyFilesystem => "; check its permissions",
        NotFound => "; check the path",
        _ => "",
    }
}
