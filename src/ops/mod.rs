//! What each command does. These report through [`Progress`](crate::context::Progress) and print nothing.

pub mod add;
mod check;
pub mod compact;
mod copy;
pub mod dump;
pub mod erasure;
mod gaps;
pub mod get;
mod identity;
pub mod in_order;
mod index_check;
pub mod ingest;
pub mod inputs;
pub mod job;
pub mod merge;
mod naming;
pub mod pack;
pub mod printer;
mod problems;
mod rebuild;
pub mod reclaim;
pub mod recover;
pub mod remove;
pub mod repair;
pub mod select;
pub mod stat;
pub mod verify;
