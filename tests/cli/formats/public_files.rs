//! Sample files from other projects' test suites. They keep their own licences and so lie outside this
//! repository, in `../shared/public-files`. So these tests are ignored unless asked for:
//!
//! `cargo test --test cli public_files -- --ignored`

use std::fs;
use std::io::Read;
use std::path::PathBuf;

use serde_json::Value;

use super::{Packed, Record, in_project, text};

fn samples(project: &str) -> PathBuf {
    let folder = in_project("../shared/public-files").join(project);
    assert!(folder.is_dir(), "{} is absent", folder.display());
    folder
}

fn has(records: &[Record], key: &str, value: &[u8]) -> bool {
    records.iter().any(|record| record.key == key.as_bytes() && record.value == value)
}

/// Each record as `key:size`.
fn sizes(records: &[Record]) -> Vec<String> {
    records.iter().map(|record| format!("{}:{}", text(&record.key), record.value.len())).collect()
}

#[test]
#[ignore = "needs the public samples"]
fn sequence_files_of_bytes() {
    let folder = samples("colinmarc-sequencefile");
    assert_eq!(Packed::new(folder, &[]).pairs(), [["Alice=Practice"; 11], ["Bob=Hope"; 11]].concat());
}

#[test]
#[ignore = "needs the public samples"]
fn sequence_files_of_numbers_and_custom_classes() {
    let folder = samples("sequencefile-rs");
    let mut letters: Vec<_> =
        ('A'..='Z').zip(0..).flat_map(|(letter, key)| vec![format!("{key}=\0{letter}"); 10]).collect();
    letters.sort_by_key(|pair| pair.split('=').next().map(String::from));
    assert_eq!(Packed::new(&folder, &["--include", "{abc_*,metadata.seq}"]).pairs(), letters);

    let simple = Packed::new(folder.join("simple.seq"), &[]).records(0);
    assert_eq!(simple.chunk_by(|a, b| a.key == b.key).count(), 1000);
    assert!(has(&simple, "pibglynhnlikxdybemof", b"\x25\x1b\xd7\x63\xab\x82\x2f\xc3"));
    Packed::new(folder.join("bad_magic.seq"), &[]).is_refused(&["wrong-format", "not a SequenceFile"]);
}

#[test]
#[ignore = "needs the public samples"]
fn a_job_output_folder_with_one_bad_part() {
    let folder = samples("sequins");
    let packed = Packed::new(folder, &[]);
    let records = packed.records(3);
    assert!(records.len() == 64 && has(&records, "1881/boy", b"John") && has(&records, "1883/girl", b"Mary"));
    let skipped = text(&packed.run(&["inputs", "--status", "skipped", "--paths"]).stdout);
    assert!(skipped.lines().count() == 1 && skipped.contains("baby-names-bad"));
}

#[test]
#[ignore = "needs the public samples"]
fn gzip_of_one_member_or_two() {
    let folder = samples("flate2");
    let plain = fs::read_to_string(folder.join("good-file.txt")).unwrap();
    let mut lines: Vec<_> = plain.lines().map(|line| line.split_once('\t').unwrap()).collect();
    lines.sort();
    let expected: Vec<_> = lines.iter().map(|(key, value)| format!("{key}={value}")).collect();
    assert_eq!((Packed::new(folder.join("good-file.gz"), &[]).pairs(), lines.len()), (expected, 733));
    Packed::new(folder.join("multi.gz"), &[]).is_refused(&["wrong-format", "first", "--key-regex"]);
    assert_eq!(
        Packed::new(folder.join("multi.gz"), &["--key-regex", "(.)"]).pairs(),
        ["f=first", "s=second"]
    );
}

