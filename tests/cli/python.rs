//! Runs the tests of the reader that is made from the format's page.

use crate::common::{Ran, Sandbox};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn a_reader_made_from_the_format_page_reads_stores() {
    let (sandbox, imports) = (Sandbox::new(), "lz4, xxhash");
    let probe = format!("python3 -c 'import sys, {imports}; assert sys.version_info >= (3, 15)'");
    if sandbox.shell(&probe).status != Some(0) {
        assert!(std::env::var_os("CI").is_none(), "this failed: {probe}");
        return eprintln!("skipped: it needs Python 3.15 or later, with {imports}");
    }
    let mut python = sandbox.program("python3");
    python.args(["-B", "-W", "error", "-m", "unittest", "test_reader"]);
    python.env("PYTHONPATH", format!("{ROOT}/tests/reader"));
    let ran = Ran::of(&mut python).exits(0).says("\nOK");
    assert!(!ran.stderr.contains("Ran 0 tests"));
}
