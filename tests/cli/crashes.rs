//! Writers that are killed, interrupted or out of space.

use std::time::Instant;

use rustix::process::Signal;

use crate::common::{Ran, STORE, Sandbox, contents};
use crate::running::{Running, wait_until};
use crate::stores::{lines, without};

const KILLS: u32 = 8;

/// A store of `lines(0..6000)` from two packs, with `lines(6000..12000)` waiting in `in/` and in `other`.
fn prepared() -> Sandbox {
    let sandbox = Sandbox::with_store(&lines(0..3000));
    sandbox.write("second.tsv", lines(3000..6000));
    sandbox.write_parts(6000, 6, 1000);
    sandbox.shell("blobpack pack second.tsv; blobpack -s other pack in --buckets 3").exits(0);
    sandbox
}

fn survives_kills(sandbox: &Sandbox, command: &str, after: &str) {
    let state = || {
        let dump = sandbox.run("dump");
        (dump.status == Some(0)).then(|| contents(&dump.text()))
    };
    let (old, new) = (state(), Some(contents(after)));
    sandbox.shell(&format!("cp -a {STORE} pristine")).exits(0);
    let started = Instant::now();
    sandbox.run(command).exits(0);
    let (whole_run, file_count) = (started.elapsed(), sandbox.files(STORE).len());
    for round in 0..KILLS {
        sandbox.shell(&format!("rm -r {STORE}; cp -a pristine {STORE}")).exits(0);
        let (writer, delay) =
            (sandbox.start(command), whole_run.mul_f64(f64::from(round) + fastrand::f64()) / KILLS);
        std::thread::sleep(delay);
        writer.kill();
        let found = state();
        assert!(found == old || found == new, "killed after {delay:?}, the store is neither old nor new");
        if old.is_some() {
            sandbox.run("verify").exits(0);
        }
        sandbox.run(command).exits(0);
        sandbox.holds(after);
        assert_eq!(
            sandbox.files(STORE).len(),
            file_count,
            "killed after {delay:?}: {:#?}",
            sandbox.files(STORE)
        );
    }
}

#[test]
fn pack_survives_kills() {
    survives_kills(&prepared(), "pack in", &lines(0..12_000));
}

#[test]
fn compact_survives_kills() {
    survives_kills(&prepared(), "compact", &lines(0..6000));
    survives_kills(&prepared(), "compact --buckets 7", &lines(0..6000));
}

#[test]
fn rm_survives_kills() {
    survives_kills(&prepared(), "rm k1 --forever --ignore-missing", &without(&lines(0..6000), "k1"));
    survives_kills(&prepared(), "rm --input first.tsv --ignore-missing", &lines(3000..6000));
}

#[test]
fn merge_survives_kills() {
    survives_kills(&prepared(), "merge other", &lines(0..12_000));
}

#[test]
fn repair_survives_kills() {
    let sandbox = prepared();
    sandbox.store_files("idx").iter().for_each(|index| std::fs::remove_file(index).unwrap());
    survives_kills(&sandbox, "repair", &lines(0..6000));
}

#[test]
fn a_killed_first_pack_leaves_no_store_in_the_way() {
    let sandbox = Sandbox::new();
    sandbox.start_writer(&lines(0..60_000)).kill();
    sandbox.run("get k1").exits(2).says("no store");
    let all = sandbox.write_parts(0, 2, 100);
    sandbox.run("pack in --buckets 2").exits(0);
    sandbox.holds(&all);
    assert_eq!(sandbox.store_files("data").len(), 2);
}

const WRITERS: [&str; 4] = ["pack in", "compact", "compact --buckets 2", "merge other"];

#[test]
fn a_file_size_limit_leaves_the_store_as_it_was() {
    let sandbox = prepared();
    let before = sandbox.image();
    for command in WRITERS {
        sandbox.shell(&format!("ulimit -f 16; blobpack {command}")).exits(2).says("ulimit -f");
        assert!(sandbox.image() == before, "{command}");
    }
}

/// Runs a script with the store on a disk of this size. A mount in a namespace of its own needs no privilege.
fn on_small_disk(sandbox: &Sandbox, size: &str, script: &str) -> Ran {
    let mount =
        format!("mkdir -p disk; mount -t tmpfs -o size={size} tmpfs disk; export BLOBPACK_STORE=disk/store");
    sandbox.write("script", format!("{mount}\n{script}"));
    sandbox.shell("unshare -rm bash -eu script")
}

fn has_small_disks() -> bool {
    let has = on_small_disk(&Sandbox::new(), "1m", "").status == Some(0);
    if !has {
        eprintln!("skipped: a tmpfs cannot be mounted");
    }
    has
}

#[test]
fn rm_and_compact_work_on_a_nearly_full_disk() {
    let sandbox = Sandbox::new();
    sandbox.write_parts(0, 30, 2000);
    for command in ["rm --input in/part-7.tsv.gz", "rm k1", "compact --compress lz4"] {
        let script = format!(
            "blobpack pack in --compress none --buckets 16 --reducers 1 -q
             cat /dev/zero > disk/filler 2> /dev/null || truncate -s -500K disk/filler
             blobpack {command}; blobpack verify >&2; blobpack stat --json | jq .dead_records"
        );
        if has_small_disks() {
            on_small_disk(&sandbox, "6m", &script).exits(0).prints("0\n");
        }
    }
}