#[test]
#[ignore = "needs the public samples"]
fn bgzf() {
    let folder = samples("htslib");
    assert_eq!(
        Packed::new(folder.join("bgziptest.txt.gz"), &["--key-regex", "(.)"]).pairs(),
        ["1=122333444455555"]
    );
    // It is all header.
    assert_eq!(Packed::new(folder.join("modhdr.vcf.gz"), &[]).records(0), []);

    let bams = folder.join("bgzf_boundaries");
    Packed::new(&bams, &[]).is_refused(&["binary data"]);
    let mut content = Vec::new();
    flate2::read::MultiGzDecoder::new(fs::File::open(bams.join("bgzf_boundaries1.bam")).unwrap())
        .read_to_end(&mut content)
        .unwrap();
    let as_lines = ["--key-regex", "(?s-u)(.)", "--encoding", "binary"];
    let expected = Packed::with_stdin("-", &as_lines, &content).records(0);
    assert_eq!(content.len(), 311);
    for number in 1..=3 {
        assert_eq!(
            Packed::new(bams.join(format!("bgzf_boundaries{number}.bam")), &as_lines).records(0),
            expected
        );
    }
}

#[test]
#[ignore = "needs the public samples"]
fn webdataset_shards() {
    let folder = samples("webdataset");
    let read = |name| Packed::new(folder.join(name), &["--from", "webdataset"]).records(0);
    let sample = read("sample.tgz");
    assert_eq!((sample.len(), &sample[0].label[..], &sample[1].label[..]), (180, "cls", "png"));
    assert_eq!(sizes(&sample[..2]), ["10:1", "10:306"]);
    let packed = read("mpdata.tar");
    assert_eq!((packed.len(), &sizes(&packed)[0][..]), (100, "000000:7"));
    let compressed = read("compressed.tar");
    assert_eq!(sizes(&compressed), ["compressed/0001:35", "compressed/0002:35", "compressed/0003:34"]);
    assert_eq!(compressed[0].label, "txt.gz");
}

#[test]
#[ignore = "needs the public samples"]
fn tar_dialects() {
    let (rust, node) = (samples("tar-rs"), samples("tar-stream"));
    let members = [
        (&rust, "simple", "a:0 b:0 c:0"),
        (&rust, "simple_missing_last_header", "a:0 b:0 c:0"),
        (&rust, "reading_files", "a:22 b:22"),
        (&rust, "directory", "a/c:2"),
        (&rust, "link", "file:14"),
        (&rust, "spaces", "a:2"),
        (&rust, "xattrs", "a/b:0"),
        (&rust, "sparse", "sparse.txt:16384 sparse_begin.txt:8096 sparse_end.txt:8105 sparse_ext.txt:45061"),
        (&node, "one-file", "test.txt:12"),
        (&node, "multi-file", "file-1.txt:12 file-2.txt:12"),
        (&node, "gnu", "test.txt:14"),
        (&node, "v7", "test.txt:14"),
        (&node, "pax", "pax.txt:12"),
        (&node, "base-256-size", "test.txt:12"),
        (&node, "unicode", "høstål.txt:8"),
        (&node, "unicode-bsd", "høllø.txt:4"),
        (&node, "types", ""),
    ];
    for (folder, name, expected) in members {
        assert_eq!(
            sizes(&Packed::new(folder.join(format!("{name}.tar")), &[]).records(0)).join(" "),
            expected
        );
    }
    for (folder, name, lengths) in [
        (&rust, "7z_long_path.tar", (111, 0)),
        (&node, "long-name.tar", (143, 16)),
        (&node, "name-is-100.tar", (100, 6)),
    ] {
        let records = Packed::new(folder.join(name), &[]).records(0);
        assert_eq!((records[0].key.len(), records[0].value.len()), lengths);
    }
    assert!(Packed::new(node.join("latin1.tar"), &[]).records(0)[0].key.contains(&0xe7));
    Packed::new(node.join("incomplete.tar"), &[]).is_refused(&["corrupt", "ends early"]);
}

