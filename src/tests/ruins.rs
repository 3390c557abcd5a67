//! Losses that no spare copy makes good, and files that are sound but out of date or too new.

use std::assert_matches;
use std::time::Duration;

use fastrand::Rng;

use super::commands::{Command, layout, packing};
use super::context;
use super::damage::Sample;
use super::inputs::{Folder, Line, line};
use super::observe::{self, assert_holds, by_key};
use crate::context::Context;
use crate::error::Error;
use crate::format::codec::Compression;
use crate::format::commit::Commit;
use crate::format::names::{self, MANIFEST, Role};
use crate::format::{FORMAT_VERSION, document};
use crate::ops::recover::recover;
use crate::storage::faulty::Backend::{Local, Remote};
use crate::storage::faulty::{Faulty, PlannedFault};
use crate::store::Snapshot;
use crate::store::ledger::Status;

fn sample() -> Sample {
    Sample::new(Local, Compression::Lz4, 0)
}

fn lose_all(store: &Faulty, doomed: impl Fn(Role) -> bool) {
    store.names().iter().filter(|name| Role::of(name).is_some_and(&doomed)).for_each(|name| store.lose(name));
}

fn lose_lists(store: &Faulty) {
    lose_all(store, |role| matches!(role, Role::List { .. }));
}

fn all_files(store: &Faulty) -> Vec<(Vec<u8>, String)> {
    store.names().into_iter().map(|name| (store.contents(&name), name)).collect()
}

#[test]
fn lost_lists_are_rebuilt_without_what_was_never_committed() {
    let sample = sample();
    let [pack, _, compact, ..] = sample.writers();
    for command in [pack, compact] {
        for passes in (0..).step_by(3) {
            let crashed = sample.store.fork();
            crashed.plan(PlannedFault::Halt, passes);
            drop(command.run(&crashed, &context()));
            let store = crashed.fork();
            if store.names().iter().filter(|name| matches!(Role::of(name), Some(Role::Commit(_)))).count() > 1
            {
                break;
            }
            assert!(crashed.has_struck());
            lose_lists(&store);
            sample.check_repair(&store);
        }
    }
}

#[test]
fn lost_lists_do_not_bring_back_a_removed_key_from_a_file_kept_for_readers() {
    for kind in [Local, Remote] {
        let (store, folder, rng) = (Faulty::new(kind), Folder::new(), &mut Rng::with_seed(0));
        let context = Context { grace: Duration::MAX, ..context() };
        let (gone, stays) = ([line(rng, "gone", 0)], [line(rng, "stays", 0)]);
        let paths = [folder.write("a", &gone), folder.write("b", &stays)];
        Command::Pack(packing(&paths, layout(64, 1, Compression::None))).run(&store, &context).unwrap();
        let _reader = Snapshot::open(store.files()).unwrap();
        Command::RemoveKeys { keys: vec!["gone".into()], forever: false }.run(&store, &context).unwrap();
        lose_all(&store, |role| matches!(role, Role::List { txn, .. } if txn.commit == 2));
        Command::Repair.run(&store, &context).unwrap();
        assert_holds(&store, &context, &by_key(&stays));
    }
}

#[test]
fn a_lost_ledger_costs_no_record() {
    let Sample { store, contents, .. } = &sample();
    lose_all(store, |role| matches!(role, Role::Ledger(_)));
    let before = all_files(store);
    let compacted = Command::Compact(layout(1, 1, Compression::None)).run(store, &context());
    assert!(matches!(compacted, Err(Error::Damaged { .. })) && all_files(store) == before);
    Command::Repair.run(store, &context()).unwrap();
    assert_holds(store, &context(), contents);
    assert_eq!(observe::paths_with(Status::Salvaged, store), ["-", "-"]);
}

#[test]
fn an_old_manifest_does_not_turn_the_store_back() {
    for sample in [Local, Remote].map(|kind| Sample::new(kind, Compression::Lz4, 0)) {
        let (store, old, mut contents) =
            (&sample.store, sample.store.contents(MANIFEST), sample.contents.clone());
        for (key, _) in [contents.pop_first(), contents.pop_first()].into_iter().flatten() {
            Command::RemoveKeys { keys: vec![key], forever: false }.run(store, &context()).unwrap();
        }
        store.tamper(MANIFEST, |bytes| *bytes = old);
        assert_holds(store, &context(), &contents);
        Command::Compact(layout(1, 1, Compression::None)).run(store, &context()).unwrap();
        assert_holds(store, &context(), &contents);
    }
}

