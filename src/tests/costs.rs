//! How many bytes a partial read takes from the storage, and what a reader is told when they are gone.

use std::assert_matches;
use std::ops::Range;

use super::{Case, context};
use crate::context::Context;
use crate::format::codec::Compression;
use crate::ops::add::add;
use crate::ops::compact::compact;
use crate::ops::pack::LayoutOptions;
use crate::route::Hash;
use crate::storage::faulty::{Backend, Faulty};
use crate::store::{Purpose, Snapshot, Transaction};
use crate::{ByteRange, Error, Head, Pick, Shard, Store, Which};

/// What may be read besides the bytes that are wanted.
const SLACK: usize = 1 << 20;
const LARGE: usize = 3 << 19;

fn roomy() -> Context {
    Context { memory: 64 << 20, hash: Hash::FourBits, ..context() }
}

/// Adds these values of `size` bytes, as one input, to each of five keys, of which some must collide.
fn add_values(storage: &Faulty, numbers: Range<u64>, size: usize) {
    let transaction = Transaction::begin(&storage.files(), &roomy(), Purpose::Add).unwrap();
    let layout = LayoutOptions { buckets: Some(1), compress: Some(Compression::None), ..Default::default() };
    let mut value = vec![0; size];
    add(transaction, &layout, |sink| {
        numbers.into_iter().try_for_each(|number| {
            value[..8].copy_from_slice(&number.to_le_bytes());
            let label: &[u8] = if number % 2 == 0 { b"even" } else { b"odd" };
            let keys = [b"a", b"b", b"c", b"d", b"e"];
            keys.into_iter().try_for_each(|key| sink.record(Head { label, ..Head::blob(key) }, &value))
        })
    })
    .unwrap();
}

/// Of three inputs with `each` values a key, the second is dead.
fn check_costs(kind: Backend, each: u64, size: usize) {
    let storage = Faulty::new(kind);
    (0..3).for_each(|input| add_values(&storage, input * each..(input + 1) * each, size));
    for state in ["as packed", "compacted"] {
        let open = || {
            let mut snapshot = Snapshot::open(storage.files()).unwrap();
            snapshot.commit.dead.add_input(1);
            storage.take_bytes_read();
            Store::of_snapshot(snapshot, roomy())
        };
        let pick = |which, labels: &[&[u8]], range| {
            let labels = labels.iter().map(|label| label.to_vec()).collect();
            Pick { which, labels, range, ..Pick::ALL }
        };
        let start = Some(ByteRange::Between(0, 7));
        for (pick, numbers, wanted) in [
            (Pick::nth(1), vec![0], size),
            (Pick::nth(each + 2), vec![2 * each + 1], size),
            (pick(Which::Nth(each..=each + 1), &[], None), vec![each - 1, 2 * each], 2 * size),
            (pick(Which::Last, &[], None), vec![3 * each - 1], size),
            (pick(Which::Last, &[b"even"], None), vec![3 * each - 2], size),
            (pick(Which::LastOfEachLabel, &[], None), vec![3 * each - 2, 3 * each - 1], 2 * size),
            (pick(Which::Nth(each..=each), &[b"odd"], start), vec![3 * each - 1], 8),
        ] {
            let _case = Case(format!("{kind:?}, {state}, {pick:?}"));
            let values = open().values(b"c", &pick).unwrap();
            let found = values.iter().map(|value| u64::from_le_bytes(*value.bytes.first_chunk().unwrap()));
            assert_eq!(Vec::from_iter(found), numbers);
            let read = storage.take_bytes_read();
            assert!((wanted..=wanted + SLACK).contains(&read), "read {read} bytes for {wanted}");
        }
        let _case = Case(format!("{kind:?}, {state}"));
        assert_eq!(open().count(b"c", &Pick::ALL).unwrap(), 2 * each);
        assert!(storage.take_bytes_read() <= SLACK);
        if size == LARGE {
            assert_eq!(open().keys(Shard::ALL).count(), 5);
            assert!(storage.take_bytes_read() <= SLACK);
        }
        compact(&storage.files(), &roomy(), &LayoutOptions::default()).unwrap();
    }
}

#[test]
fn one_of_a_few_large_values_costs_about_its_own_bytes() {
    [Backend::Local, Backend::Remote].into_iter().for_each(|kind| check_costs(kind, 2, LARGE));
}

#[test]
fn one_of_very_many_small_values_costs_about_its_own_bytes() {
    [Backend::Local, Backend::Remote].into_iter().for_each(|kind| check_costs(kind, 10_000, 150));
}

#[test]
fn a_remote_reader_past_the_grace_period_is_told_so() {
    let storage = Faulty::new(Backend::Remote);
    (0..2).for_each(|number| add_values(&storage, number..number + 1, 8));
    let store = Store::of_snapshot(Snapshot::open(storage.files()).unwrap(), roomy());
    let layout = LayoutOptions { compress: Some(Compression::Lz4), ..LayoutOptions::default() };
    compact(&storage.files(), &roomy(), &layout).unwrap();
    assert_matches!(store.contains(b"a"), Err(Error::Expired { generation: 2, .. }));
    assert_matches!(store.keys(Shard::ALL).next(), Some(Err(Error::Expired { .. })));
}
