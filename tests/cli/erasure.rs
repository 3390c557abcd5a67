//! After `rm`, a key's bytes are in no file of the store.

use crate::common::{STORE, Sandbox, gzip};
use crate::stores::{gzip_cut_after, gzip_with_wrong_checksum, lines, without};

/// Both the key and its value have this in them.
const SECRET: &str = "secret";
const RECORD: &str = "secret-key\tsecret-value\n";

fn files_with_secret(sandbox: &Sandbox) -> Vec<String> {
    let holding = sandbox.image().into_iter().filter_map(|(path, bytes)| {
        let name = path.display().to_string();
        let bytes = if name.contains(".zst") { zstd::decode_all(&bytes[..]).unwrap() } else { bytes };
        memchr::memmem::find(&bytes, SECRET.as_bytes()).map(|_| name)
    });
    holding.collect()
}

#[track_caller]
fn erases(sandbox: &Sandbox, command: &str, status: i32) {
    assert!(!files_with_secret(sandbox).is_empty(), "there is nothing to erase");
    sandbox.run(command).exits(status);
    assert_eq!(files_with_secret(sandbox), [""; 0]);
    sandbox.run("verify").exits(0);
}

/// An uncompressed store of `lines(0..200)` and, from `a.tsv`, the secret.
fn with_secret() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.tsv", RECORD);
    sandbox.write("b.tsv", lines(0..200));
    sandbox.run("pack a.tsv b.tsv --compress none --buckets 2").exits(0);
    sandbox
}

#[test]
fn a_key_or_an_input_is_erased() {
    for command in ["rm secret-key", "rm secret-key --forever", "rm --input a.tsv"] {
        let sandbox = with_secret();
        erases(&sandbox, command, 0);
        sandbox.holds(&lines(0..200));
    }
}

#[test]
fn records_of_a_replaced_input_are_erased() {
    for (command, status) in [("rm secret-key", 1), ("rm --input a.tsv", 0), ("compact", 0)] {
        let sandbox = with_secret();
        sandbox.write("a.tsv", "other\tv\n");
        sandbox.run("pack a.tsv --on-change replace").exits(0);
        erases(&sandbox, command, status);
    }
}

#[test]
fn records_of_a_corrupt_input_are_erased() {
    for (command, status) in [("rm secret-key", 1), ("rm --input bad.gz", 1)] {
        let sandbox = Sandbox::with_store("k\tv\n");
        sandbox.write("bad.gz", gzip_with_wrong_checksum(&(RECORD.to_owned() + &lines(0..60_000))));
        sandbox.run("pack bad.gz -j 1 --memory 2M --compress none").exits(3);
        erases(&sandbox, command, status);
    }
}

#[test]
fn what_a_killed_pack_left_is_erased() {
    let sandbox = with_secret();
    sandbox.run("rm secret-key").exits(0);
    let writer = sandbox.start_writer(&(RECORD.to_owned() + &lines(0..100_000)));
    crate::running::wait_until(|| !files_with_secret(&sandbox).is_empty());
    writer.kill();
    erases(&sandbox, "rm secret-key", 1);
}

#[test]
fn a_path_that_is_the_key_is_erased_from_the_ledger() {
    for command in ["rm secret.txt", "rm secret.txt --forever", "rm --input secret.txt"] {
        let sandbox = Sandbox::new();
        sandbox.write("in/other.txt", "other");
        sandbox.write_at("in/secret.txt", "one", 1);
        sandbox.run("pack in --from files --compress none").exits(0);
        for (text, options, status) in [("two", "--on-change replace", 0), ("three", "", 3)] {
            sandbox.write_at("in/secret.txt", text, text.len() as u64);
            sandbox.run(&format!("pack in --from files {options}")).exits(status);
        }
        erases(&sandbox, command, 0);
        sandbox.write_at("in/secret.txt", "two", 3);
        sandbox.run("pack in --from files").exits(0);
        assert_eq!(files_with_secret(&sandbox), [""; 0]);
        sandbox.holds("other.txt\tother\n");
    }
}

