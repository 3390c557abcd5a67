//! What programs can call.

mod iterators;
mod options;
mod staging;
mod store;
mod writer;

pub use iterators::{Items, KeyIter, Records, Value};
pub use options::{Options, pack, write};
pub use staging::Staging;
pub use store::{Generation, Store};
pub use writer::Writer;
