//! `blobpack inputs`.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use serde_json::json;

use super::session::{Exit, Session};
use crate::Error;
use crate::input::unspell;
use crate::ops::inputs::{InputChoice, InputMatcher, has_part_before, modified, rows};
use crate::store::ledger::{Entry, Ledger, Status};
use crate::text::{printable, word};
use crate::time::{parse_time, rfc_3339};

#[derive(clap::Args)]
pub struct InputsArguments {
    /// Only inputs with this status; may repeat
    #[arg(long, value_name = "STATUS")]
    status: Vec<Status>,

    #[command(flatten)]
    inputs: InputChoice,

    /// Only inputs that were last changed before TIME when some of them was read: a date, an RFC 3339 time, or an age such as 14d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    before: Option<i64>,

    /// Print bare paths, instead of status, records, bad records, path, reason, id, modified and packed at
    #[arg(long, conflicts_with = "bad_records")]
    paths: bool,

    /// End each of --paths with NUL, not with a newline
    #[arg(short = '0', long, requires = "paths")]
    null: bool,

    /// List the rejected records instead, the first 100 of each input: path, line and reason
    #[arg(long)]
    bad_records: bool,
}

pub fn run(session: &Session, arguments: &InputsArguments) -> Result<Exit> {
    let snapshot = session.open()?;
    let (ledger, mut matcher) = (Ledger::read(&snapshot)?, InputMatcher::new(&arguments.inputs)?);
    let to_terminal = io::stdout().is_terminal();
    let is_wanted = |row: &Entry| {
        (arguments.status.is_empty() || arguments.status.contains(&row.status))
            && arguments.before.is_none_or(|before| has_part_before(row, before))
    };
    session.print(|out| {
        let mut print = |row: Entry| match row.path() {
            _ if arguments.bad_records => print_bad_records(session, &row, &arguments.status, out),
            _ if session.json || !arguments.paths => print_row(session, &row, out),
            None => Ok(()),
            // A raw newline would make one path look like two, so the path is escaped, though it then names no
            // file.
            Some(path) if !arguments.null && (to_terminal || path.contains('\n')) => {
                writeln!(out, "{}", printable(path))
            }
            Some(path) => {
                out.write_all(unspell(path).as_os_str().as_encoded_bytes())?;
                out.write_all(if arguments.null { b"\0" } else { b"\n" })
            }
        };
        for entry in ledger.entries().filter(|entry| matcher.matches(entry)) {
            rows(ledger.whole(entry)?)
                .into_iter()
                .filter(is_wanted)
                .try_for_each(&mut print)
                .map_err(Error::Output)?;
        }
        Ok(())
    })?;
    Ok(Exit::Done)
}

/// A pipe with no name, and an erased path, show as `-`.
fn path(entry: &Entry) -> &str {
    entry.path().unwrap_or("-")
}

fn print_row(session: &Session, row: &Entry, out: &mut impl Write) -> io::Result<()> {
    let (more, records) = (row.more(), row.totals().records);
    let [modified, packed_at] =
        [modified(row), row.stretches.last().and_then(|last| last.packed_at)].map(|time| time.map(rfc_3339));
    if session.json {
        let others = Vec::from_iter(row.present_names().skip(1).map(|name| &name.path));
        let line = json!({
            "id": row.id, "path": path(row), "other_paths": others, "status": row.status, "reason": more.reason,
            "detail": more.detail, "records": records, "bad_records": more.bad_records, "format": row.format,
            "header": more.header, "modified": modified, "packed_at": packed_at,
        });
        return writeln!(out, "{line}");
    }
    let why = Vec::from_iter(more.reason.map(word).into_iter().chain(more.detail.as_ref().map(printable)))
        .join(": ");
    let [modified, packed_at] = [&modified, &packed_at].map(|time| time.as_deref().unwrap_or("-"));
    let (status, path) = (word(row.status), printable(path(row)));
    writeln!(
        out,
        "{status}\t{records}\t{}\t{path}\t{why}\t{}\t{modified}\t{packed_at}",
        more.bad_records, row.id
    )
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