#[test]
fn a_removal_holds_even_if_its_room_cannot_be_reclaimed() {
    for command in ["rm k1", "rm --before 0s"] {
        let sandbox = prepared();
        sandbox.write_at("future.tsv", lines(90_000..99_000).replace('k', "j"), 1 << 33);
        sandbox.run("pack future.tsv").exits(0);
        sandbox
            .shell(&format!("ulimit -f 16; blobpack {command}"))
            .exits(3)
            .says("`blobpack compact` erases");
        sandbox.run("get k1").exits(1);
        sandbox.run("verify").exits(0);
        assert_ne!(sandbox.stat("dead_records"), 0);
        sandbox
            .shell(r"printf 'k1\tback\n' | blobpack pack; blobpack compact; blobpack get k1")
            .prints("back\n");
        assert_eq!(sandbox.stat("dead_records"), 0);
    }
}

#[test]
fn a_full_disk_leaves_the_store_as_it_was() {
    let sandbox = prepared();
    if !has_small_disks() {
        return;
    }
    for (command, free) in WRITERS.iter().flat_map(|command| [(command, "0"), (command, "20K")]) {
        let ran = on_small_disk(&sandbox, "2m", &format!(
            "cp -a {STORE} disk/store; cat /dev/zero > disk/filler 2> /dev/null || truncate -s -{free} disk/filler
             blobpack {command} || echo $?
             diff -r {STORE} disk/store; rm disk/filler; blobpack {command}; blobpack verify >&2"
        ));
        ran.exits(0).prints("2\n").says("free some space");
    }
}

#[test]
fn ctrl_c_stops_a_writer_and_says_how_to_carry_on() {
    let sandbox = Sandbox::with_store("k\tv\n");
    let mut writer = sandbox.start_writer(&lines(0..60_000));
    writer.signal(Signal::INT);
    // Its stdin is still open, so only the signal can end it.
    wait_until(|| writer.has_ended());
    assert_eq!(writer.finish().says("same command again").status, None);
    sandbox.holds("k\tv\n");
}

/// Kills a pack of eight parts at the bad record in the sixth, and returns the text of all.
fn kill_after_checkpoint(sandbox: &Sandbox, command: &str) -> String {
    let all = sandbox.write_parts(100, 8, 500);
    sandbox.write("in/part-5.tsv.gz", crate::common::gzip(lines(2600..3100) + "bad\n"));
    let mut command = sandbox.command(command.split_whitespace());
    let writer = Running::gagged(command.args(["-j", "1"]).env("BLOBPACK_CHECKPOINT_SECONDS", "0"));
    wait_until(|| sandbox.files(STORE).iter().any(|file| file.ends_with("receipt-4.json")));
    writer.kill();
    all
}

#[test]
fn a_killed_pack_resumes_from_its_checkpoint() {
    // With thousands of buckets the records go by way of shuffle files.
    for (is_new, command) in
        [(true, "pack in --buckets 4"), (true, "pack in --buckets 5000 --reducers 2"), (false, "pack in")]
    {
        let before = if is_new { String::new() } else { lines(0..100) };
        let sandbox = if is_new { Sandbox::new() } else { Sandbox::with_store(&before) };
        let all = kill_after_checkpoint(&sandbox, command);
        assert_eq!(contents(&sandbox.run("dump").text()), contents(&before));
        let report =
            sandbox.run(&format!("{command} --json")).exits(3).says("resuming from a checkpoint").json();
        assert_eq!([&report["records"], &report["inputs"]["packed"]], [4000, 8]);
        sandbox.holds(&(before + &all));
        assert!(
            sandbox
                .ledger()
                .ends_with(&Vec::from_iter((0..8).map(|part| format!("part-{part}.tsv.gz packed"))))
        );
    }
}

#[test]
fn a_checkpoint_survives_new_changed_and_deleted_files_and_a_passing_error() {
    for command in ["pack in --buckets 4", "pack in --buckets 5000 --reducers 2"] {
        let sandbox = Sandbox::new();
        kill_after_checkpoint(&sandbox, command);
        sandbox.write("in/part-0.tsv.gz", crate::common::gzip(lines(0..600)));
        sandbox.write("in/part-2b.tsv", lines(5000..5100));
        sandbox.write("in/a-first.tsv", lines(5100..5200));
        std::fs::remove_file(sandbox.path("in/part-3.tsv.gz")).unwrap();
        sandbox.shell(&format!("ulimit -v 200000; blobpack {command} --memory 8G")).exits(2);
        sandbox.run(command).exits(3).says("resuming from a checkpoint");
        sandbox.holds(&[5100..5200, 0..1600, 5000..5100, 2100..4100].map(lines).concat());
    }
}

#[test]
fn a_checkpoint_is_given_up_when_the_store_has_changed() {
    let starts_afresh = |ran: Ran| assert!(!ran.exits(3).stderr.contains("resuming"));
    let sandbox = Sandbox::with_store("k\tv\n");
    let all = kill_after_checkpoint(&sandbox, "pack in");
    sandbox.run("rm k").exits(0);
    starts_afresh(sandbox.run("pack in"));
    sandbox.holds(&all);
}
