//! Each message that names an option: the advice is followed, and the store is checked.

use std::fs;

use super::user::{AGAIN, User, fixture, given, made};
use crate::common::gzip;

#[test]
fn on_the_format() {
    given("a", "k,v\na,1\n").hears("", &["--from csv"]).gets("--from csv", &[("a", "a,1")]);
    given("a", "k;v\na;1\n").hears("", &["--from csv -d ';'"]).gets("--from csv -d ';'", &[("a", "a;1")]);
    given("a", "a\x011\n").hears("", &[r"-d '\x01'"]).gets(r"-d '\x01'", &[("a", "1")]);
    given("a.tsv", "{\"id\":1}\n").hears("", &["--from jsonl"]).gets("--from jsonl", &[("1", "{\"id\":1}")]);
    given("a.json", "a\t1\n").hears("", &["--from"]).gets("--from tsv", &[("a", "1")]);
    given("a", "{\"id\":1}\n")
        .hears("--from dump", &["--from jsonl"])
        .gets("--from jsonl", &[("1", "{\"id\":1}")]);
    for name in ["a.tar", "a.seq", "a.warc", "a.parquet"] {
        given(name, "a\t1\n").hears("", &["plain text", "--from"]).gets("--from tsv", &[("a", "1")]);
    }
    given("a", "<html>\t1\n").hears("", &["HTML", "with --from"]).gets("--from tsv", &[("<html>", "1")]);
    let words = || given("a", "ann in\n").hears("", &["-d", "--key-regex", "--from files"]);
    words().gets("-d ' '", &[("ann", "in")]);
    words().gets(r"--key-regex '^(\S+)'", &[("ann", "ann in")]);
    words().gets("--from files", &[("a", "ann in\n")]);
    let pdf = || given("a.pdf", "%PDF-\n").hears("", &["--exclude", "--from files"]);
    pdf().gets("--from files", &[("a.pdf", "%PDF-\n")]);
    pdf().and("b", "b\t2\n").gets("--exclude '*.pdf'", &[("b", "2")]);
}

#[test]
fn on_encodings() {
    given("a", b"a\0\t\x001\0")
        .hears("", &["--encoding utf-16le"])
        .gets("--encoding utf-16le", &[("a", "1")]);
    let latin = "--encoding windows-1252";
    given("a", b"\xe9\t1\n").hears("", &["--encoding", "windows-1252"]).gets(latin, &[("é", "1")]);
    given("a.csv", b"n,cl\xe9\n1,a\n")
        .hears("-k clé", &["--encoding"])
        .gets(&format!("-k clé {latin}"), &[("a", "1,a")]);
    given("a", b"{\"id\":1,\"v\":\"\xe9\\n\"}")
        .hears("--value v", &["--encoding"])
        .gets(&format!("--value v {latin}"), &[("1", "é\n")]);
    let half = r#"{"id":1,"v":"\ud83d"}"#;
    given("a", half).hears("--value v", &["leave out --value"]).gets("", &[("1", half)]);
    let user = given("a", "a\t1\rb\t2\r\n").hears("", &[r"tr '\r' '\n'"]);
    user.0.shell(r"tr '\r' '\n' < in/a > a; mv a in/a").exits(0);
    user.gets("", &[("a", "1"), ("b", "2")]);
}

