//! The parquet crate panics on some damaged files. Such a file is reported as corrupt, and the pack goes on.

use std::cell::Cell;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::input::fault::invalid;

thread_local! {
    static IS_EXPECTED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `decode`, and turns a panic into an error without printing it. The state that `decode` was changing
/// must then not be used again.
pub fn catch<T>(decode: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_EXPECTED.get() {
                usual(panic);
            }
        }));
    });
    let was_expected = IS_EXPECTED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_EXPECTED.set(was_expected);
    result.unwrap_or_else(|_| Err(invalid("invalid data")))
}
