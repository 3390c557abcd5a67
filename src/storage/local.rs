//! A folder on a file system.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::streamed::Streamed;
use super::{FileSystem, IfPresent, Listed, Lock, NewFile, ReadAt, Storage, aside, direct, linux};
use crate::context::most_threads;
use crate::parallel;

/// Past this many files, one sync of the whole file system is cheaper than one for each.
const SYNC_ONE_BY_ONE: usize = 2048;
const SYNCS_AT_ONCE: usize = 32;

pub struct Local {
    root: PathBuf,
}

impl Local {
    pub fn new(root: &Path) -> io::Result<Self> {
        Ok(Self { root: std::path::absolute(root)? })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Opens a file for writing, making it and its folders if need be.
    fn writable(&self, name: &str, options: &mut OpenOptions) -> io::Result<File> {
        let path = self.path(name);
        options.write(true).create(true).open(&path).or_else(|error| match path.parent() {
            Some(folder) if error.kind() == ErrorKind::NotFound => {
                self.make_root()?;
                fs::create_dir_all(folder)?;
                options.open(&path)
            }
            _ => Err(error),
        })
    }

    /// Later syncs stop at the root, so the folders above it are synced as they are made.
    fn make_root(&self) -> io::Result<()> {
        let missing = self.root.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&self.root)?;
        self.root.ancestors().skip(1).take(missing).try_for_each(sync_folder)
    }

    fn sync_folders_of(&self, names: &[String]) -> io::Result<()> {
        let folders: BTreeSet<&Path> =
            names.iter().flat_map(|name| Path::new(name).ancestors().skip(1)).collect();
        // A commit's one or two folders are not worth a thread.
        let threads = most_threads().min(SYNCS_AT_ONCE).min(folders.len().div_ceil(2));
        parallel::map(threads, &Vec::from_iter(folders), |folder| sync_folder(&self.root.join(folder)))
            .map(drop)
    }

    fn walk(&self, folder: &str, found: &mut Vec<Listed>) -> io::Result<()> {
        // Files and folders may vanish at any moment, as writers clean up.
        let mut folders = Vec::new();
        for entry in unless_missing(fs::read_dir(self.path(folder)))?.into_iter().flatten() {
            let entry = entry?;
            let name = Path::new(folder).join(entry.file_name()).to_string_lossy().into_owned();
            let metadata =
                if entry.file_type()?.is_symlink() { fs::metadata(entry.path()) } else { entry.metadata() };
            match unless_missing(metadata)? {
                Some(_) if name == "lost+found" => {}
                Some(metadata) if metadata.is_dir() => folders.push(name),
                Some(metadata) => {
                    found.push(Listed { name, size: metadata.len(), modified: metadata.modified()? })
                }
                None => {}
            }
        }
        folders.iter().try_for_each(|folder| self.walk(folder, found))
    }
}

fn sync_path(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Some network and FUSE file systems cannot sync a folder, and leave its entries to their server.
fn sync_folder(path: &Path) -> io::Result<()> {
    match sync_path(path) {
        Err(error) if is_any(&error, &[Errno::INVAL, Errno::BADF, Errno::NOTSUP, Errno::NOSYS]) => Ok(()),
        other => other,
    }
}

fn is_any(error: &io::Error, numbers: &[Errno]) -> bool {
    Errno::from_io_error(error).is_some_and(|number| numbers.contains(&number))
}

/// Says so if `error` means that the file system lacks something, since the number alone would mislead.
fn lacking(what: &str, numbers: &[Errno], error: io::Error) -> io::Error {
    if !is_any(&error, numbers) {
        return error;
    }
    let remedy = "write the store on another one, and copy it here for reading";
    io::Error::new(ErrorKind::Unsupported, format!("this file system has no {what} ({error}); {remedy}"))
}

fn lacking_locks(error: io::Error) -> io::Error {
    lacking("file locks, which keep writers apart", &[Errno::NOLCK, Errno::NOSYS, Errno::NOTSUP], error)
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(lacking_locks(error)),
    }
}

/// A writer's lock. Forked children share it, so closing the file alone would not give it up.
struct Exclusive {
    file: File,
    owner: u32,
}

impl Drop for Exclusive {
    fn drop(&mut self) {
        if self.owner == std::process::id() {
            let _ = self.file.unlock();
        }
    }
}

