//! Every way of picking values, against a plain list of them.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Case, context, seeds};
use crate::context::Context;
use crate::format::codec::Compression;
use crate::ops::add::add;
use crate::ops::compact::compact;
use crate::ops::pack::LayoutOptions;
use crate::ops::verify::verify;
use crate::record::CHUNK;
use crate::route::Hash;
use crate::storage::faulty::{Backend, Faulty};
use crate::store::{Files, Purpose, Snapshot, Transaction};
use crate::{ByteRange, Head, Keys, Pick, Shard, Store, Which};

/// Input, label and bytes.
type Value = (u64, Vec<u8>, Vec<u8>);
type Model = BTreeMap<Vec<u8>, Vec<Value>>;

const LABELS: [&[u8]; 3] = [b"", b"a", b"jpg"];

fn bytes(rng: &mut Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![rng.u8(..); length];
    let noise = if rng.bool() { length } else { length.min(8) };
    rng.fill(&mut bytes[..noise]);
    bytes
}

/// Keys of a few small values, of thousands, of large ones, and of all kinds mixed.
fn fill(files: &Files, context: &Context, rng: &mut Rng) -> Model {
    let (mut model, inputs) = (Model::new(), *rng.choice(&[1, 3, 14]).unwrap());
    let compress = rng.choice([Compression::None, Compression::Lz4, Compression::Zstd(1)]);
    let layout = LayoutOptions { buckets: Some(2), compress, ..LayoutOptions::default() };
    for _ in 0..inputs {
        let transaction = Transaction::begin(files, context, Purpose::Add).unwrap();
        let (input, mut records) = (transaction.next().next_input, Vec::new());
        for key in 0..24 {
            let (count, sizes): (usize, &[usize]) = match key {
                0 => (rng.usize(..12_000 / inputs), &[60]),
                1 => (rng.usize(..40), &[40]),
                2 => (rng.usize(..12 / inputs + 2), &[5000, 40_000, CHUNK, CHUNK + 1, 3 * CHUNK]),
                3 => (rng.usize(..60 / inputs), &[0, 10, 10, 900, 900, 5000, 40_000, 2 * CHUNK + 7]),
                _ => (rng.usize(..4), &[0, 30, 700]),
            };
            for _ in 0..count {
                let (label, size) = (rng.choice(LABELS).unwrap(), *rng.choice(sizes).unwrap());
                records.push((format!("k{key}").into_bytes(), label, bytes(rng, size)));
            }
        }
        rng.shuffle(&mut records);
        add(transaction, &layout, |sink| {
            records
                .iter()
                .try_for_each(|(key, label, value)| sink.record(Head { label, ..Head::blob(key) }, value))
        })
        .unwrap();
        for (key, label, value) in records {
            model.entry(key).or_default().push((input, label.to_vec(), value));
        }
    }
    model
}

fn any_pick(rng: &mut Rng, values: u64) -> Pick {
    let first = rng.u64(1..values + 3);
    let which = match rng.u8(..6) {
        0 => Which::All,
        1 => Which::Last,
        2 => Which::LastOfEachLabel,
        3 => Which::Nth(first..=first),
        4 => Which::Nth(first..=first + rng.u64(..values / 4 + 2)),
        _ => Which::Nth(first..=u64::MAX),
    };
    let mut byte =
        || rng.choice([0, 1, 29, 4999, CHUNK - 1, CHUNK, 2 * CHUNK + 1, 9 * CHUNK]).unwrap() as u64;
    let (one, other) = (byte(), byte());
    let range =
        [None, None, Some(ByteRange::Between(one.min(other), one.max(other))), Some(ByteRange::Last(one))];
    Pick {
        which,
        range: rng.choice(range).unwrap(),
        labels: LABELS.iter().filter(|_| rng.u8(..4) == 0).map(|label| label.to_vec()).collect(),
        inputs: (rng.u8(..4) == 0).then(|| (0..14).filter(|_| rng.bool()).collect()),
    }
}

