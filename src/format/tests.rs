//! What is encoded is decoded again, and no other bytes make a parser panic.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::block::{self, Header, RunId};
use super::codec::Compression;
use super::columns::{self, ColumnSplitter};
use super::compress::{BlockDecompressor, BlockForm, Compressor};
use super::dead::Dead;
use super::index::{self, BlockRef, Extent, IndexEntry, LARGEST_FILE, PAGE};
use super::names::{self, Role, Txn};
use super::records::{self, LARGEST_RECORD, RecordParser};
use super::seal::{FileKind, Seal};
use super::varint;
use crate::record::{Chunk, Head, Kind, Record};
use crate::tests::mutate::{mutate_bytes, number};
use crate::tests::{Case, seeds};

fn for_seeds(usual: u64, test: impl Fn(&mut Rng)) {
    for seed in seeds(usual) {
        let _case = Case(format!("BLOBPACK_TEST_SEED={seed}"));
        test(&mut Rng::with_seed(seed));
    }
}

fn seal(bucket: u32) -> Seal {
    Seal::new(FileKind::Data, 7, 64, bucket, Txn { commit: 1, random: 2 })
}

fn record(rng: &mut Rng) -> Record<'static> {
    let mut text = |least, most| &[b'x'; 300][..rng.usize(least..=most)];
    let (key, label, bytes) = (text(1, 200), text(0, 2), text(0, 300));
    let offset = number(rng) / 2;
    let chunk = Chunk { serial: number(rng), offset, size: offset + 300 };
    let head = Head { key, label, kind: if rng.bool() { Kind::Text } else { Kind::Blob } };
    Record { head, input: number(rng) >> 3, chunk: rng.bool().then_some(chunk), bytes }
}

fn encode(records: &[Record<'_>]) -> Vec<u8> {
    let (mut bytes, mut length) = (vec![0; 1024 * records.len()], 0);
    records.iter().for_each(|record| length += records::encode(record, &mut bytes[length..]));
    bytes.truncate(length);
    bytes
}

fn some_records(rng: &mut Rng) -> Vec<Record<'static>> {
    (0..rng.usize(1..8)).map(|_| record(rng)).collect()
}

/// The records up to the end or the first fault, and whether it was the end.
fn decode(bytes: &[u8]) -> (Vec<Record<'_>>, bool) {
    let (mut records, mut found) = (RecordParser::new(bytes), Vec::new());
    loop {
        match records.next() {
            Ok(Some(stored)) => found.push(stored.record),
            end => return (found, end.is_ok()),
        }
    }
}

/// A block for offset 40 of bucket 0.
fn block_of(plain: &[u8], rng: &mut Rng) -> (Vec<u8>, RunId) {
    let [commit, task, sequence] = [(); 3].map(|()| number(rng) as u32);
    let run = RunId { commit, task, sequence };
    let compression = [Compression::None, Compression::Lz4, Compression::Zstd(1)][rng.usize(..3)];
    let mut bytes = [&vec![0; run.header_length()], plain].concat();
    let (length, _) = block::finish(&mut bytes, run, &mut Compressor::new(compression, rng.bool()));
    bytes.truncate(length);
    block::bind(&mut bytes, &seal(0), 40);
    (bytes, run)
}

fn open(bytes: &[u8], seal: &Seal, offset: u64) -> Option<(Vec<u8>, RunId)> {
    let mut plain = Vec::new();
    let opened =
        block::open(bytes, seal, offset, crc32fast::hash, &mut BlockDecompressor::default(), &mut plain);
    assert!(plain.capacity() <= LARGEST_RECORD);
    opened.ok().map(|header| (header.records(bytes, &plain).to_vec(), header.run))
}

#[test]
fn varints_come_back_and_a_cut_one_is_refused() {
    for_seeds(500, |rng| {
        let (number, mut bytes) = (number(rng), [0; varint::MAX_LENGTH]);
        let mut rest = &mut bytes[..];
        varint::put(&mut rest, number);
        let length = varint::MAX_LENGTH - rest.len();
        assert_eq!(varint::take(&mut &bytes[..length]), Some(number));
        assert_eq!(varint::take(&mut &bytes[..length - 1]), None);
    });
}

