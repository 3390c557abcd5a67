//! Tests of the real binary. They are one crate so that they are linked once.

mod common;
mod docs;
mod formats;
mod mistakes;
mod python;