fn picked(all: &[Value], pick: &Pick) -> Vec<Value> {
    let is_admitted = |&(input, label, _): &&Value| {
        let head = Head { label, ..Head::blob(b"k") };
        pick.admits(&crate::Record { head, input: *input, chunk: None, bytes: &[] })
    };
    let admitted: Vec<&Value> = all.iter().filter(is_admitted).collect();
    let is_chosen = |&at: &usize| match &pick.which {
        Which::All => true,
        Which::Nth(numbers) => numbers.contains(&(at as u64 + 1)),
        Which::Last => at + 1 == admitted.len(),
        Which::LastOfEachLabel => admitted[at + 1..].iter().all(|later| later.1 != admitted[at].1),
    };
    let cut = |(input, label, bytes): &Value| {
        let (start, end) = match pick.range {
            None => (0, bytes.len()),
            Some(ByteRange::Between(first, last)) => (first as usize, bytes.len().min(last as usize + 1)),
            Some(ByteRange::Last(length)) => (bytes.len().saturating_sub(length as usize), bytes.len()),
        };
        (*input, label.clone(), bytes.get(start..end).unwrap_or_default().to_vec())
    };
    (0..admitted.len()).filter(is_chosen).map(|at| cut(admitted[at])).collect()
}

fn check(files: &Files, context: &Context, model: &Model, dead: &[u64], rng: &mut Rng) {
    // Killing inputs in the snapshot alone leaves their records in place, as a commit would.
    let mut snapshot = Snapshot::open(files.clone()).unwrap();
    dead.iter().for_each(|&input| snapshot.commit.dead.add_input(input));
    let store = Store::of_snapshot(snapshot, context.clone());
    let mut model = model.clone();
    model.values_mut().for_each(|values| values.retain(|value| !dead.contains(&value.0)));
    model.retain(|_, values| !values.is_empty());

    let keys: Keys = (0..26).map(|key| format!("k{key}")).collect();
    let all = |key: &[u8]| model.get(key).map_or(&[][..], Vec::as_slice);
    for key in
        (0..40).map(|turn| keys.get(if turn < 28 { turn % 4 } else { rng.usize(..26) })).collect::<Vec<_>>()
    {
        let pick = any_pick(rng, all(key).len() as u64);
        let (_case, expected) = (Case(format!("{} {pick:?}", key.escape_ascii())), picked(all(key), &pick));
        let found = store
            .values(key, &pick)
            .unwrap()
            .into_iter()
            .map(|value| (value.input, value.label, value.bytes));
        assert!(found.eq(expected.iter().cloned()));
        assert_eq!(store.count(key, &pick).unwrap(), expected.len() as u64);
    }
    for pick in [Pick::ALL, any_pick(rng, 2)] {
        let (_case, mut found) = (Case(format!("many {pick:?}")), vec![(0, Vec::new()); keys.len()]);
        let add = |number: usize, record: &crate::Record<'_>| {
            found[number].0 += usize::from(record.ends_value());
            found[number].1.extend_from_slice(record.bytes);
            Ok(())
        };
        store.get_many(&keys, &pick, add).unwrap();
        let expected = keys.iter().map(|key| picked(all(key), &pick));
        let joined = expected.map(|values| {
            (values.len(), values.into_iter().map(|value| value.2).collect::<Vec<_>>().concat())
        });
        assert!(joined.eq(found));
    }
    let mut listed: Vec<Vec<u8>> = store.keys(Shard::ALL).map(Result::unwrap).collect();
    listed.sort();
    assert!(listed.iter().eq(model.keys()));
}

#[test]
fn picks_agree_with_a_plain_list() {
    for seed in seeds(12) {
        let (_case, mut rng) = (Case(format!("BLOBPACK_TEST_SEED={seed}")), Rng::with_seed(seed));
        let context = Context { hash: if seed % 2 == 0 { Hash::FourBits } else { Hash::Xxh3 }, ..context() };
        // Only real files can be mapped.
        let folder = tempfile::tempdir().unwrap();
        let files = match seed % 3 {
            0 => Faulty::new(Backend::Remote).files(),
            _ => Files::connect(folder.path().as_os_str()).unwrap(),
        };
        let model = fill(&files, &context, &mut rng);
        for _ in ["as packed", "compacted"] {
            assert_eq!(verify(files.clone(), &context, false, None).unwrap().problems, []);
            check(&files, &context, &model, &[], &mut rng);
            let dead = Vec::from_iter((0..14).filter(|_| rng.u8(..3) == 0));
            check(&files, &context, &model, &dead, &mut rng);
            compact(&files, &context, &LayoutOptions::default()).unwrap();
        }
    }
}
