//! Calls that only Linux has. Each is a shortcut, and says so when the plain way is needed.

use std::fs::File;
use std::io;
use std::path::Path;

/// What `O_DIRECT` asks of an offset, a length and an address, on any common disk.
pub const ALIGNMENT: usize = 4096;

/// Smaller writes are better left to the page cache.
pub const LEAST_DIRECT_WRITE: usize = 256 << 10;

/// Writes with `O_DIRECT`, if the bytes are fit for it and the file system has it. Filling the page
/// cache costs more than the write, and would push out what others are using.
#[cfg(target_os = "linux")]
pub fn write_past_the_cache(file: &File, offset: u64, bytes: &[u8]) -> io::Result<bool> {
    use rustix::fs::{OFlags, fcntl_setfl};
    use std::os::unix::fs::FileExt;

    let aligned = (offset as usize | bytes.len() | bytes.as_ptr().addr()).is_multiple_of(ALIGNMENT);
    if !aligned || bytes.len() < LEAST_DIRECT_WRITE || fcntl_setfl(file, OFlags::DIRECT).is_err() {
        return Ok(false);
    }
    let written = file.write_all_at(bytes, offset);
    fcntl_setfl(file, OFlags::empty())?;
    match written {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(false),
        other => other.map(|()| true),
    }
}

/// Lets the disk start on a file now, so that the sync at the end finds little left to do.
#[cfg(target_os = "linux")]
pub fn start_write_back(file: &File) {
    use std::os::fd::AsRawFd;
    // SAFETY: the call takes no pointer, and the descriptor is open. A failure shows in the sync.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(target_os = "linux")]
pub fn sync_file_system(folder: &Path) -> io::Result<bool> {
    rustix::fs::syncfs(File::open(folder)?)?;
    Ok(true)
}

#[cfg(not(target_os = "linux"))]
pub fn write_past_the_cache(_: &File, _: u64, _: &[u8]) -> io::Result<bool> {
    Ok(false)
}

#[cfg(not(target_os = "linux"))]
pub fn start_write_back(_: &File) {}

#[cfg(not(target_os = "linux"))]
pub fn sync_file_system(_: &Path) -> io::Result<bool> {
    Ok(false)
}
