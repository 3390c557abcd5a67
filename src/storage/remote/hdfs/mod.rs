//! A folder in HDFS, reached over its own protocol with no JVM.

mod client;
mod writer;

use std::io::{self, ErrorKind, Read};
use std::iter;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, TryStreamExt};
use hdfs_native::Client;
use hdfs_native::client::FileStatus;
use hdfs_native::file::FileReader;

use super::download::{Download, resumable};
use super::network::{past_the_end, retry, retry_create};
use super::url::Url;
use crate::storage::{IfPresent, Listed, NewFile, ReadAt, Storage, aside};
use client::{call, not_found};
use writer::{Writer, lost_while_writing};

pub fn connect(root: Url) -> Result<Arc<dyn Storage>, String> {
    Ok(Arc::new(Hdfs { client: client::build(&root.host)?, root }))
}

struct Hdfs {
    client: Client,
    root: Url,
}

impl Hdfs {
    fn file(&self, name: &str) -> File {
        File { client: self.client.clone(), path: format!("/{}", self.root.path_of(name)) }
    }

    fn walk(&self, folder: &str) -> io::Result<Vec<Listed>> {
        let (root, prefix) = (self.root.prefix_of(""), self.root.prefix_of(folder));
        let mut entries = self.client.list_status_iter(&self.file(folder).path, true).into_stream();
        let mut files = Vec::new();
        loop {
            match call(entries.try_next()) {
                Ok(None) => return Ok(files),
                Ok(Some(entry)) => {
                    let path = entry.path.trim_start_matches('/');
                    // The listing of a file is that file, which does not lie under itself.
                    if !entry.isdir && path.starts_with(&prefix) {
                        files.push(listed(&path[root.len()..], &entry));
                    }
                }
                // This folder is absent, or has gone since its parent was listed.
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                Err(cause) => return Err(cause),
            }
        }
    }

    /// A file shows before it is complete, so it is written aside and renamed.
    fn write_and_rename(&self, name: &str, bytes: &[u8], if_present: IfPresent) -> io::Result<()> {
        let (draft, target) = (self.file(&aside(name)), self.file(name));
        let overwrite = if_present == IfPresent::Replace;
        let outcome = draft
            .write_whole(bytes)
            .and_then(|()| call(self.client.rename(&draft.path, &target.path, overwrite)));
        if outcome.is_err() {
            let _ = draft.delete();
        }
        outcome.map_err(lost_while_writing)
    }
}

impl Storage for Hdfs {
    fn location(&self) -> String {
        self.root.to_string()
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Listed>> {
        retry(|| self.walk(folder))
    }

    fn stat(&self, name: &str) -> io::Result<Listed> {
        let file = self.file(name);
        Ok(listed(name, &retry(|| file.status())?))
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let file = self.file(name);
        retry(|| {
            let reader = file.locate()?;
            download(&reader, 0, reader.file_length() as u64)?.into_bytes()
        })
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadAt>> {
        Ok(Box::new(OpenFile { file: self.file(name), located: Mutex::new(None) }))
    }

    fn stream(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        let file = self.file(name);
        resumable(move |offset| {
            let version = file.status()?.modification_time.to_string();
            let reader = file.locate()?;
            Ok(Download { version, ..download(&reader, offset, reader.file_length() as u64)? })
        })
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(Writer::new(self.file(name))))
    }

    /// A finished file is on all its replicas, and the name node journals every name.
    fn sync(&self, _names: &[String]) -> io::Result<()> {
        Ok(())
    }

    fn publish(&self, name: &str, bytes: &[u8], if_present: IfPresent) -> io::Result<()> {
        retry_create(|| self.write_and_rename(name, bytes, if_present), || Ok(self.read(name)? == bytes))
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        let file = self.file(name);
        retry(|| file.delete())
    }

    fn prune(&self, folder: &str) {
        let _ = self.file(folder).delete();
    }
}

fn listed(name: &str, status: &FileStatus) -> Listed {
    let modified = SystemTime::UNIX_EPOCH + Duration::from_millis(status.modification_time);
    Listed { name: name.into(), size: status.length as u64, modified }
}

/// The bytes from `start` to `end`. The range is checked here because the client would panic.
fn download(reader: &FileReader, start: u64, end: u64) -> io::Result<Download> {
    let size = reader.file_length() as u64;
    if start > end || end > size {
        return Err(past_the_end());
    }
    let mut body = reader.read_range_stream(start as usize, (end - start) as usize).boxed();
    let chunks = iter::from_fn(move || call(body.try_next()).transpose());
    Ok(Download { size, version: String::new(), chunks: Box::new(chunks) })
}

/// A path, and single tries at what can be done with it.
struct File {
    client: Client,
    path: String,
}

impl File {
    fn status(&self) -> io::Result<FileStatus> {
        let status = call(self.client.get_file_info(&self.path))?;
        if status.isdir { Err(not_found()) } else { Ok(status) }
    }

    /// Asks the name node where the file's blocks are.
    fn locate(&self) -> io::Result<FileReader> {
        call(self.client.read(&self.path))
    }

    /// The name node refuses this for a folder that is not empty.
    fn delete(&self) -> io::Result<()> {
        call(self.client.delete(&self.path, false)).map(drop)
    }
}

struct OpenFile {
    file: File,
    located: Mutex<Option<Arc<FileReader>>>,
}

impl ReadAt for OpenFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let end = offset.checked_add(buffer.len() as u64).ok_or_else(past_the_end)?;
        let mut is_retry = false;
        retry(|| {
            let mut located = self.located.lock().unwrap_or_else(PoisonError::into_inner);
            // A reader never goes back to a data node that failed it, nor learns that a block has moved.
            let reader = match located.take().filter(|_| !is_retry) {
                Some(reader) => reader,
                None => Arc::new(self.file.locate()?),
            };
            *located = Some(reader.clone());
            drop(located);
            is_retry = true;
            download(&reader, offset, end)?.fill(buffer)
        })
    }
}
