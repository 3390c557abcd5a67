//! `blobpack merge`.

use std::ffi::OsString;

use anyhow::Result;
use serde_json::json;

use super::rm::warn_of_remains;
use super::session::{Exit, Session};
use crate::ops::merge::merge;
use crate::store::Files;
use crate::text::counted;
use crate::{Error, Refusal};

#[derive(clap::Args)]
pub struct MergeArguments {
    /// The stores to append, in this order
    #[arg(value_name = "STORE", required = true)]
    sources: Vec<OsString>,

    /// Also erase here what `rm` has taken out of those stores
    #[arg(long)]
    mirror: bool,
}

pub fn run(session: &Session, arguments: &MergeArguments) -> Result<Exit> {
    let sources =
        arguments.sources.iter().map(|source| Files::connect(source)).collect::<Result<Vec<_>, _>>()?;
    let mut merged =
        merge(&session.files, &session.context, &sources, arguments.mirror).map_err(|error| match error {
            // The usual advice is about --store, which here names the target.
            Error::NoStore(source) => Refusal::NoSource { store: source }.into(),
            other => other,
        })?;
    session.report(json!(merged), || {
        let (records, inputs) = (counted(merged.totals.records, "record"), counted(merged.inputs, "input"));
        format!(
            "merged {records} from {inputs} into {}; {} there already",
            session.files.location(),
            counted(merged.already_present, "input")
        )
    });
    for (count, what) in [
        (merged.banned_records, "of banned keys, which were left out"),
        (merged.removed_records, "that a source had erased, which are now erased here too"),
        (
            merged.still_held,
            "that a source has erased, which this store still holds; add --mirror to erase them here too",
        ),
    ] {
        if count > 0 {
            session.console.say(&format!("found {} {what}", counted(count, "record")));
        }
    }
    let may_remain = warn_of_remains(session, &merged.remains, merged.failure.take());
    Ok(Exit::Incomplete.when(merged.left_out > 0 || may_remain))
}
