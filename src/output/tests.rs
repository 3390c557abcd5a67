use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::OutputFormat::*;
use super::encode::Encoding;
use super::names::PathNamer;
use super::*;
use crate::record::{Chunk, Head, Kind};

type Sample<'a> = (Head<'a>, &'a [u8]);

const WHOLE: usize = usize::MAX;

fn text<'a>(key: &'a str, value: &'a [u8]) -> Sample<'a> {
    (Head { key: key.as_bytes(), label: b"", kind: Kind::Text }, value)
}

fn blob<'a>(key: &'a str, label: &'a str, value: &'a [u8]) -> Sample<'a> {
    (Head { key: key.as_bytes(), label: label.as_bytes(), kind: Kind::Blob }, value)
}

fn to(format: OutputFormat) -> OutputOptions {
    OutputOptions { to: Some(format), ..Default::default() }
}

fn encoded(encoding: Encoding) -> OutputOptions {
    OutputOptions { encode: Some(encoding), ..to(Tsv) }
}

fn into(folder: &Path) -> OutputOptions {
    OutputOptions { directory: Some(folder.into()), ..to(Files) }
}

fn chunks<'a>((head, value): Sample<'a>, chunk_size: usize) -> Vec<Record<'a>> {
    let whole = Record { head, input: 0, chunk: None, bytes: value };
    if value.len() <= chunk_size {
        return vec![whole];
    }
    let chunk = |nth| Some(Chunk { serial: 0, offset: (nth * chunk_size) as u64, size: whole.size() });
    value
        .chunks(chunk_size)
        .enumerate()
        .map(|(nth, bytes)| Record { chunk: chunk(nth), bytes, ..whole })
        .collect()
}

/// Drives an output as `get` does.
fn feed(output: &mut dyn Output, samples: &[Sample<'_>], chunk_size: usize) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    for group in samples.chunk_by(|a, b| a.0.key == b.0.key) {
        if output.needs_outline() {
            let labels: std::collections::HashSet<_> = group.iter().map(|(head, _)| head.label).collect();
            let labels_differ = labels.len() == group.len() && !labels.contains(&b""[..]);
            output.begin_key(
                group[0].0.key,
                Outline {
                    values: group.len() as u64,
                    first_number: (group.len() > 1 && !labels_differ).then_some(1),
                    folders: None,
                },
                &mut out,
            )?;
        }
        for record in group.iter().flat_map(|&sample| chunks(sample, chunk_size)) {
            output.record(&record, &mut out)?;
        }
    }
    output.finish(&mut out)?;
    Ok(out)
}