#[test]
fn on_delimiters_and_headers() {
    for (delimiter, option) in [(";", "-d ';'"), ("\t", "-d tab"), ("|", "-d '|'")] {
        given("a.csv", format!("k{delimiter}v\na{delimiter}1\n"))
            .hears("", &[option])
            .gets(option, &[("a", &format!("a{delimiter}1"))]);
    }
    given("a.csv", "a;b\nx;y\n").hears("", &["-d ,"]).gets("-d ,", &[("x;y", "x;y")]);
    given("a.csv", "k:v\na:1\n")
        .hears("-k v", &["-d", "its columns are: k:v"])
        .gets("-k v -d :", &[("1", "a:1")]);
    given("a.csv", "Report\nk,v\na,1\n").hears("", &["--skip-lines"]).gets("--skip-lines 1", &[("a", "a,1")]);
    given("a.csv", "\"Q1\" report\nk,v\na,1\n")
        .hears("", &["--skip-lines"])
        .gets("--skip-lines 1", &[("a", "a,1")]);
    given("a.csv", "# note\nk,v\na,1\n").hears("", &["--comment '#'"]).gets("--comment '#'", &[("a", "a,1")]);
    given("a", "id\tname\nr1\t7\tAnn\n")
        .hears("-k name", &["--skip-lines", "--no-header"])
        .gets("-k 3 --skip-lines 1 --no-header", &[("Ann", "r1\t7\tAnn")]);
    given("a.csv", "id,ID\na,b\n").hears("-k Id", &["give the number"]).gets("-k 2", &[("b", "a,b")]);
    given("a.csv", "a,1\n").hears("-k id --no-header", &["number"]).gets("-k 2 --no-header", &[("1", "a,1")]);
    given("a", "\"v\"\t\"id\"\n1\t\"a\"\n")
        .hears("--from tsv -k id", &["--from csv"])
        .gets("--from csv -k id --value v", &[("a", "1")]);
    given("a", "aGk=\ta\n")
        .hears("-k 2 --decode base64", &["--value"])
        .gets("-k 2 --decode base64 --value 1", &[("a", "hi")]);
    let wide = format!("a,{}", "x".repeat(17 << 20));
    given("a.csv", &wide).hears("", &["--no-header"]).gets("--no-header -k 1 --value 1", &[("a", "a")]);
}

#[test]
fn on_rows_that_are_no_header() {
    let numbers = || given("part-0.csv", "a,1\nb,2\n").hears("", &["--no-header", "--header"]);
    numbers().gets("--no-header", &[("a", "a,1"), ("b", "b,2")]);
    numbers().gets("--header", &[("b", "b,2")]);

    // Nothing in one of these tells its first row from a header.
    let parts = || given("part-0.csv", "ann,Oslo\nbo,Rome\n").and("part-1.csv", "cy,Bern\n");
    let words = || parts().hears("", &["different rows", "--no-header", "--header"]);
    words().gets("--no-header", &[("ann", "ann,Oslo"), ("bo", "bo,Rome"), ("cy", "cy,Bern")]);
    words().gets("--header", &[("bo", "bo,Rome")]);
    let job = "id=$(blobpack job plan in --tasks 1 --buckets 1 --json | jq -r .job)
               blobpack job map $id 0; blobpack job reduce $id 0; blobpack job commit $id";
    parts().0.shell(job).exits(2).says("--no-header");
    given("a.csv", "name,city\nann,Oslo\n")
        .and("b.csv", "Name,City\r\nbo,Rome\r\n")
        .gets("", &[("ann", "ann,Oslo"), ("bo", "bo,Rome")]);
}

#[test]
fn on_the_wrong_folder() {
    let with = |user: User, count, name: &str, bytes: &[u8]| {
        (0..count).fold(user, |user, n| user.and(&format!("{n}{name}"), [bytes, &[n]].concat()))
    };
    let photos = || with(given("notes.txt", "junk\t1\n"), 20, ".jpg", b"\xff\xd8\xff\xe0\0");
    let user = photos();
    let said =
        user.0.run("pack in").exits(2).says("most of the 21 inputs").says("--max-bad-inputs 100%").stderr;
    assert_eq!(said.matches("JPEG").count(), 1, "{said}");
    user.0.run("get junk").exits(2);
    user.gets("--include '*.txt'", &[("junk", "1")]);

    // Those that are on record do not count again, and corrupt ones never do.
    let user = photos();
    user.0.run("pack in --max-bad-inputs 100%").exits(0);
    let user = with(user.and("more.txt", "more\t2\n"), 40, ".gz", b"\x1f\x8b\x08");
    user.0.run("pack in").exits(3);
    user.holds(&[("junk", "1"), ("more", "2")]);
}

