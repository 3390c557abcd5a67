//! Files in memory, which know what of them would survive a power cut.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::Arc;

use fastrand::Rng;

#[derive(Clone)]
pub enum FileChange {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl FileChange {
    fn apply(&self, to: &mut Arc<Vec<u8>>) {
        let to = Arc::make_mut(to);
        match self {
            Self::Write(offset, bytes) if *offset == to.len() => to.extend_from_slice(bytes),
            Self::Write(offset, bytes) => {
                to.resize(to.len().max(offset + bytes.len()), 0);
                to[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
            Self::Resize(length) => to.resize(*length, 0),
        }
    }
}

#[derive(Clone, Default)]
struct Inode {
    bytes: Arc<Vec<u8>>,
    durable: Arc<Vec<u8>>,
    unsynced: Vec<FileChange>,
}

#[derive(Clone, Default)]
pub struct Disk {
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
}

impl Disk {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str)
    }

    fn inode(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or_else(|| ErrorKind::NotFound.into())
    }

    pub fn bytes(&self, name: &str) -> io::Result<Arc<Vec<u8>>> {
        Ok(self.inodes[self.inode(name)?].bytes.clone())
    }

    /// Changes a file, which is made if need be.
    pub fn change(&mut self, name: &str, change: FileChange) {
        let number = *self.names.entry(name.into()).or_insert(self.inodes.len());
        self.inodes.resize_with(self.inodes.len().max(number + 1), Inode::default);
        change.apply(&mut self.inodes[number].bytes);
        self.inodes[number].unsynced.push(change);
    }

    /// Gives a name to a new file whose contents are synced.
    pub fn put(&mut self, name: &str, bytes: &[u8]) {
        let bytes = Arc::new(bytes.to_vec());
        self.names.insert(name.into(), self.inodes.len());
        self.inodes.push(Inode { durable: bytes.clone(), bytes, unsynced: Vec::new() });
    }

    pub fn rename(&mut self, from: &str, to: &str) {
        if let Some(inode) = self.names.remove(from) {
            self.names.insert(to.into(), inode);
        }
    }

    pub fn delete(&mut self, name: &str) {
        self.names.remove(name);
    }

    /// Syncs a file's contents, or a folder's entries.
    pub fn sync(&mut self, name: &str) -> io::Result<()> {
        if self.is_folder(name) {
            self.sync_folder(name);
            return Ok(());
        }
        let number = self.inode(name)?;
        let Inode { durable, unsynced, .. } = &mut self.inodes[number];
        unsynced.drain(..).for_each(|change| change.apply(durable));
        Ok(())
    }

    /// As Linux does after a failed sync: the changes can still be read, but no later sync writes them.
    pub fn give_up_on(&mut self, name: &str) {
        if let Ok(number) = self.inode(name) {
            self.inodes[number].unsynced.clear();
        }
    }

    pub fn sync_folders_of(&mut self, name: &str) {
        self.sync_folder("");
        name.match_indices('/').for_each(|(at, _)| self.sync_folder(&name[..at]));
    }

    fn is_folder(&self, folder: &str) -> bool {
        let start = format!("{folder}/");
        self.names.range(start.clone()..).next().is_some_and(|(name, _)| name.starts_with(&start))
    }

    fn sync_folder(&mut self, folder: &str) {
        let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        // A folder that has been emptied is gone, with all that was in it, once its parent is synced.
        let is_concerned = |name: &&String| {
            name.strip_prefix(&start).is_some_and(|rest| {
                rest.find('/').is_none_or(|slash| !self.is_folder(&name[..start.len() + slash]))
            })
        };
        let concerned: Vec<String> =
            self.unsynced_names().into_iter().filter(is_concerned).cloned().collect();
        concerned.into_iter().for_each(|name| self.keep_entry(name));
    }

    fn unsynced_names(&self) -> BTreeSet<&String> {
        let all = self.names.keys().chain(self.durable_names.keys());
        all.filter(|&name| self.names.get(name) != self.durable_names.get(name)).collect()
    }

    fn keep_entry(&mut self, name: String) {
        match self.names.get(&name) {
            Some(&inode) => self.durable_names.insert(name, inode),
            None => self.durable_names.remove(&name),
        };
    }

    /// Forgets what is not synced. With `luck`, a random part of it has reached the disk all the same.
    pub fn cut_power(&mut self, luck: Option<Rng>) {
        if let Some(mut luck) = luck {
            let names: Vec<String> = self.unsynced_names().into_iter().cloned().collect();
            names.into_iter().filter(|_| luck.bool()).for_each(|name| self.keep_entry(name));
            for Inode { durable, unsynced, .. } in &mut self.inodes {
                for change in unsynced.drain(..) {
                    match (luck.u8(..3), change) {
                        (0, _) => {}
                        (1, FileChange::Write(offset, mut bytes)) => {
                            bytes.truncate(luck.usize(..=bytes.len()));
                            FileChange::Write(offset, bytes).apply(durable);
                        }
                        (_, change) => change.apply(durable),
                    }
                }
            }
        }
        self.names = self.durable_names.clone();
        for inode in &mut self.inodes {
            inode.unsynced.clear();
            inode.bytes = inode.durable.clone();
        }
    }
}
