//! Writing an object: in one PUT if it is small, else in parts, some on their way while the next fills.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::mem;
use std::thread::{self, JoinHandle};

use ureq::http::Method;

use super::client::{Request, header};
use super::object::Object;
use super::xml::{self, unexpected};
use crate::storage::remote::network::retry;
use crate::storage::{IfPresent, NewFile};

const MOST_PARTS: usize = 10_000;
const PARTS_UNDER_WAY: usize = 3;

/// Parts are 8 MiB for the first 19 GiB and then grow, to 1.2 TiB in all. Equal ones reach 312 GiB.
fn part_size(parts_before: usize, must_be_equal: bool) -> usize {
    if must_be_equal { 32 << 20 } else { (8 << 20) << (parts_before / 1250).saturating_sub(1) }
}

pub struct Upload {
    object: Object,
    /// Set while there are parts that belong to no object yet.
    multipart: Option<String>,
    /// The tags of the parts that have arrived, in order.
    sent: Vec<String>,
    sending: VecDeque<JoinHandle<io::Result<String>>>,
    filling: Vec<u8>,
    parts: usize,
    size: u64,
}

impl Upload {
    pub fn new(object: Object) -> Self {
        let (sent, sending, filling) = Default::default();
        Self { object, multipart: None, sent, sending, filling, parts: 0, size: 0 }
    }

    fn part_size(&self) -> usize {
        part_size(self.parts, self.object.bucket.settings.needs_equal_parts())
    }

    fn begin(&self) -> io::Result<String> {
        let Object { bucket, .. } = &self.object;
        let request =
            self.object.request(Method::POST).query("uploads", "").headers(&bucket.settings.encryption);
        xml::first(&retry(|| bucket.document(&request))?, "UploadId").ok_or_else(unexpected)
    }

    fn send_part(&mut self) -> io::Result<String> {
        if self.parts == MOST_PARTS {
            return Err(io::Error::other(
                "the file is too large for this service; give the store more --buckets",
            ));
        }
        self.await_parts(PARTS_UNDER_WAY - 1)?;
        let id = self.multipart.clone().map_or_else(|| self.begin(), Ok)?;
        self.multipart = Some(id.clone());
        self.parts += 1;
        let (object, upload, number, part) =
            (self.object.clone(), id.clone(), self.parts, mem::take(&mut self.filling));
        self.sending.push_back(thread::Builder::new().spawn(move || {
            let request =
                object.request(Method::PUT).query("partNumber", number).query("uploadId", upload).body(&part);
            let answer = retry(|| object.bucket.command(&request))?;
            header(&answer, "etag").map(String::from).ok_or_else(unexpected)
        })?);
        Ok(id)
    }

    /// Waits until no more than `left` are under way.
    fn await_parts(&mut self, left: usize) -> io::Result<()> {
        while self.sending.len() > left {
            if let Some(Ok(outcome)) = self.sending.pop_front().map(JoinHandle::join) {
                self.sent.push(outcome?);
            }
        }
        let is_whole = self.sent.len() + self.sending.len() == self.parts;
        if is_whole { Ok(()) } else { Err(io::Error::other("a part was not uploaded")) }
    }

    fn complete(&mut self, id: &str) -> io::Result<()> {
        self.await_parts(0)?;
        let parts: String = (1..)
            .zip(&self.sent)
            .map(|(number, tag)| format!("<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>"))
            .collect();
        let body = format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>");
        let request = self.object.request(Method::POST).query("uploadId", id).body(body.as_bytes());
        match retry(|| self.object.bucket.document(&request)) {
            // A try whose answer was lost has used the upload up, and left the object.
            Err(cause) if !self.object.head().is_ok_and(|object| object.size == self.size) => {
                return Err(cause);
            }
            _ => self.multipart = None,
        }
        Ok(())
    }
}

/// A 404 here means that the upload was aborted, which is no damage to the store.
fn not_about_the_object(cause: io::Error) -> io::Error {
    if cause.kind() == ErrorKind::NotFound { io::Error::other("S3 has dropped the upload") } else { cause }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filling.len() == self.part_size() {
            self.send_part().map_err(not_about_the_object)?;
            self.filling.reserve_exact(self.part_size());
        }
        let taken = bytes.len().min(self.part_size() - self.filling.len());
        self.filling.extend_from_slice(&bytes[..taken]);
        self.size += taken as u64;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        if self.parts == 0 {
            return retry(|| self.object.put(&self.filling, IfPresent::Replace));
        }
        self.send_part().and_then(|id| self.complete(&id)).map_err(not_about_the_object)
    }
}

impl Drop for Upload {
    /// Parts left behind are paid for, and show in no listing.
    fn drop(&mut self) {
        if let Some(id) = self.multipart.take() {
            self.sending.drain(..).for_each(|part| drop(part.join()));
            let _ = self
                .object
                .bucket
                .command(&Request::new(Method::DELETE, &self.object.key).query("uploadId", id));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_grow_to_hold_a_tebibyte_unless_they_must_be_equal() {
        let total = |equal| (0..MOST_PARTS).map(|part| part_size(part, equal) as u64).sum::<u64>();
        assert_eq!(part_size(2499, false), 8 << 20);
        assert!(total(false) > 1 << 40);
        assert!((0..MOST_PARTS).all(|part| part_size(part, true) == part_size(0, true)));
        assert!(total(true) > 300 << 30);
    }
}