#[test]
fn on_escapes_comments_and_stack_traces() {
    let escape = r"--escape '\'";
    given("a.csv", "k,v\na,\"5\\\" disk\"\nb,x\n")
        .hears("--value v", &[escape, AGAIN])
        .gets(&format!("--value v {escape} {AGAIN}"), &[("a", "5\" disk"), ("b", "x")]);
    given("a.csv", "\"k \\\"1\\\"\",v\na,1\n").hears("", &[escape]).gets(escape, &[("a", "a,1")]);
    let mysql = || {
        given("a", "a\t1\nb\tone\\\ntwo\nc\tx\\\ty\n").hears("--value 2", &[escape, "--escape none", AGAIN])
    };
    mysql().gets(&format!("--value 2 {escape} {AGAIN}"), &[("a", "1"), ("b", "one\ntwo"), ("c", "x\ty")]);
    given("a", "a\t1\nc\tx\\\ty\n")
        .hears("--value 2", &["--escape none"])
        .gets(&format!("--value 2 --escape none {AGAIN}"), &[("a", "1"), ("c", "x\\")]);
    given("a", "# note\na\t1\n")
        .hears("", &["--comment '#'", AGAIN])
        .gets(&format!("--comment '#' {AGAIN}"), &[("a", "1")]);
    let pattern = r"--key-regex '^(\S+)'";
    given("a.log", "ann failed\n  at main\nbo in\n").hears(pattern, &["--multiline", AGAIN]).gets(
        &format!("{pattern} --multiline {AGAIN}"),
        &[("ann", "ann failed\n  at main"), ("bo", "bo in")],
    );
    given("a", "a\t1234\n")
        .hears("--max-record-size 4", &["--max-record-size"])
        .gets("--max-record-size 1K", &[("a", "1234")]);
}