#[test]
fn an_erased_record_stays_out_of_a_log_that_grows_and_moves() {
    let sandbox = Sandbox::new();
    let mut log = RECORD.to_owned() + &lines(0..200);
    sandbox.write("logs/app.log", &log);
    sandbox.run("pack logs --compress none").exits(0);
    erases(&sandbox, "rm secret-key", 0);

    log += &lines(200..300);
    sandbox.write("logs/app.log", &log);
    sandbox.run("pack logs").exits(0);
    assert_eq!(files_with_secret(&sandbox), [""; 0]);

    // The key's new records come in, and a second removal takes only what is there by then.
    log += "secret-key\tsecond\n";
    sandbox.rename("logs/app.log", "logs/app.log.1");
    sandbox.write("logs/app.log.1", &log);
    sandbox.run("pack logs").exits(0);
    sandbox.holds(&(lines(0..300) + "secret-key\tsecond\n"));
    sandbox.run("rm k1").exits(0);

    sandbox.write("logs/app.log.1", log + "k1\tlast\n");
    sandbox.run("-s backup merge blobpack.store").exits(0);
    for store in [STORE, "backup"] {
        sandbox.run(&format!("-s {store} pack logs")).exits(0);
        sandbox.store_holds(store, &(without(&lines(0..300), "k1") + "secret-key\tsecond\nk1\tlast\n"));
    }
}

#[test]
fn a_file_whose_records_were_all_erased_is_still_known() {
    let sandbox = with_secret();
    erases(&sandbox, "rm secret-key", 0);
    sandbox.write_at("copy.tsv", RECORD, 1);
    sandbox.run("pack copy.tsv").exits(3).says("duplicate");
    sandbox.rename("a.tsv", "gone");
    sandbox.write("moved/a.tsv", RECORD.to_owned() + "new\tv\n");
    sandbox.run("pack moved").exits(0);
    sandbox.holds(&(lines(0..200) + "new\tv\n"));
}

#[test]
fn mending_a_damaged_input_brings_no_erased_record_back() {
    let text = RECORD.to_owned() + &lines(0..200);
    for (is_lost_first, name) in [(false, "a.tsv"), (true, "a.tsv"), (false, "renamed.tsv")] {
        let sandbox = Sandbox::new();
        sandbox.write("a.tsv", &text);
        sandbox.run("pack a.tsv --buckets 2").exits(0);
        let damage = |key| {
            sandbox.damage_block_of(key);
            sandbox.run("repair").exits(3);
            sandbox.shell("rm -r blobpack.store/damaged").exits(0);
        };
        if is_lost_first {
            damage("secret-key");
            sandbox.run("rm secret-key").exits(1);
        } else {
            sandbox.run("rm secret-key").exits(0);
            damage("k1");
        }
        sandbox.rename("a.tsv", name);
        sandbox.write_at(name, &text, 1);
        sandbox.run(&format!("pack {name}")).exits(0);
        sandbox.holds(&lines(0..200));
    }
}

#[test]
fn a_named_pipe_that_has_grown_brings_no_erased_record_back() {
    let sandbox = Sandbox::new();
    let pack = |text: &str, options: &str| {
        sandbox.write("text", text);
        sandbox.shell(&format!("cat text | blobpack pack {options}"))
    };
    pack(&(RECORD.to_owned() + "a\t1\n"), "--name log").exits(0);
    sandbox.run("rm secret-key").exits(0);
    pack(&(RECORD.to_owned() + "a\t1\na\t2\n"), "--name log").exits(0);
    sandbox.holds("a\t1\na\t2\n");

    // New data must not lose a record because it stands where an erased one did.
    pack("secret-key\tnew\n", "--name log --on-change append").exits(0);
    pack("a\t3\n", "--name log --on-change append").exits(0);
    sandbox.holds("a\t1\na\t2\nsecret-key\tnew\na\t3\n");
}

#[test]
fn mending_from_a_backup_brings_no_erased_record_back() {
    let sandbox = Sandbox::with_store(&(RECORD.to_owned() + &lines(0..200)));
    sandbox.shell("blobpack -s backup merge blobpack.store; blobpack rm secret-key").exits(0);
    sandbox.damage_block_of("k1");
    sandbox.run("repair").exits(3);
    sandbox.run("merge backup").exits(0);
    sandbox.holds(&lines(0..200));
}

#[test]
fn what_a_copy_of_the_store_has_erased_costs_the_original_nothing() {
    let script = r"printf 'x\t1\n' > log; printf 'y\t0\n' > other; blobpack pack log other; cp -R blobpack.store copy
        printf 'y\tnew\n' >> log; blobpack pack log; blobpack rm x
        printf 'q\t0\ny\t9\n' > q; blobpack -s copy pack q; blobpack -s copy rm y
        blobpack merge copy
        printf 'z\t2\n' | tee -a log >> q; blobpack pack log q";
    let sandbox = Sandbox::new();
    sandbox.shell(script).exits(0);
    sandbox.holds("y\t0\ny\tnew\nz\t2\nq\t0\nz\t2\n");
}