impl Storage for Local {
    fn location(&self) -> String {
        self.root.to_string_lossy().into_owned()
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Listed>> {
        let mut found = Vec::new();
        self.walk(folder, &mut found)?;
        Ok(found)
    }

    fn stat(&self, name: &str) -> io::Result<Listed> {
        let metadata = fs::metadata(self.path(name))?;
        if metadata.is_dir() {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(Listed { name: name.into(), size: metadata.len(), modified: metadata.modified()? })
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.path(name))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadAt>> {
        Ok(Box::new(File::open(self.path(name))?))
    }

    fn read_once(&self, name: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        direct::read(&File::open(self.path(name))?, offset, buffer)
    }

    fn stream(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(File::open(self.path(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(Streamed::new(self.writable(name, OpenOptions::new().truncate(true))?)))
    }

    fn sync(&self, names: &[String]) -> io::Result<()> {
        if names.len() > SYNC_ONE_BY_ONE && linux::sync_file_system(&self.root)? {
            return Ok(());
        }
        // Syncs that overlap share journal commits and cache flushes.
        parallel::map(most_threads().min(SYNCS_AT_ONCE), names, |name| sync_path(&self.path(name)))?;
        self.sync_folders_of(names)
    }

    fn publish(&self, name: &str, bytes: &[u8], if_present: IfPresent) -> io::Result<()> {
        let temporary = aside(name);
        let (from, to) = (self.path(&temporary), self.path(name));
        let placed = self.writable(&temporary, &mut OpenOptions::new()).and_then(|mut file| {
            file.write_all(bytes)?;
            file.sync_all()?;
            match if_present {
                IfPresent::Replace => fs::rename(&from, &to),
                IfPresent::Fail => rename_unless_present(&from, &to),
            }
        });
        let _ = fs::remove_file(&from);
        placed?;
        self.sync_folders_of(&[name.into()])
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        unless_missing(fs::remove_file(self.path(name))).map(drop)
    }

    fn prune(&self, folder: &str) {
        let _ = fs::remove_dir(self.path(folder));
    }

    fn file_system(&self) -> Option<&dyn FileSystem> {
        Some(self)
    }
}

/// NFS has hard links but no exclusive rename, and exFAT is the other way round.
fn rename_unless_present(from: &Path, to: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => fs::hard_link(from, to).map_err(|error| {
            let what = "hard links and no exclusive rename, of which a commit needs one";
            lacking(what, &[Errno::PERM, Errno::NOSYS, Errno::NOTSUP], error)
        }),
        other => Ok(other?),
    }
}

impl FileSystem for Local {
    fn top_names(&self) -> io::Result<Option<Vec<String>>> {
        let names = unless_missing(fs::read_dir(&self.root))?.map(|entries| {
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        });
        names.transpose()
    }

    fn is_shared(&self, name: &str) -> io::Result<bool> {
        Ok(fs::metadata(self.path(name))?.nlink() > 1)
    }

    fn write_at(&self, name: &str, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let file = self.writable(name, &mut OpenOptions::new())?;
        direct::write(&file, offset, bytes)?;
        direct::close(file)
    }

    fn truncate(&self, name: &str, length: u64) -> io::Result<()> {
        OpenOptions::new().write(true).open(self.path(name))?.set_len(length)
    }

    fn lock(&self, name: &str, wait: bool) -> io::Result<Option<Lock>> {
        loop {
            let file = self.writable(name, &mut OpenOptions::new())?;
            if wait {
                file.lock().map_err(lacking_locks)?;
            } else if !try_lock(&file)? {
                return Ok(None);
            }
            // A writer that gave up making the store has taken the file with it.
            if file.metadata()?.nlink() > 0 {
                return Ok(Some(Box::new(Exclusive { file, owner: std::process::id() })));
            }
        }
    }

    fn pin(&self, name: &str) -> io::Result<Lock> {
        let file = File::open(self.path(name))?;
        // Where there are no locks, no writer can take its own either, so there is nobody to keep out.
        if file.lock_shared().is_ok() && file.metadata()?.nlink() == 0 {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(Box::new(file))
    }

    fn delete_unpinned(&self, name: &str) -> io::Result<bool> {
        // NFS gives an exclusive lock only on a file that is open for writing.
        let Some(file) = unless_missing(OpenOptions::new().write(true).open(self.path(name)))? else {
            return Ok(true);
        };
        let unpinned = try_lock(&file)?;
        if unpinned {
            self.delete(name)?;
        }
        Ok(unpinned)
    }
}

impl ReadAt for File {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> bool {
        linux::read_cached(self, offset, buffer)
    }

    fn will_read(&self, range: std::ops::Range<u64>) {
        linux::will_read(self, range);
    }

    fn as_file(&self) -> Option<&File> {
        Some(self)
    }
}
