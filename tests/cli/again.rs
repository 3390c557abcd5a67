//! Packing the same folder again: the rules of `docs/packing-again.md`.

use crate::common::{Sandbox, gzip};
use crate::stores::{gzip_cut_after, lines};

/// A store of `lines(0..20)`, from `in/app.log` at time 1.
fn with_log() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_at("in/app.log", lines(0..20), 1);
    sandbox.run("pack in --buckets 2").exits(0);
    sandbox
}

#[test]
fn the_same_path_size_and_time_is_not_read() {
    let sandbox = with_log();
    let before = sandbox.image();
    sandbox.write_at("in/app.log", lines(0..20).replace('k', "j"), 1);
    assert_eq!(sandbox.run("pack in --json").exits(0).json()["inputs"]["unchanged"], 1);
    assert!(sandbox.image() == before);
}

#[test]
fn a_corrupt_file_is_mentioned_until_a_good_copy_takes_its_place() {
    let sandbox = with_log();
    sandbox.write_at("in/b.gz", gzip_cut_after(&lines(20..30)), 2);
    sandbox.run("pack in").exits(3);
    sandbox.run("pack in --max-bad-inputs 0").exits(0).says("in/b.gz is on record as corrupt");
    sandbox.write_at("in/b.gz", gzip(lines(20..40)), 2);
    sandbox.run("pack in").exits(0);
    sandbox.holds(&lines(0..40));
    assert_eq!(sandbox.ledger(), ["app.log packed", "b.gz packed"]);
}

#[test]
fn touched_moved_and_compressed_files_are_passed_over() {
    let sandbox = Sandbox::new();
    let large = lines(0..60_000);
    let pack =
        |folder: &str| sandbox.run(&format!("pack {folder} -j 1 --memory 2M --buckets 2 --json")).exits(0);
    sandbox.write_at("in/app.log", &large, 1);
    pack("in");
    sandbox.write_at("in/app.log", &large, 2);
    assert_eq!(pack("in").json()["inputs"]["unchanged"], 1);
    sandbox.rename("in", "moved");
    assert_eq!(pack("moved").json()["inputs"]["unchanged"], 1);
    sandbox.shell("gzip -1 moved/app.log").exits(0);
    assert_eq!(pack("moved").json()["inputs"]["unchanged"], 1);
    assert_eq!(sandbox.ledger(), ["app.log.gz packed"]);
    assert_eq!([sandbox.stat("records"), sandbox.stat("dead_records")], [60_000, 0]);
}

#[test]
fn a_copy_is_a_duplicate_unless_allowed() {
    let sandbox = with_log();
    sandbox.write_at("in/copy", lines(0..20), 2);
    sandbox.write_at("in/empty-1", "", 3);
    sandbox.run("pack in --max-bad-inputs 9").exits(3).says("in/copy: duplicate").says("--allow-duplicates");
    sandbox.run("pack in").exits(0);
    assert_eq!(sandbox.ledger()[..2], ["app.log packed", "copy skipped duplicate"]);
    sandbox.holds(&lines(0..20));
    sandbox.run("pack in --allow-duplicates").exits(0);
    sandbox.write_at("in/empty-2", "", 4);
    sandbox.run("pack in").exits(0);
    sandbox.holds(&lines(0..20).repeat(2));
}

#[test]
fn a_copy_stays_a_duplicate_after_the_original_has_grown() {
    let sandbox = with_log();
    sandbox.write_at("in/copy", lines(0..20), 2);
    sandbox.write_at("in/app.log", lines(0..30), 3);
    sandbox.run("pack in").exits(3).says("in/copy: duplicate");
    for options in ["", "--on-change append", "--on-change replace"] {
        sandbox.shell(&format!("touch in/copy; blobpack pack in {options}")).exits(0);
        sandbox.holds(&lines(0..30));
    }
}

#[test]
fn equal_short_files_in_one_command_are_all_packed_and_can_move_together() {
    let sandbox = Sandbox::new();
    ["in/a", "in/b"].iter().for_each(|name| sandbox.write_at(name, "k\tv\n", 1));
    sandbox.run("pack in in/a").exits(0);
    sandbox.rename("in", "moved");
    sandbox.run("pack moved").exits(0);
    sandbox.holds("k\tv\nk\tv\n");
    assert_eq!(sandbox.ledger(), ["a packed", "b packed"]);
}

#[test]
fn a_grown_file_adds_its_tail_wherever_it_has_gone() {
    let names =
        ["in/app.log", "in/app.log.1", "in/app.log-20270101.gz", "in/app.2027-01-01.log.gz", "in/app-1.log"];
    for name in names.into_iter().chain(["in/old/app.log.1", "moved/app.log", "other/name"]) {
        let (sandbox, grown) = (with_log(), lines(0..30));
        std::fs::remove_file(sandbox.path("in/app.log")).unwrap();
        sandbox.write_at(name, if name.ends_with(".gz") { gzip(&grown) } else { grown.clone().into() }, 2);
        sandbox.run(&format!("pack {name}")).exits(0);
        assert_eq!(sandbox.stat("records"), 30, "{name}");
        sandbox.holds(&grown);
        assert_eq!(sandbox.ledger(), [format!("{} packed", name.rsplit('/').next().unwrap())]);
        assert_eq!(sandbox.stat("dead_records"), 0);
    }
}

