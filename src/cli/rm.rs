//! `blobpack rm`.

use anyhow::Result;
use serde_json::json;

use super::advice::explain;
use super::key_reader::{KeyArguments, KeyReader};
use super::session::{Exit, Session};
use crate::Error;
use crate::context::Progress;
use crate::ops::erasure::{self, Remains};
use crate::ops::inputs::InputChoice;
use crate::ops::remove::{self, Kept, Removal, Removed, RemovedItem};
use crate::store::Keys;
use crate::text::{counted, printable, shortened};
use crate::time::parse_time;

const BY_KEY: [&str; 4] = ["keys", "keys_from", "forever", "unban"];

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("wanted").required(true).multiple(true),
    mut_arg("input", |arg| arg.group("wanted").conflicts_with_all(BY_KEY)),
    mut_arg("input_id", |arg| arg.group("wanted").conflicts_with_all(BY_KEY)),
)]
pub struct RmArguments {
    #[command(flatten)]
    keys: KeyArguments,

    #[command(flatten)]
    inputs: InputChoice,

    /// Only what was read from inputs that were last changed before TIME: a date, an RFC 3339 time, or an age such as 14d
    #[arg(long, value_name = "TIME", value_parser = parse_time, group = "wanted", conflicts_with_all = BY_KEY)]
    before: Option<i64>,

    /// Ban the keys too, so that no later pack or merge lets them back in
    #[arg(long)]
    forever: bool,

    /// Lift the ban on these keys, and remove nothing
    #[arg(long, conflicts_with = "forever")]
    unban: bool,

    /// List what would go, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Exit with 0 even if some were not in the store
    #[arg(long)]
    ignore_missing: bool,

    /// Delete the files that an earlier rm had to leave, and remove nothing more
    #[arg(long, group = "wanted", conflicts_with_all = BY_KEY, conflicts_with_all = ["input", "input_id", "before", "dry_run"])]
    finish: bool,
}

pub fn run(session: &Session, arguments: &RmArguments) -> Result<Exit> {
    if arguments.finish {
        return finish(session);
    }
    let RmArguments { inputs: choice, before, forever, dry_run, .. } = arguments;
    let keys;
    let (noun, target) = if choice.is_everything() && before.is_none() {
        keys = KeyReader::new(&arguments.keys, false)?.batch(usize::MAX, true)?;
        if arguments.unban {
            return unban(session, &keys, arguments);
        }
        ("key", Removal::Keys { keys: &keys, forever: *forever })
    } else {
        ("input", Removal::Inputs { choice, before: *before })
    };
    let Removed { removed, records, banned, items, absent, kept, undated, remains, failure } = if *dry_run {
        remove::dry_run(&session.open()?, &session.context, target)?
    } else {
        remove::remove(&session.files, &session.context, target)?
    };

    if !session.json && !items.is_empty() {
        let line = |RemovedItem { name, records, .. }: &RemovedItem| format!("{records}\t{name}");
        session.print_text(Vec::from_iter(items.iter().map(line)).join("\n"))?;
    }
    if !arguments.ignore_missing {
        absent.iter().for_each(|name| session.console.say(&format!("no such {noun}: {}", shortened(name))));
    }
    for Kept { id, chosen, others } in &kept {
        let (chosen, others) = (printable(chosen), printable(others.join(" and ")));
        session.console.warn(&format!(
            "kept {chosen}, since it is also {others}; choose all of these, or use --input-id {id}"
        ));
    }
    if let Some(id) = undated.first() {
        session.console.warn(&format!(
            "kept {} of unknown age, which 0.1.0 read from pipes; `inputs` shows no time for these, \
             and `rm --input-id {id}` removes the first",
            counted(undated.len() as u64, "input")
        ));
    }
    let mut json = json!({
        "removed": removed, "records": records, "banned": banned, "absent": absent.len(), "kept": kept.len(),
        "may_remain_in": remains.paths, "may_remain_until": remains.until,
    });
    if *dry_run {
        json["would_remove"] = json!(items);
    }
    session.report(json, || {
        let (did, ban) = if *dry_run { ("would remove", "ban") } else { ("removed", "banned") };
        let ban = if *forever { format!(", and {ban} {}", counted(banned, "key")) } else { String::new() };
        format!("{did} {} with {}{ban}", counted(removed, noun), counted(records, "record"))
    });
    if warn_of_remains(session, &remains, failure) || (removed > 0 && !kept.is_empty()) {
        return Ok(Exit::Incomplete);
    }
    Ok(Exit::No.when(!kept.is_empty() || (!absent.is_empty() && !arguments.ignore_missing)))
}

fn finish(session: &Session) -> Result<Exit> {
    let remains = erasure::finish(&session.files, &session.context)?;
    session.report(json!(remains), || match remains.paths.len() {
        0 => "the files that earlier removals had to leave are gone".into(),
        count => format!("{} must stay for now", counted(count as u64, "file")),
    });
    Ok(Exit::Incomplete.when(warn_of_remains(session, &remains, None)))
}

fn unban(session: &Session, keys: &Keys, arguments: &RmArguments) -> Result<Exit> {
    let (lifted, absent) = remove::unban(&session.files, &session.context, keys, arguments.dry_run)?;
    if !arguments.ignore_missing {
        absent.iter().for_each(|key| session.console.say(&format!("not banned: {}", shortened(key))));
    }
    session.report(json!({"unbanned": lifted, "absent": absent.len()}), || {
        let did = if arguments.dry_run { "would lift" } else { "lifted" };
        format!("{did} the ban on {}; later packs take their new records", counted(lifted, "key"))
    });
    Ok(Exit::No.when(!absent.is_empty() && !arguments.ignore_missing))
}

/// Warns of the files that may still hold removed bytes. Returns whether there may be any.
pub fn warn_of_remains(session: &Session, remains: &Remains, failure: Option<Error>) -> bool {
    if let Some(failure) = failure {
        // The usual advice for an I/O error is to run the command again, but `rm` would then find nothing to
        // remove.
        let cause =
            if matches!(failure, Error::Io { .. }) { failure.to_string() } else { explain(&failure.into()) };
        session.console.warn(&format!("reclaiming has stopped: {cause}"));
        session.console.say(&format!(
            "the records are out of the store, but some of their bytes are still in its files; \
             once that is put right, `blobpack{} compact` erases those",
            session.store_option
        ));
        return true;
    }
    let Some((first, others)) = remains.paths.split_first() else { return false };
    let mut places = printable(first);
    if !others.is_empty() {
        places += &format!(" and {}", counted(others.len() as u64, "other file"));
    }
    let waits = [
        remains.until.as_ref().map(|time| format!("the grace period for readers ends at {time}")),
        remains.has_readers.then(|| "the readers at work have ended".into()),
        remains
            .has_open_jobs
            .then(|| "the open jobs that `blobpack stat` lists are committed or aborted".into()),
        remains.has_set_aside.then(|| "you have deleted the store's folder damaged/".into()),
    ];
    let waits = Vec::from_iter(waits.into_iter().flatten()).join(" and ");
    let until = if waits.is_empty() { waits } else { format!(" until {waits}") };
    session.console.warn(&format!(
        "the removed bytes may still be in {places}{until}; to erase them then, run: blobpack{} rm --finish",
        session.store_option
    ));
    true
}
