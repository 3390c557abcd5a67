//! Where removed bytes may remain after their commit, and clearing those files away later.

use std::time::SystemTime;

use serde::Serialize;

use crate::context::Context;
use crate::error::Result;
use crate::format::names::{self, Role};
use crate::store::{Files, Lingering, Purpose, Transaction};
use crate::time::{self, SECOND};

/// The files that may still hold removed bytes, and why they cannot be deleted yet.
#[derive(Default, Serialize)]
pub struct Remains {
    #[serde(rename = "may_remain_in")]
    pub paths: Vec<String>,
    /// The end of a remote store's grace period, as an RFC 3339 time.
    #[serde(rename = "may_remain_until")]
    pub until: Option<String>,
    #[serde(skip)]
    pub has_readers: bool,
    #[serde(skip)]
    pub has_open_jobs: bool,
    #[serde(skip)]
    pub has_set_aside: bool,
}

impl Remains {
    /// Picks them from the files that a sweep has just left. `in_ledger_too` says that paths or headers were
    /// removed, so that old ledger files count.
    pub(super) fn of(files: &Files, context: &Context, lingering: Lingering, in_ledger_too: bool) -> Self {
        Self::until(grace_ends(SystemTime::now(), context), files, lingering, in_ledger_too)
    }

    fn until(grace_ends: i64, files: &Files, lingering: Lingering, in_ledger_too: bool) -> Self {
        let Lingering::Files(mut lingering) = lingering else {
            return Self { paths: vec![files.path("")], ..Self::default() };
        };
        lingering.retain(|name| may_hold_records(name, in_ledger_too));
        lingering.sort();
        let is_of_job = |name: &String| matches!(Role::of(name), Some(Role::Job(_)));
        let is_superseded = lingering.iter().any(|name| Role::of(name).is_some() && !is_of_job(name));
        Self {
            paths: lingering.iter().map(|name| files.path(name)).collect(),
            until: (is_superseded && files.is_remote())
                .then(|| time::rfc_3339(grace_ends.saturating_add(SECOND - 1))),
            has_readers: is_superseded && !files.is_remote(),
            has_open_jobs: lingering.iter().any(is_of_job),
            has_set_aside: lingering.iter().any(|name| name.starts_with(names::SET_ASIDE)),
        }
    }
}

fn grace_ends(committed: SystemTime, context: &Context) -> i64 {
    let since_1970 = committed.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since_1970.saturating_add(context.grace).as_nanos().try_into().unwrap_or(i64::MAX)
}

fn may_hold_records(name: &str, in_ledger_too: bool) -> bool {
    match Role::of(name) {
        Some(Role::Index { .. } | Role::List { .. } | Role::Aside) => false,
        Some(Role::Ledger(_)) => in_ledger_too,
        // A map's receipt may quote a header. The rest of a job's files hold paths at most.
        Some(Role::Job(_)) => {
            let is_receipt = name.rsplit('/').next().is_some_and(|file| file.starts_with("map-"));
            name.ends_with(".shuffle") || is_receipt || (in_ledger_too && !name.ends_with(".started"))
        }
        _ => true,
    }
}

/// Deletes the files that the last erasure had to leave, unless a reader or a job still needs them.
pub fn finish(files: &Files, context: &Context) -> Result<Remains> {
    let transaction = Transaction::begin(files, context, Purpose::Erase)?;
    if !files.is_remote() {
        return Ok(Remains::of(files, context, transaction.leave()?, true));
    }
    let commit = transaction.base.commit.clone();
    let erasure = commit.last_erasure.unwrap_or(commit.number);
    let grace_ends = grace_ends(files.stat(&names::commit(erasure))?.modified, context);
    let is_past_grace = time::now() >= grace_ends;
    let mut lingering = transaction.leave()?;
    if is_past_grace && let Lingering::Files(names) = &mut lingering {
        // Files that later commits have superseded never held the bytes. A busy store always has some, so they
        // are not reported.
        let is_of_older_job =
            |made_for: u32| made_for <= erasure && commit.open_jobs().any(|job| job.commit == made_for);
        names.retain(|name| match Role::of(name) {
            Some(Role::Job(txn) | Role::Data { txn, .. }) => is_of_older_job(txn.commit),
            role => role.is_none(),
        });
    }
    Ok(Remains::until(grace_ends, files, lingering, true))
}
