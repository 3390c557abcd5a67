//! A prefix in an S3 bucket.
//!
//! `reqsign` finds credentials and signs, and `ureq` speaks HTTP. The few calls are made here, since
//! the general clients cannot name every key, or list an object's versions, or are many times larger.

mod client;
mod credentials;
mod listing;
mod object;
mod settings;
mod system;
mod upload;
mod versions;
mod xml;

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use super::download::resumable;
use super::network::{retry, retry_create};
use super::url::Url;
use crate::storage::{IfPresent, Listed, NewFile, ReadAt, Storage};
use client::S3Bucket;
use object::Object;
use settings::Settings;
use upload::Upload;

pub fn connect(root: Url) -> Result<Arc<dyn Storage>, String> {
    Ok(Arc::new(S3 { bucket: Arc::new(S3Bucket::new(&root.host, Settings::load()?)), root }))
}

struct S3 {
    bucket: Arc<S3Bucket>,
    root: Url,
}

impl S3 {
    fn object(&self, name: &str) -> io::Result<Object> {
        let key = self.root.path_of(name);
        if key.is_empty() || key.ends_with('/') {
            return Err(io::Error::new(ErrorKind::NotFound, "a folder is no file"));
        }
        Ok(Object { bucket: self.bucket.clone(), key })
    }
}

impl Storage for S3 {
    fn location(&self) -> String {
        self.root.to_string()
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Listed>> {
        let root = self.root.prefix_of("");
        let objects = listing::objects(&self.bucket, &self.root.prefix_of(folder))?;
        // Consoles and Hadoop mark a folder with an object named `folder/`.
        let files = objects.into_iter().filter(|object| !object.name.ends_with('/'));
        Ok(files
            .filter_map(|file| Some(Listed { name: file.name.strip_prefix(&root)?.into(), ..file }))
            .collect())
    }

    fn stat(&self, name: &str) -> io::Result<Listed> {
        Ok(Listed { name: name.into(), ..self.object(name)?.head()? })
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let object = self.object(name)?;
        retry(|| object.download(0, None)?.into_bytes())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadAt>> {
        Ok(Box::new(self.object(name)?))
    }

    fn stream(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        let object = self.object(name)?;
        resumable(move |offset| object.download(offset, None))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(Upload::new(self.object(name)?)))
    }

    /// An object is durable once its upload is answered.
    fn sync(&self, _names: &[String]) -> io::Result<()> {
        Ok(())
    }

    fn publish(&self, name: &str, bytes: &[u8], if_present: IfPresent) -> io::Result<()> {
        let object = self.object(name)?;
        retry_create(|| object.put(bytes, if_present), || Ok(self.read(name)? == bytes))
    }

    fn is_exclusive(&self, name: &str) -> io::Result<bool> {
        let object = self.object(name)?;
        // The first try may make the file, and a writer that gives a new store up may delete it again.
        for _ in 0..3 {
            match retry(|| object.put(b"", IfPresent::Fail)) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Ok(true),
                Err(cause) if cause.kind() == ErrorKind::Unsupported => break,
                made => made?,
            }
        }
        Ok(false)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.object(name)?.delete(None)
    }

    fn delete_old_versions(&self, is_ours: &(dyn Fn(&str) -> bool + Sync)) -> io::Result<()> {
        versions::delete_old(&self.bucket, &self.root.prefix_of(""), is_ours)
    }
}
