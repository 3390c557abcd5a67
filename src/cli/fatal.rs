//! Failures that cannot be returned as errors, and must still end the command with a message and status 2.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io;

use signal_hook::consts::SIGBUS;

/// Ends the process at once, which leaves the store whole. It takes no lock and allocates nothing.
fn fail(message: &str) -> ! {
    let _ = rustix::io::write(rustix::stdio::stderr(), message.as_bytes());
    signal_hook::low_level::exit(2)
}

/// Turns the SIGBUS that a failed read of a mapped file raises into a message.
pub fn report_failed_maps() -> io::Result<()> {
    const MESSAGE: &str = "error: cannot read a file of the store: the disk has failed, or the file was cut short \
                           while it was open; see what is damaged with `blobpack verify`\n";
    // SAFETY: the handler calls only `write` and `_exit`, which are safe in one, and it never returns.
    unsafe { signal_hook::low_level::register(SIGBUS, || fail(MESSAGE)) }.map(drop)
}

/// The system's allocator, except that a failure ends the command with a message where Rust would abort.
pub struct Allocator;

fn granted(memory: *mut u8) -> *mut u8 {
    if memory.is_null() {
        fail(
            "error: out of memory; raise the limit (ulimit -v), or lower --memory or --threads; \
             `pack` also holds each thread's longest line, up to --max-record-size\n",
        );
    }
    memory
}

// SAFETY: each call goes to the system's allocator as it is, and none unwinds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        granted(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { System.dealloc(memory, layout) }
    }
}
