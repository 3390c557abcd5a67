//! Parquet in and out. `tests/cluster/test_parquet.py` has other programs read what is written here.

use std::fs;

use super::{Packed, in_project};
use crate::common::{Ran, Sandbox};

/// Text and blobs side by side, a key and a text that are not UTF-8, an empty value, and one that streams.
fn varied_store() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut dump = String::from(
        r#"{"key":"a","value":"text"}
           {"key":"a","label":"png","value_base64":"AP8="}
           {"key":"a","value":""}
           {"key":"b","label":"é","value_base64":"6Q==","text":true}
        "#,
    );
    dump += &format!("{{\"key\":\"large\",\"value\":\"{}\"}}\n", "0123456789".repeat(500_000));
    dump.extend((0..5000).map(|n| format!("{{\"key\":\"k{}\",\"value\":\"{n}\"}}\n", n % 700)));
    sandbox.write("dump.jsonl", dump);
    sandbox.run("pack dump.jsonl --from dump --buckets 4").exits(0);
    sandbox
}

#[test]
fn what_dump_and_get_write_packs_to_equal_records() {
    let sandbox = varied_store();
    let same = "cmp <(blobpack dump --to jsonl) <(blobpack -s copy dump --to jsonl); rm -r copy";
    sandbox
        .shell(&format!("blobpack dump --to parquet > all; blobpack -s copy pack all --buckets 4; {same}"))
        .exits(0);
    sandbox.shell(r#"echo '{"key_base64":"/w==","value":"v"}' | blobpack pack --from dump"#).exits(0);
    sandbox
        .shell(&format!("blobpack dump --to parquet | blobpack -s copy pack --buckets 4; {same}"))
        .exits(0);

    sandbox.shell("blobpack get b absent a --to parquet > some").exits(1);
    sandbox.shell("blobpack -s copy pack some; cmp <(blobpack get a b --to jsonl) <(blobpack -s copy get a b --to jsonl)").exits(0);
    sandbox
        .shell("blobpack -s png pack some --label png; blobpack -s png dump --encode hex")
        .exits(0)
        .prints("a\t00ff\n");
    sandbox.shell("blobpack dump --prefix none --to parquet > empty").exits(0);
    assert_eq!(sandbox.run("-s empty.store pack empty --json").exits(0).json()["records"], 0);
}

#[test]
fn images_and_captions_become_labelled_values() {
    let table = in_project("testdata/parquet/events-spark-snappy.parquet");
    let packed = Packed::new(table, &["--key", "image.path", "--value", "image.bytes", "--value", "id"]);
    assert_eq!(packed.records(0).len(), 400);
    assert_eq!(packed.run(&["get", "32.jpg", "--label", "image.bytes"]).stdout, [255, 32, 255, 32]);
    assert_eq!(packed.run(&["get", "32.jpg", "--label", "id"]).stdout, b"key-2\n");
}

#[test]
fn a_damaged_file_costs_only_itself_and_a_sound_one_is_packed_once() {
    let sandbox = Sandbox::new();
    let table = fs::read(in_project("testdata/parquet/events-pyarrow-pages.parquet")).unwrap();
    let mut changed = table.clone();
    changed[memchr::memmem::rfind(&table, b".jpg").unwrap()] ^= 1;
    sandbox.write("t/day=1/part-0.parquet", &table);
    sandbox.write("t/day=2/part-0.parquet", &table);
    sandbox.write("t/day=3/part-0.parquet", &table[..table.len() - 1]);
    sandbox.write("t/day=4/part-0.parquet", changed);
    sandbox.write("t/_SUCCESS", "");
    sandbox
        .run("pack t --key day")
        .exits(3)
        .says("day=3/part-0.parquet: corrupt")
        .says("day=4/part-0.parquet: corrupt");
    sandbox.shell("blobpack ls -l | cut -f 1,2 | sort").prints("1\t200\n2\t200\n");
    sandbox.shell("rm -r t/day=[34]; mv t moved; blobpack pack moved --key day").exits(0);
    sandbox.shell("blobpack ls -l | cut -f 1,2 | sort").prints("1\t200\n2\t200\n");
}

#[test]
fn only_the_wanted_columns_are_read() {
    let sandbox = Sandbox::new();
    if sandbox.shell("strace -o /dev/null true").status != Some(0) {
        return eprintln!("skipped: strace does not run");
    }
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..40 {
        sandbox.write(format!("in/{number}"), (0..500_000).map(|_| random.u8(..)).collect::<Vec<_>>());
    }
    sandbox
        .shell("blobpack pack in --from files --set-label raw; blobpack dump --to parquet > t.parquet")
        .exits(0);
    let trace = "strace -f -o trace -P t.parquet -e trace=read,pread64";
    sandbox.shell(&format!("{trace} blobpack -s labels pack t.parquet --value label")).exits(0);
    sandbox.run("-s labels get 39").prints("raw\n");
    let trace = fs::read_to_string(sandbox.path("trace")).unwrap();
    let bytes: u64 = trace.lines().filter_map(|line| line.rsplit_once("= ")?.1.parse::<u64>().ok()).sum();
    assert!((1..1_000_000).contains(&bytes), "{bytes} of 20,000,000 bytes were read");
}

#[test]
fn a_value_larger_than_memory_is_written() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir in; truncate -s 300M in/big; blobpack pack in --from files").exits(0);
    let dump = "(ulimit -v 200000; exec blobpack dump -j 1 --memory 32M --to parquet) | wc -c";
    let size: u64 = Ran::text(&sandbox.shell(dump).exits(0)).trim().parse().unwrap();
    assert!((300 << 20..(300 << 20) + 1000).contains(&size));
}
