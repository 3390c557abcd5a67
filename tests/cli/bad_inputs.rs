//! What `pack` leaves out, and how it says so.

use serde_json::json;

use crate::common::{STORE, Sandbox, gzip};
use crate::stores::{gzip_cut_after, gzip_with_wrong_checksum, lines};

#[test]
fn each_bad_input_is_named_and_costs_only_itself() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.gz", gzip(lines(0..10)));
    sandbox.write("in/cut.gz", gzip_cut_after(&lines(10..20)));
    sandbox.write("in/nothing.gz", "");
    sandbox.write("in/page.gz", "<html>Not found</html>");
    sandbox.write("in/z.gz", gzip(lines(20..30)));
    let ran =
        sandbox.run("pack in -q").exits(3).says("warning: skipped in/cut.gz: corrupt: ").says("at byte");
    let ran = ran.says("in/nothing.gz: empty").says("in/page.gz: wrong-format");
    ran.says("3 inputs were left out; list them with: blobpack inputs --status skipped");
    sandbox.holds(&(lines(0..10) + &lines(20..30)));
    let skipped = ["cut.gz skipped corrupt", "nothing.gz skipped empty", "page.gz skipped wrong-format"];
    assert_eq!(sandbox.ledger(), [&["a.gz packed"], &skipped[..], &["z.gz packed"]].concat());
    let paths = sandbox.run("inputs --status skipped --paths").exits(0).text();
    assert_eq!(paths.lines().count(), 3);
    assert!(paths.lines().all(|path| path.starts_with('/') && std::fs::exists(path).unwrap()));
    let cut = &sandbox.run("inputs --status skipped --json").exits(0).json_lines()[0];
    assert!(cut["detail"].as_str().unwrap().contains("at byte"));
    assert_eq!([&cut["records"], &cut["bad_records"]], [0, 0]);
    sandbox.run("pack in -s other").exits(3).says("other inputs --status skipped");
}

#[test]
fn an_input_larger_than_memory_that_fails_at_its_checksum_leaves_no_record() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.gz", gzip(lines(0..100)));
    sandbox.write("in/b.gz", gzip_with_wrong_checksum(&(lines(1000..120_000) + "only-here\tv\n")));
    sandbox.write("in/c.gz", gzip(lines(100..200)));
    sandbox.run("pack in -j 2 --memory 4M --buckets 4").exits(3).says("checksum");
    assert_ne!(sandbox.stat("dead_records"), 0, "the input never left memory");
    sandbox.holds(&lines(0..200));
    sandbox.run("get only-here").exits(1);
    sandbox.shell("blobpack ls --values | wc -l").exits(0).prints("200\n");
    sandbox.run("compact").exits(0);
    assert_eq!(sandbox.stat("dead_records"), 0);
    sandbox.holds(&lines(0..200));
}

#[test]
fn no_store_is_made_when_nothing_can_be_read() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.gz", gzip_with_wrong_checksum(&lines(0..60_000)));
    sandbox.write("in/b.txt", "no delimiter here\n");
    sandbox.run("pack in -j 1 --memory 2M").exits(2).says("nothing was packed").says("no delimiter here");
    sandbox.shell("mkdir none; blobpack pack none").exits(2).says("no input was found");
    assert!(!sandbox.path(STORE).exists());
}

#[test]
fn bad_records_are_counted_and_listed_without_their_content() {
    let sandbox = Sandbox::new();
    sandbox.write("a.tsv", format!("a\t1\n\n{}b\t2\n", "secret\n".repeat(150)));
    let ran =
        sandbox.run("pack a.tsv --json").exits(3).says("a.tsv:3: bad record").says("inputs --bad-records");
    assert_eq!(ran.json()["bad_records"], 150);
    assert!(ran.stderr.lines().count() < 15);
    sandbox.holds("a\t1\nb\t2\n");
    assert_eq!(sandbox.run("inputs --json").json()["bad_records"], 150);
    let listed = sandbox.run("inputs --bad-records --json").exits(0);
    assert!(listed.json_lines().iter().map(|bad| bad["line"].as_u64().unwrap()).eq(3..103));
    assert!(!listed.text().contains("secret"));
}

