//! The one place that says when two inputs are the same. `docs/packing-again.md` has the rules in words.
//!
//! | Question | Asked by | Answered by |
//! | --- | --- | --- |
//! | Need this file be read at all? | `pack`, `job plan` | [`Index::on_record`] |
//! | What is it to the inputs in the ledger? | `pack`, `job map` | [`decide`] |
//! | Is it part of another input of the same command? | `pack`, `job commit` | [`overlap`] |
//! | How does another store's input stand to ours? | `merge` | [`align`] |

mod index;
mod names;
mod options;
mod rules;
mod samples;
mod stores;

pub use index::{Index, key_of};
pub use options::{may_share_records, same_keys, same_records};
pub use rules::{Decision, Disk, Overlap, Policy, Seen, Verdict, decide, likely_start, overlap, traits};
pub use samples::Sampler;
pub use stores::{Alignment, align};
