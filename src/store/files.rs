//! Storage calls with errors that name the file, and that tell damage from a failure to read.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::held::Held;
use crate::context::{Context, most_threads};
use crate::error::{Error, Result};
use crate::format::commit::FileRef;
use crate::format::names::{self, CHECKPOINT, MANIFEST, Role, Txn};
use crate::format::{BAD_CHECKSUM, document};
use crate::parallel::{self, Threads};
use crate::storage::{self, FileSystem, IfPresent, Listed, NewFile, Storage};
use crate::text::printable;

/// The files of one store.
#[derive(Clone)]
pub struct Files {
    pub storage: Arc<dyn Storage>,
    /// Only those of a writer that makes bundles have this.
    pub(super) held: Option<Arc<Held>>,
}

impl Files {
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self { storage, held: None }
    }

    pub fn connect(location: &OsStr) -> Result<Self> {
        storage::connect(location).map(Self::new)
    }

    /// For messages.
    pub fn location(&self) -> String {
        printable(self.storage.location())
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.storage.location().trim_end_matches('/'))
    }

    pub fn file_system(&self) -> Option<&dyn FileSystem> {
        self.storage.file_system()
    }

    pub fn is_remote(&self) -> bool {
        self.file_system().is_none()
    }

    /// Threads for work that needs little memory and may wait for these files.
    pub fn overlap(&self, context: &Context) -> Threads {
        context.overlap(self.is_remote())
    }

    /// The same for work that is shared out beforehand, and so cannot take on more threads.
    pub fn request_threads(&self, context: &Context) -> usize {
        self.overlap(context).at_first
    }

    /// Threads for a few small requests that do not depend on each other.
    pub fn together(&self) -> usize {
        if self.is_remote() { most_threads() } else { 1 }
    }

    pub fn failed(&self, action: &'static str, name: &str) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::io(action, self.path(name), cause)
    }

    /// For a file that should be there.
    pub fn read_failed(&self, name: &str) -> impl FnOnce(io::Error) -> Error {
        move |cause| match cause.kind() {
            ErrorKind::NotFound => Error::damaged(name, "the file is missing"),
            ErrorKind::UnexpectedEof => Error::damaged(name, "the file is cut short"),
            _ => self.failed("read", name)(cause),
        }
    }

    pub fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        self.storage.list(folder).map_err(self.failed("list", folder))
    }

    pub fn stat(&self, name: &str) -> Result<Listed> {
        self.storage.stat(name).map_err(self.read_failed(name))
    }

    pub fn size(&self, name: &str) -> Result<u64> {
        Ok(self.stat(name)?.size)
    }

    pub fn read_if_present(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match self.storage.read(name) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(Some).map_err(self.failed("read", name)),
        }
    }

    pub fn document_if_present<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let decode = |bytes: Vec<u8>| document::decode(&bytes).map_err(|fault| Error::damaged(name, fault));
        self.read_if_present(name)?.map(decode).transpose()
    }

    pub fn document<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.document_if_present(name)?.ok_or_else(|| self.read_failed(name)(ErrorKind::NotFound.into()))
    }

    /// One copy of a list or a ledger file.
    pub fn read_copy(&self, name: &str, file: FileRef) -> Result<Vec<u8>> {
        let bytes = self.storage.read(name).map_err(self.read_failed(name))?;
        let sound = bytes.len() as u64 == file.size && crc32fast::hash(&bytes) == file.crc32;
        if sound { Ok(bytes) } else { Err(Error::damaged(name, BAD_CHECKSUM)) }
    }

    /// A list or a ledger file, from its spare if need be.
    pub fn read_either(&self, name: &str, file: FileRef) -> Result<Vec<u8>> {
        match damage(self.read_copy(name, file))? {
            Ok(bytes) => Ok(bytes),
            Err(first) => damage(self.read_copy(&names::spare(name), file))?.or(Err(first)),
        }
    }

    /// Writes a list or a ledger file and its spare, since neither can be rebuilt from the data.
    pub fn write_twice(&self, name: String, txn: Txn, bytes: &[u8]) -> Result<(FileRef, [String; 2])> {
        let both = [names::spare(&name), name];
        parallel::map(self.together(), &both, |name| self.write(name, bytes))?;
        Ok((FileRef { txn, size: bytes.len() as u64, crc32: crc32fast::hash(bytes) }, both))
    }

    pub fn create(&self, name: &str) -> Result<Writing> {
        let file = self.storage.create(name).map_err(self.failed("create", name))?;
        Ok(Writing { file, path: self.path(name), length: 0 })
    }

    /// A way to create the two files of a segment that has so many bytes of blocks.
    pub(super) fn for_segment(&self, length: usize) -> impl Fn(&str) -> Result<Writing> {
        let held = self.held.as_ref().filter(|held| held.admits(length));
        move |name| match held {
            Some(held) => Ok(Writing { file: held.create(name), path: self.path(name), length: 0 }),
            None => self.create(name),
        }
    }

    /// The bytes of a file that waits in memory for the commit.
    pub(super) fn held(&self, name: &str) -> Option<Arc<Vec<u8>>> {
        self.held.as_ref()?.get(name)
    }

    /// Not durable until it is synced.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.create(name)?;
        file.write(bytes)?;
        file.finish()
    }

    pub fn local(&self) -> Result<&dyn FileSystem> {
        self.file_system().ok_or_else(|| self.failed("append to", "")(ErrorKind::Unsupported.into()))
    }

    pub fn write_at(&self, name: &str, offset: u64, bytes: &[u8]) -> Result<()> {
        self.local()?.write_at(name, offset, bytes).map_err(self.failed("write", name))
    }

    pub fn sync(&self, names: &[String]) -> Result<()> {
        self.storage.sync(names).map_err(self.failed("sync", ""))
    }

    pub fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.storage.publish(name, bytes, IfPresent::Replace).map_err(self.failed("write", name))
    }

    /// Creates a document unless there is one, and returns the one that is there afterwards.
    pub fn first_document<T: Serialize + DeserializeOwned>(&self, name: &str, own: &T) -> Result<T> {
        match self.storage.publish(name, &document::encode(own), IfPresent::Fail) {
            Err(cause) if cause.kind() != ErrorKind::AlreadyExists => Err(self.failed("write", name)(cause)),
            _ => self.document(name),
        }
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        self.storage.delete(name).map_err(self.failed("delete", name))
    }

    /// Destroys what a versioned bucket keeps of the store's deleted and replaced files.
    pub fn delete_old_versions(&self) -> Result<()> {
        let is_ours = |name: &str| Role::of(name).is_some() || [MANIFEST, CHECKPOINT].contains(&name);
        self.storage.delete_old_versions(&is_ours).map_err(self.failed("delete the old versions of", ""))
    }
}

/// Sets damage apart, for a caller that can work round it, from failures that it must pass on.
pub fn damage<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if !matches!(error, Error::Damaged { .. }) => Err(error),
        other => Ok(other),
    }
}

/// A new file, written from start to end.
pub struct Writing {
    file: Box<dyn NewFile>,
    path: String,
    pub length: u64,
}

impl Writing {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.length += bytes.len() as u64;
        self.file.write_all(bytes).map_err(|cause| Error::io("write", &self.path, cause))
    }

    pub fn finish(self) -> Result<()> {
        self.file.finish().map_err(|cause| Error::io("write", &self.path, cause))
    }
}
