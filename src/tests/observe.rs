//! Looking at a store as its users do: through `get`, `dump`, `inputs` and `verify`.

use std::collections::BTreeMap;

use super::commands::batch;
use super::inputs::{Line, key_of};
use crate::context::Context;
use crate::error::Result;
use crate::format::names::{self, LOCK, MANIFEST, SET_ASIDE};
use crate::ops::print::Printer;
use crate::ops::select::Selection;
use crate::ops::verify::Problem;
use crate::ops::{self};
use crate::output::{Output, OutputFormat, OutputOptions};
use crate::storage::faulty::{Backend, Faulty};
use crate::store::ledger::{Ledger, Status};
use crate::store::{Pick, Snapshot};

/// Each key's records, in order.
pub type Contents = BTreeMap<String, Vec<Line>>;

pub fn by_key<'a>(lines: impl IntoIterator<Item = &'a Line>) -> Contents {
    let mut contents = Contents::new();
    lines.into_iter().for_each(|line| contents.entry(key_of(line).into()).or_default().push(line.clone()));
    contents
}

/// Like `assert_eq`, but it does not print megabytes.
#[track_caller]
pub fn assert_same(found: &Contents, expected: &Contents) {
    for key in found.keys().chain(expected.keys()) {
        let brief = |contents: &Contents| {
            Vec::from_iter(contents.get(key).into_iter().flatten().take(40).map(|line| format!("{line:.64}")))
        };
        assert!(
            found.get(key) == expected.get(key),
            "found {:#?}\nexpected {:#?}",
            brief(found),
            brief(expected)
        );
    }
}

fn jsonl() -> Result<Box<dyn Output>> {
    OutputOptions::default().open(OutputFormat::Jsonl, false)
}

pub fn dump(store: &Faulty, context: &Context) -> Result<Contents> {
    dump_snapshot(&Snapshot::open(store.files())?, context)
}

pub fn print_all(snapshot: &Snapshot, context: &Context) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    ops::print::dump(snapshot, context, &Selection::default(), &Printer::new(&jsonl)?, &mut out).map(|()| out)
}

pub fn dump_snapshot(snapshot: &Snapshot, context: &Context) -> Result<Contents> {
    let out = print_all(snapshot, context)?;
    let lines: Vec<Line> = String::from_utf8_lossy(&out).lines().map(Line::from).collect();
    let contents = by_key(&lines);
    let stretches = lines.chunk_by(|one, next| key_of(one) == key_of(next)).count();
    assert_eq!(stretches, contents.len(), "a key's values are not together");
    Ok(contents)
}

/// Asserts that `get` prints just what is expected, or if it fails, a beginning of that.
pub fn check_get(store: &Faulty, context: &Context, keys: &[String], expected: &Contents) -> Result<()> {
    let (snapshot, printer) = (Snapshot::open(store.files())?, Printer::new(&jsonl)?);
    let (mut out, mut absent) = (Vec::new(), Vec::new());
    let result =
        ops::print::get(&snapshot, context, &batch(keys), &Pick::default(), &printer, &mut out, &mut |key| {
            absent.push(String::from_utf8(key.to_vec()).unwrap())
        });
    let lines = keys.iter().filter_map(|key| expected.get(key)).flatten();
    let text: String = lines.flat_map(|line| [line, "\n"]).collect();
    assert!(text.as_bytes().starts_with(&out), "get printed a wrong byte");
    assert!(absent.iter().all(|key| !expected.contains_key(key)), "get called a present key absent");
    if result.is_ok() {
        assert_eq!(out.len(), text.len(), "get left values out");
        assert!(absent.iter().eq(keys.iter().filter(|&key| !expected.contains_key(key))));
    }
    result
}

pub fn problems(store: &Faulty, context: &Context) -> Result<Vec<Problem>> {
    Ok(ops::verify::verify(store.files(), context, false, None)?.problems)
}

/// Asserts that the store passes `verify` and holds just this.
#[track_caller]
pub fn assert_holds(store: &Faulty, context: &Context, expected: &Contents) {
    let verified = ops::verify::verify(store.files(), context, false, None).unwrap();
    assert_eq!(verified.problems, []);
    assert_same(&dump(store, context).unwrap(), expected);
    let records = expected.values().map(Vec::len).sum::<usize>();
    assert_eq!((verified.keys, verified.records), (Some(expected.len() as u64), records as u64));
}

/// Each input's path and status, sorted by path.
pub fn ledger(store: &Faulty) -> Result<Vec<(String, Status)>> {
    let ledger = Ledger::read(&Snapshot::open(store.files())?)?;
    let mut entries =
        Vec::from_iter(ledger.entries().map(|entry| (entry.path().unwrap_or("-").into(), entry.status)));
    entries.sort_by_key(|(path, status): &(String, Status)| (path.clone(), *status as u8));
    Ok(entries)
}

pub fn paths_with(status: Status, store: &Faulty) -> Vec<String> {
    ledger(store).unwrap().into_iter().filter(|entry| entry.1 == status).map(|(path, _)| path).collect()
}

/// Asserts that there is no file, and no tail of a data file, that the newest commit has no use for.
#[track_caller]
pub fn assert_tidy(store: &Faulty) {
    let snapshot = Snapshot::open(store.files()).unwrap();
    let commit = &snapshot.commit;
    let mut needed = vec![MANIFEST.into(), LOCK.into(), names::commit(commit.number)];
    let lists = commit.lists.iter().map(|(&reducer, file)| names::list(reducer, file.txn));
    let ledgers = commit.ledger_files().map(|(name, _)| name);
    needed.extend(lists.chain(ledgers).flat_map(|name| [names::spare(&name), name]));
    needed.extend(commit.jobs.iter().filter_map(|job| Some(names::job_result(job.id, job.result?))));
    for (bucket, segments) in snapshot.buckets(1, |_| true).unwrap() {
        needed.extend(segments.iter().map(|segment| snapshot.index(bucket, segment).entries.file.name));
        for last in segments.chunk_by(|one, next| one.data == next.data).filter_map(<[_]>::last) {
            let data = snapshot.data(bucket, last);
            assert_eq!(data.size().unwrap(), last.end, "{} has a tail", data.name);
            needed.push(data.name);
        }
    }
    let mut folders = Vec::from_iter(commit.open_jobs().map(names::job).chain([SET_ASIDE.into()]));
    folders.extend((store.kind == Backend::Remote).then(|| "commits".into()));
    let mut strays = store.names();
    strays.retain(|name| !needed.contains(name) && !folders.iter().any(|folder| name.starts_with(folder)));
    assert!(strays.is_empty(), "stray files: {strays:#?}");
}