#[test]
fn a_record_over_the_size_limit_costs_only_itself() {
    let sandbox = Sandbox::new();
    sandbox.write("a.tsv", format!("a\t1\nb\t{}\nc\t3\n", "x".repeat(2000)));
    sandbox.run("pack a.tsv --max-record-size 1K").exits(3).says("--max-record-size");
    sandbox.holds("a\t1\nc\t3\n");
}

#[test]
fn up_to_a_limit_the_status_is_0_and_past_it_nothing_is_committed() {
    for (option, too_low, enough) in
        [("inputs", "0", "1"), ("inputs", "24%", "25%"), ("records", "1", "2"), ("records", "9%", "10%")]
    {
        let sandbox = Sandbox::with_store("k\tv\n");
        let good = sandbox.write_parts(0, 3, 5);
        let last = lines(15..18);
        let is_inputs = option == "inputs";
        sandbox
            .write("in/z.gz", if is_inputs { gzip_cut_after(&last) } else { gzip(format!("{last}x\ny\n")) });
        let before = sandbox.image();
        sandbox
            .run(&format!("pack in --max-bad-{option} {too_low}"))
            .exits(2)
            .says(&format!("--max-bad-{option}"));
        assert!(sandbox.image() == before);
        sandbox
            .run(&format!("pack in --max-bad-{option} {enough}"))
            .exits(0)
            .says("in/z.gz")
            .says("left out");
        sandbox.holds(&format!("k\tv\n{good}{}", if is_inputs { "" } else { &last }));
    }
}

#[test]
fn an_unreadable_input_is_excused_by_no_limit_and_is_tried_again() {
    let sandbox = Sandbox::new();
    let all = sandbox.write_parts(0, 2, 5);
    sandbox.shell("chmod 0 in/part-1.tsv.gz").exits(0);
    sandbox.run_unprivileged("pack in --max-bad-inputs 100%").exits(3).says("part-1.tsv.gz: unreadable");
    sandbox.shell("chmod 644 in/part-1.tsv.gz").exits(0);
    sandbox.run_unprivileged("pack in").exits(0);
    sandbox.holds(&all);
    assert_eq!(sandbox.ledger(), ["part-0.tsv.gz packed", "part-1.tsv.gz packed"]);
}

#[test]
fn salvaged_records_give_way_to_a_sound_copy() {
    let sandbox = Sandbox::with_store("k\tv\n");
    sandbox.write_at("a.gz", gzip_cut_after(&(lines(0..50) + "k0\thalf a li")), 1);
    sandbox.run("pack a.gz").exits(3);
    let ran = sandbox.run("pack a.gz --salvage --json").exits(3).says("--status salvaged");
    assert_eq!(ran.json()["inputs"], json!({"packed": 0, "unchanged": 0, "skipped": 0, "salvaged": 1}));
    assert_eq!(sandbox.ledger(), ["first.tsv packed", "a.gz salvaged corrupt"]);
    sandbox.run("pack a.gz --salvage").exits(0);
    sandbox.holds(&format!("k\tv\n{}", lines(0..50)));

    sandbox.write_at("a.gz", gzip(lines(0..80)), 2);
    sandbox.run("pack a.gz").exits(0);
    sandbox.holds(&format!("k\tv\n{}", lines(0..80)));
    assert_eq!(sandbox.ledger(), ["first.tsv packed", "a.gz replaced", "a.gz packed"]);
}

#[test]
fn salvage_never_doubles_a_log_that_was_packed_before_it_was_rotated() {
    for options in ["", "--on-change append"] {
        let sandbox = Sandbox::new();
        sandbox.write_at("in/app.log", lines(0..50), 1);
        sandbox.run("pack in").exits(0);
        sandbox.rename("in/app.log", "in/app.log.1.gz");
        sandbox.write_at("in/app.log.1.gz", gzip_cut_after(&lines(0..30)), 1);
        sandbox.run(&format!("pack in --salvage {options}")).exits(3).says("not salvaged");
        sandbox.holds(&lines(0..50));
    }
}
