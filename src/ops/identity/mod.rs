//! The one place that says when two inputs are the same. `docs/packing-again.md` has the rules in words.
//!
//! | Question | Asked by | Answered by |
//! | --- | --- | --- |
//! | Need this file be read at all? | `pack`, `job plan` | [`LedgerIndex::on_record`] |
//! | What is it to the inputs in the ledger? | `pack`, `job map` | [`decide`] |
//! | Is it part of another input of the same command? | `pack`, `job commit` | [`overlap()`] |
//! | How does another store's input stand to ours? | `merge` | [`align`] |

mod index;
mod names;
mod options;
mod overlap;
mod rules;
mod samples;
mod stores;

pub use index::{LedgerIndex, stable_hash};
pub use options::{may_share_records, same_keys, same_records};
pub use overlap::{Overlap, group_hashes, overlap};
pub use rules::{Decision, PathProbe, Policy, ReadInput, Verdict, copy_fault, decide, likely_start};
pub use samples::Sampler;
pub use stores::{Alignment, align};
