//! `compact`, `rm`, `merge` and `repair`.

use std::fs;

use crate::common::{STORE, Sandbox};
use crate::stores::{lines, without};

/// A store of `lines(0..900)`, from `first.tsv` and then two parts in `in/`.
fn packed_twice() -> Sandbox {
    let sandbox = Sandbox::with_store(&lines(0..300));
    sandbox.write_parts(300, 2, 300);
    sandbox.run("pack in").exits(0);
    sandbox
}

#[test]
fn compact_changes_the_layout_and_no_record() {
    let sandbox = packed_twice();
    let ledger = sandbox.ledger();
    assert_eq!(sandbox.stat("scattered_buckets"), 4);
    sandbox.run("compact").exits(0).says("rewrote 4 buckets");
    assert_eq!(sandbox.stat("scattered_buckets"), 0);
    sandbox.run("compact").exits(0).says("compact already");
    sandbox.run("compact --reducers 5").exits(2).says("reducers");
    for (options, buckets, reducers) in
        [("--buckets 9 --reducers 3", 9, 3), ("--reducers 2", 9, 2), ("--buckets 1 --compress lz4", 1, 1)]
    {
        sandbox.run(&format!("compact {options}")).exits(0);
        assert_eq!([sandbox.stat("buckets"), sandbox.stat("reducers")], [buckets, reducers]);
        assert_eq!(sandbox.store_files("data").len(), buckets);
        sandbox.holds(&lines(0..900));
    }
    assert_eq!((sandbox.stat("compression"), sandbox.ledger()), ("lz4".into(), ledger));
}

#[test]
fn rm_takes_out_present_keys_even_if_others_are_absent() {
    let sandbox = packed_twice();
    let report = sandbox.run("rm k1 absent k1 --json").exits(1).says("no such key: absent").json();
    assert_eq!([&report["removed"], &report["records"], &report["absent"]], [1, 10, 1]);
    sandbox.shell(r"printf 'k1\nk2\n' | blobpack rm --keys-from - --ignore-missing").exits(0);
    sandbox.run("rm").exits(2);
    sandbox.run("pack first.tsv in").exits(0);
    sandbox.holds(&without(&without(&lines(0..900), "k1"), "k2"));
}

#[test]
fn a_removed_input_stays_out_unless_it_is_replaced() {
    let sandbox = packed_twice();
    sandbox.run("rm --input nothing*").exits(1).says("nothing*");
    sandbox.run("rm --input in/*-0.*").exits(0).says("removed 1 input with 300 records");
    assert_eq!(sandbox.ledger()[1], "part-0.tsv.gz removed");
    sandbox.run("pack in").exits(0);
    sandbox.shell("mv in moved; touch moved/*; blobpack pack moved/part-0.tsv.gz; mv moved in").exits(0);
    let rest = lines(0..300) + &lines(600..900);
    sandbox.holds(&rest);
    sandbox.run("pack in --on-change append").exits(0);
    sandbox.holds(&rest);
    sandbox.run("pack in --on-change replace").exits(0);
    sandbox.holds(&(rest + &lines(300..600)));
}

#[test]
fn a_store_can_be_emptied_and_filled_again() {
    let sandbox = Sandbox::with_store("k\tv\n");
    sandbox.run("rm k").exits(0);
    sandbox.holds("");
    sandbox.run("compact --buckets 2").exits(0);
    sandbox.shell(r"printf 'k\tw\n' | blobpack pack").exits(0);
    sandbox.holds("k\tw\n");
}

#[test]
fn merge_appends_stores_and_passes_over_shared_inputs() {
    let sandbox = packed_twice();
    sandbox.write("other.tsv", lines(900..1000));
    sandbox.write("bad.gz", "");
    sandbox.run("-s other pack in other.tsv bad.gz --buckets 7 --compress none").exits(3);
    let report = sandbox.run(&format!("-s all merge {STORE} other --json")).exits(0).json();
    assert_eq!([&report["records"], &report["inputs"], &report["already_present"]], [1000, 4, 2]);
    sandbox.store_holds("all", &lines(0..1000));
    sandbox.run(&format!("merge other all {STORE}")).exits(0);
    assert_eq!(sandbox.ledger()[3..], ["other.tsv packed", "bad.gz skipped empty"]);
    sandbox.run("pack other.tsv").exits(0).says("1 unchanged");
    sandbox.holds(&lines(0..1000));
}

