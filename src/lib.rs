//! Packs many files of keyed records into a few, and gets every value of any key back at once.

mod error;
mod input;
mod output;
mod record;
mod storage;
mod text;
