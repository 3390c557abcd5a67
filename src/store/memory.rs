//! Budgets and large buffers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::MmapMut;

use crate::error::{Refusal, Result};

/// Takes `amount` from a budget, if so much is `left`.
pub fn take(left: &AtomicU64, amount: u64) -> bool {
    left.try_update(Relaxed, Relaxed, |left| left.checked_sub(amount)).is_ok()
}

/// Zeroed, page-aligned memory that costs nothing until it is touched.
pub fn small_pages(length: usize) -> Result<MmapMut> {
    Ok(MmapMut::map_anon(length).map_err(|cause| Refusal::NoMemory { bytes: length, cause })?)
}

/// The same, for memory that is filled from its start.
pub fn pages(length: usize) -> Result<MmapMut> {
    let map = small_pages(length)?;
    // Without huge pages, page faults and TLB misses cost as much as the copying. The first part
    // goes without, so that a small job does not pay for clearing one.
    #[cfg(target_os = "linux")]
    if let Some(rest) = length.checked_sub(4 << 20) {
        let _ = map.advise_range(memmap2::Advice::HugePage, 2 << 20, rest);
    }
    Ok(map)
}
