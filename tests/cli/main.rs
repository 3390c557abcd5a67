//! Tests of the real binary. They are one crate so that they are linked once.

mod again;
mod bad_inputs;
mod common;
mod concurrency;
mod crashes;
mod docs;
mod erasure;
mod file_systems;
mod formats;
mod jobs;
mod layers;
mod limits;
mod mistakes;
mod old_stores;
mod outputs;
mod pack;
mod picking;
mod python;
mod reading;
mod retention;
mod rotation;
mod running;
mod stores;
mod tails;
mod upkeep;