#[test]
#[ignore = "needs the public samples"]
fn web_archives() {
    let (warcio, crawl) = (samples("warcio"), samples("whirlwind"));
    const EXAMPLE: &str = "http://example.com/";
    const ARTICLE: &str = "https://an.wikipedia.org/wiki/Escopete";
    // The file, its status and count of records, and one of them: key, type and size if known.
    let archives = [
        (&warcio, "example.warc", 0, 6, EXAMPLE, "response", Some(975)),
        (&warcio, "example.warc.gz", 0, 6, EXAMPLE, "response", Some(975)),
        (&warcio, "example-bad-non-chunked.warc.gz", 0, 6, EXAMPLE, "response", Some(975)),
        (&warcio, "example-bad.warc.gz.bad", 0, 6, "http://example.com?example=1", "response", None),
        (&warcio, "example-resource.warc.gz", 0, 3, EXAMPLE, "resource", Some(1303)),
        (&warcio, "example-iana.org-chunked.warc", 0, 3, "http://www.iana.org/", "response", Some(7566)),
        (
            &warcio,
            "example-space-in-target-uri.warc.gz",
            0,
            2,
            "file:///example with spaces.png",
            "resource",
            Some(70),
        ),
        (&warcio, "example-wget-bad-target-uri.warc.gz", 0, 6, EXAMPLE, "request", None),
        (&warcio, "post-test.warc.gz", 0, 6, "http://httpbin.org/post", "response", None),
        (&warcio, "example-digest.warc", 0, 4, EXAMPLE, "request", Some(493)),
        (&warcio, "example-trunc.warc", 3, 3, EXAMPLE, "request", None),
        (&warcio, "example-wrong-chunks.warc.gz", 3, 1, EXAMPLE, "request", None),
        (&crawl, "whirlwind.warc.gz", 0, 4, ARTICLE, "response", Some(74581)),
        (&crawl, "whirlwind.warc.wet.gz", 0, 2, ARTICLE, "conversion", Some(4456)),
        (&crawl, "whirlwind.warc.wat.gz", 0, 2, ARTICLE, "metadata", Some(1386)),
    ];
    for (folder, name, status, count, key, label, size) in archives {
        let records = Packed::new(folder.join(name), &["--value", "body"]).records(status);
        let found = records.iter().find(|record| record.key == key.as_bytes() && record.label == label);
        assert_eq!(records.len(), count, "{name}");
        assert!(found.is_some_and(|record| size.is_none_or(|size| size == record.value.len())), "{name}");
    }
}

#[test]
#[ignore = "needs the public samples"]
fn csv_cells_equal_those_of_the_reference() {
    let folder = samples("csv-spectrum");
    for entry in fs::read_dir(folder.join("csvs")).unwrap() {
        let csv = entry.unwrap().path();
        let json = folder.join("json").join(csv.file_name().unwrap()).with_extension("json");
        let rows: Vec<serde_json::Map<_, _>> = serde_json::from_slice(&fs::read(json).unwrap()).unwrap();
        let content = fs::read_to_string(&csv).unwrap();
        let key = content.split(',').next().unwrap();
        for column in rows[0].keys() {
            let pair = |row: &serde_json::Map<_, _>| {
                [key, column].map(|name| row[name].as_str().unwrap().to_owned()).join("=")
            };
            let mut expected: Vec<_> = rows.iter().map(pair).collect();
            expected.sort();
            assert_eq!(Packed::new(&csv, &["--value", column]).pairs(), expected, "{csv:?}");
        }
    }
}

#[test]
#[ignore = "needs the public samples"]
fn json_lines_of_a_corpus() {
    let folder = samples("dolma");
    let records = Packed::new(folder.join("provided"), &[]).records(0);
    assert!(records.len() == 20 && records.chunk_by(|a, b| a.key == b.key).all(|values| values.len() == 2));
    assert!(
        records
            .iter()
            .all(|record| serde_json::from_slice::<Value>(&record.value).unwrap()["id"] == text(&record.key))
    );
    let message = folder.join("formats/test.jsonl.gz");
    Packed::new(&message, &[]).is_refused(&["wrong-format", "--key"]);
    assert_eq!(Packed::new(&message, &["--key", "message"]).records(0)[0].key, b"this is a test");
}
