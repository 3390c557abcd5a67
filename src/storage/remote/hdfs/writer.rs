//! Writing a file to HDFS.
//!
//! The client mends a pipeline that loses some of its data nodes. But it cannot take up a stream that
//! has failed outright, and a new block fails if the name node offers a data node that is dead, as it
//! does for ten minutes. So a copy of the file is kept, and sent again until it arrives.

use std::future::poll_fn;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::pin::pin;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use hdfs_native::WriteOptions;
use hdfs_native::file::FileWriter;
use tempfile::SpooledTempFile;

use super::client::{HdfsFile, call};
use crate::storage::NewFile;
use crate::storage::remote::network::{is_passing, retry};

/// A larger file is sent as it is written, and its copy moves to `TMPDIR`.
const MOST_HELD: usize = 8 << 20;
const PIECE: u64 = 1 << 20;
const HESITATION: Duration = Duration::from_millis(5);

/// Overwrites, since an earlier try may have left its beginning.
fn start(file: &HdfsFile, options: WriteOptions, mut content: impl Read) -> io::Result<FileWriter> {
    let mut stream = call(file.cluster.client()?.create(&file.path, options.overwrite(true)))?;
    loop {
        let mut piece = Vec::new();
        if content.by_ref().take(PIECE).read_to_end(&mut piece)? == 0 {
            return Ok(stream);
        }
        call(stream.write_bytes(piece.into()))?;
    }
}

/// One try at a file of `size` bytes. After a few that failed it asks for as little as will do, to
/// get past a dead data node: one block, and one copy fewer until the file is closed.
pub fn write_whole(file: &HdfsFile, content: impl Read, size: u64, failed_tries: u32) -> io::Result<()> {
    if failed_tries < 2 {
        return close(start(file, WriteOptions::default(), content)?);
    }
    // A file with no block touches no data node, and shows what the cluster's settings are.
    close(start(file, WriteOptions::default(), io::empty())?)?;
    let usual = file.status()?;
    let copies = usual.replication.unwrap_or(1);
    let block = usual.blocksize.unwrap_or(PIECE).max(size.next_multiple_of(PIECE));
    let options = WriteOptions::default().block_size(block).replication(copies.max(2) - 1);
    close(start(file, options, content)?)?;
    call(file.cluster.client()?.set_replication(&file.path, copies.max(1))).map(drop)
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

pub struct HdfsWriter {
    file: HdfsFile,
    size: u64,
    /// Given up if `TMPDIR` has no room, as long as the stream is sound.
    copy: io::Result<SpooledTempFile>,
    /// None while the file is small, and after a failure.
    stream: Option<FileWriter>,
}

impl HdfsWriter {
    pub fn new(file: HdfsFile) -> Self {
        Self { file, size: 0, copy: Ok(SpooledTempFile::new(MOST_HELD)), stream: None }
    }

    fn take(&mut self, bytes: &[u8]) -> io::Result<()> {
        let held = MOST_HELD as u64;
        if let Ok(copy) = &mut self.copy
            && self.size <= held
            && self.size + bytes.len() as u64 > held
        {
            copy.rewind()?;
            self.stream = unless_passing(start(&self.file, WriteOptions::default(), &mut *copy))?;
            copy.seek(io::SeekFrom::End(0))?;
        }
        self.size += bytes.len() as u64;
        if let Some(stream) = &mut self.stream
            && unless_passing(append(stream, bytes))?.is_none()
        {
            self.stream = None;
        }
        if let Ok(Err(cause)) = self.copy.as_mut().map(|copy| copy.write_all(bytes)) {
            self.copy = Err(cause);
        }
        match &self.copy {
            Err(cause) if self.stream.is_none() => Err(no_copy(cause)),
            _ => Ok(()),
        }
    }

    fn end(self) -> io::Result<()> {
        if let Some(stream) = self.stream
            && unless_passing(close(stream))?.is_some()
        {
            return Ok(());
        }
        let mut copy = self.copy.map_err(|cause| no_copy(&cause))?;
        let mut tries = u32::from(self.size > MOST_HELD as u64)..;
        retry(|| {
            copy.rewind()?;
            write_whole(&self.file, &mut copy, self.size, tries.next().unwrap_or_default())
        })
    }
}

fn unless_passing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if is_passing(&cause) => Ok(None),
        other => other.map(Some),
    }
}

fn no_copy(cause: &io::Error) -> io::Error {
    io::Error::other(format!(
        "the connection to HDFS failed, and TMPDIR could keep no copy to send again ({cause}); run the command again"
    ))
}

impl Write for HdfsWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(MOST_HELD);
        self.take(&bytes[..taken]).map_err(lost_while_writing)?;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for HdfsWriter {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.end().map_err(lost_while_writing)
    }
}