#[test]
fn merge_is_a_backup_that_can_be_repeated() {
    let sandbox = Sandbox::with_store(&lines(0..100));
    let back_up = |expected: &str| {
        sandbox.run(&format!("-s backup merge {STORE}")).exits(0);
        sandbox.store_holds("backup", expected);
    };
    back_up(&lines(0..100));
    back_up(&lines(0..100));
    sandbox.write("first.tsv", lines(0..200));
    sandbox.run("pack first.tsv").exits(0);
    sandbox.run("compact --buckets 3").exits(0);
    let writer = sandbox.start_writer(&lines(200..300));
    back_up(&lines(0..200));
    writer.finish().exits(0);
    back_up(&lines(0..300));
    back_up(&lines(0..300));

    sandbox.run("rm --input first.tsv").exits(0);
    sandbox.run("pack first.tsv --on-change replace").exits(0);
    back_up(&(lines(200..300) + &lines(0..200)));
    sandbox.write("first.tsv", lines(0..200) + &lines(300..400));
    sandbox.run("pack first.tsv").exits(0);
    back_up(&(lines(200..300) + &lines(0..200) + &lines(300..400)));
}

#[test]
fn merge_does_not_double_a_log_that_has_grown_in_one_store() {
    let sandbox = Sandbox::with_store(&lines(0..100));
    sandbox.run("-s old pack first.tsv").exits(0);
    sandbox.write("first.tsv", lines(0..200));
    sandbox.run("pack first.tsv").exits(0);
    sandbox.run("merge old").exits(0);
    sandbox.holds(&lines(0..200));
    sandbox.run(&format!("-s old merge {STORE}")).exits(0);
    sandbox.store_holds("old", &lines(0..200));
}

#[test]
fn merge_loses_nothing_to_a_store_that_was_repaired() {
    let sandbox = Sandbox::with_store(&lines(0..300));
    sandbox.run("-s twin pack first.tsv").exits(0);
    sandbox.damage_block_of("k5");
    sandbox.run("repair").exits(3);
    sandbox.run("pack first.tsv").exits(0);
    for _ in 0..2 {
        sandbox.run(&format!("-s twin merge {STORE}")).exits(0);
        sandbox.store_holds("twin", &lines(0..300));
    }
}

/// A store whose log has grown from `lines(0..100)` since `backup` was merged from it.
fn grown_since_its_backup() -> Sandbox {
    let sandbox = Sandbox::with_store(&lines(0..100));
    sandbox.run(&format!("-s backup merge {STORE}")).exits(0);
    sandbox.write("first.tsv", lines(0..200));
    sandbox.shell("blobpack pack first.tsv; blobpack compact").exits(0);
    sandbox
}

#[test]
fn a_backup_keeps_its_version_while_the_later_one_is_damaged_or_removed() {
    let back_up = format!("-s backup merge {STORE}");
    let sandbox = grown_since_its_backup();
    sandbox.damage_block_of("k5");
    sandbox.run("repair").exits(3);
    sandbox.run(&back_up).exits(3).says("first.tsv: it has lost records");
    sandbox.store_holds("backup", &lines(0..100));
    sandbox.run("pack first.tsv").exits(0);
    sandbox.run(&back_up).exits(0);
    sandbox.store_holds("backup", &lines(0..200));

    let sandbox = grown_since_its_backup();
    sandbox.run("rm --input first.tsv").exits(0);
    sandbox.run(&back_up).exits(0);
    sandbox.store_holds("backup", &lines(0..100));
    sandbox.run("pack first.tsv --on-change replace").exits(0);
    sandbox.run(&back_up).exits(0);
    sandbox.store_holds("backup", &lines(0..200));

    let sandbox = grown_since_its_backup();
    sandbox.run("-s backup rm --input first.tsv").exits(0);
    sandbox.run(&back_up).exits(0);
    sandbox.store_holds("backup", &lines(100..200));
}

