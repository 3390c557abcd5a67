//! Packs many files of keyed records into a few, and gets every value of any key back at once.

mod arena;
mod context;
mod error;
mod format;
mod input;
mod ops;
mod output;
mod parallel;
mod record;
mod route;
mod storage;
mod store;
mod text;
