//! Mapping files into memory, within a share of what the system allows a process.

use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::{Advice, Mmap, MmapOptions};
use once_cell::race::OnceBox;
use rustix::process::{Resource, getrlimit};

use crate::store::memory::take;
use crate::store::sealed::SealedFile;

/// What is left of that share, for all stores together.
struct Allowance {
    maps: AtomicU64,
    bytes: AtomicU64,
}

fn allowance() -> &'static Allowance {
    static ALLOWANCE: OnceBox<Allowance> = OnceBox::new();
    ALLOWANCE.get_or_init(|| {
        let most = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok();
        let most: u64 = most.and_then(|text| text.trim().parse().ok()).unwrap_or(65_530);
        // Without `ulimit -v`, a process has 128 TiB of addresses.
        let addresses = getrlimit(Resource::As).current.unwrap_or(1 << 47);
        Box::new(Allowance { maps: (most / 2).into(), bytes: (addresses / 8).into() })
    })
}

/// A part of the allowance, which is given back when it is dropped.
struct Share(&'static AtomicU64, u64);

impl Share {
    fn of(left: &'static AtomicU64, amount: u64) -> Option<Self> {
        take(left, amount).then(|| Self(left, amount))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.fetch_add(self.1, Relaxed);
    }
}

/// A range of a file. It keeps no descriptor open, so `ulimit -n` has no bearing on it.
pub struct Mapping {
    map: Mmap,
    _shares: [Share; 2],
}

impl Mapping {
    /// `None` if it cannot be had. Plain reads then take its place, and report any fault in the file.
    pub fn new(file: &SealedFile, range: Range<u64>, advice: Advice) -> Option<Self> {
        let (allowance, length) = (allowance(), range.end - range.start);
        let _shares = [Share::of(&allowance.maps, 1)?, Share::of(&allowance.bytes, length)?];
        let reader = file.reader().ok()?;
        let file = reader.as_file().filter(|file| file.metadata().is_ok_and(|it| it.len() >= range.end))?;
        // SAFETY: no writer changes or cuts off committed bytes, and the map is only read.
        let map =
            unsafe { MmapOptions::new().offset(range.start).len(length.try_into().ok()?).map(file) }.ok()?;
        let _ = map.advise(advice);
        Some(Self { map, _shares })
    }
}

impl Deref for Mapping {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.map
    }
}