#[test]
fn on_json() {
    let one = [("1", "{\"id\":1}")];
    for (name, text) in [("a", "[{\"id\":1}]"), ("a.json", "[{\"id\":1}]"), ("a.json", "{\n\"id\":1\n}")] {
        given(name, text).hears("", &["--records ."]).gets("--records .", &one);
    }
    given("a", "{\"id\":1}{\"id\":1}").hears("", &["--records ."]).gets("--records .", &[one[0]; 2]);
    given("a", "{\"r\":[{\"id\":1}]}")
        .hears("", &["--records", "its fields are: r"])
        .gets("--records r", &one);
    let trail = "--records Records --key eventID";
    given("a", r#"{"Records":[{"eventID":"e"}]}"#)
        .hears("", &[trail])
        .gets(trail, &[("e", r#"{"eventID":"e"}"#)]);
    let nested = r#"{"user":{"id":7},"v":"aGk="}"#;
    given("a", nested).hears("-k user_id", &["--key", "user.id"]).gets("-k user.id", &[("7", nested)]);
    given("a", nested)
        .hears("-k user.id --decode base64", &["--value"])
        .gets("-k user.id --decode base64 --value v", &[("7", "hi")]);
}

#[test]
fn on_containers() {
    let table = || given("a", fixture("parquet/types-spark.parquet"));
    let small = [("a", "-12.50")];
    table().hears("-k name", &["its columns are: id, small"]).gets("-k id --value small", &small);
    table().hears("-k map", &["plain column with --key"]).gets("-k id --value small", &small);
    table().hears("--from csv --value small", &["leave --from out"]).gets("--value small", &small);
    table().hears("--label x --value small", &["leave it out"]).gets("--value small", &small);

    let sequence = |key_class: &str, key: &[u8]| {
        let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let value = text("7\x01Ann");
        let sizes = [key.len() + value.len(), key.len()].map(|size| (size as u32).to_be_bytes()).concat();
        let classes = [text(key_class), text("org.apache.hadoop.io.Text")].concat();
        given("000000_0", [&b"SEQ\x06"[..], &classes, &[0; 22], &sizes, key, &value].concat())
    };
    let hive = || sequence("org.apache.hadoop.io.BytesWritable", &[0; 4]);
    hive().hears("", &["--key 1"]).gets("--key 1", &[("7", "Ann")]);
    hive().hears("", &["--key-regex"]).gets("--key-regex '(A..)'", &[("Ann", "7\x01Ann")]);
    hive().hears("--value 1", &["--key"]).gets("--value 1 --key 2", &[("Ann", "7")]);
    sequence("x.Id", b"k").hears("", &["--encoding binary"]).gets("--encoding binary", &[("k", "7\x01Ann")]);
}

#[test]
fn on_what_gnu_tar_writes() {
    let user = made("printf 1 > a; ln a b; tar -cf in/x.tar a b").hears("", &["tar --hard-dereference"]);
    user.0.shell("tar --hard-dereference -cf in/x.tar a b").exits(0);
    user.gets(AGAIN, &[("a", "1"), ("b", "1")]);
    let user = made("printf 1 > a; tar -c a > in/x.tar; echo signed >> in/x.tar")
        .hears("", &["follow the end", "--salvage"]);
    user.gets("--salvage --max-bad-inputs 1", &[("a", "1")]);
    made("printf 1.jpg > 1.jpg; tar -cf in/x.tar 1.jpg")
        .hears("--label jpg", &["webdataset"])
        .gets("--label jpg --from webdataset", &[("1", "1.jpg")]);
    made("printf 1 > a; tar -V backup -cf in/x.tar a; tar -b 4096 -cf in/y.tar a")
        .gets("", &[("a", "1"), ("a", "1")]);
}

#[test]
fn on_codecs() {
    given("a.gz", [gzip("a\t1\n"), b"junk".into()].concat())
        .hears("", &["--salvage"])
        .gets("--salvage --max-bad-inputs 1", &[("a", "1")]);
    made(r"printf 'a\t1\n' | zstd -q --long=30 > in/a.zst")
        .hears("", &["--max-record-size", "2G"])
        .gets("--max-record-size 2G", &[("a", "1")]);

    // A WARC file brings its dictionary in a skippable frame, which may be compressed too.
    let train = r#"mkdir s; for n in $(seq 300); do
            printf 'WARC/1.1\r\nWARC-Target-URI: k%s\r\nContent-Length: 2\r\n\r\nhi\r\n\r\n' $n > s/$n
        done; zstd -q --train s/* -o plain --maxdict 1024; zstd -q plain -o small; zstd -qc -D plain s/1 s/2 > frames"#;
    let records = [("k1", "hi"), ("k2", "hi")];
    for dictionary in ["plain", "small"] {
        let user = made(train);
        let [dictionary, frames] = [dictionary, "frames"].map(|name| fs::read(user.0.path(name)).unwrap());
        let file = [b"\x5d\x2a\x4d\x18", &(dictionary.len() as u32).to_le_bytes(), &dictionary[..], &frames]
            .concat();
        user.and("a.warc.zst", file).gets("--value body", &records);
    }
    let user = made(&format!("{train}; cp frames in/a.zst")).hears("--value body", &["zstd -d -D"]);
    user.0.shell("zstd -q -d -D plain --rm in/a.zst").exits(0);
    user.gets("--value body", &records);
}

#[test]
fn on_finding_inputs() {
    let user = given("train/cat/1.jpg", "t").and("val/cat/1.jpg", "v").and("test/cat/1.jpg", "x");
    user.0
        .run("pack in/train in/val --from files")
        .exits(2)
        .says("key cat/1.jpg")
        .says("--include 'FOLDER/**'");
    user.gets(
        "--from files --include 'train/**' --include 'val/**'",
        &[("train/cat/1.jpg", "t"), ("val/cat/1.jpg", "v")],
    );
    let user = given("train/1", "t").and("val/1", "v");
    user.0.shell("blobpack pack in/train --from files; blobpack pack in/val --from files").exits(0);
    user.holds(&[("1", "t"), ("1", "v")]);

    let user = given("a", "a\t1\n").and("_b", "b\t2\n").and("c._COPYING_", "c\t3\n");
    user.0.run("pack in --buckets 1").exits(0).says("._COPYING_").says("--hidden");
    user.holds(&[("a", "1")]);
    user.gets("--hidden", &[("a", "1"), ("b", "2"), ("c", "3")]);

    let user = given("a", "a\t1\n");
    user.0.shell("find in -type f -print0 | blobpack pack -T -").exits(2).says("add -0");
    user.0.shell("find in -type f -print0 | blobpack pack -T - -0").exits(0);
    user.0.shell("printf long | blobpack pack --from files").exits(2).says("--name");
    user.0
        .shell("printf long | blobpack pack --from files --name p --max-record-size 2")
        .says("raise --max-record-size");
    user.0.shell("printf long | blobpack pack --from files --name p --max-record-size 4").exits(0);
    user.holds(&[("a", "1"), ("p", "long")]);
}