#[test]
fn a_copy_that_went_its_own_way_can_be_merged_but_its_data_file_is_damage() {
    let (store, folder, rng) = (Faulty::new(Local), Folder::new(), &mut Rng::with_seed(0));
    let pack = |store: &Faulty, name, lines: &[Line]| {
        let options = packing(&[folder.write(name, lines)], layout(1, 1, Compression::None));
        Command::Pack(options).run(store, &context()).unwrap();
    };
    pack(&store, "shared", &[line(rng, "old", 0)]);
    let (copy, ours) = (store.fork(), [line(rng, "ours", 200)]);
    pack(&store, "ours", &ours);
    pack(&copy, "theirs", &[line(rng, "theirs", 0)]);
    pack(&copy, "more", &[line(rng, "more", 400)]);
    let (joined, mut both) = (store.fork(), observe::dump(&copy, &context()).unwrap());
    Command::Merge(vec![copy.clone()]).run(&joined, &context()).unwrap();
    both.extend(by_key(&ours));
    assert_holds(&joined, &context(), &both);

    let data = store.names().into_iter().find(|name| name.ends_with(".data")).unwrap();
    store.tamper(&data, |bytes| *bytes = copy.contents(&data));
    let got = observe::check_get(&store, &context(), &["ours".into()], &by_key(&ours));
    assert_matches!(got, Err(Error::Damaged { .. }));
    assert_eq!(observe::problems(&store, &context()).unwrap()[0].file, data);
}

#[test]
fn with_no_commit_left_writers_keep_off_and_the_records_are_recovered_into_a_new_store() {
    for kind in [Local, Remote] {
        let sample = Sample::new(kind, Compression::Lz4, 0);
        let (ruin, new) = (&sample.store, Faulty::new(Local));
        lose_all(ruin, |role| matches!(role, Role::Commit(_)));
        ruin.lose(MANIFEST);
        let before = all_files(ruin);
        for command in sample.writers().iter().chain([&Command::Repair]) {
            assert_matches!(command.run(ruin, &context()), Err(Error::NoCommit(_)));
        }
        assert_eq!(observe::problems(ruin, &context()).unwrap()[0].file, MANIFEST);

        recover(&ruin.files(), &new.files(), &context()).unwrap();
        assert!(all_files(ruin) == before);
        assert_holds(&new.after_power_cut(None), &context(), &sample.contents);
        assert_eq!(
            observe::paths_with(Status::Salvaged, &new),
            ["a", "b"].map(|name| sample.folder.path(name))
        );
        sample.pack_again(&new);
        assert_holds(&new, &context(), &sample.contents);
        assert!(observe::paths_with(Status::Salvaged, &new).is_empty());
    }
}

#[test]
fn a_store_from_a_later_release_is_refused_and_left_alone() {
    let sample = sample();
    let old = Snapshot::open(sample.store.files()).unwrap().commit;
    let next = Commit { number: old.number + 1, ..old };
    let version = Commit { format_version: FORMAT_VERSION + 1, ..next.clone() };
    let feature = Commit { requires: vec!["dictionaries".into()], ..next };
    for (commit, needs, in_manifest) in
        [(version, "format version 3", true), (feature, "dictionaries", false)]
    {
        let store = sample.store.fork();
        for name in [names::commit(commit.number)].into_iter().chain(in_manifest.then(|| MANIFEST.into())) {
            store.files().replace(&name, &document::encode(&commit)).unwrap();
        }
        let (before, context) = (all_files(&store), context());
        let written =
            sample.writers().into_iter().chain([Command::Repair]).map(|writer| writer.run(&store, &context));
        let read = [observe::dump(&store, &context).map(drop), observe::problems(&store, &context).map(drop)];
        let recovered = recover(&store.files(), &Faulty::new(Local).files(), &context).map(drop);
        for result in written.chain(read).chain([recovered]) {
            let message = crate::cli::explain(&result.unwrap_err().into());
            assert!(message.contains(needs) && message.contains("upgrade blobpack"), "{message}");
        }
        assert!(all_files(&store) == before);
    }
}
