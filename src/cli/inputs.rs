//! `blobpack inputs`.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use serde_json::json;

use super::{Exit, Session};
use crate::Error;
use crate::store::ledger::{Entry, Ledger, Status};
use crate::text::{printable, word};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only inputs with this status; may repeat
    #[arg(long, value_name = "STATUS")]
    status: Vec<Status>,

    /// Print bare paths, instead of status, records, bad records, path and reason
    #[arg(long, conflicts_with = "bad_records")]
    paths: bool,

    /// End each of --paths with NUL, not with a newline
    #[arg(short = '0', long, requires = "paths")]
    null: bool,

    /// List the rejected records instead, the first 100 of each input: path, line and reason
    #[arg(long)]
    bad_records: bool,
}

pub fn run(session: &Session, arguments: &Arguments) -> Result<Exit> {
    let ledger = Ledger::read(&session.open()?.snapshot)?;
    let mut entries = ledger
        .entries()
        .filter(|entry| arguments.status.is_empty() || arguments.status.contains(&entry.status));
    let to_terminal = io::stdout().is_terminal();
    session.print(|out| {
        let print = |entry: &Entry| match entry.path() {
            _ if arguments.bad_records => print_bad_records(session, entry, &arguments.status, out),
            _ if session.json || !arguments.paths => print_entry(session, entry, out),
            None => Ok(()),
            Some(path) if arguments.null => write!(out, "{path}\0"),
            // Escaped, it names no file; as it is, it would name two.
            Some(path) if to_terminal || path.contains('\n') => writeln!(out, "{}", printable(path)),
            Some(path) => writeln!(out, "{path}"),
        };
        entries.try_for_each(print).map_err(Error::Output)
    })?;
    Ok(Exit::Done)
}

/// A pipe with no name, and an erased path, show as `-`.
fn path(entry: &Entry) -> &str {
    entry.path().unwrap_or("-")
}

fn print_entry(session: &Session, entry: &Entry, out: &mut impl Write) -> io::Result<()> {
    let (more, records) = (entry.more(), entry.totals.records);
    if session.json {
        let line = json!({
            "path": path(entry), "status": entry.status, "reason": more.reason, "detail": more.detail,
            "records": records, "bad_records": more.bad_records, "format": entry.format, "header": more.header,
        });
        return writeln!(out, "{line}");
    }
    let why: Vec<String> =
        more.reason.map(word).into_iter().chain(more.detail.as_ref().map(printable)).collect();
    let line = format!(
        "{}\t{records}\t{}\t{}\t{}",
        word(entry.status),
        more.bad_records,
        printable(path(entry)),
        why.join(": ")
    );
    writeln!(out, "{}", line.trim_end_matches('\t'))
}

fn print_bad_records(
    session: &Session,
    entry: &Entry,
    asked: &[Status],
    out: &mut impl Write,
) -> io::Result<()> {
    let is_current = entry.status.is_live() || !asked.is_empty();
    entry.more().rejected.iter().filter(|_| is_current).try_for_each(|bad| match session.json {
        true => writeln!(out, "{}", json!({"path": path(entry), "line": bad.line, "reason": bad.reason})),
        false => writeln!(out, "{}\t{}\t{}", printable(path(entry)), bad.line, bad.reason),
    })
}
