//! Readers beside a writer, and writers beside each other.

use crate::common::{STORE, Sandbox, contents};
use crate::stores::{lines, without};

#[test]
fn readers_keep_their_generation_through_pack_compact_and_rm() {
    let old = lines(0..60_000);
    let sandbox = Sandbox::with_store(&old);
    let (mut get, mut dump) = (sandbox.start_reader(), sandbox.start("dump -j 1 --memory 2M"));
    // The rest of the dump waits for room in the pipe.
    let first_line = dump.read_line();
    sandbox.write_parts(60_000, 1, 500);
    sandbox.run("pack in").exits(0);
    sandbox.run("rm k1").exits(3);
    sandbox.run("compact --buckets 3").exits(0);
    for (key, values) in contents(&old).into_iter().take(20) {
        assert_eq!(get.ask(&key), values);
    }
    get.finish();
    assert!(contents(&(first_line + &dump.finish().exits(0).text())) == contents(&old));
    sandbox.run("compact").exits(0);
    assert_eq!(sandbox.store_files("data").len(), 3, "old files outlived their readers");
    sandbox.holds(&without(&lines(0..60_500), "k1"));
}

#[test]
fn readers_that_start_at_any_moment_see_a_whole_generation() {
    let sandbox = Sandbox::with_store(&lines(0..200));
    let generations: Vec<_> = (1..=9).map(|packs| contents(&lines(0..packs * 200))).collect();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 1..9 {
                sandbox.write(format!("{round}.tsv"), lines(round * 200..round * 200 + 200));
                sandbox.run(&format!("pack {round}.tsv")).exits(0);
                sandbox.run(&format!("compact --buckets {}", 2 + round % 3)).exits(0);
            }
        });
        while !writer.is_finished() {
            assert!(generations.contains(&sandbox.contents(STORE)));
            sandbox.run("verify").exits(0);
        }
    });
}

#[test]
fn a_second_writer_fails_at_once_or_waits() {
    let sandbox = Sandbox::with_store(&lines(0..100));
    sandbox.write_parts(60_000, 1, 100);
    let first = sandbox.start_writer(&lines(100..60_000));
    for command in ["pack in", "compact", "rm k1", "merge blobpack.store", "repair", "job plan in"] {
        sandbox.run(command).exits(2).says("another writer").says("--wait");
    }
    sandbox.holds(&lines(0..100));
    let mut second = sandbox.start("--wait pack in");
    assert!(second.read_message().contains("waiting"));
    first.finish().exits(0);
    second.finish().exits(0);
    sandbox.holds(&lines(0..60_100));
}

#[test]
fn writers_that_race_to_make_a_store_never_mix() {
    let sandbox = Sandbox::new();
    sandbox.write_parts(0, 4, 970);
    let start = |part| sandbox.start(&format!("pack --wait --buckets 2 in/part-{}.tsv.gz", part % 4));
    for writer in Vec::from_iter((0..8).map(start)) {
        writer.finish().exits(0);
    }
    let part = |entry: &String| entry["part-".len()..][..1].parse::<u64>().unwrap();
    let order: Vec<u64> = sandbox.ledger().iter().map(part).collect();
    assert_eq!(order.len(), 4);
    sandbox.holds(&String::from_iter(order.iter().map(|part| lines(part * 970..part * 970 + 970))));
}

#[test]
fn a_read_only_store_can_be_read() {
    let sandbox = Sandbox::with_store("k\tv\n");
    sandbox.shell(&format!("chmod -R a+rX,a-w {STORE}")).exits(0);
    sandbox.run_unprivileged("get k").exits(0).prints("v\n");
    for command in ["dump", "ls --values", "stat", "inputs", "verify", &format!("-s copy merge {STORE}")] {
        sandbox.run_unprivileged(command).exits(0);
    }
    sandbox.run_unprivileged("rm k").exits(2).says("permissions");
    sandbox.shell(&format!("chmod -R u+w {STORE}")).exits(0);
    sandbox.holds("k\tv\n");
}