#[test]
fn merge_does_not_double_a_log_that_has_grown_in_both_stores() {
    let sandbox = grown_since_its_backup();
    sandbox.write("first.tsv", lines(0..300));
    sandbox.run("-s backup pack first.tsv").exits(0);
    assert_eq!(sandbox.run("merge backup --json").exits(3).says("in both stores").json()["left_out"], 1);
    sandbox.holds(&lines(0..200));
    sandbox.run(&format!("-s both merge backup {STORE}")).exits(3);
    sandbox.store_holds("both", &lines(0..300));

    sandbox.run("pack first.tsv").exits(0);
    sandbox.run("merge backup").exits(0);
    sandbox.run(&format!("-s backup merge {STORE}")).exits(0);
    [STORE, "backup"].iter().for_each(|store| sandbox.store_holds(store, &lines(0..300)));
}

#[test]
fn repair_restores_indexes_and_the_manifest_fully() {
    let sandbox = packed_twice();
    sandbox.run("repair").exits(0).says("nothing to repair");
    sandbox.store_files("idx").iter().for_each(|index| fs::remove_file(index).unwrap());
    fs::remove_file(sandbox.path(STORE).join("manifest.json")).unwrap();
    sandbox.run("verify --quick").exits(1);
    sandbox.run("get k1").exits(2);
    sandbox.run("repair").exits(0);
    sandbox.holds(&lines(0..900));
}

#[test]
fn after_repair_packing_the_damaged_inputs_makes_the_store_whole() {
    let sandbox = packed_twice();
    sandbox.damage_block_of("k5");
    let before = sandbox.image();
    sandbox.run("compact").exits(2).says("repair");
    assert!(sandbox.image() == before);
    sandbox.run("repair").exits(3).says("first.tsv has lost").says("--status damaged");
    assert_eq!(sandbox.ledger(), ["first.tsv damaged", "part-0.tsv.gz packed", "part-1.tsv.gz packed"]);
    assert_eq!(sandbox.files(format!("{STORE}/damaged")).len(), 1);
    sandbox.run("verify").exits(0);
    sandbox.shell("blobpack inputs --status damaged --paths | blobpack pack -T -").exits(0);
    sandbox.holds(&(lines(300..900) + &lines(0..300)));
}

#[test]
fn with_no_commit_left_repair_recovers_into_a_new_store() {
    let sandbox = packed_twice();
    sandbox.shell("rm -r blobpack.store/{commits,manifest.json}").exits(0);
    let before = sandbox.image();
    for command in ["get k1", "pack first.tsv", "repair"] {
        sandbox.run(command).exits(2).says("repair --into");
    }
    sandbox.run("repair --into new").exits(3).says("unverified");
    sandbox.store_holds("new", &lines(0..900));
    assert!(sandbox.image() == before);
}

#[test]
fn a_data_file_from_a_copy_that_has_gone_its_own_way_is_damage() {
    let sandbox = Sandbox::new();
    sandbox.write("first.tsv", "a\t1\n");
    sandbox.write("ours.tsv", "b\tours\n");
    sandbox.write("theirs.tsv", "b\tcopy\n");
    let diverge = "blobpack pack first.tsv --buckets 1; cp -R blobpack.store copy
        blobpack pack ours.tsv; blobpack -s copy pack theirs.tsv
        cp copy/reducer-000/*.data blobpack.store/reducer-000";
    sandbox.shell(diverge).exits(0);

    sandbox.run("get a").exits(0).prints("1\n");
    for command in ["get b", "dump", "compact"] {
        assert!(!sandbox.run(command).exits(2).says(".data").text().contains("copy"));
    }
    sandbox.run("verify").exits(1);
    sandbox.run("repair").exits(3);
    sandbox.holds("a\t1\n");
    sandbox.run("pack first.tsv ours.tsv").exits(0);
    sandbox.holds("a\t1\nb\tours\n");
}
