//! Parts of a key's values, where they lie, and their names as files.

use std::fs;

use crate::common::{STORE, Sandbox};
use crate::stores::lines;

const SMALL: &str = "a\tone\nb\ttwo\na\tthree\na\tfour\n";

/// Packs values that each have a key, a label and some text.
fn labelled(records: &[(&str, &str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    let line = |&(key, label, value): &(&str, &str, &str)| {
        format!("{}\n", serde_json::json!({"key": key, "label": label, "value": value}))
    };
    sandbox.write("in.jsonl", records.iter().map(line).collect::<String>());
    sandbox.run("pack in.jsonl --from dump").exits(0);
    sandbox
}

#[test]
fn nth_and_range_take_spans() {
    let sandbox = Sandbox::with_store(SMALL);
    sandbox.run("get a --nth 2-3").exits(0).prints("three\nfour\n");
    sandbox.run("get a b --nth 2-").exits(1).prints("three\nfour\n").says("key: b");
    sandbox.run("get a --nth 2-9 --count").exits(0).prints("2\n");
    sandbox.run("get a --range 1-2").exits(0).prints("ne\nhr\nou\n");
    sandbox.run("get a --range 3-").exits(0).prints("\nee\nr\n");
    sandbox.run("get a --last --range -2").exits(0).prints("ur\n");
    sandbox.shell("blobpack dump --last | sort").exits(0).prints("a\tfour\nb\ttwo\n");
    sandbox.run("dump --nth 2 --range 0-0").exits(0).prints("a\tt\n");
    for wrong in ["--nth 3-2", "--nth 0-1", "--nth -1", "--range 5", "--range 2-1"] {
        sandbox.run(&format!("get a {wrong}")).exits(2).prints("").says("give ");
    }
}

#[test]
fn a_default_makes_a_left_join() {
    let sandbox = Sandbox::with_store(SMALL);
    sandbox.write("keys", "b\nnobody\n\na\n");
    let joined = sandbox.shell("blobpack get --keys-from keys --last --default - | paste keys -").exits(0);
    assert_eq!(joined.prints("b\ttwo\nnobody\t-\n\t-\na\tfour\n").stderr, "");
    sandbox.run("get b a --nth 2 --default none --to tsv").exits(0).prints("b\tnone\na\tthree\n");
    sandbox.run("get a --default none").exits(2).says("--last");
    sandbox.run("get a --nth 1-2 --default none").exits(2).says("--nth N");
}

#[test]
fn a_left_join_never_puts_a_value_on_another_row() {
    let sandbox = Sandbox::new();
    // The blobs are `Ada`, `Grace`, and `a` and `b` on two lines.
    sandbox.shell(r"printf 'a\tQWRh\ng\tR3JhY2U=\nn\tYQpi\n' | blobpack pack --decode base64").exits(0);
    sandbox.run("get a x g --last --default -").exits(0).prints("Ada\n-\nGrace\n");
    sandbox.run("get n g --last --default -").exits(2).says("--to tsv --encode base64").prints("");
    sandbox.run("get n x --last --default - --to tsv --encode base64").exits(0).prints("n\tYQpi\nx\tLQ==\n");
}

#[test]
fn offset_is_where_the_bytes_of_an_uncompressed_value_lie() {
    let sandbox = Sandbox::new();
    let values = ["short".to_owned(), "x".repeat(50_000), "last".into(), "y".repeat(300_000)];
    sandbox.write("in.tsv", values.iter().map(|value| format!("k\t{value}\n")).collect::<String>());
    sandbox.run("pack in.tsv --compress none").exits(0);
    let places = sandbox.run("ls --values --json").exits(0).json_lines();
    assert_eq!(places, sandbox.run("stat k --json").exits(0).json_lines());
    for (place, value) in places.iter().zip(&values[..3]) {
        let data = fs::read(sandbox.path(STORE).join(place["data_file"].as_str().unwrap())).unwrap();
        assert!(data[place["offset"].as_u64().unwrap() as usize..].starts_with(value.as_bytes()));
        assert_eq!(place["size"], value.len());
    }
    assert!(places[3]["offset"].is_null() && places[3]["size"] == 300_000, "it is in chunks");

    sandbox.run("-s small pack in.tsv").exits(0);
    assert!(sandbox.run("-s small stat k --json").json_lines()[1]["offset"].is_null(), "it is compressed");
}

#[test]
fn a_label_that_repeats_is_reported_and_last_keeps_one_of_each() {
    let sandbox = labelled(&[("s", "cls", "1"), ("s", "jpg", "image"), ("s", "cls", "2")]);
    for command in ["dump", "get s"] {
        sandbox.run(&format!("{command} --to tar")).exits(0).says("WebDataset").says("--last");
        let sample = sandbox.shell(&format!("blobpack {command} --to tar --last > s.tar; tar tf s.tar"));
        assert_eq!(sample.exits(0).prints("s.jpg\ns.cls\n").stderr, "");
        sandbox.shell("tar xOf s.tar s.cls").prints("2");
    }
}

#[test]
fn values_that_are_fetched_in_turn_do_not_share_a_name() {
    let sandbox = Sandbox::with_store(SMALL);
    sandbox.run("get a --nth 2 --to files -C out").exits(0);
    sandbox.run("get a --nth 3 --to files -C out").exits(0);
    sandbox.shell("grep -r . out | sort").prints("out/a/000002:three\nout/a/000003:four\n");
}

#[test]
fn a_key_that_is_the_folder_of_another_comes_out_too() {
    let sandbox = Sandbox::with_store("a\t1\na/b\t2\na/b/c\t3\nd/e\t4\n");
    sandbox.run("dump --to files -C dumped").exits(0);
    sandbox.shell("mkdir untarred; blobpack dump --to tar | tar x -C untarred").exits(0);
    for key in ["a/b/c", "d/e", "a", "a/b"] {
        sandbox.run(&format!("get {key} --to files -C fetched")).exits(0);
    }
    for folder in ["dumped", "untarred", "fetched"] {
        let listing = sandbox.shell(&format!("cd {folder}; grep -r . * | LC_ALL=C sort"));
        listing.prints("a%2Fb%2Fc:3\na%2Fb:2\na:1\nd/e:4\n");
    }
}

#[test]
fn a_bucket_that_threads_share_in_slices_comes_out_as_one_thread_writes_it() {
    let sandbox = Sandbox::new();
    for input in 0..2 {
        let size = |number: usize| if number.is_multiple_of(2000) { 40 * (number % 9000) } else { 50 };
        let line = |number: usize| {
            format!("k{}\t{number}{}\n", number % (7 + input * 5000), "x".repeat(size(number)))
        };
        sandbox.write(format!("{input}.tsv"), (0..20_000).map(line).collect::<String>());
        sandbox.run(&format!("pack {input}.tsv --buckets 1 --compress lz4")).exits(0);
    }
    for _ in ["as packed", "compacted"] {
        for command in ["dump", "ls -l", "dump --last"] {
            let printed = |options| sandbox.run(&format!("{command} {options}")).exits(0).stdout;
            assert!(printed("-j 1") == printed("-j 3 --memory 6M"), "{command}");
        }
        sandbox.run("compact").exits(0);
    }
}

#[test]
fn a_store_that_is_moved_under_a_reader_is_not_called_damaged() {
    let sandbox = Sandbox::with_store(&lines(0..40_000));
    // More than a pipe holds, so it cannot end before the move.
    let mut dump = sandbox.start("dump -j 1");
    dump.read_line();
    sandbox.rename(STORE, "elsewhere");
    let ended = dump.finish().exits(2).says("was moved or deleted");
    assert!(!ended.stderr.contains("repair"));
}

#[test]
fn a_file_that_is_cut_short_under_a_reader_ends_it_with_a_message() {
    let sandbox = Sandbox::with_store(&lines(0..1000));
    let mut reader = sandbox.start_reader();
    // By now the key's files are mapped.
    (0..20).for_each(|_| assert!(!reader.ask("k5").is_empty()));
    sandbox.store_files("data").into_iter().for_each(|file| fs::write(file, "").unwrap());
    reader.send("k5\n");
    reader.finish().exits(2).says("cut short").says("blobpack verify");
}

#[test]
#[cfg(target_os = "linux")]
fn a_line_that_memory_cannot_hold_is_an_error() {
    let sandbox = Sandbox::new();
    let line = r"{ printf 'k\t'; head -c 200M /dev/zero | tr '\0' x; }";
    let pack = "(ulimit -v 200000; exec blobpack pack -j 1 --memory 8M)";
    sandbox.shell(&format!("set +o pipefail; {line} | {pack}")).exits(2).says("memory");
}
