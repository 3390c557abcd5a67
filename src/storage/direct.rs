//! Large reads and writes that go past the page cache, where the file system allows.
//!
//! Filling the cache costs more than the transfer, and pushes out what others are using.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::FileExt;

use super::linux;

/// What `O_DIRECT` asks of an offset, a length and an address, on any common disk.
pub const ALIGNMENT: usize = 4096;

/// Smaller writes are better left to the page cache, and smaller reads to its read-ahead.
pub const LEAST_DIRECT_WRITE: usize = 256 << 10;
const LEAST_DIRECT_READ: usize = 48 << 10;

/// Writes so that the sync at the end finds little left to do.
pub fn write(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let is_aligned = (offset as usize | bytes.len() | bytes.as_ptr().addr()).is_multiple_of(ALIGNMENT);
    if is_aligned
        && bytes.len() >= LEAST_DIRECT_WRITE
        && directly(file, || file.write_all_at(bytes, offset))?.is_some()
    {
        return Ok(());
    }
    file.write_all_at(bytes, offset)?;
    linux::start_write_back(file);
    Ok(())
}

/// NFS and quotas may report a failed write only here, and then not to a later sync.
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is open, and is given up here, so nothing uses or closes it again.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Fills all of `buffer`.
pub fn read(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    let mut filled = 0;
    if buffer.len() >= LEAST_DIRECT_READ {
        let before = (offset % ALIGNMENT as u64) as usize;
        let length = (before + buffer.len()).next_multiple_of(ALIGNMENT);
        let mut room = vec![0; length + ALIGNMENT];
        let start = room.as_ptr().align_offset(ALIGNMENT);
        let pages = &mut room[start..][..length];
        let count = directly(file, || file.read_at(pages, offset - before as u64))?;
        filled = count.unwrap_or(0).saturating_sub(before).min(buffer.len());
        buffer[..filled].copy_from_slice(&pages[before..][..filled]);
    }
    file.read_exact_at(&mut buffer[filled..], offset + filled as u64)
}

/// `None` if the file system does not take the call with `O_DIRECT`.
fn directly<T>(file: &File, call: impl FnOnce() -> io::Result<T>) -> io::Result<Option<T>> {
    if !linux::set_direct(file, true) {
        return Ok(None);
    }
    let outcome = call();
    linux::set_direct(file, false);
    match outcome {
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_need_no_alignment_and_fail_past_the_end() {
        let (file, mut bytes) = (tempfile::tempfile().unwrap(), vec![0; 2 * LEAST_DIRECT_READ + 77]);
        fastrand::Rng::with_seed(0).fill(&mut bytes);
        write(&file, 0, &bytes).unwrap();
        for start in [0, 1, ALIGNMENT - 1, ALIGNMENT, LEAST_DIRECT_READ + 77] {
            for end in [start + 5, start + LEAST_DIRECT_READ, bytes.len()] {
                let mut buffer = vec![0; end - start];
                read(&file, start as u64, &mut buffer).unwrap();
                assert!(buffer == bytes[start..end], "{start}..{end}");
            }
            let error = read(&file, start as u64, &mut vec![0; bytes.len() + 1 - start]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
        }
    }
}
