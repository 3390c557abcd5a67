//! Sizes that the random sequences do not reach, with far too little memory for them.

use fastrand::Rng;

use super::commands::{Command, layout, packing};
use super::context;
use super::inputs::{Folder, line, lines};
use super::observe::{assert_holds, by_key, check_get};
use crate::context::Context;
use crate::error::Error;
use crate::format::codec::Compression;
use crate::format::index::PAGE;
use crate::input::Format;
use crate::ops::pack::LayoutOptions;
use crate::record::CHUNK;
use crate::storage::faulty::Backend::{Local, Remote};
use crate::storage::faulty::Faulty;
use crate::store::Snapshot;

fn cramped() -> Context {
    Context { threads: 2, memory: 32 << 10, ..context() }
}

#[test]
fn indexes_of_many_pages_are_spilled_folded_and_searched() {
    let (store, folder, rng) = (Faulty::new(Local), Folder::new(), &mut Rng::with_seed(0));
    // The small ones first make a segment of their own, and then fold it.
    let inputs = [15_000, 300, 300, 6000].map(|count| lines(rng, count, 8000));
    let mut segments = Vec::new();
    for (name, lines) in ["a", "b", "c", "d"].iter().zip(&inputs) {
        let options = packing(&[folder.write(name, lines)], layout(1, 1, Compression::Lz4));
        Command::Pack(options).run(&store, &cramped()).unwrap();
        segments.push(Snapshot::open(store.files()).unwrap().segments(0).unwrap().len());
    }
    assert_eq!(segments, [1, 2, 2, 1]);
    let (contents, mut keys) =
        (by_key(inputs.iter().flatten()), Vec::from_iter((0..8000).map(|key| format!("k{key}"))));
    rng.shuffle(&mut keys);
    assert_holds(&store, &cramped(), &contents);
    check_get(&store, &cramped(), &keys[..2000], &contents).unwrap();

    let index = store.names().into_iter().find(|name| name.ends_with(".idx")).unwrap();
    store.tamper(&index, |bytes| bytes[20 * PAGE] ^= 1);
    let results =
        Vec::from_iter(keys[..500].chunks(1).map(|key| check_get(&store, &cramped(), key, &contents)));
    let failures = Vec::from_iter(results.into_iter().filter_map(Result::err));
    assert!(
        (1..50).contains(&failures.len())
            && failures.iter().all(|error| matches!(error, Error::Damaged { .. }))
    );
    Command::Repair.run(&store, &cramped()).unwrap();
    assert_holds(&store, &cramped(), &contents);
}

#[test]
fn a_salvaged_input_leaves_no_part_of_the_long_value_that_was_cut() {
    let folder = Folder::new();
    let (path, size) = (folder.path("cut").replace(".gz", ".cdb"), 8 * CHUNK);
    std::fs::write(&path, format!("+1,3:a->one\n+1,{size}:a->{}", "x".repeat(size - 1))).unwrap();
    let mut options = packing(&[path], layout(2, 1, Compression::Lz4));
    (options.read.from, options.rules.salvage) = (Some(Format::Cdb), true);
    let later = [line(&mut Rng::with_seed(0), "a", 2 * CHUNK)];
    let contents = by_key([&r#"{"key":"a","value_base64":"b25l"}"#.into(), &later[0]]);
    for kind in [Local, Remote] {
        let (store, backup) = (Faulty::new(kind), Faulty::new(kind));
        Command::Pack(options.clone()).run(&store, &cramped()).unwrap();
        assert!(kind == Remote || !Snapshot::open(store.files()).unwrap().commit.dead.is_empty());
        Command::Pack(packing(&[folder.write("later", &later)], LayoutOptions::default()))
            .run(&store, &cramped())
            .unwrap();
        check_get(&store, &cramped(), &["a".into()], &contents).unwrap();
        assert_holds(&store, &cramped(), &contents);
        Command::Merge(vec![store.clone()]).run(&backup, &cramped()).unwrap();
        assert_holds(&backup, &cramped(), &contents);
        Command::Compact(LayoutOptions::default()).run(&store, &cramped()).unwrap();
        assert_holds(&store, &cramped(), &contents);
    }
}
