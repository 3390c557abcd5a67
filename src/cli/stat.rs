//! `blobpack stat`.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use indicatif::{HumanBytes, HumanCount};

use super::printing::{key_style, push_location};
use super::session::{Exit, Session};
use crate::Error;
use crate::context::Progress;
use crate::format::names::MANIFEST;
use crate::ops::stat::{Stat, stat};
use crate::store::ledger::Ledger;
use crate::store::{Prefetch, Snapshot, lookup_one};
use crate::text::{counted, shortened};

#[derive(clap::Args)]
pub struct StatArguments {
    /// Show this key's bucket, and for each value the columns of `ls --values`
    key: Option<OsString>,
}

pub fn run(session: &Session, arguments: &StatArguments) -> Result<Exit> {
    let snapshot = session.open()?;
    if let Some(key) = &arguments.key {
        return of_key(session, &snapshot, key.as_encoded_bytes());
    }
    let stat = stat(&snapshot, &session.context)?;
    session.print_text(if session.json {
        serde_json::to_string(&stat)?
    } else {
        describe(session, &stat)
    })?;
    Ok(Exit::Done)
}

fn describe(session: &Session, stat: &Stat) -> String {
    let mean = stat.data_bytes / u64::from(stat.buckets);
    let gain = match (stat.dead_records, stat.scattered_buckets) {
        (0, 0) => "nothing".into(),
        (0, buckets) => format!("faster lookups in {}", counted(buckets, "bucket")),
        (dead, _) => format!("about {}, from {}", HumanBytes(stat.dead_bytes), counted(dead, "dead record")),
    };
    let [skipped, damaged, salvaged] =
        [stat.health.skipped_inputs, stat.health.damaged_inputs, stat.health.salvaged_inputs].map(HumanCount);
    let mut lines = vec![
        (
            "store",
            format!("{} (format {}, commit {})", session.files.location(), stat.format_version, stat.commit),
        ),
        ("records", HumanCount(stat.totals.records).to_string()),
        ("values", HumanBytes(stat.totals.value_bytes).to_string()),
        (
            "on disk",
            format!(
                "{} ({} data, {} indexes, {} lists and ledger)",
                HumanBytes(stat.store_bytes),
                HumanBytes(stat.data_bytes),
                HumanBytes(stat.index_bytes),
                HumanBytes(stat.store_bytes - stat.data_bytes - stat.index_bytes)
            ),
        ),
        ("compression", stat.compression.to_string()),
        (
            "layout",
            format!(
                "{} under {}",
                counted(stat.buckets.into(), "bucket"),
                counted(stat.reducers.into(), "reducer")
            ),
        ),
        (
            "buckets",
            format!(
                "{} on average, {} at most, {} empty",
                HumanBytes(mean),
                HumanBytes(stat.largest_bucket_bytes),
                stat.empty_buckets
            ),
        ),
        ("compact gains", gain),
        ("last pack", stat.last_pack.clone().unwrap_or_else(|| "not on record".into())),
        ("inputs", format!("{skipped} skipped, {damaged} damaged, {salvaged} salvaged")),
        ("banned keys", HumanCount(stat.health.banned_keys).to_string()),
    ];
    lines.extend(compact_advice(session, stat).map(|advice| ("compact is due", advice)));
    lines.extend(stat.open_jobs.iter().map(|job| ("open job", job.to_string())));
    lines.iter().map(|(name, value)| format!("{name:<14} {value}")).collect::<Vec<_>>().join("\n")
}

pub fn compact_advice(session: &Session, stat: &Stat) -> Option<String> {
    let due = stat.compact_due.as_ref()?;
    let option =
        if due.buckets == stat.buckets { String::new() } else { format!(" --buckets {}", due.buckets) };
    Some(format!("{}; run: blobpack{} compact{option}", due.reason, session.store_option))
}

fn of_key(session: &Session, snapshot: &Snapshot, key: &[u8]) -> Result<Exit> {
    let (layout, paths) = (snapshot.layout(), Ledger::read(snapshot)?.paths()?);
    let bucket = layout.place(key).bucket;
    let mut is_absent = false;
    session.print(|out| {
        let style = key_style(session, false);
        if !session.json {
            writeln!(out, "bucket {bucket}, reducer {}", layout.reducer(bucket)).map_err(Error::Output)?;
        }
        let mut line = Vec::new();
        let printed = lookup_one(Prefetch::OutsideSpans, snapshot, key, &session.context, |values| {
            values.locate(|nth, record, location| {
                line.clear();
                push_location(snapshot, &paths, (nth, record, location), style, &mut line)?;
                out.write_all(&line).map_err(Error::Output)
            })
        });
        printed.map_err(|error| snapshot.explain(error))?;
        is_absent = line.is_empty();
        Ok(())
    })?;
    if is_absent {
        session.console.say(&format!("no such key: {}", shortened(key)));
        if Path::new(OsStr::from_bytes(key)).join(MANIFEST).exists() {
            session.console.note("that is a store; to ask about it, put --store before its name");
        }
    }
    Ok(Exit::No.when(is_absent))
}
