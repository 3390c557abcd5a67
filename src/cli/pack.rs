//! `blobpack pack`.

use std::time::Duration;

use anyhow::Result;
use indicatif::{HumanBytes, HumanCount};
use serde_json::json;

use super::session::{Exit, Session};
use super::stat::compact_advice;
use crate::context::Progress;
use crate::ops::pack::{PackOptions, Report, dry_run, pack};
use crate::ops::stat::{Stat, stat};
use crate::text::{counted, printable, word};

#[derive(clap::Args)]
#[command(globals_last(), mut_args(shorten_help))]
pub struct PackArguments {
    /// Read everything, report, and show the first keys found, but write nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    options: PackOptions,
}

/// Moves the global options to the end of the help. Headings come in the order of their first options,
/// and a command that is built late has been given the global ones before its own.
trait GlobalsLast {
    fn globals_last(self) -> Self;
}

impl GlobalsLast for clap::Command {
    fn globals_last(self) -> Self {
        let globals = self.get_arguments().filter(|arg| arg.is_global_set());
        let ids: Vec<clap::Id> = globals.map(|arg| arg.get_id().clone()).collect();
        // `mut_arg` moves an option to the end.
        ids.into_iter().fold(self, |command, id| command.mut_arg(id, |arg| arg))
    }
}

/// Leaves in `-h` only the options that most people need. `--help` has them all.
fn shorten_help(option: clap::Arg) -> clap::Arg {
    const COMMON: &[&str] = &[
        "inputs",
        "dry_run",
        "include",
        "from",
        "key",
        "value",
        "key_regex",
        "delimiter",
        "no_header",
        "on_change",
        "store",
        "quiet",
    ];
    if COMMON.contains(&option.get_id().as_str()) {
        return option;
    }
    // The man page leaves out an option that is hidden from `-h`, unless it has a long help.
    let help = option.get_long_help().or(option.get_help()).cloned().unwrap_or_default();
    option.hide_short_help(true).long_help(help)
}

pub fn run(session: &Session, arguments: &PackArguments) -> Result<Exit> {
    let work = if arguments.dry_run { dry_run } else { pack };
    let report = work(&session.files, &session.context, &arguments.options)?;
    Ok(print_report(session, &report, session.started.elapsed(), arguments.dry_run))
}

pub fn print_report(session: &Session, report: &Report, took: Duration, dry_run: bool) -> Exit {
    let Report { bad_records, banned_records, inputs, .. } = report;
    let (json, seconds) = (report_json(report, took), took.as_secs_f64());
    let mut due = None;
    session.report(json, || {
        // Measuring a remote store would cost three more round trips.
        let is_measured = !dry_run && !session.files.is_remote();
        let store = is_measured
            .then(|| session.open().and_then(|snapshot| stat(&snapshot, &session.context)).ok())
            .flatten();
        due = store.as_ref().and_then(|store| compact_advice(session, store));
        format!("{} in {seconds:.1} s", summary(session, report, dry_run, store.as_ref()))
    });
    due.into_iter().for_each(|advice| session.console.note(&format!("compact is due: {advice}")));

    let were = |count| if count == 1 { ("was", "it") } else { ("were", "them") };
    for (count, noun, fate, option) in [
        (inputs.skipped, "input", "left out", "--status skipped"),
        (inputs.salvaged, "input", "salvaged", "--status salvaged"),
        (*bad_records, "bad record", "left out", "--bad-records"),
    ] {
        let (were, them) = were(count);
        let hint = if dry_run {
            String::new()
        } else {
            format!("; list {them} with: blobpack{} inputs {option}", session.store_option)
        };
        if count > 0 {
            session.console.say(&format!("{} {were} {fate}{hint}", counted(count, noun)));
        }
    }
    if *banned_records > 0 {
        let (records, were) = (counted(*banned_records, "record"), were(*banned_records).0);
        session
            .console
            .say(&format!("{records} of banned keys {were} left out; `blobpack rm --unban KEY` lifts a ban"));
    }
    Exit::Incomplete.when(report.is_incomplete)
}

/// What `--json` prints.
pub fn report_json(report: &Report, took: Duration) -> serde_json::Value {
    json!({
        "records": report.totals.records,
        "bad_records": report.bad_records,
        "banned_records": report.banned_records,
        "value_bytes": report.totals.value_bytes,
        "inputs": report.inputs,
        "seconds": (took.as_secs_f64() * 1000.0).round() / 1000.0,
    })
}

fn summary(session: &Session, report: &Report, dry_run: bool, store: Option<&Stat>) -> String {
    let read = report.inputs.packed + report.inputs.salvaged;
    let key = report.key_option.as_ref().map(|option| printable(option.trim_start_matches('-')));
    let how: Vec<String> = report.formats.iter().map(word).chain(key).collect();
    let how = if read == 0 { String::new() } else { format!(" ({})", how.join(", ")) };
    let share = if read == report.found { String::new() } else { format!("{} of ", HumanCount(read)) };
    let unchanged = match report.inputs.unchanged {
        0 => String::new(),
        count => format!(" ({} unchanged)", HumanCount(count)),
    };
    format!(
        "{} {}{how} from {share}{}{unchanged} into {}{}",
        if dry_run { "would pack" } else { "packed" },
        counted(report.totals.records, "record"),
        counted(report.found, "input"),
        session.files.location(),
        store.map_or(String::new(), |stat| format!(" ({})", HumanBytes(stat.store_bytes))),
    )
}
