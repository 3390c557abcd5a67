//! Lookups, iterators and generations.

use std::assert_matches;
use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use blobpack::{ByteRange, Error, Generation, Head, Keys, Kind, Options, Pick, Refusal, Shard, Store, Which};

use crate::{add, numbered, values};

#[test]
fn a_pick_chooses_values_and_bytes() {
    let (folder, long) =
        (tempfile::tempdir().unwrap(), Vec::from_iter((0..700_000).map(|at| (at % 251) as u8)));
    blobpack::write(folder.path(), |writer| {
        writer.add(Head { label: b"cls", ..Head::text(b"k") }, b"3")?;
        writer.add(Head { label: b"jpg", ..Head::blob(b"k") }, &long)
    })
    .unwrap();
    add(folder.path(), &[("k", "later")]);
    let store = Store::open(folder.path()).unwrap();
    let bytes =
        |pick: Pick| Vec::from_iter(store.values(b"k", &pick).unwrap().into_iter().map(|it| it.bytes));

    let second = store.values(b"k", &Pick::nth(2)).unwrap().remove(0);
    assert!(second.bytes == long && second.label == b"jpg" && second.kind == Kind::Blob);
    assert_eq!(bytes(Pick { which: Which::Last, ..Pick::ALL }), [b"later"]);
    assert_eq!(bytes(Pick { labels: vec![b"cls".into()], ..Pick::ALL }), [b"3"]);
    assert_eq!(
        bytes(Pick { inputs: Some([second.input + 1].into_iter().collect()), ..Pick::ALL }),
        [b"later"]
    );
    let across_chunks = Some(ByteRange::Between(262_000, 263_000));
    assert_eq!(bytes(Pick { range: across_chunks, ..Pick::nth(2) }), [&long[262_000..=263_000]]);
    assert_eq!((store.count(b"k", &Pick::ALL).unwrap(), store.count(b"k", &Pick::nth(4)).unwrap()), (3, 0));
    let mut sizes = Vec::new();
    store.locate(b"k", |size, _| sizes.push(size)).unwrap();
    assert_eq!(sizes, [1, 700_000, 5]);
    assert!(store.contains(b"k").unwrap() && !store.contains(b"K").unwrap() && !store.contains(b"").unwrap());
}

#[test]
fn threads_share_a_store_with_or_without_maps() {
    let folder = numbered(2000);
    for may_map in [true, false] {
        let store = Options::new().map_files(may_map).open(folder.path()).unwrap();
        let read_all = || {
            (0..2000)
                .for_each(|key| assert_eq!(values(&store, &format!("k{key}")), [&key.to_string(), "again"]))
        };
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(read_all))));
    }
}

#[test]
fn get_many_unordered_gives_the_same_answers_in_another_order() {
    let folder = numbered(2000);
    let store = Options::new().threads(1).open(folder.path()).unwrap();
    let known = store.key_list(Shard::ALL).unwrap();
    let keys: Keys = known.iter().chain([&b"absent"[..]]).cycle().take(20_000).collect();
    let (mut ordered, mut unordered) = (Vec::new(), Vec::new());
    let note = |all: &mut Vec<_>, number, bytes: &[u8]| {
        all.push((number, bytes.to_vec()));
        Ok(())
    };
    store.get_many(&keys, &Pick::ALL, |number, record| note(&mut ordered, number, record.bytes)).unwrap();
    store
        .get_many_unordered(&keys, &Pick::ALL, |number, record| note(&mut unordered, number, record.bytes))
        .unwrap();
    assert!(ordered.len() > 19_000 && unordered != ordered);
    unordered.sort_by_key(|&(number, _)| number);
    assert!(unordered == ordered);
}

#[test]
fn get_many_answers_in_the_order_asked() {
    let folder = numbered(3000);
    let store = Options::new().threads(2).memory(4 << 20).open(folder.path()).unwrap();
    for count in [0, 3, 100, 9000] {
        let numbers = Vec::from_iter((0..count).map(|at| at * 1237 % 4000));
        let (keys, mut found) = (Keys::from_iter(numbers.iter().map(|key| format!("k{key}"))), Vec::new());
        let note = |at, record: &blobpack::Record<'_>| {
            found.push((at, String::from_utf8_lossy(record.bytes).parse::<usize>().unwrap()));
            Ok(())
        };
        store.get_many(&keys, &Pick::nth(1), note).unwrap();
        assert!(found.into_iter().eq(numbers.into_iter().enumerate().filter(|&(_, key)| key < 3000)));
    }
}

