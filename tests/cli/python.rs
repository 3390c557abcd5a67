//! Runs the tests of the Python programs that read a store.

use crate::common::{Ran, Sandbox};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn run_tests(module: &str, imports: &str) {
    let sandbox = Sandbox::new();
    let probe = format!("python3 -c 'import sys, {imports}; assert sys.version_info >= (3, 11)'");
    if sandbox.shell(&probe).status != Some(0) {
        assert!(std::env::var_os("CI").is_none(), "this failed: {probe}");
        return eprintln!("skipped: it needs Python 3.11 or later, with {imports}");
    }
    let mut python = sandbox.program("python3");
    python.args(["-B", "-W", "error", "-m", "unittest", module]);
    python.env("PYTHONPATH", format!("{ROOT}/contrib/python:{ROOT}/tests/python:{ROOT}/tests/reader"));
    let ran = Ran::of(&mut python).exits(0).says("\nOK");
    assert!(!ran.stderr.contains("Ran 0 tests"));
}

#[test]
fn the_reader_in_contrib_passes_its_tests() {
    run_tests("test_blobpack_reader", "unittest");
}

#[test]
fn a_reader_made_from_the_format_page_reads_stores() {
    run_tests("test_reader", "lz4, xxhash, zstandard");
}
