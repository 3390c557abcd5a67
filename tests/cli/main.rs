//! Tests of the real binary. They are one crate so that they are linked once.

mod common;
mod formats;
mod mistakes;
