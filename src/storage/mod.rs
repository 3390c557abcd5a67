//! The one interface through which a store, or a remote input, is read and written.
//!
//! Names are relative to the storage's root and use `/`. A missing file is `ErrorKind::NotFound`
//! and a read past the end is `ErrorKind::UnexpectedEof`. Callers take those two for damage, so a
//! back end must never use them for a failure of the network.

mod connect;
mod direct;
#[cfg(test)]
pub mod faulty;
mod linux;
mod local;
mod remote;
mod streamed;

use std::io::{self, Read, Write};
use std::ops::Range;
use std::time::SystemTime;

pub use connect::connect;
pub use direct::{ALIGNMENT, LEAST_DIRECT_WRITE};
pub use linux::is_in_memory;
pub use remote::{connect_remote, is_remote};

/// A file found by [`Storage::list`].
#[derive(Clone, Debug)]
pub struct Listed {
    pub name: String,
    pub size: u64,
    pub modified: SystemTime,
}

/// What [`Storage::publish`] does where the name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfPresent {
    /// Fail with `ErrorKind::AlreadyExists`. Of several racing callers exactly one succeeds.
    Fail,
    Replace,
}

/// A folder, an S3 prefix or an HDFS folder. Calls block, and may come from many threads at once.
pub trait Storage: Send + Sync {
    /// The root as users write it, with no credentials.
    fn location(&self) -> String;

    /// Every file at any depth under `folder` (`""` for the root), in any order; none if it is absent.
    fn list(&self, folder: &str) -> io::Result<Vec<Listed>>;

    /// One file's size and time. A folder is `NotFound`.
    fn stat(&self, name: &str) -> io::Result<Listed>;

    /// All of a small file.
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;

    /// A file for range reads. A remote back end makes no request until the first read.
    fn open(&self, name: &str) -> io::Result<Box<dyn ReadAt>>;

    /// A range read of bytes that nobody will ask for again, so that no cache need keep them.
    fn read_once(&self, name: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.open(name)?.read_at(offset, buffer)
    }

    /// A file from start to end, for inputs.
    fn stream(&self, name: &str) -> io::Result<Box<dyn Read + Send>>;

    /// Starts a file, and its folders, under a name that no other writer uses.
    fn create(&self, name: &str) -> io::Result<Box<dyn NewFile>>;

    /// Makes finished files, and the folder entries that lead to them, survive a power cut.
    fn sync(&self, names: &[String]) -> io::Result<()>;

    /// Makes a small file appear whole and durable, or not at all. A back end that has to write it
    /// aside first uses [`aside`] for the name.
    fn publish(&self, name: &str, bytes: &[u8], if_present: IfPresent) -> io::Result<()>;

    /// Whether [`IfPresent::Fail`] can be relied on. Not every S3 service sees to it, so there it is
    /// tried out on an empty file of this name.
    fn is_exclusive(&self, _name: &str) -> io::Result<bool> {
        Ok(true)
    }

    /// Deletes a file, if it is there.
    fn delete(&self, name: &str) -> io::Result<()>;

    /// Deletes a folder if it is empty, where folders exist by themselves.
    fn prune(&self, _folder: &str) {}

    /// Destroys what a versioned bucket keeps of those deleted and replaced files that `is_ours` accepts.
    fn delete_old_versions(&self, _is_ours: &(dyn Fn(&str) -> bool + Sync)) -> io::Result<()> {
        Ok(())
    }

    /// What only a file system can do.
    fn file_system(&self) -> Option<&dyn FileSystem> {
        None
    }
}

/// An open file.
pub trait ReadAt: Send + Sync {
    /// Fills all of `buffer` from `offset`.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// The same if the system has all those bytes at hand. False if they would take waiting.
    fn read_cached(&self, _offset: u64, _buffer: &mut [u8]) -> bool {
        false
    }

    /// Lets the system start on bytes that will soon be read, so that reads overlap with no thread for each.
    fn will_read(&self, _range: Range<u64>) {}

    /// The file itself, if it is one that can be mapped.
    fn as_file(&self) -> Option<&std::fs::File> {
        None
    }
}

/// A file being written from start to end. Dropped unfinished, it may or may not stay.
pub trait NewFile: Write + Send {
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// A lock, held until it is dropped or its process dies.
pub type Lock = Box<dyn Send + Sync>;

/// Appending and locking, which object stores lack.
pub trait FileSystem {
    /// The names directly under the root; `None` if there is no such folder.
    fn top_names(&self) -> io::Result<Option<Vec<String>>>;

    /// Whether a file has a hard link elsewhere, as in a copy of the store made by `cp -l`.
    fn is_shared(&self, name: &str) -> io::Result<bool>;

    /// Writes into a file, which is made if need be.
    fn write_at(&self, name: &str, offset: u64, bytes: &[u8]) -> io::Result<()>;

    fn truncate(&self, name: &str, length: u64) -> io::Result<()>;

    /// Takes the exclusive lock on a file, which is made if need be. `None` if another has it.
    fn lock(&self, name: &str, wait: bool) -> io::Result<Option<Lock>>;

    /// Takes a shared lock on a file, with no need for write permission.
    fn pin(&self, name: &str) -> io::Result<Lock>;

    /// Deletes a file unless it is pinned, and says whether it is gone.
    fn delete_unpinned(&self, name: &str) -> io::Result<bool>;
}

/// A fresh name under which to write `name` before it is renamed. Clean-up knows the ending.
pub fn aside(name: &str) -> String {
    format!("{name}.{:016x}.tmp", crate::format::names::random())
}
