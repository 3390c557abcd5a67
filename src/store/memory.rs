//! Budgets, large buffers, and hints to the processor.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::MmapMut;

use crate::error::{Refusal, Result};

/// Takes `amount` from a budget, if so much is `left`.
pub fn take(left: &AtomicU64, amount: u64) -> bool {
    left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount)).is_ok()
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

/// Asks the processor to start loading the cache line in which `bytes` starts.
#[inline(always)]
pub fn prefetch_line(bytes: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch of any address has no visible effect.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(bytes.as_ptr().cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = bytes;
}

/// The same for about the first `length` bytes. Past a few lines, the processor sees for itself what comes next.
#[inline(always)]
pub fn prefetch(bytes: &[u8], length: usize) {
    let last = length.min(256);
    (0..last).step_by(64).chain([last]).filter_map(|at| bytes.get(at..)).for_each(prefetch_line);
}

/// The same for all of them, which is quicker where they are needed at once.
#[inline(always)]
pub fn prefetch_all(bytes: &[u8]) {
    bytes.chunks(64).for_each(prefetch_line);
}
