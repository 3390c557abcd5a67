//! Reading by key: one key through `point`, and many through `batch`.
//!
//! Both search the indexes for a key's *hits*, the blocks that may hold it, and hand out its `values`.

mod batch;
mod block_reader;
mod gather;
mod hit_reader;
mod hits;
mod keys;
mod pick;
mod point;
mod values;
mod window;

pub use batch::lookup_batch;
pub use gather::Prefetch;
pub use hit_reader::Location;
pub use keys::Keys;
pub use pick::{ByteRange, InputSet, Pick, Which};
pub use point::{is_few, lookup_each, lookup_one};
pub use values::KeyValues;
pub use window::Window;