fn write(options: &OutputOptions, samples: &[Sample<'_>], chunk_size: usize) -> Result<Vec<u8>> {
    feed(&mut *options.open(Values, false)?, samples, chunk_size)
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let message = crate::cli::explain(&result.err().expect("it should fail").into());
    assert!(message.contains(words), "{message}");
}

fn name_of(key: &[u8], label: &[u8], values: u64) -> Vec<u8> {
    let mut namer = PathNamer::default();
    namer.begin_key(Outline { values, first_number: (values > 1).then_some(1), folders: None });
    namer.next(Head { key, label, kind: Kind::Blob }).to_vec()
}

#[test]
fn each_format_has_its_bytes_however_values_are_chunked() {
    let samples = [text("a", "\"é\"\t1".as_bytes()), text("a", b""), blob("b", "png", b"\x00\x01PNG")];
    let jsonl = r#"{"key":"a","value":"\"é\"\t1"}
{"key":"a","value":""}
{"key":"b","label":"png","value_base64":"AAFQTkc="}
"#;
    for (options, expected) in [
        (to(Values), "\"é\"\t1\n\n\0\x01PNG"),
        (to(Tsv), "a\t\"é\"\t1\na\t\nb\t\0\x01PNG\n"),
        (encoded(Encoding::Base64), "a\tIsOpIgkx\na\t\nb\tAAFQTkc=\n"),
        (encoded(Encoding::Hex), "a\t22c3a9220931\na\t\nb\t0001504e47\n"),
        (to(Jsonl), jsonl),
        (to(Batch), "2\n6\n\"é\"\t1\n0\n\n1\n5 png\n\0\x01PNG\n"),
        (to(Cdb), "+1,6:a->\"é\"\t1\n+1,0:a->\n+1,5:b->\0\x01PNG\n\n"),
    ] {
        for chunk_size in [1, 2, 4, WHOLE] {
            let out = write(&options, &samples, chunk_size).unwrap();
            assert_eq!(String::from_utf8(out).unwrap(), expected, "{options:?} in chunks of {chunk_size}");
        }
    }
}

#[test]
fn blobs_stream() {
    let value = [b'x'; 3000];
    for options in [to(Values), to(Tsv), encoded(Encoding::Base64), to(Jsonl), to(Batch), to(Cdb), to(Tar)] {
        let mut out = Vec::new();
        let first = chunks(blob("k", "", &value), 1000)[0];
        options.open(Values, false).unwrap().record(&first, &mut out).unwrap();
        assert!(out.len() >= 1000, "{options:?} held a chunk back");
    }
}

#[test]
fn jsonl_marks_text_that_is_not_utf8() {
    let sample = (Head { key: b"\xff", label: b"", kind: Kind::Text }, &b"caf\xe9"[..]);
    let expected = b"{\"key_base64\":\"/w==\",\"value_base64\":\"Y2Fm6Q==\",\"text\":true}\n";
    assert_eq!(write(&to(Jsonl), &[sample], 2).unwrap(), expected);
}

#[test]
fn a_record_that_would_break_its_line_adds_nothing() {
    for (options, sample, remedy) in [
        (to(Tsv), text("k", b"a\nb"), "--encode base64"),
        (to(Tsv), text("k", b"a\r"), "--encode base64"),
        (to(Tsv), text("k\n", b"a"), "--to jsonl"),
        (encoded(Encoding::Hex), text("k\t", b"a"), "--to jsonl"),
        (to(Batch), blob("k", "x\ny", b"a"), "--to jsonl"),
    ] {
        let mut out = Vec::new();
        let mut output = options.open(Values, false).unwrap();
        assert_refused(output.record(&chunks(sample, WHOLE)[0], &mut out), remedy);
        assert_eq!(out, b"");
    }
}

#[test]
fn only_several_blobs_run_together() {
    let mut output = to(Values).open(Values, false).unwrap();
    feed(&mut *output, &[text("a", b"1"), blob("b", "", b"one blob")], 2).unwrap();
    assert_eq!(output.bare_blobs(), 1);
    feed(&mut *output, &[blob("c", "", b"another")], 2).unwrap();
    assert_eq!(output.bare_blobs(), 2);
}

#[test]
fn contradictory_options_are_refused() {
    assert_refused(OutputOptions { to: None, ..encoded(Encoding::Hex) }.open(Values, false), "--to tsv");
    assert_refused(OutputOptions { to: None, ..into(Path::new("x")) }.open(Tsv, false), "--to files");
    assert_refused(to(Files).open(Values, false), "-C DIR");
}

#[test]
fn a_terminal_gets_text_only() {
    let show = |options: &OutputOptions, value: &[u8]| {
        feed(&mut *options.open(Values, true)?, &[blob("k", "", value)], 3)
    };
    assert_refused(show(&to(Tar), b"text"), "> FILE");
    for options in [to(Values), to(Tsv), to(Batch), to(Cdb)] {
        show(&options, "naïve\t日本語".as_bytes()).unwrap();
        for binary in [&b"\x89PNG"[..], b"ab\0", b"\x1b[2J", b"cut \xe6\x97"] {
            assert_refused(show(&options, binary), "> FILE");
        }
    }
    show(&to(Jsonl), b"\0").unwrap();
    show(&encoded(Encoding::Base64), b"\0").unwrap();
}

#[test]
fn tinycdb_takes_the_cdb_text() {
    let folder = tempfile::tempdir().unwrap();
    let samples = [text("a", b"1"), blob("b\n", "", b"x\n->\0y")];
    fs::write(folder.path().join("text"), write(&to(Cdb), &samples, 2).unwrap()).unwrap();
    let cdb = |args: &[&str]| Command::new("cdb").args(args).current_dir(&folder).output();
    let Ok(made) = cdb(&["-c", "db", "text"]) else {
        return eprintln!("skipped: tinycdb is not installed");
    };
    assert!(made.status.success(), "{made:?}");
    assert_eq!(cdb(&["-q", "db", "b\n"]).unwrap().stdout, b"x\n->\0y");
}

#[test]
fn only_unsound_names_are_changed() {
    for (key, label, values, expected) in [
        ("dir/100%25 é.txt", "", 1, "dir/100%25 é.txt"),
        ("dir/cat", "seg.png", 1, "dir/cat.seg.png"),
        ("dir/cat", "", 2, "dir/cat/000001"),
        ("cat", "png", 2, "cat/000001.png"),
        ("../../x", "", 1, "%2E%2E/%2E%2E/x"),
        ("/etc/x", "", 1, "%2Fetc/x"),
        ("http://a/./b/", "", 1, "http:/%2Fa/%2E/b%2F"),
        ("a\0", "/../b", 1, "a%00.%2F..%2Fb"),
        ("..", "", 2, "%2E%2E/000001"),
        ("/", "", 1, "%2F"),
    ] {
        assert_eq!(name_of(key.as_bytes(), label.as_bytes(), values), expected.as_bytes(), "{key}");
    }
}

#[test]
fn long_names_keep_their_ends_and_stay_apart() {
    let name = |middle| {
        let key = format!("{0}{middle}{0}", "語".repeat(100));
        String::from_utf8(name_of(key.as_bytes(), b"png", 1)).unwrap()
    };
    assert_ne!(name('a'), name('b'));
    assert!(name('a').len() <= 255 && name('a').starts_with('語') && name('a').ends_with("語.png"));
    assert!(name_of(&b"a/".repeat(30_000), b"", 2).len() <= 255);
}

#[test]
fn tar_and_files_hold_the_same_names_and_bytes() {
    let (long, large) = (format!("{0}/{0}", "n".repeat(200)), [7; 1024]);
    let samples = [
        blob("shard/0001", "jpg", &large),
        blob("shard/0001", "cls", b"3"),
        text("log", b"first"),
        text("log", b""),
        blob(&long, "", b"deep"),
        blob("../up", "", b"kept in"),
    ];
    let names = ["shard/0001.jpg", "shard/0001.cls", "log/000001", "log/000002", &long, "%2E%2E/up"];

    let archive = write(&to(Tar), &samples, 100).unwrap();
    let mut archive = ::tar::Archive::new(&archive[..]);
    let mut members = archive.entries().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("not/yet");
    assert_eq!(write(&into(&root), &samples, 100).unwrap(), b"");

    for (name, (_, value)) in names.iter().zip(samples) {
        let (mut member, mut content) = (members.next().unwrap().unwrap(), Vec::new());
        member.read_to_end(&mut content).unwrap();
        assert_eq!((&*member.path_bytes(), &*content), (name.as_bytes(), value));
        assert_eq!(fs::read(root.join(name)).unwrap(), value);
    }
    assert!(members.next().is_none());
}

#[test]
fn files_overwrite_nothing_and_follow_no_link() {
    let (root, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(&outside, root.path().join("link")).unwrap();
    std::os::unix::fs::symlink(outside.path().join("new"), root.path().join("dangling")).unwrap();
    let put = |key, value| write(&into(root.path()), &[text(key, value)], WHOLE);
    put("a", b"first").unwrap();
    put("b/c", b"").unwrap();

    for key in ["a", "b", "dangling"] {
        assert_refused(put(key, b"second"), "already exists");
    }
    for key in ["a/b", "link/x"] {
        assert_refused(put(key, b"second"), "is a file or a link");
    }
    assert_eq!(fs::read(root.path().join("a")).unwrap(), b"first");
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
}

#[test]
fn a_file_left_partial_is_removed() {
    let root = tempfile::tempdir().unwrap();
    let mut output = into(root.path()).open(Values, false).unwrap();
    output.record(&chunks(blob("big", "", b"123456"), 2)[0], &mut Vec::new()).unwrap();
    assert!(root.path().join("big").exists());
    drop(output);
    assert!(!root.path().join("big").exists());
}

#[test]
fn base64_carries_across_chunks() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let value: Vec<u8> = (0..rng.usize(..900)).map(|_| rng.u8(..)).collect();
        let out = write(&encoded(Encoding::Base64), &[blob("k", "", &value)], rng.usize(1..400)).unwrap();
        assert_eq!(out, format!("k\t{}\n", BASE64_STANDARD.encode(&value)).into_bytes());
    }
}

#[test]
fn every_name_stays_in_the_folder() {
    let (mut rng, long) = (fastrand::Rng::with_seed(1), "b".repeat(130));
    let pieces = [".", "/", "\0", "a", &long];
    for _ in 0..20_000 {
        let key: String = (0..rng.usize(1..10)).map(|_| pieces[rng.usize(..5)]).collect();
        let label: String = (0..rng.usize(..4)).map(|_| pieces[rng.usize(..4)]).collect();
        let name = name_of(key.as_bytes(), label.as_bytes(), rng.u64(1..3));
        for component in name.trim_prefix(b"./").split(|&byte| byte == b'/') {
            assert!(!matches!(component, b"" | b"." | b".."), "{key:?} {label:?}");
            assert!(component.len() <= 255 && !component.contains(&0), "{key:?} {label:?}");
        }
    }
}
