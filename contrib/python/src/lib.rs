//! `blobpack._native`: the Rust library in Python's terms. `blobpack/_native.pyi` describes each call.

mod arguments;
mod call;
mod errors;
mod keys;
mod pack;
mod scan;
mod store;
mod values;
mod writer;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: blobpack::Allocator = blobpack::Allocator;

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::{
        arguments::words,
        keys::Keys,
        pack::{clear_staging, pack, run_command, stage},
        store::Store,
        writer::Writer,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
