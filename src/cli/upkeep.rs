//! `blobpack compact`, `merge` and `repair`.

use std::ffi::OsString;

use anyhow::Result;
use serde_json::json;

use super::rm::conclude_erasure;
use super::session::{Exit, Session};
use crate::context::Progress;
use crate::ops::pack::LayoutOptions;
use crate::ops::reclaim::Reclaimed;
use crate::store::Files;
use crate::text::{counted, printable};
use crate::{Error, ops};

#[derive(clap::Args)]
#[command(
    mut_arg("buckets", |arg| arg.help("Data files in all [default: as the store has]")),
    mut_arg("reducers", |arg| arg.help("Folders for them [default: as the store has, or one for 8 buckets if those change]")),
    mut_arg("compress", |arg| arg.help("zstd, zstd:LEVEL, lz4 or none [default: as the store has]")),
    mut_arg("block_size", |arg| arg.help("The size of a block; small ones make lookups faster and the store larger [default: as the store has]")),
)]
pub struct CompactArguments {
    #[command(flatten)]
    pub layout: LayoutOptions,
}

#[derive(clap::Args)]
pub struct MergeArguments {
    /// The stores to append, in this order
    #[arg(value_name = "STORE", required = true)]
    sources: Vec<OsString>,

    /// Also erase here what `rm` has taken out of those stores
    #[arg(long)]
    mirror: bool,
}

#[derive(clap::Args)]
pub struct RepairArguments {
    /// With no commit and no manifest.json left, recover what the data files hold into a new store
    #[arg(long, value_name = "NEW")]
    into: Option<OsString>,
}

pub fn compact(session: &Session, layout: &LayoutOptions) -> Result<Exit> {
    let Reclaimed { buckets, failure, .. } = ops::compact::compact(&session.files, &session.context, layout)?;
    session.conclude(json!({"buckets_rewritten": buckets}), || match buckets {
        0 => "the store is compact already".into(),
        _ => format!(
            "rewrote {} in {:.1} s",
            counted(buckets, "bucket"),
            session.started.elapsed().as_secs_f64()
        ),
    });
    let Some(failure) = failure else { return Ok(Exit::Done) };
    session
        .console
        .warn(&format!("the other buckets are as they were: {}", super::advice::explain(&failure.into())));
    Ok(Exit::Incomplete)
}

pub fn merge(session: &Session, arguments: &MergeArguments) -> Result<Exit> {
    let sources =
        arguments.sources.iter().map(|source| Files::connect(source)).collect::<Result<Vec<_>, _>>()?;
    let mut merged = ops::merge::merge(&session.files, &session.context, &sources, arguments.mirror)
        .map_err(|error| match error {
            // The usual advice is about --store, which here names the target.
            Error::NoStore(source) => crate::Refusal::NoSource { store: source }.into(),
            other => other,
        })?;
    session.conclude(json!(merged), || {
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
    let is_erased = conclude_erasure(session, &merged.remains, merged.failure.take());
    Ok(Exit::Incomplete.when(merged.left_out > 0 || !is_erased))
}

pub fn repair(session: &Session, arguments: &RepairArguments) -> Result<Exit> {
    if let Some(into) = &arguments.into {
        let into = Files::connect(into)?;
        let totals = ops::recover::recover(&session.files, &into, &session.context)?;
        session.conclude(json!(totals), || {
            format!("recovered {} into {}", counted(totals.records, "record"), into.location())
        });
        session.console.warn("with no commit to go by, the records are unverified: some may be missing, or may never have been committed");
        return Ok(Exit::Incomplete);
    }
    let report = ops::repair::repair(&session.files, &session.context)?;
    for problem in &report.problems {
        session.console.note(&format!("{}: {}", problem.file, problem.detail));
    }
    for path in &report.set_aside {
        session.console.note(&format!("set aside {}", printable(path)));
    }
    for (path, lost) in &report.losses {
        session.console.warn(&format!(
            "{} has lost {}",
            printable(path.as_deref().unwrap_or("-")),
            counted(*lost, "record")
        ));
    }
    if report.unknown_inputs > 0 {
        let inputs = counted(report.unknown_inputs, "input");
        session.console.warn(&format!(
            "the ledger has lost {inputs}; their records are kept, so packing them again would double them"
        ));
    }
    let losses: Vec<_> =
        report.losses.iter().map(|(path, lost)| json!({"path": path, "records_lost": lost})).collect();
    let json = json!({"problems": report.problems, "damaged_inputs": losses, "unknown_inputs": report.unknown_inputs, "set_aside": report.set_aside});
    session.conclude(json, || match report.problems.len() + losses.len() {
        0 => "nothing to repair".into(),
        _ => format!("repaired {}", counted(report.problems.len() as u64, "problem")),
    });
    if !losses.is_empty() {
        let list = format!("blobpack{} inputs --status damaged --paths", session.store_option);
        session.console.say(&format!("to make the store whole, pack these inputs again with the options they had; list them with: {list}"));
    }
    Ok(Exit::Incomplete.when(!losses.is_empty() || report.unknown_inputs > 0))
}
