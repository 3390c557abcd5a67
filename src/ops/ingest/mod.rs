//! Taking inputs into a store, each whole or not at all, and only once. `pack`, jobs and the library's
//! writer all go this way:
//!
//! 1. [`find`] lists the inputs, and [`pending()`] drops those that the ledger knows by path, size and time.
//! 2. [`read_inputs`] has an [`Ingester`] read each, on all cores. That gives an [`Outcome`].
//! 3. [`Outcomes::remove_overlaps`] finds the inputs that are part of others of the same command.
//! 4. [`record()`] writes the outcomes into the ledger.

mod ingester;
mod options;
mod outcome;
mod overlaps;
mod parts;
mod pending;
mod record;
mod remarks;
mod report;
mod sink;
mod stretches;
mod tasks;

pub use ingester::Ingester;
pub use options::{LayoutOptions, Limit, OnChange, PackOptions, Rules, existing_layout};
pub use outcome::{Effect, Outcome, Outcomes};
pub use pending::{PendingInputs, find, pending};
pub use record::record;
pub use remarks::{Announcer, Remark};
pub use report::{Counts, Report};
pub use sink::{InputSink, SpareNumbers};
pub use tasks::{Tracker, Workload, read_inputs};
