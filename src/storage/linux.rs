//! Calls that only Linux has. Each is a shortcut, and says so when the plain way is needed.

use std::fs::File;
use std::io;
use std::path::Path;

/// Turns `O_DIRECT` on or off. False if the file system does not have it.
#[cfg(target_os = "linux")]
pub fn set_direct(file: &File, direct: bool) -> bool {
    use rustix::fs::{OFlags, fcntl_setfl};
    fcntl_setfl(file, if direct { OFlags::DIRECT } else { OFlags::empty() }).is_ok()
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
pub fn set_direct(_: &File, _: bool) -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
pub fn start_write_back(_: &File) {}

#[cfg(not(target_os = "linux"))]
pub fn sync_file_system(_: &Path) -> io::Result<bool> {
    Ok(false)
}
