//! A prefix in an S3 bucket, on any service that honours `If-None-Match` on a PUT.

mod client;
mod upload;

use std::io::{self, ErrorKind, Read};
use std::iter;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

use super::download::{Download, resumable};
use super::network::{past_the_end, retry, retry_create};
use super::url::Url;
use crate::storage::{IfPresent, Listed, NewFile, ReadAt, Storage};
use client::{call, send};
use upload::Upload;

pub fn connect(root: Url) -> Result<Arc<dyn Storage>, String> {
    Ok(Arc::new(S3 { client: client::build(&root.host)?, root }))
}

struct S3 {
    client: AmazonS3,
    root: Url,
}

impl S3 {
    fn object(&self, name: &str) -> io::Result<Object> {
        // `Path::from` would percent-encode the name, and so mean another object.
        let path = Path::parse(self.root.path_of(name)).map_err(io::Error::other)?;
        if path.as_ref().is_empty() {
            return Err(io::Error::new(ErrorKind::NotFound, "a bucket is no file"));
        }
        Ok(Object { client: self.client.clone(), path })
    }

    /// Consoles and Hadoop mark a folder with an empty `folder/`, which is listed without its slash.
    fn is_folder_marker(&self, file: &Listed) -> io::Result<bool> {
        if file.size > 0 {
            return Ok(false);
        }
        match self.stat(&file.name) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(true),
            found => found.map(|_| false),
        }
    }
}

impl Storage for S3 {
    fn location(&self) -> String {
        self.root.to_string()
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Listed>> {
        let (root, prefix) = (self.root.prefix_of(""), self.root.prefix_of(folder));
        let mut files = Vec::new();
        let mut options = PaginatedListOptions::default();
        loop {
            let page = retry(|| call(self.client.list_paginated(Some(&prefix), options.clone())))?;
            for object in &page.result.objects {
                let Some(name) = object.location.as_ref().strip_prefix(&root) else { continue };
                let file = listed(name, object);
                if !self.is_folder_marker(&file)? {
                    files.push(file);
                }
            }
            options.page_token = page.page_token.filter(|token| !token.is_empty());
            if options.page_token.is_none() {
                return Ok(files);
            }
        }
    }

    fn stat(&self, name: &str) -> io::Result<Listed> {
        Ok(listed(name, &self.object(name)?.head()?))
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let object = self.object(name)?;
        retry(|| object.download(None)?.into_bytes())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadAt>> {
        Ok(Box::new(self.object(name)?))
    }

    fn stream(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        let object = self.object(name)?;
        resumable(move |offset| object.download((offset > 0).then_some(GetRange::Offset(offset))))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(Upload::new(self.object(name)?)))
    }

    /// An object is durable once its upload is answered.
    fn sync(&self, _names: &[String]) -> io::Result<()> {
        Ok(())
    }

    fn publish(&self, name: &str, bytes: &[u8], if_present: IfPresent) -> io::Result<()> {
        let (object, content) = (self.object(name)?, Bytes::copy_from_slice(bytes));
        let mode = match if_present {
            IfPresent::Fail => PutMode::Create,
            IfPresent::Replace => PutMode::Overwrite,
        };
        retry_create(|| object.put(&content, mode.clone()), || Ok(self.read(name)? == bytes))
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        let object = self.object(name)?;
        match retry(|| call(object.client.delete(&object.path))) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }
}

/// Times are cut to seconds: a HEAD gives no more, and has to agree with a listing.
fn listed(name: &str, object: &ObjectMeta) -> Listed {
    let seconds = object.last_modified.timestamp().try_into().unwrap_or(0);
    let modified = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    Listed { name: name.into(), size: object.size, modified }
}

#[derive(Clone)]
struct Object {
    client: AmazonS3,
    path: Path,
}

impl Object {
    fn head(&self) -> io::Result<ObjectMeta> {
        retry(|| call(self.client.head(&self.path)))
    }

    fn download(&self, range: Option<GetRange>) -> io::Result<Download> {
        let answer = call(self.client.get_opts(&self.path, GetOptions { range, ..GetOptions::default() }))?;
        let size = answer.meta.size;
        let version = answer.meta.e_tag.clone().unwrap_or_else(|| answer.meta.last_modified.to_string());
        let mut body = answer.into_stream();
        let chunks = iter::from_fn(move || call(body.try_next()).transpose());
        Ok(Download { size, version, chunks: Box::new(chunks) })
    }

    fn put(&self, content: &Bytes, mode: PutMode) -> io::Result<()> {
        send(content.len(), self.client.put_opts(&self.path, content.clone().into(), mode.into())).map(drop)
    }
}

impl ReadAt for Object {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if buffer.is_empty() {
            return Ok(());
        }
        let end = offset.checked_add(buffer.len() as u64).ok_or_else(past_the_end)?;
        retry(|| {
            let download = self.download(Some(GetRange::Bounded(offset..end)))?;
            if download.size < end { Err(past_the_end()) } else { download.fill(buffer) }
        })
    }
}