#[test]
fn a_visitor_may_look_up_other_keys_and_may_fail() {
    let folder = tempfile::tempdir().unwrap();
    add(folder.path(), &[("links", "a"), ("links", "b"), ("a", "1"), ("b", "2")]);
    let (store, mut found) = (Store::open(folder.path()).unwrap(), Vec::new());
    let follow = |link: &blobpack::Record<'_>| {
        found.extend(values(&store, &String::from_utf8_lossy(link.bytes)));
        Ok(())
    };
    assert_eq!(store.get(b"links", follow).unwrap(), 2);
    assert_eq!(found, ["1", "2"]);
    assert_matches!(store.get(b"a", |_| Err(io::ErrorKind::Other.into())), Err(Error::Output(_)));
}

#[test]
fn shards_hold_each_key_once() {
    let folder = numbered(500);
    let (store, mut seen) = (Store::open(folder.path()).unwrap(), BTreeSet::new());
    for shard in (0..3).map(|index| Shard::new(index, 3).unwrap()) {
        let keys: Vec<Vec<u8>> = store.keys(shard).map(Result::unwrap).collect();
        assert!(store.key_list(shard).unwrap().iter().eq(&keys));
        assert_eq!(store.records(shard).count(), 2 * keys.len());
        assert_eq!(store.items(shard).count(), keys.len());
        for ((key, values), listed) in store.items(shard).map(Result::unwrap).zip(keys) {
            assert!(key == listed && values.iter().map(|value| &value.bytes).eq([&key[1..], b"again"]));
            assert!(seen.insert(key));
        }
    }
    assert_eq!((seen.len(), store.key_count().unwrap(), store.record_count()), (500, 500, 1000));
    assert_matches!(Shard::new(3, 3), Err(Error::Refused(Refusal::NoSuchShard { .. })));
}

#[test]
fn a_store_keeps_its_generation_until_it_is_refreshed() {
    let folder = tempfile::tempdir().unwrap();
    add(folder.path(), &[("k", "old")]);
    let mut store = Store::open(folder.path()).unwrap();
    let first = store.generation();
    assert!(!store.refresh().unwrap());
    add(folder.path(), &[("k", "new")]);
    let open_at = |generation| Options::new().open_at(folder.path(), generation);
    assert_eq!(values(&store, "k"), ["old"]);
    assert_eq!(values(&open_at(first).unwrap(), "k"), ["old"]);
    assert!(store.refresh().unwrap());
    assert_eq!(values(&store, "k"), ["old", "new"]);

    // With no reader left, the next writer clears the first generation away.
    add(folder.path(), &[("other", "")]);
    assert_matches!(open_at(first), Err(Error::Expired { generation: 1, .. }));
    let future = open_at(Generation { number: 9, ..first });
    assert_matches!(future, Err(Error::Refused(Refusal::NoSuchGeneration { newest: 3, .. })));
    assert_matches!(open_at(Generation { store_id: !first.store_id, number: 3 }), Err(Error::Moved(_)));
}

#[test]
fn reading_can_be_cancelled() {
    let (folder, stop) = (numbered(500), Arc::new(AtomicBool::new(false)));
    let (plain, flag) = (Store::open(folder.path()).unwrap(), stop.clone());
    let store = plain.cancel_when(move || flag.load(Relaxed));
    let mut items = store.items(Shard::ALL);
    assert!(items.next().unwrap().is_ok());
    stop.store(true, Relaxed);
    assert_matches!(items.by_ref().find_map(Result::err), Some(Error::Cancelled));
    assert!(items.next().is_none());
    assert_matches!(store.key_count(), Err(Error::Cancelled));
    let keys = plain.key_list(Shard::ALL).unwrap();
    assert_matches!(store.get_many(&keys, &Pick::ALL, |_, _| Ok(())), Err(Error::Cancelled));
}
