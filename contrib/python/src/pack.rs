//! What `blobpack.pack`, `blobpack.spark` and the command call.

use std::ffi::OsString;
use std::time::Instant;

use blobpack::PackOptions;
use blobpack::embed::{self, Staging};
use pyo3::prelude::*;

use crate::arguments;
use crate::call::Call;

/// Returns what `blobpack pack WORDS --json` prints, and whether its status would be 3.
#[pyfunction]
pub fn pack(py: Python<'_>, store: OsString, words: Vec<OsString>) -> PyResult<(String, bool)> {
    let (call, started) = (Call::new(), Instant::now());
    let (options, what): (_, PackOptions) = arguments::parse(words)?;
    let options = call.attach_to(options);
    let report = call.run(py, move || options.pack(store, &what))?;
    Ok((embed::report_json(&report, started.elapsed()).to_string(), report.is_incomplete))
}

/// Runs the command in this process, whose signals and streams it takes over, and returns its status.
#[pyfunction]
pub fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| embed::run(arguments))
}

/// Writes a new file into a folder, which may be remote.
#[pyfunction]
pub fn stage(py: Python<'_>, folder: OsString, name: String, content: &[u8]) -> PyResult<()> {
    py.detach(|| Staging::at(&folder)?.put(&name, content)).map_err(crate::errors::raise)
}

/// Deletes a folder of staged files.
#[pyfunction]
pub fn clear_staging(py: Python<'_>, folder: OsString) -> PyResult<()> {
    Call::new().run(py, move || Staging::at(&folder)?.clear())
}
