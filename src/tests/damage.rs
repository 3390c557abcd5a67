//! Every file of a small store flipped, cut, deleted and swapped.

use std::assert_matches;

use fastrand::Rng;

use super::commands::{Command, batch, layout, packing, replacing};
use super::inputs::{Folder, Line, key_of, line, lines};
use super::observe::{self, Contents, assert_holds, assert_same, by_key, check_get};
use super::{Case, context};
use crate::error::Error;
use crate::format::block::Header;
use crate::format::codec::Compression;
use crate::format::names::{self, LOCK, Role, SET_ASIDE};
use crate::ops::pack::LayoutOptions;
use crate::storage::faulty::Backend::{Local, Remote};
use crate::storage::faulty::{Backend, Faulty};
use crate::store::ledger::Status;
use crate::store::{Prefetch, Snapshot, lookup_each};

/// A store with a past: a job, a removed input, a banned key, and the dead records of a replaced input.
pub struct Sample {
    pub store: Faulty,
    pub folder: Folder,
    /// The path and the records of each input in the store, in order.
    inputs: Vec<(String, Vec<Line>)>,
    pub contents: Contents,
    /// A store for `merge`, and an input for `pack`, with keys of their own.
    pub news: (Faulty, String),
}

impl Sample {
    pub fn new(kind: Backend, compression: Compression, seed: u64) -> Self {
        let (store, folder, rng) = (Faulty::new(kind), Folder::new(), &mut Rng::with_seed(seed));
        let run = |command: Command| command.run(&store, &context()).unwrap();
        let mut inputs = Vec::<(String, _)>::new();
        let mut write = |name| {
            let kept = lines(rng, 5, 8);
            let path = folder.write(name, &[&kept[..], &[line(rng, "banned", 0)]].concat());
            inputs.retain(|(old, _)| *old != path && !old.ends_with("removed.gz"));
            inputs.push((path.clone(), kept));
            path
        };
        run(Command::Job(packing(&["a", "removed", "b"].map(&mut write), layout(3, 2, compression))));
        run(Command::RemoveInput(folder.path("removed")));
        run(Command::RemoveKeys { keys: vec!["banned".into()], forever: true });
        run(Command::Pack(replacing(&["b"].map(write))));

        let new = folder.write("new", &["n0", "n1", "n2", "n3"].map(|key| line(rng, key, 0)));
        let other = Faulty::new(Local);
        Command::Pack(packing(std::slice::from_ref(&new), layout(1, 1, compression)))
            .run(&other, &context())
            .unwrap();
        let contents = by_key(inputs.iter().flat_map(|(_, lines)| lines));
        assert_holds(&store, &context(), &contents);
        Self { store, folder, inputs, contents, news: (other, new) }
    }

    /// The files that the newest commit needs.
    pub fn names(&self) -> Vec<String> {
        let newest = Snapshot::open(self.store.files()).unwrap().commit.number;
        let mut names = self.store.names();
        names.retain(|name| {
            name != LOCK && !matches!(Role::of(name), Some(Role::Commit(old)) if old < newest)
        });
        names
    }

    pub fn keys(&self) -> Vec<String> {
        self.contents.keys().cloned().chain(["banned".into(), "absent".into()]).collect()
    }

    /// One of each kind of writer. None changes the records of the sample's keys.
    pub fn writers(&self) -> [Command; 5] {
        [
            Command::Pack(packing(std::slice::from_ref(&self.news.1), LayoutOptions::default())),
            Command::Merge(vec![self.news.0.clone()]),
            Command::Compact(LayoutOptions::default()),
            Command::Compact(layout(2, 1, Compression::Lz4)),
            Command::RemoveKeys { keys: vec!["absent".into()], forever: true },
        ]
    }

    /// Packs every input that the store has ever had.
    pub fn pack_again(&self, store: &Faulty) {
        let paths = ["a", "removed", "b"].map(|name| self.folder.path(name));
        Command::Pack(packing(&paths, LayoutOptions::default())).run(store, &context()).unwrap();
    }

    /// `verify` names one of `places`, and readers give the right records or report damage.
    fn check_readers(&self, store: &Faulty, places: &[&str]) {
        let problems = observe::problems(store, &context()).unwrap();
        assert!(problems.iter().any(|problem| places.contains(&problem.file.as_str())), "{problems:?}");
        let one_by_one = self.keys().into_iter().map(|key| vec![key]);
        let got =
            one_by_one.chain([self.keys()]).map(|keys| check_get(store, &context(), &keys, &self.contents));
        let dumped = observe::dump(store, &context()).map(|found| assert_same(&found, &self.contents));
        for result in got.chain([dumped]) {
            assert_matches!(result, Ok(()) | Err(Error::Damaged { .. }));
        }
    }

    /// The records whose block still lies, unchanged, in some data file of `store`.
    fn survivors(&self, store: &Faulty) -> Contents {
        let data_files = store.names().into_iter().filter(|name| name.ends_with(".data"));
        let data_files: Vec<Vec<u8>> = data_files.map(|name| store.contents(&name)).collect();
        let (snapshot, mut survivors) = (Snapshot::open(self.store.files()).unwrap(), Vec::new());
        lookup_each(Prefetch::AllBlocks, &snapshot, &batch(&self.keys()), &context(), |_, values| {
            values.locate(|nth, record, location| {
                let (file, start) = (self.store.contents(location.data_file), location.block_offset as usize);
                let block = start..start + Header::parse(&file[start..]).unwrap().length;
                if data_files.iter().any(|now| now.get(block.clone()) == file.get(block.clone())) {
                    let key = str::from_utf8(record.head.key).unwrap();
                    survivors.push(&self.contents[key][nth as usize - 1]);
                }
                Ok(())
            })
        })
        .unwrap();
        by_key(survivors)
    }

