//! Reading a remote file from start to end, over as many connections as it takes.

use std::io::{self, ErrorKind, Read};

use bytes::Bytes;

use super::network::{passing, retry};

/// One connection's worth of a file, from some offset on.
pub struct Download {
    /// Of the whole file.
    pub size: u64,
    /// Differs once the file has been replaced.
    pub version: String,
    pub chunks: Box<dyn Iterator<Item = io::Result<Bytes>> + Send>,
}

impl Download {
    /// Call this only while bytes are due.
    fn next_chunk(&mut self) -> io::Result<Bytes> {
        self.chunks.next().unwrap_or_else(|| Err(passing("the connection closed early")))
    }

    /// Fills `buffer` from a download that is to be at least that long.
    pub fn fill(mut self, mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            io::Write::write(&mut buffer, &self.next_chunk()?)?;
        }
        // Only a connection that was read to its end is used again.
        self.chunks.next();
        Ok(())
    }

    /// All of a file that was asked for from its start.
    pub fn into_bytes(self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.size as usize];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }
}

/// A reader that calls `start` again, with its offset, whenever the connection breaks.
pub fn resumable(
    mut start: impl FnMut(u64) -> io::Result<Download> + Send + 'static,
) -> io::Result<Box<dyn Read + Send>> {
    let download = retry(|| start(0))?;
    Ok(Box::new(Resumable { start, download, broken: false, received: 0, unread: Bytes::new() }))
}

struct Resumable<F> {
    start: F,
    download: Download,
    broken: bool,
    received: u64,
    unread: Bytes,
}

impl<F: FnMut(u64) -> io::Result<Download>> Resumable<F> {
    fn receive(&mut self) -> io::Result<()> {
        if self.broken {
            self.resume()?;
        }
        let chunk = self.download.next_chunk();
        self.broken = chunk.is_err();
        self.unread = chunk?;
        self.received += self.unread.len() as u64;
        if self.received >= self.download.size {
            self.download.chunks.next();
        }
        Ok(())
    }

    fn resume(&mut self) -> io::Result<()> {
        match (self.start)(self.received) {
            Ok(rest) if (rest.size, &rest.version) == (self.download.size, &self.download.version) => {
                self.download = rest;
                Ok(())
            }
            Err(cause) if !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) => {
                Err(cause)
            }
            _ => Err(io::Error::other("the file changed while it was read; run the command again")),
        }
    }
}

impl<F: FnMut(u64) -> io::Result<Download>> Read for Resumable<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && self.received < self.download.size {
            retry(|| self.receive())?;
        }
        let length = buffer.len().min(self.unread.len());
        buffer[..length].copy_from_slice(&self.unread.split_to(length));
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &[u8] = b"over four connections";

    /// Reads from a service whose connections close after six bytes.
    fn read(version_at: fn(u64) -> io::Result<&'static str>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        resumable(move |offset| {
            let chunks = TEXT[offset as usize..].chunks(3).take(2).map(|chunk| Ok(Bytes::from(chunk)));
            let version = version_at(offset)?.into();
            Ok(Download { size: TEXT.len() as u64, version, chunks: Box::new(chunks) })
        })?
        .read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    #[test]
    fn a_broken_download_carries_on() {
        assert_eq!(read(|_| Ok("same")).unwrap(), TEXT);
    }

    #[test]
    fn a_file_replaced_or_deleted_meanwhile_is_neither_spliced_nor_called_damaged() {
        let replaced = read(|offset| Ok(if offset < 12 { "old" } else { "new" }));
        let deleted = read(|offset| if offset < 12 { Ok("old") } else { Err(ErrorKind::NotFound.into()) });
        for error in [replaced.unwrap_err(), deleted.unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::Other);
            assert!(error.to_string().contains("changed"));
        }
    }
}
