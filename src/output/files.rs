//! `--to files`: a file for each value.
//!
//! Each folder is opened from its parent without following links, so nothing lands outside the root.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, unlinkat};
use rustix::io::Errno;

use super::names::PathNamer;
use super::{Outline, Output};
use crate::error::{Error, Refusal, Result};
use crate::record::Record;

pub struct FileTree {
    root: PathBuf,
    namer: PathNamer,
    /// The folder of the latest file, which the next one often shares.
    folder: Option<OpenFolder>,
    /// The latest file's name in that folder.
    name: Vec<u8>,
    /// That file, until its value ends.
    unfinished: Option<File>,
}

impl FileTree {
    pub fn new(root: PathBuf) -> Self {
        Self { root, namer: PathNamer::default(), folder: None, name: Vec::new(), unfinished: None }
    }

    fn create(&mut self, record: &Record<'_>) -> Result<()> {
        self.remove_unfinished();
        let path = self.namer.next(record.head);
        let (parents, name) = path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1));
        let folder = match self.folder.take() {
            Some(folder) if folder.path == parents => folder,
            _ => OpenFolder::open(&self.root, parents)?,
        };
        // `EXCL` also refuses a link, even one that leads nowhere.
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = openat(&folder.handle, name, flags, Mode::from_raw_mode(0o666))
            .map_err(|cause| cannot_create(&self.root, path, cause))?;
        name.clone_into(&mut self.name);
        self.folder = Some(folder);
        self.unfinished = Some(file.into());
        Ok(())
    }

    /// Removes a partly written file, which could be mistaken for the whole value.
    fn remove_unfinished(&mut self) {
        if let (Some(_), Some(folder)) = (self.unfinished.take(), &self.folder) {
            let _ = unlinkat(&folder.handle, &self.name[..], AtFlags::empty());
        }
    }
}

impl Output for FileTree {
    fn names_values(&self) -> bool {
        true
    }

    fn begin_key(&mut self, _key: &[u8], outline: Outline, _out: &mut Vec<u8>) -> Result<()> {
        self.namer.begin_key(outline);
        Ok(())
    }

    fn record(&mut self, record: &Record<'_>, _out: &mut Vec<u8>) -> Result<()> {
        if record.starts_value() {
            self.create(record)?;
        }
        if let (Some(file), Some(folder)) = (&mut self.unfinished, &self.folder) {
            file.write_all(record.bytes).map_err(|cause| {
                Error::io("write", within(&self.root, &[&folder.path[..], &self.name].concat()), cause)
            })?;
        }
        if record.ends_value() {
            self.unfinished = None;
        }
        Ok(())
    }

    fn finish(&mut self, _out: &mut Vec<u8>) -> Result<()> {
        // Scripts may count on the folder, even when there was nothing to put in it.
        OpenFolder::open(&self.root, b"").map(drop)
    }
}

impl Drop for FileTree {
    fn drop(&mut self) {
        self.remove_unfinished();
    }
}

struct OpenFolder {
    /// From the root, with a slash after each component.
    path: Vec<u8>,
    handle: OwnedFd,
}

impl OpenFolder {
    /// Opens a folder under `root`, making whatever is missing.
    fn open(root: &Path, path: &[u8]) -> Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let open_root = || Ok(rustix::fs::open(root, flags, Mode::empty())?);
        let mut handle = open_root()
            .or_else(|_: std::io::Error| fs::create_dir_all(root).and_then(|()| open_root()))
            .map_err(|cause| Error::io("make the folder", root.as_os_str().as_bytes(), cause))?;
        let mut start = 0;
        for end in memchr::memchr_iter(b'/', path) {
            let name = &path[start..end];
            handle = match mkdirat(&handle, name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => openat(&handle, name, flags | OFlags::NOFOLLOW, Mode::empty()),
                Err(cause) => Err(cause),
            }
            .map_err(|cause| cannot_create(root, &path[..end], cause))?;
            start = end + 1;
        }
        Ok(Self { path: path.to_vec(), handle })
    }
}

fn cannot_create(root: &Path, path: &[u8], cause: Errno) -> Error {
    let path = within(root, path);
    match cause {
        Errno::EXIST => Refusal::FileExists { path }.into(),
        Errno::NOTDIR | Errno::LOOP => Refusal::NotAFolder { path }.into(),
        _ => Error::io("create", path, cause.into()),
    }
}

fn within(root: &Path, path: &[u8]) -> Vec<u8> {
    root.join(OsStr::from_bytes(path)).into_os_string().into_encoded_bytes()
}
