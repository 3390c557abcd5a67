//! Files that are mutated and then given valid checksums, so that the code behind the checksums is reached.

use std::alloc::{GlobalAlloc, Layout, System};

use fastrand::Rng;
use serde_json::Value;

use super::commands::{Command, batch};
use super::damage::Sample;
use super::mutate::{mutate_json, overwrite};
use super::{Case, context, observe, seeds};
use crate::format::block::Header;
use crate::format::codec::Compression;
use crate::format::commit::{Commit, FileRef, Segment};
use crate::format::document;
use crate::format::index::PAGE;
use crate::format::names::{self, MANIFEST};
use crate::format::seal::CHECKSUM;
use crate::ops::stat::stat;
use crate::storage::faulty::{Backend, Faulty};
use crate::store::{Prefetch, SealedFile, Snapshot, lookup_each};

/// Ends the tests at a request for a gigabyte, which the system would grant as long as it is not touched.
struct Capped;

#[global_allocator]
static ALLOCATOR: Capped = Capped;

// SAFETY: each call goes to the system's allocator as it is, or fails.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() < 1 << 30 { unsafe { System.alloc(layout) } } else { std::ptr::null_mut() }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { System.dealloc(memory, layout) }
    }
}

struct Forger {
    store: Faulty,
    snapshot: Snapshot,
    rng: Rng,
}

impl Forger {
    fn mutated(&mut self, json: &[u8]) -> Value {
        let mut value = serde_json::from_slice(json).unwrap();
        mutate_json(&mut value, &mut self.rng);
        value
    }

    fn put_commit(&self, number: u32, commit: &impl serde::Serialize) {
        for name in [MANIFEST.into(), names::commit(number)] {
            self.store.files().replace(&name, &document::encode(commit)).unwrap();
        }
    }

    fn commit(&mut self) {
        let commit = self.mutated(&document::to_json(&self.snapshot.commit));
        self.put_commit(commit["number"].as_u64().unwrap() as u32, &commit);
    }

    /// Replaces a list or a ledger file, and the commit's `reference` to it.
    fn put_file(&self, name: String, bytes: &[u8], reference: impl Fn(&mut Commit) -> &mut FileRef) {
        let mut commit = self.snapshot.commit.clone();
        let file = reference(&mut commit);
        (*file, _) = self.store.files().write_twice(name, file.txn, bytes).unwrap();
        self.put_commit(commit.number, &commit);
    }

    fn list(&mut self) {
        let (&reducer, file) = self.rng.choice(&self.snapshot.commit.lists).unwrap();
        let name = names::list(reducer, file.txn);
        let list = document::to_json(&self.mutated(&self.store.contents(&name)));
        self.put_file(name, &list, |commit| commit.lists.get_mut(&reducer).unwrap());
    }

    fn ledger(&mut self) {
        let name = names::ledger(self.snapshot.commit.ledger[0].txn);
        let mut changes = zstd::decode_all(&self.store.contents(&name)[..]).unwrap();
        overwrite(&mut changes, &mut self.rng);
        let bytes = zstd::encode_all(&changes[..], 1).unwrap();
        self.put_file(name, &bytes, |commit| &mut commit.ledger[0]);
    }

    fn any_segment(&mut self) -> (u32, Segment) {
        let (bucket, segments) = self.rng.choice(self.snapshot.buckets(1, |_| true).unwrap()).unwrap();
        (bucket, *self.rng.choice(segments).unwrap())
    }

    /// Changes what lies behind the checksum at `start`.
    fn reseal(&mut self, file: &SealedFile, start: u64, end: u64) {
        self.store.tamper(&file.name, |bytes| {
            let (sealed, mut forged) = (&mut bytes[start as usize..end as usize], Vec::new());
            overwrite(&mut sealed[CHECKSUM..], &mut self.rng);
            file.seal.wrap(start, &sealed[CHECKSUM..], &mut forged);
            sealed.copy_from_slice(&forged);
        });
    }

    fn index(&mut self) {
        let (bucket, segment) = self.any_segment();
        let index = self.snapshot.index(bucket, &segment);
        let pages = if self.rng.bool() { &index.entries } else { &index.blocks };
        match self.rng.u8(..3) {
            0 => self.reseal(index.file(), index.blocks.end(), segment.index_bytes()),
            _ => self.reseal(index.file(), pages.offset, pages.end().min(pages.offset + PAGE as u64)),
        }
    }

    fn block(&mut self) {
        let (bucket, segment) = self.any_segment();
        let file = self.snapshot.data(bucket, &segment);
        let length =
            Header::parse(&self.store.contents(&file.name)[segment.start as usize..]).unwrap().length;
        self.reseal(&file, segment.start, segment.start + length as u64);
    }
}

/// Runs every reader and writer on forged stores. They may fail, but must end, without a panic.
fn survive(forge: fn(&mut Forger)) {
    let (mut refused, mut accepted, context) = (0, 0, context());
    let samples = [Compression::None, Compression::Lz4].map(|codec| Sample::new(Backend::Local, codec, 0));
    for seed in seeds(150) {
        let (_case, sample) =
            (Case(format!("BLOBPACK_TEST_SEED={seed}")), &samples[usize::from(seed % 4 == 0)]);
        let (store, snapshot) = (sample.store.fork(), Snapshot::open(sample.store.files()).unwrap());
        forge(&mut Forger { store: store.clone(), snapshot, rng: Rng::with_seed(seed) });

        let is_sound = observe::problems(&store, &context).is_ok_and(|problems| problems.is_empty());
        *(if is_sound { &mut accepted } else { &mut refused }) += 1;
        if let Ok(snapshot) = Snapshot::open(store.files()) {
            let found =
                lookup_each(Prefetch::AllBlocks, &snapshot, &batch(&sample.keys()), &context, |_, values| {
                    values.locate(|_, _, _| Ok(()))
                });
            let read = found.and(stat(&snapshot, &context)).and(observe::print_all(&snapshot, &context));
            assert!(read.is_ok() || !is_sound, "verify passed a store that cannot be read: {read:?}");
        }
        let others = [Command::RemoveInput(sample.folder.path("a")), Command::Repair];
        for writer in sample.writers().into_iter().chain(others) {
            drop(writer.run(&store.fork(), &context));
        }
    }
    assert!(refused > 0 || refused + accepted == 1, "no forgery had any effect");
}

#[test]
fn forged_commits() {
    survive(Forger::commit);
}

#[test]
fn forged_lists() {
    survive(Forger::list);
}

#[test]
fn forged_ledger_files() {
    survive(Forger::ledger);
}

#[test]
fn forged_index_pages_and_extents() {
    survive(Forger::index);
}

#[test]
fn forged_blocks() {
    survive(Forger::block);
}