#[test]
fn only_a_sound_copy_of_a_salvaged_input_lacks_its_erased_records() {
    for (next, kept) in [("a\t1\nb\t1\na\t2\n", "b\t1\na\t2\n"), ("a\tnew\n", "a\tnew\n")] {
        let sandbox = Sandbox::new();
        sandbox.write("log.gz", gzip_cut_after("a\t1\nb\t1\n"));
        sandbox.run("pack log.gz --salvage").exits(3);
        sandbox.run("rm a").exits(0);
        sandbox.write("log.gz", gzip(next));
        sandbox.run("pack log.gz").exits(0);
        sandbox.holds(kept);
    }
}

#[test]
fn a_key_removed_forever_is_let_in_by_no_command() {
    let sandbox = with_secret();
    sandbox.run("rm secret-key secret-later --forever --ignore-missing").exits(0);
    sandbox.run("compact --buckets 3").exits(0);
    sandbox.write("c.tsv", format!("{RECORD}c\t1\nsecret-later\tv\n"));
    sandbox.write("d.tsv", format!("{RECORD}d\t2\n"));
    sandbox.write("loose/secret-key", "v");
    sandbox.run("pack c.tsv").exits(0);
    sandbox.run("pack loose --from files").exits(0);
    sandbox.shell("blobpack -s other pack d.tsv; blobpack -s other pack loose --from files").exits(0);
    sandbox.run("merge other").exits(0);
    assert_eq!(files_with_secret(&sandbox), [""; 0]);
    sandbox.holds(&(lines(0..200) + "c\t1\nd\t2\n"));

    sandbox.run(&format!("-s backup merge {STORE}")).exits(0);
    sandbox.shell("blobpack -s backup pack < a.tsv; blobpack -s backup get secret-key").exits(1);
}

#[test]
fn a_ban_in_one_source_keeps_the_path_in_another_out_of_a_merge() {
    for sources in ["holder banner", "banner holder"] {
        let sandbox = Sandbox::new();
        sandbox.write("loose/secret-key", "v");
        sandbox.write("a.tsv", "a\t1\n");
        sandbox.run("-s holder pack loose --from files").exits(0);
        sandbox.run("-s banner pack a.tsv").exits(0);
        sandbox.run("-s banner rm secret-key --forever --ignore-missing").exits(0);
        sandbox.run(&format!("merge {sources}")).exits(0);
        assert_eq!(files_with_secret(&sandbox), [""; 0], "merge {sources}");
        sandbox.holds("a\t1\n");
    }
}

#[test]
fn files_that_a_reader_pins_are_named_until_it_ends() {
    let sandbox = with_secret();
    let reader = sandbox.start_reader();
    for _ in 0..2 {
        let report = sandbox.run("rm secret-key --json").exits(3).says("rm --finish");
        let pinned = files_with_secret(&sandbox);
        assert_eq!(pinned.len(), 1);
        report.says(&pinned[0]);
    }
    sandbox.run("rm --finish").exits(3).says("until the readers at work have ended");
    reader.finish();
    erases(&sandbox, "rm --finish", 0);
}

#[test]
fn files_that_repair_set_aside_are_named() {
    let sandbox = with_secret();
    sandbox.damage_block_of("secret-key");
    sandbox.run("repair").exits(3);
    sandbox.run("rm secret-key").exits(3).says("damaged/reducer-000");
}

#[test]
fn a_row_that_was_taken_for_the_header_is_erased() {
    for (command, status) in [("rm secret-key", 1), ("rm --input a.csv", 0)] {
        let sandbox = Sandbox::new();
        sandbox.write("a.csv", "secret-key,secret-value\nother,row\n");
        sandbox.run("pack a.csv --header").exits(0);
        erases(&sandbox, command, status);
    }
}

#[test]
fn the_result_of_a_job_quotes_no_input() {
    let sandbox = Sandbox::with_store("k\tv\n");
    sandbox.write("a.log", "secret-key secret-value\n".repeat(3));
    let steps = "job=$(blobpack job plan a.log --json | jq -r .job); blobpack job map $job 0
        for n in 0 1; do blobpack job reduce $job $n; done; blobpack job commit $job";
    sandbox.shell(steps).exits(3).says("wrong-format");
    sandbox.run(r"pack a.log --key-regex ^(\S+) --compress none").exits(0);
    erases(&sandbox, "rm secret-key", 0);
}
