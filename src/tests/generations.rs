//! Readers and writers that overlap, and what is left of removed records.

use std::assert_matches;
use std::time::Duration;

use fastrand::Rng;

use super::commands::{Command, layout, packing};
use super::context;
use super::damage::Sample;
use super::inputs::{Folder, line, lines};
use super::observe::{self, assert_holds, assert_same, assert_tidy, dump_snapshot};
use crate::context::Context;
use crate::error::Error;
use crate::format::codec::Compression;
use crate::ops::pack::LayoutOptions;
use crate::storage::faulty::Backend::{Local, Remote};
use crate::storage::faulty::{Faulty, PlannedFault};
use crate::store::{Purpose, Snapshot, Transaction};

#[test]
fn each_reader_keeps_its_generation_whatever_writers_do() {
    for kind in [Local, Remote] {
        let sample = Sample::new(kind, Compression::Lz4, 0);
        let (store, patient) = (&sample.store, Context { grace: Duration::MAX, ..context() });
        let removals = [
            Command::RemoveKeys { keys: sample.keys()[..2].into(), forever: false },
            Command::RemoveInput(sample.folder.path("a")),
            Command::Job(packing(
                &[sample.folder.write("c", &lines(&mut Rng::with_seed(5), 9, 8))],
                Default::default(),
            )),
        ];
        let mut readers = Vec::new();
        for writer in removals.into_iter().chain(sample.writers()) {
            readers.push((Snapshot::open(store.files()).unwrap(), observe::dump(store, &patient).unwrap()));
            writer.run(store, &patient).unwrap();
        }
        for (snapshot, contents) in readers {
            Command::Repair.run(store, &patient).unwrap();
            assert_same(&dump_snapshot(&snapshot, &patient).unwrap(), &contents);
        }
        Command::Repair.run(store, &context()).unwrap();
        assert_tidy(store);
    }
}

#[test]
fn a_remote_writer_that_is_overtaken_changes_nothing() {
    // After one commit its number is taken, and after more it has to be taken still.
    for commits in 1..=3 {
        let sample = Sample::new(Remote, Compression::Lz4, 0);
        let mut slow = Transaction::begin(&sample.store.files(), &context(), Purpose::Change).unwrap();
        slow.start_over(slow.base.layout());
        for buckets in 1..=commits {
            Command::Compact(layout(buckets, 1, Compression::None)).run(&sample.store, &context()).unwrap();
        }
        assert_matches!(slow.commit().err(), Some(Error::Overtaken(_)));
        assert_holds(&sample.store, &context(), &sample.contents);
    }
}

#[test]
fn removed_bytes_stay_gone_after_a_power_cut() {
    let (start, folder, rng) = (Faulty::new(Local), Folder::new(), &mut Rng::with_seed(0));
    let mut input = |name| folder.write(name, &[lines(rng, 20, 20), vec![line(rng, "secret", 0)]].concat());
    let (first, second) = (input("a"), input("b"));
    Command::Pack(packing(std::slice::from_ref(&first), layout(4, 2, Compression::None)))
        .run(&start, &context())
        .unwrap();
    let holds_secret = |store: &Faulty| {
        store.names().iter().any(|name| memchr::memmem::find(&store.contents(name), b"secret").is_some())
    };
    // The second removal is of bytes that only a crashed pack has left behind.
    for removal in
        [Command::RemoveInput(first), Command::RemoveKeys { keys: vec!["secret".into()], forever: false }]
    {
        let pack = Command::Pack(packing(std::slice::from_ref(&second), LayoutOptions::default()));
        let mut cases = 0;
        for passes in 0.. {
            let crashed = start.fork();
            crashed.plan(PlannedFault::Halt, passes);
            drop(pack.run(&crashed, &Context { checkpoint_every: Duration::ZERO, ..context() }));
            let store = crashed.fork();
            if observe::ledger(&store).unwrap().iter().any(|(path, _)| *path == second) {
                break;
            }
            cases += usize::from(holds_secret(&store));
            removal.run(&store, &context()).unwrap();
            assert!(!holds_secret(&store.after_power_cut(None)), "after {passes} calls of the pack");
        }
        assert!(cases > 0);
        removal.run(&start, &context()).unwrap();
    }
}
