//! Inputs named by URL. Each bucket or host is connected to once.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::UNIX_EPOCH;

use super::source::Stamp;
use crate::error::Result;
use crate::parallel::{PerProcess, lock};
use crate::storage::{Listed, ReadAt, Storage, connect_remote};

/// The storages that are connected, by the URL of their root.
type Connected = BTreeMap<String, Arc<dyn Storage>>;

/// Locks the map of connections. `connect` holds the lock while it connects, so that threads which want the
/// same root share one connection.
pub(super) fn connected() -> MutexGuard<'static, Connected> {
    static CONNECTED: PerProcess<Mutex<Connected>> = PerProcess::new();
    let Ok(connected) = CONNECTED.get_or_make(|| Ok::<_, !>(Mutex::default()));
    lock(connected)
}

/// `s3://bucket/a/b` as `s3://bucket` and `a/b`.
pub fn split(url: &str) -> (&str, &str) {
    match url.match_indices('/').nth(2) {
        Some((slash, _)) => (url.split_at(slash).0, url.split_at(slash + 1).1),
        None => (url, ""),
    }
}

/// The storage that holds `url`, and the name in it.
pub fn connect(url: &str) -> Result<(Arc<dyn Storage>, &str)> {
    let (root, name) = split(url);
    let mut connected = connected();
    if let Some(storage) = connected.get(root) {
        return Ok((Arc::clone(storage), name));
    }
    let storage = connect_remote(&format!("{root}/"))?;
    connected.insert(root.into(), Arc::clone(&storage));
    Ok((storage, name))
}

pub fn stream(url: &str) -> io::Result<Box<dyn Read + Send>> {
    let (storage, name) = connect(url).map_err(io::Error::other)?;
    storage.stream(name)
}

pub fn open(url: &str) -> io::Result<Box<dyn ReadAt>> {
    let (storage, name) = connect(url).map_err(io::Error::other)?;
    storage.open(name)
}

pub fn stamp(url: &str) -> io::Result<Stamp> {
    let (storage, name) = connect(url).map_err(io::Error::other)?;
    Ok(Stamp::from(&storage.stat(name)?))
}

impl From<&Listed> for Stamp {
    fn from(listed: &Listed) -> Self {
        let age = listed.modified.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { size: listed.size, modified: age.as_nanos().try_into().unwrap_or(i64::MAX) }
    }
}
