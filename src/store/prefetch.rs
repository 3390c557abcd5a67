//! Asking the processor for memory before it is needed.

const LINE: usize = 64;

/// Starts loading the cache line in which `items` start.
#[inline(always)]
pub fn line<T>(items: &[T]) {
    hint::<false>(items.as_ptr().cast());
}

/// The same for about the first `length` bytes. Past a few lines, the processor sees for itself what comes next.
#[inline(always)]
pub fn start(bytes: &[u8], length: usize) {
    let last = length.min(256);
    (0..last).step_by(LINE).chain([last]).filter_map(|at| bytes.get(at..)).for_each(line);
}

/// The same for all of them, which is quicker where they are needed at once.
#[inline(always)]
pub fn all(bytes: &[u8]) {
    bytes.chunks(LINE).for_each(line);
}

/// [`all`] for bytes that are read only once. They then push no index out of the caches.
#[inline(always)]
pub fn all_for_one_use(bytes: &[u8]) {
    bytes.chunks(LINE).for_each(|line| hint::<true>(line.as_ptr()));
}

#[inline(always)]
fn hint<const IS_USED_ONCE: bool>(address: *const u8) {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::{_MM_HINT_NTA, _MM_HINT_T0, _mm_prefetch};
            // SAFETY: every x86-64 processor has SSE, and a prefetch of any address has no visible effect.
            unsafe {
                match IS_USED_ONCE {
                    true => _mm_prefetch::<_MM_HINT_NTA>(address.cast()),
                    false => _mm_prefetch::<_MM_HINT_T0>(address.cast()),
                }
            }
        }
        _ => {
            let _ = address;
        }
    }
}
