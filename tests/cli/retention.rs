//! Choosing inputs by path, id and age; bans; mirrors; and the health that `stat` shows.

use serde_json::json;

use crate::common::{STORE, Sandbox};
use crate::stores::{gzip_cut_after, lines, without};

const DAY: u64 = 86_400;

/// `logs/a.tsv`, `logs/b.tsv` and `logs/keep/b.tsv`, of 100 lines each and from the first three days of 1970.
fn three_days() -> Sandbox {
    let sandbox = Sandbox::new();
    for (day, name) in (0..).zip(["logs/a.tsv", "logs/b.tsv", "logs/keep/b.tsv"]) {
        sandbox.write_at(name, lines(day * 100..day * 100 + 100), day * DAY + 1);
    }
    sandbox.run("pack logs --buckets 2").exits(0);
    sandbox
}

#[test]
fn inputs_are_chosen_by_glob_id_and_age() {
    let sandbox = three_days();
    sandbox.shell("ln -s logs link; mkdir elsewhere").exits(0);
    let ids = |choice: &str| {
        let ran =
            sandbox.shell(&format!("cd elsewhere; blobpack -s ../{STORE} inputs --json {choice}")).exits(0);
        Vec::from_iter(ran.json_lines().iter().map(|input| input["id"].as_u64().unwrap()))
    };
    for (choice, expected) in [
        ("--input '../logs/*.tsv'", &[0, 1][..]),
        ("--input '../link/**/b.tsv'", &[1, 2]),
        ("--input ../link/keep/", &[2]),
        ("--input ../logs/a.tsv --input-id 2", &[0, 2]),
        ("--input b.tsv", &[1, 2]),
        ("--input ''", &[]),
        ("--before 1970-01-02", &[0]),
        ("--before 1970-01-03T01:00:00+01:00 --input 'b.*'", &[1]),
        ("--before 14d", &[0, 1, 2]),
    ] {
        assert_eq!(ids(choice), expected, "{choice}");
    }
    let first = &sandbox.run("inputs --json").json_lines()[0];
    assert_eq!(first["modified"], "1970-01-01T00:00:01Z");
    assert!(first["packed_at"].as_str() > Some("2027"));

    sandbox.run("get k3 --input logs/b.tsv --to tsv").exits(0).prints(&(lines(100..101) + &lines(197..198)));
    assert_eq!(sandbox.run("dump --input-id 2").exits(0).text().lines().count(), 100);
    sandbox.run("dump --input typo").exits(2).says("no such input: typo");
}

#[test]
fn rm_takes_what_its_dry_run_lists_and_it_stays_out() {
    let sandbox = three_days();
    let before = sandbox.image();
    let listed = sandbox
        .run("rm --input logs/*.tsv --dry-run")
        .exits(0)
        .says("would remove 2 inputs with 200 records");
    assert!(
        listed.text().lines().all(|line| line.starts_with("100\t/")) && listed.text().lines().count() == 2
    );
    sandbox.run("rm k3 nobody --dry-run").exits(1).prints("4\tk3\n");
    assert!(sandbox.image() == before);
    sandbox.run("rm --input logs/*.tsv").exits(0);
    sandbox.shell("touch logs/*; blobpack pack logs --on-change append").exits(0);
    sandbox.holds(&lines(200..300));
}

#[test]
fn a_log_that_never_rotates_expires_by_its_stretches() {
    let sandbox = Sandbox::new();
    for day in 1..=6 {
        sandbox.write_at("app.log", lines(0..day * 10), day * DAY + 1);
        sandbox.run("pack app.log --buckets 2").exits(0);
        sandbox.run(&format!("rm --before 1970-01-0{day}")).exits(0);
        sandbox.holds(&lines(day.saturating_sub(2) * 10..day * 10));
    }
    assert_eq!(sandbox.stat("dead_records"), 0);
    sandbox.run("rm --before 0s").exits(0);
    assert_eq!(sandbox.files(format!("{STORE}/ledger")).len(), 2, "the archive has outlived its stretches");
}

#[test]
fn an_input_with_two_paths_goes_only_if_both_are_chosen() {
    let sandbox = three_days();
    sandbox.shell("cp logs/a.tsv logs/copy; blobpack pack logs").exits(3);
    sandbox.run("rm --input logs/copy").exits(1).says("logs/a.tsv").says("--input-id 0");
    sandbox.holds(&lines(0..300));
    sandbox.run("rm --input-id 0").exits(0);
    sandbox.holds(&lines(100..300));
}

#[test]
fn rewrites_keep_the_block_size_and_make_no_store_larger() {
    let sandbox = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(0);
    for day in 0..30 {
        let mut line = |second| {
            format!("k{}\tday {day} second {second} GET /page/{}\n", random.u32(..1000), random.u32(..50))
        };
        sandbox.write(format!("in/{day}.tsv"), String::from_iter((0..1000).map(&mut line)));
    }
    sandbox.run("pack in --buckets 2").exits(0);
    let mut size = sandbox.stat("store_bytes").as_u64();
    for command in [
        "rm --input 3.tsv",
        "compact",
        "rm k1 k2 k3 k4 k5 k6 k7 k8 k9 k10 k11 k12 k13 k14 k15 k16 k17 k18 k19",
    ] {
        sandbox.run(command).exits(0);
        assert!(std::mem::replace(&mut size, sandbox.stat("store_bytes").as_u64()) >= size, "{command}");
    }
    sandbox.shell("blobpack compact --block-size 1K; blobpack rm k20").exits(0);
    assert!(sandbox.stat("store_bytes").as_u64() > size);
}

