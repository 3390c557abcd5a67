//! Writing records out. [`get()`] looks keys up and [`dump()`] scans buckets. Both format values with a
//! [`Printer`] on all threads, and write the results in order.

mod dump;
mod get;
mod in_order;
mod naming;
mod printer;

pub use dump::{by_lookup, dump};
pub use get::get;
pub use printer::{Printer, Warnings};
