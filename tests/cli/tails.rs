//! A file is known by its bytes, so only its tail is packed and what was erased stays so.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::common::{Sandbox, gzip};
use crate::stores::{lines, without};

const NIGHTLY: &str = "pack logs --on-change append";

fn with_log() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("logs/a.log", lines(0..200));
    sandbox.run(&format!("{NIGHTLY} --buckets 2")).exits(0);
    sandbox
}

#[test]
fn other_options_change_no_record() {
    let sandbox = with_log();
    sandbox.run("rm k1").exits(0);
    sandbox.run(&format!("{NIGHTLY} --max-record-size 1G")).exits(0);
    sandbox.run(&format!("{NIGHTLY} --key 2 --value 1")).exits(3).says("other reading options");
    sandbox.run(&format!("{NIGHTLY} --key 2 --value 1")).exits(0);
    sandbox.run("pack logs --key 2 --value 1 --on-change replace").exits(3).says("would come back");
    sandbox.holds(&without(&lines(0..200), "k1"));
}

#[test]
fn a_copy_that_is_truncated_or_compressed_later_doubles_nothing() {
    let sandbox = with_log();
    sandbox.write("logs/a.log", lines(0..210));
    let night = format!("blobpack {NIGHTLY}");
    sandbox
        .shell(&format!(
            "cp logs/a.log logs/a.log.1; {night}; : > logs/a.log; {night}; gzip -k logs/a.log.1; {night}"
        ))
        .exits(0);
    sandbox.holds(&lines(0..210));
}

#[test]
fn after_copytruncate_the_copy_is_the_file() {
    let sandbox = with_log();
    sandbox.shell(&format!("cp logs/a.log logs/a.log.1; : > logs/a.log; blobpack {NIGHTLY}")).exits(0);
    sandbox.run("rm --input a.log.1").exits(0).says("200 records");
}

#[test]
fn a_file_that_takes_any_name_adds_its_tail_and_no_erased_record() {
    let sandbox = with_log();
    sandbox.run("rm k1").exits(0);
    sandbox.write("logs/a.log", lines(0..300));
    sandbox.shell("gzip < logs/a.log > logs/2027-01-01.gz; rm logs/a.log").exits(0);
    assert_eq!(sandbox.run("pack logs --json").exits(0).json()["records"], 100);
    sandbox.holds(&(without(&lines(0..200), "k1") + &lines(200..300)));
}

#[test]
fn a_short_file_that_is_gone_is_not_taken_for_the_start_of_another() {
    let sandbox = Sandbox::new();
    sandbox.write("mon/e.tsv", "k\tstart\n");
    sandbox.write("tue/e.tsv", "k\tstart\nk\tmore\n");
    sandbox.shell("blobpack pack mon; rm -r mon; blobpack pack tue").exits(3).says("--allow-duplicates");
    sandbox.run("pack tue --allow-duplicates").exits(0);
    sandbox.holds("k\tstart\nk\tstart\nk\tmore\n");
}

#[test]
fn an_edited_log_is_reported_and_can_be_replaced() {
    let sandbox = with_log();
    sandbox.shell(r"blobpack rm k0 --forever; sed -i '/^k0\t/d' logs/*").exits(0);
    sandbox.run(NIGHTLY).exits(3).says("changed").says("--on-change replace");
    sandbox.run("pack logs --on-change replace").exits(0);
    sandbox.holds(&without(&lines(0..200), "k0"));
}

#[test]
fn equal_long_files_are_treated_alike_in_one_command_and_in_two() {
    for commands in [&["a b"][..], &["a", "b"]] {
        for (option, copies) in [("", 1), ("--allow-duplicates", 2)] {
            let sandbox = Sandbox::new();
            ["a", "b"].iter().for_each(|name| sandbox.write_at(name, lines(0..20), 0));
            let last = commands
                .iter()
                .map(|inputs| sandbox.run(&format!("pack {inputs} {option}")))
                .reduce(|_, last| last);
            last.unwrap().exits(if copies == 1 { 3 } else { 0 });
            sandbox.holds(&lines(0..20).repeat(copies));
        }
    }
}

#[test]
fn growth_leaves_no_dead_records_and_a_corrupt_tail_costs_only_itself() {
    let sandbox = Sandbox::new();
    let mut file = Vec::new();
    for hour in 0..24 {
        file.extend(gzip(lines(hour * 10..hour * 10 + 10)));
        sandbox.write("logs/a.gz", &file);
        sandbox.run("pack logs --buckets 2").exits(0);
    }
    file.extend(gzip(lines(240..300)));
    sandbox.write("logs/a.gz", &file[..file.len() - 9]);
    sandbox.run("pack logs").exits(3).says("corrupt");
    sandbox.holds(&lines(0..240));
    sandbox.write("logs/a.gz", &file);
    sandbox.run("pack logs").exits(0);
    sandbox.holds(&lines(0..300));
    assert_eq!((sandbox.stat("dead_records"), sandbox.ledger()), (0.into(), vec!["a.gz packed".to_owned()]));
}

#[test]
fn a_tail_of_a_table_is_read_under_its_header() {
    let sandbox = Sandbox::new();
    for text in ["id,n\n", "id,n\na,\"1\n", "id,n\na,\"1\n2\"\nb,3", "id,n\na,\"1\n2\"\nb,34\na,5\n"] {
        sandbox.write("t.csv", text);
        sandbox.run("pack t.csv --key id --value n");
    }
    sandbox.run("get a b").exits(0).prints("1\n2\n5\n34\n");
}

#[test]
fn passes_over_other_labels_are_other_inputs() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "id,x,y\nk,1,2\n");
    for column in ["x", "y", "x"] {
        sandbox.run(&format!("pack t.csv --key id --value {column} --set-label {column}")).exits(0);
    }
    sandbox.run("get k").exits(0).prints("1\n2\n");
}

#[test]
fn a_failed_export_replaces_nothing() {
    let sandbox = Sandbox::new();
    let pack = "blobpack pack --name day --on-change replace";
    sandbox.shell(&format!(r#"{pack} --exec "printf 'k\t1\nk\t2\n'""#)).exits(0);
    for part in ["true", r"printf 'k\t1\n'", r"printf 'k\t9\n'"] {
        sandbox.shell(&format!("{part} | {pack}")).exits(3).says("--exec");
        sandbox.shell(&format!(r#"{pack} --exec "({part}; exit 7) | cat""#)).exits(2).says("exit status: 7");
        sandbox.holds("k\t1\nk\t2\n");
    }
    sandbox.shell(&format!(r#"{pack} --exec "printf 'k\t9\n'""#)).exits(0);
    sandbox.holds("k\t9\n");
}

#[test]
fn listed_paths_are_exact_bytes() {
    let sandbox = Sandbox::new();
    sandbox.write(OsStr::from_bytes(b"in/caf\xe9\n"), "k\tv\n");
    sandbox.shell("blobpack pack in; blobpack inputs --paths -0 | blobpack -s other pack -T - -0").exits(0);
    sandbox.store_holds("other", "k\tv\n");
}

#[test]
fn an_include_that_matches_nothing_is_a_warning() {
    with_log().run("pack logs --include *.txt -q").exits(0).says("--include matches none");
}
