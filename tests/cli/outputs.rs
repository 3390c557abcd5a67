//! The formats of `--to`, held against the programs that read them.

use std::fs;

use serde_json::json;

use crate::common::Sandbox;

/// A store of two blobs under `k`, the first of them no text.
fn with_blobs() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.tsv", "k\tff000a09\nk\t6869\n");
    sandbox.run("pack a.tsv --decode hex").exits(0);
    sandbox
}

#[test]
fn blobs_come_out_as_their_exact_bytes() {
    let sandbox = with_blobs();
    let one = sandbox.run("get k --nth 1").exits(0);
    assert_eq!((one.stdout.as_slice(), one.stderr.as_str()), (&b"\xff\0\n\t"[..], ""));
    assert_eq!(sandbox.run("get k").exits(0).says("--to tar").stdout, b"\xff\0\n\thi");
    assert_eq!(sandbox.run("get k absent --to batch").exits(1).stdout, b"2\n4\n\xff\0\n\t\n2\nhi\n0\n");
}

#[test]
fn tsv_refuses_a_value_that_would_break_the_line() {
    let sandbox = with_blobs();
    sandbox.run("dump").exits(2).says("--encode").prints("");
    sandbox.run("dump --encode hex").exits(0).prints("k\tff000a09\nk\t6869\n");
    sandbox.run("get k --to tsv --encode base64").exits(0).prints("k\t/wAKCQ==\nk\taGk=\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_no_binary_data_and_is_not_read_as_input() {
    let sandbox = with_blobs();
    if sandbox.shell("command -v script").status != Some(0) {
        return eprintln!("skipped: script(1) is not installed");
    }
    for (command, advice) in [("get k", ">"), ("dump --to tar", ">"), ("pack", "name files")] {
        let ran = sandbox.shell(&format!("script -qec 'blobpack {command}' /dev/null")).exits(2);
        assert!(ran.text().contains(advice) && !ran.stdout.contains(&0), "{}", ran.text());
    }
}

#[test]
fn a_jsonl_dump_packs_back_to_equal_records() {
    let sandbox = with_blobs();
    sandbox.write("b.tsv", b"text\tcaf\xc3\xa9 \"q\"\nlatin\tcaf\xe9\n\xff\t\n");
    sandbox.write("shard/s.jpg", vec![0xd8; 3 << 20]);
    sandbox.run("pack b.tsv --encoding binary").exits(0);
    sandbox.shell("tar c -C shard s.jpg | blobpack pack --from webdataset").exits(0);
    let records = sandbox.run("get text latin k --nth 1 --to jsonl").exits(0).json_lines();
    let expected = [
        json!({"key": "text", "value": "café \"q\""}),
        json!({"key": "latin", "value_base64": "Y2Fm6Q==", "text": true}),
        json!({"key": "k", "value_base64": "/wAKCQ=="}),
    ];
    assert_eq!(records, expected);
    sandbox.shell("blobpack dump --to jsonl | blobpack -s copy pack --from dump").exits(0);
    let dump = sandbox.run("dump --to jsonl").exits(0);
    assert!(dump.text().contains(r#""key_base64":"/w==""#) && dump.text().contains(r#""label":"jpg""#));
    assert!(dump.stdout == sandbox.run("-s copy dump --json").exits(0).stdout);
}

#[test]
fn a_webdataset_shard_comes_back_with_its_names_and_bytes() {
    let sandbox = Sandbox::new();
    let long = format!("{}/x.seg.png", "long".repeat(40));
    for name in ["a/1.jpg", "a/1.cls", "2.jpg", "100%.txt", &long] {
        sandbox.write(format!("shard/{name}"), format!("\0{name}"));
    }
    sandbox.write("shard/2.npy", lots_of_noise());
    sandbox.shell("tar czf shard.tar.gz -C shard .; blobpack pack shard.tar.gz --from webdataset").exits(0);
    sandbox.shell("mkdir back; blobpack dump --to tar | tar x -C back; diff -r shard back >&2").exits(0);
    sandbox.shell("blobpack dump --to files -C new/folder; diff -r shard new/folder").exits(0);
    sandbox.run("get ./a/1 --label cls").exits(0).prints("\0a/1.cls");
    sandbox.run("get ./a/1 --label cls --to batch").exits(0).prints("1\n8 cls\n\0a/1.cls\n");
    sandbox.run("get ./a/1 --label cls --label jpg --count").exits(0).prints("2\n");
}

/// More than one chunk of a large value.
fn lots_of_noise() -> Vec<u8> {
    let mut bytes = vec![0; 2_500_000];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

#[test]
fn cdb_text_is_accepted_by_tinycdb() {
    let sandbox = with_blobs();
    assert_eq!(sandbox.run("dump --to cdb").exits(0).stdout, b"+1,4:k->\xff\0\n\t\n+1,2:k->hi\n\n");
    if sandbox.shell("command -v cdb").status != Some(0) {
        return eprintln!("skipped: tinycdb is not installed");
    }
    sandbox.shell("blobpack dump --to cdb | cdb -c all.cdb; cdb -q -n 2 all.cdb k").exits(0).prints("hi");
    sandbox.shell("cdb -d all.cdb | blobpack -s copy pack --from cdb").exits(0);
    sandbox.run("-s copy dump --encode hex").exits(0).prints("k\tff000a09\nk\t6869\n");
}

#[test]
fn no_key_leaves_the_output_folder() {
    let sandbox = Sandbox::new();
    let absolute = sandbox.path("outside").display().to_string();
    let keys = [
        "../../x",
        &absolute,
        "z/..",
        ".",
        "./",
        "./../w",
        "a/../../y",
        "b//c",
        "d/",
        "nul\0",
        &"long".repeat(100),
    ];
    sandbox.write("a.tsv", keys.map(|key| format!("{key}\tv\n")).concat());
    sandbox.run("pack a.tsv --encoding binary").exits(0);
    let before = sandbox.files("").len();
    sandbox.run("dump --to files -C deep/er/files").exits(0);
    sandbox.shell("mkdir deep/er/tar; blobpack dump --to tar | tar xP -C deep/er/tar").exits(0);
    sandbox.shell("diff -r deep/er/files deep/er/tar").exits(0);
    assert_eq!(sandbox.files("deep/er/files").len(), keys.len());
    assert_eq!(sandbox.files("").len(), before + 2 * keys.len());
}

#[test]
fn files_are_numbered_and_never_overwritten() {
    let sandbox = with_blobs();
    sandbox.run("get k --to files").exits(2).says("-C");
    sandbox.run("get k --to files -C out").exits(0).prints("");
    assert_eq!(sandbox.files("out"), ["out/k/000001", "out/k/000002"].map(|name| sandbox.path(name)));
    sandbox.write("mine/k", "precious");
    sandbox.run("get k --last --to files -C mine").exits(2).says("mine/k");
    assert_eq!(fs::read(sandbox.path("mine/k")).unwrap(), b"precious");
}
