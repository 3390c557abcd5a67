//! Reading a remote file from start to end, over as many connections as it takes.

use std::io::{self, ErrorKind, Read};

use super::network::{passing, retry};

/// One connection's worth of a file, from some offset on.
pub struct Download {
    /// Of the whole file.
    pub size: u64,
    /// Differs once the file has been replaced.
    pub version: String,
    /// Its errors are [`passing`] where another connection may do better.
    pub body: Box<dyn Read + Send>,
}

impl Download {
    /// Call this only while bytes are due.
    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.body.read(buffer)? {
            0 => Err(passing("the connection closed early")),
            count => Ok(count),
        }
    }

    /// Only a connection that was read to its end is used again.
    fn release(&mut self) {
        let _ = self.body.read(&mut [0]);
    }

    /// Fills `buffer` from a download that is to be at least that long.
    pub fn fill(mut self, buffer: &mut [u8]) -> io::Result<()> {
        let mut filled = 0;
        while filled < buffer.len() {
            filled += self.receive(&mut buffer[filled..])?;
        }
        self.release();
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
    Ok(Box::new(Resumable { start, download, broken: false, received: 0 }))
}

struct Resumable<F> {
    start: F,
    download: Download,
    broken: bool,
    received: u64,
}

impl<F: FnMut(u64) -> io::Result<Download>> Resumable<F> {
    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.broken {
            self.resume()?;
        }
        let count = self.download.receive(buffer);
        self.broken = count.is_err();
        let count = count?;
        self.received += count as u64;
        if self.received >= self.download.size {
            self.download.release();
        }
        Ok(count)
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
        if buffer.is_empty() || self.received >= self.download.size {
            return Ok(0);
        }
        retry(|| self.receive(buffer))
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
            let body = Box::new(Read::take(&TEXT[offset as usize..], 6));
            let version = version_at(offset)?.into();
            Ok(Download { size: TEXT.len() as u64, version, body })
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
