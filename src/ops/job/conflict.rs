//! Whether what has happened to a store since a job's plan would have changed what its maps did.

use foldhash::HashSet;

use super::plan::Plan;
use crate::error::{Error, Result};
use crate::input::Reader;
use crate::ops::pack::history::NAMESAKES_TRIED;
use crate::ops::pack::lineage::{earlier_paths, split};
use crate::ops::pack::lookups::group;
use crate::ops::pack::outcome::{Outcome, Verdict};
use crate::store::Transaction;
use crate::store::ledger::{Entry, Status};
use crate::text::printable;

pub fn check_store(transaction: &Transaction, plan: &Plan, outcomes: &[Outcome]) -> Result<()> {
    let refuse = |what: &str| Err(Error::Refused(format!("{what} since the job was planned; plan it again")));
    if transaction.next.shape != plan.opened.shape {
        return refuse("the store's layout has changed");
    }
    if transaction.ledger.banned().0.len() != plan.banned_keys {
        return refuse("keys have been removed for ever");
    }
    let changed: Vec<&Entry> = transaction
        .ledger
        .entries()
        .filter(|entry| entry.commit > plan.opened.number && entry.status != Status::Skipped)
        .collect();
    let mut reader = Reader::new(&plan.read)?;
    match dealt_with(outcomes, &changed).or_else(|| outgrown(outcomes, &changed, &mut reader)) {
        Some(entry) => refuse(&format!(
            "another command has dealt with {} or its content",
            printable(entry.path().unwrap_or_default())
        )),
        None => Ok(()),
    }
}

/// An input of the job whose path, content or earlier version is that of a changed entry.
fn dealt_with<'a>(outcomes: &'a [Outcome], changed: &[&Entry]) -> Option<&'a Entry> {
    let numbers: HashSet<u64> = changed.iter().map(|entry| entry.number).collect();
    let paths: HashSet<&str> =
        changed.iter().flat_map(|entry| entry.names()).map(|name| name.path.as_str()).collect();
    let contents: HashSet<_> =
        changed.iter().filter_map(|entry| entry.content).filter(|content| content.length > 0).collect();
    let clashes = |outcome: &&Outcome| {
        let path = outcome.entry.path().unwrap_or_default();
        matches!(outcome.verdict, Verdict::Grown(old) | Verdict::Replaces(old) if numbers.contains(&old))
            || paths.contains(path)
            || earlier_paths(path).any(|path| paths.contains(path.as_str()))
            || outcome.entry.content.is_some_and(|content| contents.contains(&content))
    };
    outcomes.iter().find(clashes).map(|outcome| &outcome.entry)
}

/// An input of the job that has since grown, and been packed under a later name or in another folder.
fn outgrown<'a>(outcomes: &'a [Outcome], changed: &[&Entry], reader: &mut Reader) -> Option<&'a Entry> {
    let later = changed.iter().filter(|entry| entry.text).flat_map(|&entry| {
        let paths = entry.names().map(|name| &name.path).chain(&entry.more().former);
        let earlier = paths.flat_map(|path| earlier_paths(path).chain([path.clone()]));
        earlier.map(move |path| (split(&path).1.to_owned(), entry))
    });
    let by_name = group(later);
    let mut has_grown = |entry: &Entry| {
        let (name, content) = (entry.name.as_ref()?, entry.content?);
        let namesakes = by_name.get(split(&name.path).1)?;
        if reader.stamp_of(&name.path) == name.stamp || reader.starts_with(&name.path, content.into()) {
            return None;
        }
        let longer =
            namesakes.iter().filter(|later| later.content.is_some_and(|all| all.length > content.length));
        longer.rev().take(NAMESAKES_TRIED).filter_map(|later| later.path()).find(|path| {
            // If the rotated file is gone too, nothing is left to tell by.
            let is_rotated = || earlier_paths(path).any(|earlier| earlier == name.path);
            reader.starts_with(path, content.into()) || (is_rotated() && reader.stamp_of(path).is_none())
        })
    };
    let packed =
        outcomes.iter().filter(|outcome| outcome.verdict.keeps_records()).map(|outcome| &outcome.entry);
    packed.filter(|entry| entry.text && entry.had_records()).find(|entry| has_grown(entry).is_some())
}
