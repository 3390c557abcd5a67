//! `blobpack repair`.

use std::ffi::OsString;

use anyhow::Result;
use serde_json::json;

use super::session::{Exit, Session};
use crate::context::Progress;
use crate::ops;
use crate::store::Files;
use crate::text::{counted, printable};

#[derive(clap::Args)]
pub struct RepairArguments {
    /// With no commit and no manifest.json left, recover what the data files hold into a new store
    #[arg(long, value_name = "NEW")]
    into: Option<OsString>,
}

pub fn run(session: &Session, arguments: &RepairArguments) -> Result<Exit> {
    if let Some(into) = &arguments.into {
        let into = Files::connect(into)?;
        let totals = ops::recover::recover(&session.files, &into, &session.context)?;
        session.report(json!(totals), || {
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
    session.report(json, || match report.problems.len() + losses.len() {
        0 => "nothing to repair".into(),
        _ => format!("repaired {}", counted(report.problems.len() as u64, "problem")),
    });
    if !losses.is_empty() {
        let list = format!("blobpack{} inputs --status damaged --paths", session.store_option);
        session.console.say(&format!("to make the store whole, pack these inputs again with the options they had; list them with: {list}"));
    }
    Ok(Exit::Incomplete.when(!losses.is_empty() || report.unknown_inputs > 0))
}