#[test]
fn a_log_first_seen_after_its_rotation_may_grow_and_be_rotated_again() {
    for (first, then) in [("in/app.log.1", "in/app.log.2"), ("in/app.1.log", "in/app.2.log")] {
        let sandbox = Sandbox::new();
        sandbox.write(first, lines(0..20));
        sandbox.run("pack in").exits(0);
        sandbox.rename(first, then);
        sandbox.write(then, lines(0..30));
        sandbox.run("pack in").exits(0);
        sandbox.holds(&lines(0..30));
    }
}

#[test]
fn a_link_to_the_current_log_doubles_nothing() {
    for link in ["a-current", "z-current"] {
        let sandbox = Sandbox::new();
        for day in 0..3 {
            sandbox.write(format!("in/day-{day}"), lines(day * 20..day * 20 + 10));
            sandbox.shell(&format!("ln -sf day-{day} in/{link}; blobpack pack in")).exits(0);
            sandbox.holds(&lines(0..day * 20 + 10));
            sandbox.write(format!("in/day-{day}"), lines(day * 20..day * 20 + 20));
        }
    }
}

#[test]
fn a_line_that_was_half_written_is_completed() {
    let sandbox = Sandbox::with_store("a\t1\nb\tha");
    sandbox.write("first.tsv", "a\t1\nb\thalf\n");
    sandbox.run("pack first.tsv").exits(0);
    sandbox.holds("a\t1\nb\thalf\n");
}

#[test]
fn a_longer_file_is_new_while_the_old_path_still_holds_its_text() {
    let sandbox = with_log();
    sandbox.write_at("in/export-2", lines(0..30), 2);
    sandbox.run("pack in").exits(0);
    sandbox.holds(&(lines(0..20) + &lines(0..30)));
}

#[test]
fn other_content_at_a_packed_path_waits_for_on_change() {
    let sandbox = with_log();
    sandbox.write_at("in/app.log", lines(20..40), 2);
    for options in ["", "--on-change skip"] {
        let ran = sandbox.run(&format!("pack in {options}")).exits(3).says("in/app.log: changed");
        ran.says("--on-change append").says("--on-change replace");
    }
    assert_eq!(sandbox.ledger(), ["app.log packed", "app.log skipped changed"]);
    sandbox.holds(&lines(0..20));
    sandbox.run("pack in --on-change append").exits(0);
    sandbox.run("pack in --on-change append").exits(0);
    sandbox.holds(&lines(0..40));
}

#[test]
fn a_correction_replaces_the_old_records_only_if_it_is_sound() {
    let sandbox = with_log();
    sandbox.write_at("in/app.log", gzip_cut_after(&lines(20..40)), 2);
    sandbox.run("pack in --on-change replace").exits(3);
    sandbox.run("pack in --on-change replace --salvage").exits(3);
    sandbox.holds(&lines(0..20));
    for (time, correction) in [(3, 20..40), (4, 20..50), (3, 20..40), (1, 0..20)] {
        sandbox.write_at("in/app.log", lines(correction.clone()), time);
        sandbox.run("pack in --on-change replace").exits(0);
        sandbox.holds(&lines(correction));
    }
}

#[test]
fn other_reading_options_are_a_change() {
    let sandbox = Sandbox::with_store("a\tb\n");
    sandbox.run("pack first.tsv --key 2 --value 1").exits(3).says("other reading options");
    sandbox.run("pack first.tsv --key 2 --value 1 --on-change replace").exits(0);
    sandbox.holds("b\ta\n");
}

#[test]
fn stdin_is_known_again_only_by_its_name() {
    let sandbox = Sandbox::new();
    let pipe = |value: &str, options: &str| {
        sandbox.shell(&format!(r"printf 'k\t{value}\n' | blobpack pack {options}"))
    };
    for (value, options) in [("1", "--name night"), ("1", "--name night"), ("2", ""), ("2", "")] {
        pipe(value, options).exits(0);
    }
    pipe("3", "--name night").exits(3).says("changed");
    sandbox.holds("k\t1\nk\t2\nk\t2\n");
}

#[test]
fn loose_files_are_the_same_only_under_the_same_key_and_never_grow() {
    let sandbox = Sandbox::new();
    sandbox.write_at("in/a", "same", 1);
    sandbox.run("pack in --from files").exits(0);
    sandbox.write_at("in/b", "same", 1);
    sandbox.run("pack in --from files").exits(0);
    sandbox.rename("in", "moved");
    sandbox.run("pack moved --from files").exits(0);
    sandbox.write_at("moved/a", "same and more", 2);
    sandbox.run("pack moved --from files").exits(3).says("changed");
    sandbox.holds("a\tsame\nb\tsame\n");
}
