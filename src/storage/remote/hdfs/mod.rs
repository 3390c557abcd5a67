//! A folder in HDFS, reached over its own protocol with no JVM.

mod client;
mod writer;

use std::io::{self, ErrorKind, Read};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bytes::{Buf, Bytes};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use hdfs_native::client::FileStatus;
use hdfs_native::file::FileReader;

use super::download::{Download, resumable};
use super::network::{past_the_end, retry, retry_create};
use super::url::Url;
use crate::parallel::{PerProcess, lock};
use crate::storage::{IfPresent, Listed, NewFile, ReadAt, Storage, aside};
use client::{Cluster, HdfsFile, call};
use writer::{HdfsWriter, lost_while_writing, write_whole};

pub fn connect(root: Url) -> Result<Arc<dyn Storage>, String> {
    let cluster = Arc::new(Cluster::new(root));
    cluster.client().map_err(|cause| cause.to_string())?;
    Ok(Arc::new(Hdfs(cluster)))
}

struct Hdfs(Arc<Cluster>);

impl Hdfs {
    fn file(&self, name: &str) -> HdfsFile {
        HdfsFile {
            cluster: self.0.clone(),
            path: format!("/{}", self.0.root.path_of(name).trim_matches('/')),
        }
    }

    fn walk(&self, folder: &str) -> io::Result<Vec<Listed>> {
        let (root, prefix) = (self.0.root.prefix_of(""), self.0.root.prefix_of(folder));
        let mut entries = self.0.client()?.list_status_iter(&self.file(folder).path, true).into_stream();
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
    fn write_and_rename(
        &self,
        name: &str,
        bytes: &[u8],
        if_present: IfPresent,
        tries: u32,
    ) -> io::Result<()> {
        let (draft, target) = (self.file(&aside(name)), self.file(name));
        let overwrite = if_present == IfPresent::Replace;
        let outcome = write_whole(&draft, bytes, bytes.len() as u64, tries)
            .and_then(|()| call(self.0.client()?.rename(&draft.path, &target.path, overwrite)));
        if outcome.is_err() {
            let _ = draft.delete();
        }
        outcome.map_err(lost_while_writing)
    }
}

impl Storage for Hdfs {
    fn location(&self) -> String {
        self.0.root.to_string()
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
        Ok(Box::new(HdfsReader { file: self.file(name), located: PerProcess::new() }))
    }

    fn stream(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        let file = self.file(name);
        resumable(move |offset| {
            let status = file.status()?;
            if file.is_being_written(&status)? {
                return Err(io::Error::other(
                    "it is still being written; pack it once it is closed, or after `hdfs debug recoverLease` \
                     if its writer is gone",
                ));
            }
            let (version, reader) = (status.modification_time.to_string(), file.locate()?);
            Ok(Download { version, ..download(&reader, offset, reader.file_length() as u64)? })
        })
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(HdfsWriter::new(self.file(name))))
    }

    /// A finished file is on all its replicas, and the name node journals every name.
    fn sync(&self, _names: &[String]) -> io::Result<()> {
        Ok(())
    }

    fn publish(&self, name: &str, bytes: &[u8], if_present: IfPresent) -> io::Result<()> {
        let mut tries = 0..;
        retry_create(
            || self.write_and_rename(name, bytes, if_present, tries.next().unwrap_or_default()),
            || Ok(self.read(name)? == bytes),
        )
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
    let chunks = reader.read_range_stream(start as usize, (end - start) as usize).boxed();
    Ok(Download { size, version: String::new(), body: Box::new(Body { chunks, unread: Bytes::new() }) })
}

struct Body {
    chunks: BoxStream<'static, hdfs_native::Result<Bytes>>,
    unread: Bytes,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let Some(chunk) = call(self.chunks.try_next())? else { break };
            self.unread = chunk;
        }
        (&mut self.unread).reader().read(buffer)
    }
}

struct HdfsReader {
    file: HdfsFile,
    /// Where its blocks were when the name node was last asked. The lock is held while asking, so that one thread asks.
    located: PerProcess<Mutex<Option<Arc<FileReader>>>>,
}

impl ReadAt for HdfsReader {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let end = offset.checked_add(buffer.len() as u64).ok_or_else(past_the_end)?;
        let mut is_retry = false;
        retry(|| {
            let mut located = lock(self.located.get_or_make(|| io::Result::Ok(Mutex::default()))?);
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
