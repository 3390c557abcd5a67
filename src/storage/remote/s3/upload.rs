//! Writing an object: in one PUT if it is small, else in parts, one on its way while the next fills.

use std::io::{self, ErrorKind, Write};
use std::mem;
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use object_store::multipart::{MultipartStore, PartId};
use object_store::{MultipartId, PutMode};

use super::Object;
use super::client::{call, send};
use crate::storage::NewFile;
use crate::storage::remote::network::retry;

/// S3 takes 10,000 parts. They are 16 MiB for the first 78 GiB, then double every 1,000, to 1 TiB in all.
fn part_size(parts_before: usize) -> usize {
    (16 << 20) << (parts_before / 1000).saturating_sub(4).min(5)
}

pub struct Upload {
    object: Object,
    /// Set while there are parts that belong to no object yet.
    multipart: Option<MultipartId>,
    sent: Vec<PartId>,
    sending: Option<JoinHandle<io::Result<PartId>>>,
    filling: Vec<u8>,
    parts: usize,
    size: u64,
}

impl Upload {
    pub(super) fn new(object: Object) -> Self {
        Self {
            object,
            multipart: None,
            sent: Vec::new(),
            sending: None,
            filling: Vec::new(),
            parts: 0,
            size: 0,
        }
    }

    fn send_part(&mut self) -> io::Result<MultipartId> {
        self.await_part()?;
        let Object { client, path } = self.object.clone();
        let id = match &self.multipart {
            Some(id) => id.clone(),
            None => retry(|| call(client.create_multipart(&path)))?,
        };
        self.multipart = Some(id.clone());
        let (upload, number, part) = (id.clone(), self.parts, Bytes::from(mem::take(&mut self.filling)));
        self.parts += 1;
        self.sending = Some(thread::Builder::new().spawn(move || {
            retry(|| send(part.len(), client.put_part(&path, &upload, number, part.clone().into())))
        })?);
        Ok(id)
    }

    fn await_part(&mut self) -> io::Result<()> {
        if let Some(Ok(outcome)) = self.sending.take().map(JoinHandle::join) {
            self.sent.push(outcome?);
        }
        if self.sent.len() == self.parts { Ok(()) } else { Err(io::Error::other("a part was not uploaded")) }
    }

    fn complete(&mut self, id: &MultipartId) -> io::Result<()> {
        self.await_part()?;
        let Object { client, path } = &self.object;
        // Joining parts takes the service a while, so it is given the time that sending one may take.
        let joined = retry(|| send(part_size(0), client.complete_multipart(path, id, self.sent.clone())));
        match joined {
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
        if self.filling.len() == part_size(self.parts) {
            self.send_part().map_err(not_about_the_object)?;
            self.filling.reserve_exact(part_size(self.parts));
        }
        let taken = bytes.len().min(part_size(self.parts) - self.filling.len());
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
            let content = Bytes::from(mem::take(&mut self.filling));
            return retry(|| self.object.put(&content, PutMode::Overwrite));
        }
        self.send_part().and_then(|id| self.complete(&id)).map_err(not_about_the_object)
    }
}

impl Drop for Upload {
    /// Parts left behind are paid for, and show in no listing.
    fn drop(&mut self) {
        if let Some(id) = self.multipart.take() {
            let _ = self.await_part();
            let _ = call(self.object.client.abort_multipart(&self.object.path, &id));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_thousand_parts_hold_a_tebibyte() {
        assert_eq!(part_size(4999), 16 << 20);
        assert!((0..10_000).map(|part| part_size(part) as u64).sum::<u64>() > 1 << 40);
    }
}