#[test]
fn records_come_back_and_are_found() {
    for_seeds(500, |rng| {
        let records = some_records(rng);
        let bytes = encode(&records);
        assert_eq!(decode(&bytes), (records.clone(), true));
        let key = rng.choice(&records).unwrap().head.key;
        let found = records::find(&bytes, &mut 0, key).unwrap();
        let first = records::take_body(key, &mut &bytes[found]).unwrap().record;
        assert_eq!(Some(&first), records.iter().find(|record| record.head.key == key));
        assert!(records::find(&bytes, &mut 0, b"absent").unwrap().is_empty());
    });
}

#[test]
fn mutated_records_are_refused_or_within_bounds() {
    for_seeds(5000, |rng| {
        let mut bytes = encode(&some_records(rng));
        mutate_bytes(&mut bytes, rng);
        let (records, is_whole) = decode(&bytes);
        for record in records {
            let offset = record.chunk.map_or(0, |chunk| chunk.offset);
            assert!(offset + record.bytes.len() as u64 <= record.size() && !record.head.key.is_empty());
            assert!(!is_whole || !records::find(&bytes, &mut 0, record.head.key).unwrap().is_empty());
        }
    });
}

#[test]
fn a_block_opens_only_unchanged_and_in_its_place() {
    for_seeds(300, |rng| {
        let plain = encode(&some_records(rng));
        let (bytes, run) = block_of(&plain, rng);
        assert_eq!(open(&bytes, &seal(0), 40), Some((plain, run)));
        assert_eq!((open(&bytes, &seal(1), 40), open(&bytes, &seal(0), 41)), (None, None));
        let mut changed = bytes.clone();
        mutate_bytes(&mut changed, rng);
        assert_eq!(open(&changed, &seal(0), 40).is_some(), changed.starts_with(&bytes));
    });
}

#[test]
fn a_mutated_block_with_a_valid_checksum_is_refused_or_has_the_length_it_claims() {
    let opened = std::cell::Cell::new(0);
    for_seeds(3000, |rng| {
        let (mut bytes, _) = block_of(&encode(&some_records(rng)), rng);
        mutate_bytes(&mut bytes, rng);
        let Some(header) = Header::parse(&bytes).ok().filter(|header| header.length <= bytes.len()) else {
            return;
        };
        let mut forged = Vec::new();
        seal(0).wrap(40, &bytes[4..header.length], &mut forged);
        if let Some((plain, _)) = open(&forged, &seal(0), 40) {
            assert_eq!(plain.len(), header.plain);
            decode(&plain);
            opened.set(opened.get() + 1);
        }
    });
    assert!(opened.get() > 0 || seeds(2).count() == 1);
}

#[test]
fn columns_come_back_as_the_same_records_and_mutated_ones_do_no_harm() {
    for_seeds(2000, |rng| {
        let mut records = some_records(rng);
        let is_plain = records.iter().all(|record| record.head.label.is_empty() && record.chunk.is_none());
        assert_eq!(ColumnSplitter::default().split(&encode(&records)).is_some(), is_plain);
        for record in &mut records {
            (record.head.label, record.chunk) = (b"", None);
            record.head.key = &record.head.key[..rng.usize(1..=record.head.key.len())];
        }
        let (bytes, mut columns) = (encode(&records), ColumnSplitter::default());
        let (lengths, parts) = columns.split(&bytes).unwrap();
        let (mut columns, mut again) = (parts.concat(), vec![0; bytes.len()]);
        assert_eq!(columns::join(lengths, &columns, &mut again).map(|()| &again), Some(&bytes));
        mutate_bytes(&mut columns, rng);
        let is_joined = columns::join(lengths, &columns, &mut again).is_some();
        assert!(!is_joined || columns.len() >= bytes.len());
    });
}