#[test]
fn a_small_block_size_holds_also_without_compression() {
    let sandbox = Sandbox::new();
    sandbox.write("in.tsv", String::from_iter((0..5000).map(|key| format!("k{key}\tsome value\n"))));
    sandbox.run("pack in.tsv --buckets 1 --compress none --block-size 1K").exits(0);
    let values = sandbox.run("ls --values --json").exits(0).json_lines();
    let last = values.iter().map(|value| value["offset_in_block"].as_u64().unwrap()).max();
    assert!((900..1024).contains(&last.unwrap()), "{last:?}");
}

#[test]
fn a_ban_is_said_counted_and_lifted() {
    let sandbox = Sandbox::with_store("k\told\n");
    sandbox.run("rm k typo --forever --ignore-missing").exits(0).says("banned 2 keys");
    let pipe = r"printf 'typo\t1\nk\tnew\n' | blobpack pack --json";
    assert_eq!(sandbox.shell(pipe).exits(0).says("--unban").json()["banned_records"], 2);
    assert_eq!(sandbox.stat("banned_keys"), 2);
    sandbox.run("rm --unban typo k").exits(0);
    sandbox.run("rm --unban typo").exits(1).says("not banned: typo");
    sandbox.shell(&format!("{pipe}; blobpack pack first.tsv --key 1 --value 2 --on-change replace")).exits(3);
    sandbox.holds("typo\t1\nk\tnew\n");
}

#[test]
fn only_a_mirror_passes_removals_on() {
    let sandbox = three_days();
    let back_up = format!("-s backup merge {STORE}");
    sandbox.run(&back_up).exits(0);
    sandbox.shell("blobpack rm --input a.tsv; blobpack rm k1; blobpack rm k2 --forever").exits(0);
    sandbox.shell(r"printf 'k1\tlater\n' | blobpack pack").exits(0);
    sandbox.run(&back_up).exits(0).says("104 records").says("--mirror");
    sandbox.store_holds("backup", &(lines(0..300) + "k1\tlater\n"));
    for removed in [104, 0] {
        assert_eq!(
            sandbox.run(&format!("{back_up} --mirror --json")).exits(0).json()["removed_records"],
            removed
        );
        sandbox.store_holds("backup", &(without(&without(&lines(100..300), "k1"), "k2") + "k1\tlater\n"));
    }
    assert_eq!(sandbox.run("-s backup stat --json").json()["dead_records"], 0);
    assert!(!sandbox.run(&back_up).exits(0).stderr.contains("--mirror"));
}

#[test]
fn stat_counts_skipped_and_damaged_inputs_until_they_are_mended() {
    let sandbox = three_days();
    let health = || ["skipped_inputs", "damaged_inputs"].map(|field| sandbox.stat(field));
    sandbox.write("logs/bad.gz", gzip_cut_after("k\tv\n"));
    sandbox.run("pack logs").exits(3);
    sandbox.damage_block_of("k5");
    sandbox.run("repair").exits(3);
    assert!(health()[0] == 1 && health()[1] != 0);
    assert!(sandbox.run("stat").text().contains("1 skipped") && sandbox.stat("last_pack").is_string());
    sandbox.shell("rm -r logs/bad.gz */damaged; blobpack pack logs; blobpack rm --input bad.gz").exits(0);
    assert_eq!(health(), [json!(0), json!(0)]);
}

#[test]
fn pack_says_when_compact_is_due() {
    let sandbox = Sandbox::new();
    let append = r"printf 'k\tv\n' | blobpack pack --buckets 1";
    assert!(
        !sandbox.shell(&format!("for _ in $(seq 64); do {append}; done")).exits(0).stderr.contains("due")
    );
    sandbox.shell(append).exits(0).says("compact is due").says("run: blobpack compact");
    assert_eq!(sandbox.stat("compact_due")["buckets"], 1);
    assert!(!sandbox.shell(&format!("blobpack compact; {append}")).exits(0).stderr.contains("due"));
}

#[test]
fn a_mirror_keeps_a_ban_until_it_is_lifted_there_too() {
    let sandbox = Sandbox::new();
    let mirror = || sandbox.run(&format!("-s mirror merge --mirror --json {STORE}")).exits(0).json();
    let pack = |value: &str| sandbox.shell(&format!("printf 'k\\t{value}\\n' | blobpack pack")).exits(0);
    pack("erased");
    sandbox.run("rm k --forever").exits(0);
    mirror();
    sandbox.run("rm k --unban").exits(0);
    pack("dropped");
    assert_eq!(mirror()["banned_records"], 1);
    sandbox.run("-s mirror rm k --unban").exits(0);
    pack("copied");
    assert_eq!(mirror()["banned_records"], 0);
    sandbox.run("-s mirror get k").exits(0).prints("copied\n");
}
