//! What a lookup asks of the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use blobpack::Store;

use crate::numbered;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: each call goes to the system's allocator as it is, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_store_that_is_in_use_allocates_nothing_for_a_key() {
    let folder = numbered(2000);
    let store = Store::open(folder.path()).unwrap();
    let keys = Vec::from_iter((0..3000).map(|number| format!("k{number}")));
    let get_all = || keys.iter().map(|key| store.get(key.as_bytes(), |_| Ok(())).unwrap()).sum::<u64>();
    get_all();
    let before = ALLOCATIONS.get();
    assert_eq!((get_all(), ALLOCATIONS.get()), (4000, before));
}
