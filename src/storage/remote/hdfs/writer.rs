//! Writing a file to HDFS.
//!
//! The client mends a pipeline that loses some of its data nodes, but a stream that has failed
//! outright cannot be taken up again. So a small file is held back, and sent whole until it arrives.

use std::future::poll_fn;
use std::io::{self, ErrorKind, Write};
use std::pin::pin;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use hdfs_native::WriteOptions;
use hdfs_native::file::FileWriter;

use super::File;
use super::client::call;
use crate::storage::NewFile;
use crate::storage::remote::network::retry;

const MOST_HELD: usize = 8 << 20;
const HESITATION: Duration = Duration::from_millis(5);

impl File {
    /// Overwrites, since an earlier try may have left its beginning.
    fn start(&self, bytes: &[u8]) -> io::Result<FileWriter> {
        let mut stream = call(self.client.create(&self.path, WriteOptions::default().overwrite(true)))?;
        append(&mut stream, bytes)?;
        Ok(stream)
    }

    pub(super) fn write_whole(&self, bytes: &[u8]) -> io::Result<()> {
        close(self.start(bytes)?)
    }
}

fn append(stream: &mut FileWriter, bytes: &[u8]) -> io::Result<()> {
    call(stream.write_bytes(Bytes::copy_from_slice(bytes))).map(drop)
}

/// There is no `hsync` first: the client never returns from one whose data node hangs up.
fn close(mut stream: FileWriter) -> io::Result<()> {
    // If the client tells the name node of the last block before a data node does, it sleeps for half
    // a second and asks again. Hesitating at each step lets the data node be first.
    let mut closing = pin!(stream.close());
    call(poll_fn(|context| {
        thread::sleep(HESITATION);
        closing.as_mut().poll(context)
    }))
}

/// A file that vanishes under its writer was cleared away by another, which is no damage to the store.
pub fn lost_while_writing(cause: io::Error) -> io::Error {
    match cause.kind() {
        ErrorKind::NotFound => io::Error::other("the file was deleted while it was written"),
        _ => cause,
    }
}

pub struct Writer {
    file: File,
    held: Vec<u8>,
    stream: Option<FileWriter>,
}

impl Writer {
    pub(super) fn new(file: File) -> Self {
        Self { file, held: Vec::new(), stream: None }
    }

    fn take(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.stream {
            Some(stream) => append(stream, bytes)?,
            None if self.held.len() < MOST_HELD => self.held.extend_from_slice(bytes),
            None => {
                let stream = retry(|| self.file.start(&self.held))?;
                self.held = Vec::new();
                append(self.stream.insert(stream), bytes)?;
            }
        }
        Ok(())
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(MOST_HELD);
        self.take(&bytes[..taken]).map_err(lost_while_writing)?;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Writer {
    fn finish(self: Box<Self>) -> io::Result<()> {
        match self.stream {
            Some(stream) => close(stream),
            None => retry(|| self.file.write_whole(&self.held)),
        }
        .map_err(lost_while_writing)
    }
}
