//! What each command does. These report through [`Progress`](crate::context::Progress) and print nothing.

pub mod add;
mod check;
pub mod compact;
mod copy;
pub mod erasure;
mod gaps;
mod identity;
mod index_check;
pub mod ingest;
pub mod inputs;
pub mod job;
pub mod merge;
pub mod pack;
pub mod print;
mod problems;
mod rebuild;
pub mod reclaim;
pub mod recover;
pub mod remove;
pub mod repair;
pub mod select;
pub mod stat;
pub mod verify;
