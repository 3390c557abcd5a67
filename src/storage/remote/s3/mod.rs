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
mod xml;

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::download::resumable;
use super::network::{retry, retry_create};
use super::url::Url;
use crate::context::most_threads;
use crate::parallel;
use crate::storage::{IfPresent, Listed, NewFile, ReadAt, Storage};
use client::Bucket;
use object::Object;
use settings::Settings;
use upload::Upload;

pub fn connect(root: Url) -> Result<Arc<dyn Storage>, String> {
    Ok(Arc::new(S3 { bucket: Arc::new(Bucket::new(&root.host, Settings::load()?)), root }))
}

struct S3 {
    bucket: Arc<Bucket>,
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

    fn is_exclusive(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        let object = self.object(name)?;
        match retry(|| object.put(bytes, IfPresent::Fail)) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(true),
            Err(cause) if cause.kind() != ErrorKind::Unsupported => Err(cause),
            _ => Ok(false),
        }
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.object(name)?.delete(None)
    }

    fn delete_old_versions(&self, is_ours: &(dyn Fn(&str) -> bool + Sync)) -> io::Result<()> {
        let root = self.root.prefix_of("");
        let mut versions = match listing::versions(&self.bucket, &root) {
            Err(cause) if cause.kind() == ErrorKind::Unsupported => return Ok(()),
            // A bucket without versions needs no right to list them.
            Err(cause)
                if cause.kind() == ErrorKind::PermissionDenied
                    && !self.bucket.has_shown_versions.load(Relaxed) =>
            {
                return Ok(());
            }
            versions => versions?,
        };
        versions.retain(|version| version.key.strip_prefix(&root).is_some_and(is_ours));
        let old = versions.iter().filter(|version| version.is_delete_marker || !version.is_latest);
        // A marker that went before the versions under it would bring one of them back.
        let (markers, contents): (Vec<_>, Vec<_>) = old.partition(|version| version.is_delete_marker);
        for versions in [contents, markers] {
            parallel::map(most_threads().min(32), &versions, |version| {
                Object { bucket: self.bucket.clone(), key: version.key.clone() }.delete(Some(&version.id))
            })?;
        }
        Ok(())
    }
}
