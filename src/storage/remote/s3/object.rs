//! Requests about one object.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use reqsign_core::time::Timestamp;
use ureq::http::Method;

use super::client::{Request, S3Bucket, body_of, header};
use super::listing::in_seconds;
use super::xml::unexpected;
use crate::storage::remote::download::Download;
use crate::storage::remote::network::{past_the_end, retry};
use crate::storage::{IfPresent, Listed, ReadAt};

#[derive(Clone)]
pub struct Object {
    pub bucket: Arc<S3Bucket>,
    pub key: String,
}

impl Object {
    /// A request that carries or asks for the object's bytes.
    pub fn request(&self, method: Method) -> Request<'_> {
        Request::new(method, &self.key).headers(&self.bucket.settings.customer_key)
    }

    pub fn head(&self) -> io::Result<Listed> {
        let answer = retry(|| self.bucket.command(&self.request(Method::HEAD)))?;
        let size = header(&answer, "content-length").and_then(|length| length.parse().ok());
        let time = header(&answer, "last-modified").and_then(|time| Timestamp::parse_rfc2822(time).ok());
        let (size, time) = size.zip(time).ok_or_else(unexpected)?;
        Ok(Listed { name: self.key.clone(), size, modified: in_seconds(time) })
    }

    /// One try at the bytes from `start`, up to `end` or the object's own.
    pub fn download(&self, start: u64, end: Option<u64>) -> io::Result<Download> {
        let mut request = self.request(Method::GET);
        if start > 0 || end.is_some() {
            let last = end.map(|end| (end - 1).to_string()).unwrap_or_default();
            request.headers.push(("range", format!("bytes={start}-{last}")));
        }
        let answer = self.bucket.send(&request)?;
        let size = match header(&answer, "content-range") {
            Some(range) => {
                range.strip_prefix(&format!("bytes {start}-")).and_then(|rest| rest.rsplit('/').next())
            }
            // A service that ignores the range starts at 0.
            None => header(&answer, "content-length").filter(|_| start == 0),
        };
        let size = match size.and_then(|size| size.parse().ok()) {
            Some(size) => size,
            None if start == 0 => self.head()?.size,
            None if self.head()?.size <= start => return Err(past_the_end()),
            None => return Err(unexpected()),
        };
        let version = header(&answer, "etag").or(header(&answer, "last-modified")).unwrap_or_default().into();
        Ok(Download { size, version, body: body_of(answer) })
    }

    /// One try.
    pub fn put(&self, content: &[u8], if_present: IfPresent) -> io::Result<()> {
        let mut request = self.request(Method::PUT).headers(&self.bucket.settings.encryption).body(content);
        if if_present == IfPresent::Fail {
            request.headers.push(("if-none-match", "*".into()));
        }
        self.bucket.command(&request).map(drop)
    }

    /// With no version, a versioned bucket only hides the object.
    pub fn delete(&self, version: Option<&str>) -> io::Result<()> {
        let mut request = Request::new(Method::DELETE, &self.key);
        request.query.extend(version.map(|version| ("versionId", version.into())));
        match retry(|| self.bucket.command(&request)) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause),
            _ => Ok(()),
        }
    }
}

impl ReadAt for Object {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if buffer.is_empty() {
            return Ok(());
        }
        let end = offset.checked_add(buffer.len() as u64).ok_or_else(past_the_end)?;
        retry(|| {
            let download = self.download(offset, Some(end))?;
            if download.size < end { Err(past_the_end()) } else { download.fill(buffer) }
        })
    }
}
