//! Reading blocks in order. `slice` finds the runs that a scan needs, and `merge` reads them as one.

mod cursor;
mod merge;
mod observer;
mod run;
mod salvage;
mod scanner;
mod slice;

pub use merge::{Merge, MergeLimits, merge};
pub use observer::{BlockObserver, Meter};
pub use run::Run;
pub use salvage::find_sound_blocks;
pub use slice::{Depth, Slice};
