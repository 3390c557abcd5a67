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

/// False unless the page cache has all of it.
#[cfg(target_os = "linux")]
pub fn read_cached(file: &File, offset: u64, buffer: &mut [u8]) -> bool {
    use rustix::io::{ReadWriteFlags, preadv2};
    let length = buffer.len();
    preadv2(file, &mut [io::IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT) == Ok(length)
}

#[cfg(target_os = "linux")]
pub fn will_read(file: &File, range: std::ops::Range<u64>) {
    // A length of 0 would mean the rest of the file.
    if let Some(length) = std::num::NonZero::new(range.end.saturating_sub(range.start)) {
        let _ = rustix::fs::fadvise(file, range.start, Some(length), rustix::fs::Advice::WillNeed);
    }
}

/// Lets the disk start on a file now, so that the sync at the end finds little left to do.
#[cfg(target_os = "linux")]
pub fn start_write_back(file: &File) {
    use std::os::fd::AsRawFd;
    // SAFETY: the call takes no pointer, and the descriptor is open. A failure shows in the sync.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Whether `syncfs` reports failed writes in this release of the kernel.
#[cfg(target_os = "linux")]
fn syncfs_reports_errors(release: &str) -> bool {
    let mut numbers =
        release.split(|letter: char| !letter.is_ascii_digit()).map(|number| number.parse().ok());
    (numbers.next().flatten(), numbers.next().flatten()) >= (Some(5_u32), Some(8))
}

/// Whether a folder's files take up memory and not a disk.
#[cfg(target_os = "linux")]
pub fn is_in_memory(folder: &Path) -> bool {
    rustix::fs::statfs(folder).is_ok_and(|system| system.f_type as u64 == libc::TMPFS_MAGIC as u64)
}

#[cfg(target_os = "linux")]
pub fn sync_file_system(folder: &Path) -> io::Result<bool> {
    if !syncfs_reports_errors(&rustix::system::uname().release().to_string_lossy()) {
        return Ok(false);
    }
    rustix::fs::syncfs(File::open(folder)?)?;
    Ok(true)
}

#[cfg(not(target_os = "linux"))]
pub fn set_direct(_: &File, _: bool) -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
pub fn read_cached(_: &File, _: u64, _: &mut [u8]) -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
pub fn will_read(_: &File, _: std::ops::Range<u64>) {}

#[cfg(not(target_os = "linux"))]
pub fn start_write_back(_: &File) {}

#[cfg(not(target_os = "linux"))]
pub fn sync_file_system(_: &Path) -> io::Result<bool> {
    Ok(false)
}

#[cfg(not(target_os = "linux"))]
pub fn is_in_memory(_: &Path) -> bool {
    false
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[test]
    fn syncfs_is_trusted_from_linux_5_8_on() {
        let releases = ["3.10.0-1160.el7", "5.4.0-150-generic", "odd", "5.8", "5.15.0", "6.1.0-18-amd64"];
        assert_eq!(releases.map(super::syncfs_reports_errors), [false, false, false, true, true, true]);
    }
}
