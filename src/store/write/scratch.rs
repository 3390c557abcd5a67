//! A folder on this machine for the shuffle files of a remote store.
//!
//! A writer locks its folder. One that is left behind by a writer that was killed waits for the
//! pack that carries on from its checkpoint, and any other writer to that store deletes it.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::context::Context;
use crate::format::names::random;
use crate::storage::is_in_memory;
use crate::store::files::Files;

pub struct Scratch {
    pub files: Files,
    name: String,
    path: PathBuf,
    room: u64,
    asked_for: AtomicU64,
    is_kept: AtomicBool,
    _lock: File,
}

fn prefix(store_id: u64) -> String {
    format!("blobpack-{store_id:x}-")
}

/// `None` if it is another user's, or a writer is at work in it.
fn lock(folder: &Path) -> Option<File> {
    let found = fs::symlink_metadata(folder).ok()?;
    let is_ours = found.is_dir() && found.uid() == rustix::process::geteuid().as_raw();
    is_ours.then(|| File::open(folder).ok())?.filter(|file| file.try_lock().is_ok())
}

/// Deletes what writers to this store have left behind on this machine.
pub fn clear_abandoned(context: &Context, store_id: u64) {
    let prefix = prefix(store_id);
    for entry in context.scratch.iter().flat_map(fs::read_dir).flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
            && let Some(_lock) = lock(&entry.path())
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

impl Scratch {
    /// The folder that a checkpoint names, or else a new one. `None` if there is none to be had.
    pub fn open(context: &Context, store_id: u64, saved: Option<&str>) -> Option<Self> {
        let (parent, prefix) = (context.scratch.as_ref()?, prefix(store_id));
        let saved = saved.filter(|name| name.starts_with(&prefix) && !name.contains('/'));
        let name = saved.map_or_else(|| format!("{prefix}{:016x}", random()), String::from);
        let path = parent.join(&name);
        let _ = DirBuilder::new().mode(0o700).create(&path);
        let _lock = lock(&path)?;
        // The other half is left to other programs, and to a reduce that merges in two passes.
        let disk = rustix::fs::statvfs(&path).ok()?;
        let half = disk.f_bavail.saturating_mul(disk.f_frsize) / 2;
        let room = if is_in_memory(&path) { half.min(context.memory as u64 / 4) } else { half };
        let files = Files::connect(path.as_os_str()).ok()?;
        Some(Self { files, name, path, room, asked_for: 0.into(), is_kept: saved.is_some().into(), _lock })
    }

    /// Whether so many more bytes fit. Once some did not, none do.
    pub fn reserve(&self, bytes: u64) -> bool {
        self.asked_for.fetch_add(bytes, Relaxed) + bytes <= self.room
    }

    /// Makes the folder outlast a failure, and returns its name for a checkpoint.
    pub fn keep(&self) -> String {
        self.is_kept.store(true, Relaxed);
        self.name.clone()
    }

    pub fn discard(self) {
        self.is_kept.store(false, Relaxed);
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !self.is_kept.load(Relaxed) {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}
