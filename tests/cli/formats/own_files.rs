//! Files that this project wrote, or had Hadoop write.

use std::fs;

use super::{Packed, in_project};

fn pack_bytes(name: &str, bytes: impl AsRef<[u8]>, options: &[&str]) -> Packed {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    Packed::new(folder.path(), options)
}

#[test]
fn sequence_files_written_by_hadoop() {
    let large: Vec<_> = (0..600_000).map(|at| (20 + at % 13 + at / 5000) as u8).collect();
    let packed = Packed::new(in_project("testdata/hadoop"), &["--include", "*-{record,block}.seq"]);
    assert_eq!(packed.records(0).len(), 10 * 40);
    assert!(packed.run(&["get", "key-20"]).stdout == large.repeat(10));
}

#[test]
fn text_compressed_by_hadoop() {
    let packed = Packed::new(in_project("testdata/hadoop"), &["--include", "part-*", "--allow-duplicates"]);
    assert_eq!(packed.records(0).len(), 5 * 40);
    assert_eq!(packed.run(&["get", "key-39"]).stdout, b"value 39\n".repeat(5));
}

#[test]
fn text_saved_on_windows_gives_the_same_records() {
    let samples = [
        ("a.tsv", "ID\tName\né\tZoë\n\t\nb\tBo\n"),
        ("a.csv", "ID,Name\né,\"Zoë\"\n,\nb,Bo\n"),
        ("a.jsonl", "{\"id\":\"é\",\"name\":\"Zoë\"}\n\n{\"id\":\"b\",\"name\":\"Bo\"}\n"),
    ];
    let fields = ["--key", "id", "--value", "name"];
    for (name, clean) in samples {
        let windows = format!("\u{feff}{}", clean.trim_end().replace('\n', "\r\n"));
        let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [clean.as_bytes(), windows.as_bytes(), &utf16] {
            assert_eq!(pack_bytes(name, bytes, &fields).pairs(), ["b=Bo", "é=Zoë"], "{name}");
        }
        let ansi: Vec<_> = clean.chars().map(|character| character as u8).collect();
        let packed = pack_bytes(name, &ansi, &fields);
        assert!(packed.status == 3 && packed.stderr.contains("--encoding"), "{}", packed.stderr);
        let converted = pack_bytes(name, &ansi, &[&fields[..], &["--encoding", "windows-1252"]].concat());
        assert_eq!(converted.pairs(), ["b=Bo", "é=Zoë"]);
    }
}

#[test]
fn messages_lead_from_a_spreadsheet_to_its_records() {
    let export = "Sales;;\r\n;;\r\nid;item;price\r\n7;tea;1,50\r\n";
    pack_bytes("a.csv", export, &[]).is_refused(&["wrong-format", "-d ';'"]);
    pack_bytes("a.csv", export, &["-d", ";"]).is_refused(&["wrong-format", "--skip-lines"]);
    assert_eq!(pack_bytes("a.csv", export, &["-d", ";", "--skip-lines", "1"]).pairs(), ["7=7;tea;1,50"]);
}

#[test]
fn cloudtrail_and_log_lines() {
    let trail = r#"{"Records":[{"eventID":"e1"},{"eventID":"e2"}]}"#;
    pack_bytes("a.json", trail, &[]).is_refused(&["--records Records"]);
    let packed = pack_bytes("a.json", trail, &["--records", "Records", "--key", "eventID"]);
    assert_eq!(packed.pairs(), [r#"e1={"eventID":"e1"}"#, r#"e2={"eventID":"e2"}"#]);
    let packed = pack_bytes("access.log", "192.0.2.1 - GET /\n", &["--key-regex", r"^(\S+)"]);
    assert_eq!(packed.pairs(), ["192.0.2.1=192.0.2.1 - GET /"]);
}

#[test]
fn what_dump_writes_packs_to_equal_records() {
    let packed = Packed::new(in_project("testdata/hadoop/lz4-block.seq"), &[]);
    for (to, from) in [("jsonl", &["--from", "dump"][..]), ("cdb", &[]), ("tsv", &["--decode", "hex"])] {
        let encode: &[_] = if to == "tsv" { &["--encode", "hex"] } else { &[] };
        let dump = packed.run(&[&["dump", "--to", to], encode].concat()).stdout;
        assert!(Packed::with_stdin("-", from, &dump).records(0) == packed.records(0), "{to}");
    }
}

#[test]
fn loose_files_and_a_named_pipe_are_stored_untouched() {
    let gzip = fs::read(in_project("testdata/hadoop/part-00000.gz")).unwrap();
    let from_folder = pack_bytes("_a.gz", &gzip, &["--from", "files"]).records(0);
    assert_eq!((&from_folder[0].key[..], &from_folder[0].value), (&b"_a.gz"[..], &gzip));
    assert_eq!(
        Packed::with_stdin("-", &["--from", "files", "--name", "_a.gz"], &gzip).records(0),
        from_folder
    );
}