#[test]
fn columns_are_chosen_only_where_they_are_smaller() {
    let rng = &mut Rng::with_seed(0);
    let keys = Vec::from_iter((0..700).map(|_| format!("u-{:012x}", rng.u64(..1 << 48))));
    let others = Vec::from_iter(keys.iter().map(|_| format!("part-{}:{}", rng.u8(..), rng.u32(..))));
    let repeating = Vec::from_iter(keys.iter().map(|key| format!("{key},yes")));
    for (values, is_better) in [(others, true), (repeating, false)] {
        let records = keys.iter().zip(&values).map(|(key, value)| Record {
            head: Head::text(key.as_bytes()),
            input: rng.u64(..64),
            chunk: None,
            bytes: value.as_bytes(),
        });
        let plain = encode(&Vec::from_iter(records));
        let (mut packed, mut again) = (plain.clone(), vec![0; plain.len()]);
        let (form, length) = Compressor::new(Compression::default(), true).shrink(&mut packed);
        assert_eq!(form == BlockForm::ZstdColumns, is_better);
        BlockDecompressor::default().expand(form, &packed[..length], &mut again).unwrap();
        assert!(again == plain);
    }
}

#[test]
fn index_pages_and_extents_come_back() {
    for_seeds(30, |rng| {
        let entries: Vec<IndexEntry> = (0..1100).map(|_| IndexEntry::new(rng.u32(..), rng.u32(..))).collect();
        let (entries, mut bytes) = (&entries[..rng.usize(..1100)], Vec::new());
        index::encode_pages(entries, &seal(0), 40, &mut bytes);
        assert_eq!(bytes.len() as u64, index::pages_length(entries.len() as u64));
        let pages = bytes.chunks(PAGE).zip((40..).step_by(PAGE));
        let words = pages.flat_map(|(page, offset)| seal(0).open(offset, page).unwrap().as_chunks().0);
        assert!(words.map(|&word| IndexEntry::from(word)).eq(entries.iter().copied()));

        let (offset, length) = (rng.u64(..LARGEST_FILE), rng.usize(..1 << 20));
        let block = BlockRef::from(index::Word::from(BlockRef::new(offset, length)));
        assert_eq!((block.offset(), block.length()), (offset, length));

        let (bytes, mut again) = (std::array::from_fn(|_| rng.u8(..)), Vec::new());
        Extent::decode(&bytes).encode(&mut again);
        assert_eq!(again, bytes);
    });
}

#[test]
fn dead_inputs_are_those_of_a_plain_set() {
    for_seeds(300, |rng| {
        let (mut dead, mut set) = (Dead::default(), BTreeSet::new());
        for _ in 0..rng.usize(..12) {
            let start = rng.u64(..40);
            let range = start..start + rng.u64(..6);
            dead.add_inputs(range.clone());
            set.extend(range);
        }
        assert!((0..50).all(|input| dead.holds_input(input) == set.contains(&input)));
        assert_eq!(serde_json::from_slice::<Dead>(&serde_json::to_vec(&dead).unwrap()).unwrap(), dead);
    });
}

#[test]
fn clean_up_knows_its_own_files_and_no_others() {
    let txn = Txn::new(7);
    assert_eq!(Role::of(&names::commit(7)), Some(Role::Commit(7)));
    assert_eq!(Role::of(&names::spare(&names::ledger(txn))), Some(Role::Ledger(txn)));
    assert_eq!(Role::of(&names::list(3, txn)), Some(Role::List { reducer: 3, txn }));
    assert_eq!(Role::of(&crate::storage::aside(names::MANIFEST)), Some(Role::Aside));
    let data = names::bucket_file(3, 11, txn, "data");
    assert_eq!(Role::of(&data), Some(Role::Data { bucket: 11, txn }));
    for name in
        ["notes.txt", "commits/2024.json", "commits/000007.json.spare", "work/mine/a", "reducer-003/x.data"]
    {
        assert_eq!(Role::of(name), None, "{name}");
    }
    for name in [
        format!("{data}.bak"),
        format!("{data}.spare"),
        format!("damaged/{data}"),
        data.replace("-003", "-3"),
    ] {
        assert_eq!(Role::of(&name), None, "{name}");
    }
}