    /// `repair` keeps every sound block, even if a writer has been there first, and packing again does the rest.
    pub fn check_repair(&self, damaged: &Faulty) {
        let survivors = self.survivors(damaged);
        for (number, writer) in self.writers().iter().enumerate() {
            let (_case, store) = (Case(format!("after writer {number}")), damaged.fork());
            let written = writer.run(&store, &context());
            assert_matches!(written, Ok(()) | Err(Error::Damaged { .. }));
            Command::Repair.run(&store, &context()).unwrap();
            let mut found = observe::dump(&store, &context()).unwrap();
            let new = found.split_off("n0");
            assert_same(&found, &survivors);
            assert!(written.is_err() || number > 1 || new.len() == 4, "a writer's own records are lost");
        }

        let store = damaged.fork();
        Command::Repair.run(&store, &context()).unwrap();
        assert_holds(&store, &context(), &survivors);
        let is_there = |name: &&String| name.ends_with(".data") && damaged.names().contains(name);
        for name in self.names().iter().filter(is_there) {
            let kept = [name.clone(), format!("{SET_ASIDE}/{name}")]
                .map(|name| store.files().read_if_present(&name));
            let is_kept = kept.into_iter().any(|bytes| bytes.unwrap() == Some(damaged.contents(name)));
            assert!(
                is_kept || damaged.contents(name) == self.store.contents(name),
                "{name} was not set aside"
            );
        }
        let survives = |line: &Line| survivors.get(key_of(line)).is_some_and(|lines| lines.contains(line));
        let (whole, lacking): (Vec<_>, Vec<_>) =
            self.inputs.iter().partition(|(_, lines)| lines.iter().all(survives));
        assert!(observe::paths_with(Status::Damaged, &store).iter().eq(lacking.iter().map(|(path, _)| path)));
        self.pack_again(&store);
        assert_holds(&store, &context(), &by_key(whole.iter().chain(&lacking).flat_map(|(_, lines)| lines)));
    }

    fn check(&self, case: String, places: &[&str], damage: impl FnOnce(&Faulty)) {
        let (_case, store) = (Case(format!("{:?}: {case}", self.store.kind)), self.store.fork());
        damage(&store);
        self.check_readers(&store, places);
        self.check_repair(&store);
    }
}

fn samples() -> [Sample; 2] {
    [Sample::new(Local, Compression::Zstd(1), 0), Sample::new(Remote, Compression::None, 0)]
}

/// What a file is, less which one of its kind.
fn kind_of(name: &str) -> Option<std::mem::Discriminant<Role>> {
    Role::of(name).as_ref().map(std::mem::discriminant)
}

#[test]
fn a_flipped_bit_in_any_byte() {
    let (sample, mut rng) = (Sample::new(Local, Compression::Lz4, 0), Rng::with_seed(0));
    for name in sample.names() {
        for at in 0..sample.store.contents(&name).len() {
            let (_case, store) = (Case(format!("{name}, byte {at}")), sample.store.fork());
            store.tamper(&name, |bytes| bytes[at] ^= 1 << rng.u8(..8));
            sample.check_readers(&store, &[&name]);
            if at % if name.ends_with(".data") { 13 } else { 150 } == 0 {
                sample.check_repair(&store);
            }
        }
    }
}

#[test]
fn a_truncated_or_deleted_file() {
    for sample in samples() {
        for name in &sample.names() {
            let size = sample.store.contents(name).len();
            for length in [0, size / 2, size - 1] {
                sample.check(format!("{name} cut to {length}"), &[name], |store| {
                    store.tamper(name, |bytes| bytes.truncate(length))
                });
            }
            sample.check(format!("{name} deleted"), &[name], |store| store.lose(name));
        }
    }
}

#[test]
fn two_files_swapped() {
    for sample in samples() {
        let (names, contents) = (sample.names(), |name: &str| sample.store.contents(name));
        for (number, one) in names.iter().enumerate() {
            let alike = |other: &&String| kind_of(other) == kind_of(one) && contents(other) != contents(one);
            for other in names[..number].iter().filter(alike) {
                sample.check(format!("{one} and {other}"), &[one, other], |store| {
                    store.tamper(one, |bytes| *bytes = contents(other));
                    store.tamper(other, |bytes| *bytes = contents(one));
                });
            }
        }
    }
}

#[test]
fn a_file_from_another_store() {
    for sample in samples() {
        let twin = Sample::new(sample.store.kind, Compression::None, 1);
        let strangers = [&twin.store, &twin.news.0].map(|store| (store, store.names()));
        for name in &sample.names() {
            for (other, names) in &strangers {
                let Some(stranger) = names.iter().rfind(|other| kind_of(other) == kind_of(name)) else {
                    continue;
                };
                sample.check(format!("{stranger} as {name}"), &[name], |store| {
                    store.tamper(name, |bytes| *bytes = other.contents(stranger))
                });
            }
        }
    }
}

#[test]
fn every_index_and_the_manifest_lost() {
    for sample in samples() {
        sample.check("all at once".into(), &[names::MANIFEST], |store| {
            store.names().iter().filter(|name| name.ends_with(".idx")).for_each(|name| store.lose(name));
            store.lose(names::MANIFEST);
        });
    }
}
