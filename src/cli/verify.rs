//! `blobpack verify`.

use anyhow::Result;
use serde_json::json;

use super::session::{Exit, Session};
use crate::ops::select::Shard;
use crate::ops::verify::{Problem, Verified, verify};
use crate::text::counted;

#[derive(clap::Args)]
pub struct VerifyArguments {
    /// Check all but the data blocks
    #[arg(long)]
    quick: bool,

    /// Check only share I (from 0) of N of the buckets, and so not the ledger's counts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

pub fn run(session: &Session, arguments: &VerifyArguments) -> Result<Exit> {
    let Verified { keys, records, has_commit, problems } =
        verify(session.files.clone(), &session.context, arguments.quick, arguments.shard)?;
    let repair =
        format!("blobpack{} repair{}", session.store_option, if has_commit { "" } else { " --into NEW" });
    let remedy = |problem: &Problem| match problem.file.ends_with(".data") {
        true => format!("run `{repair}`, then pack the inputs that it names again"),
        false => format!("run `{repair}`"),
    };
    let report = if session.json {
        let listed = problems.iter().map(
            |problem| json!({"file": problem.file, "detail": problem.detail, "remedy": remedy(problem)}),
        );
        json!({"ok": problems.is_empty(), "keys": keys, "records": records, "problems": listed.collect::<Vec<_>>()}).to_string()
    } else if problems.is_empty() {
        let records = counted(records, "record");
        keys.map_or(format!("ok: {records}; data blocks were not read"), |keys| {
            format!("ok: {records} under {}", counted(keys, "key"))
        })
    } else {
        let lines = problems
            .iter()
            .map(|problem| format!("{}: {}; {}\n", problem.file, problem.detail, remedy(problem)));
        format!("{}damaged: {}", lines.collect::<String>(), counted(problems.len() as u64, "problem"))
    };
    session.print_text(report)?;
    Ok(Exit::No.when(!problems.is_empty()))
}
