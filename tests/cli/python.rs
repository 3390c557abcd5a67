//! Runs the tests of the Python programs that read a store.

use crate::common::{Ran, Sandbox};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_reader_in_contrib_passes_its_tests() {
    let sandbox = Sandbox::new();
    if sandbox.shell("python3 -c 'import sys; assert sys.version_info >= (3, 11)'").status != Some(0) {
        return eprintln!("skipped: Python 3.11 or later is not installed");
    }
    let mut python = sandbox.program("python3");
    python.args(["-B", "-W", "error", "-m", "unittest", "test_blobpack_reader"]);
    python.env("PYTHONPATH", format!("{ROOT}/contrib/python:{ROOT}/tests/python"));
    let ran = Ran::of(&mut python).exits(0).says("\nOK");
    assert!(!ran.stderr.contains("Ran 0 tests"));
}
