//! Small appends to an object store, whose segments share files.

use fastrand::Rng;

use super::commands::{Command, batch, layout, packing};
use super::context;
use super::inputs::{Folder, Line, key_of, line, lines};
use super::observe::{assert_holds, assert_tidy, by_key};
use crate::context::Context;
use crate::format::codec::Compression;
use crate::format::names::Role;
use crate::ops::recover::recover;
use crate::storage::faulty::{Backend, Faulty};
use crate::store::{Prefetch, Snapshot, lookup_each};

const REDUCERS: u32 = 2;

struct Nights {
    store: Faulty,
    folder: Folder,
    rng: Rng,
    lines: Vec<Line>,
}

fn roomy() -> Context {
    Context { memory: 32 << 20, ..context() }
}

impl Nights {
    /// A first pack and some appends. Each is smaller than the last, so that not all are folded.
    fn new() -> Self {
        let (store, rng) = (Faulty::new(Backend::Remote), Rng::with_seed(0));
        let mut nights = Self { store, folder: Folder::new(), rng, lines: Vec::new() };
        [4000, 800, 150, 30, 30].into_iter().for_each(|count| nights.pack(count));
        nights
    }

    fn pack(&mut self, count: usize) {
        let mut new = lines(&mut self.rng, count, 500);
        new.push(line(&mut self.rng, "large", 5000));
        let path = self.folder.write(&self.lines.len().to_string(), &new);
        self.run(Command::Pack(packing(&[path], layout(32, REDUCERS, Compression::None))));
        self.lines.extend(new);
        self.check();
    }

    fn run(&self, command: Command) {
        command.run(&self.store, &roomy()).unwrap();
    }

    fn check(&self) {
        assert_holds(&self.store, &roomy(), &by_key(&self.lines));
        assert_tidy(&self.store);
    }

    fn files_with(&self, is_wanted: impl Fn(Role) -> bool) -> Vec<String> {
        Vec::from_iter(self.store.names().into_iter().filter(|name| Role::of(name).is_some_and(&is_wanted)))
    }
}

#[test]
fn a_small_append_writes_a_file_of_data_for_each_reducer() {
    let mut nights = Nights::new();
    nights.run(Command::Compact(Default::default()));
    let has_records = |role| matches!(role, Role::Data { .. } | Role::Index { .. } | Role::Bundle { .. });
    let before = nights.files_with(has_records).len();
    nights.pack(200);
    assert_eq!(nights.files_with(has_records).len(), before + REDUCERS as usize);
}

#[test]
fn no_bundle_keeps_the_bytes_of_a_removed_key() {
    let mut nights = Nights::new();
    let is_stored = |nights: &Nights, line: &Line| {
        let value = line.rsplit('"').nth(1).unwrap().as_bytes();
        let names = nights.store.names();
        names.iter().any(|name| memchr::memmem::find(&nights.store.contents(name), value).is_some())
    };
    let doomed = Vec::from_iter(nights.lines.extract_if(.., |line| key_of(line) == "large"));
    assert!(doomed.iter().all(|line| is_stored(&nights, line)));
    nights.run(Command::RemoveKeys { keys: vec!["large".into()], forever: false });
    nights.check();
    assert!(!doomed.iter().any(|line| is_stored(&nights, line)));
    assert!(!nights.files_with(|role| matches!(role, Role::Bundle { .. })).is_empty());
}

#[test]
fn an_offset_leads_to_the_value_in_its_bundle() {
    let Nights { store, lines, .. } = &Nights::new();
    let (snapshot, expected, mut bundled) = (Snapshot::open(store.files()).unwrap(), by_key(lines), 0);
    let keys = Vec::from_iter(expected.keys().cloned());
    lookup_each(Prefetch::OutsideSpans, &snapshot, &batch(&keys), &roomy(), |number, values| {
        values.locate(|nth, record, location| {
            let line = &expected[&keys[number]][nth as usize - 1];
            let file = store.contents(location.data_file);
            let bytes = &file[location.offset.unwrap() as usize..][..record.size() as usize];
            assert!(line.contains("value_base64") || bytes == line.rsplit('"').nth(1).unwrap().as_bytes());
            bundled += usize::from(location.data_file.contains("bundle"));
            Ok(())
        })
    })
    .unwrap();
    assert!(bundled > 1000);
}

#[test]
fn bundled_records_are_found_with_no_list() {
    let nights = Nights::new();
    nights
        .files_with(|role| matches!(role, Role::List { .. }))
        .iter()
        .for_each(|name| nights.store.lose(name));
    let (recovered, expected) = (Faulty::new(Backend::Local), by_key(&nights.lines));
    recover(&nights.store.files(), &recovered.files(), &roomy()).unwrap();
    assert_holds(&recovered, &roomy(), &expected);
    nights.run(Command::Repair);
    assert_holds(&nights.store, &roomy(), &expected);
}
