//! The files in `testdata/hadoop`, and damage to them.

use super::*;

const CODECS: [&str; 5] = ["deflate", "gzip", "bzip2", "snappy", "lz4"];

/// What `Generate.java` appends.
fn written(large: usize) -> Vec<OwnedRecord> {
    let record = |number: usize| {
        let size = if number == 20 { large } else { number * 7 };
        let value = (0..size).map(|at| (number + at % 13 + at / 5000) as u8).collect();
        OwnedRecord { key: format!("key-{}", number % 30).into(), label: Vec::new(), kind: Kind::Blob, value }
    };
    (0..40).map(record).collect()
}

/// A SequenceFile with `Text` keys. `layout` is the header's two flags and its codec.
pub fn sequence_file(value_class: &str, layout: &[u8], key: &str, value: &[u8]) -> Vec<u8> {
    let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
    let key = text(key);
    let lengths = [key.len() + value.len(), key.len()].map(|length| (length as i32).to_be_bytes()).concat();
    let classes = [text("org.apache.hadoop.io.Text"), text(value_class)].concat();
    [b"SEQ\x06", &classes[..], layout, &[0; 4], &[7; 16], &lengths, &key, value].concat()
}

#[test]
fn every_codec_and_layout_gives_what_hadoop_wrote() {
    let mut tester = TestReader::new("");
    assert_eq!(tester.read("part-0", from_hadoop("none.seq")).taken, written(0));
    for name in
        CODECS.iter().flat_map(|codec| ["record", "block"].map(|layout| format!("{codec}-{layout}.seq")))
    {
        let outcome = tester.read("part-0", from_hadoop(&name));
        assert_eq!((outcome.reading.fault, outcome.streamed), (None, 1), "{name}");
        assert!(outcome.taken == written(600_000), "{name}");
    }
}

#[test]
fn text_output_is_read_in_every_codec() {
    let value = |number| if number == 20 { "x".repeat(600_000) } else { format!("value {number}") };
    let lines: Vec<_> = (0..40).map(|number| format!("key-{number}={}", value(number))).collect();
    for name in ["deflate", "gz", "bz2", "snappy", "lz4"].map(|ending| format!("part-00000.{ending}")) {
        let bytes = from_hadoop(&name);
        let outcome = read(&name, "", &bytes);
        assert!(outcome.reading.fault.is_none() && outcome.pairs() == lines, "{name}");
        assert_eq!(read(&name, "", bytes.repeat(2)).taken.len(), 80);
        read(&name, "", &bytes[..bytes.len() - 9]).fails(Reason::Corrupt, "ends early");
    }
}

#[test]
fn numbers_are_stored_in_decimal() {
    read("a", "", from_hadoop("int-long.seq")).is(&["-7=9007199254740993"], &[]);
    read("a", "", from_hadoop("vlong-double.seq")).is(&["-300=2.5"], &[]);
    read("a", "", from_hadoop("text-null.seq")).is(&["né="], &[]);
    read("a", "", from_hadoop("null-text.seq")).fails(Reason::WrongFormat, "the key is empty");
}

#[test]
fn a_cut_gives_whole_records_and_passes_only_between_them() {
    let mut tester = TestReader::new("--from seq");
    for (name, large, step) in
        [("none.seq", 0, 1), ("gzip-record.seq", 600_000, 13), ("lz4-block.seq", 600_000, 13)]
    {
        let (bytes, all) = (from_hadoop(name), written(large));
        let mut passed = 0;
        for length in (1..bytes.len()).step_by(step) {
            let outcome = tester.read("a", &bytes[..length]);
            assert!(all.starts_with(&outcome.taken), "{name} at {length}");
            match outcome.reading.fault {
                Some(_) => outcome.fails(Reason::Corrupt, "ends early"),
                None => passed += 1,
            }
        }
        // The header, 39 records and 2 syncs.
        assert!(passed <= 42, "{name}");
    }
}

#[test]
fn large_values_stream_and_their_lengths_are_checked() {
    const BYTES: &str = "org.apache.hadoop.io.BytesWritable";
    const GZIP: &[u8] = b"\x01\0\x27org.apache.hadoop.io.compress.GzipCodec";
    let object = |stated: i32| [&stated.to_be_bytes()[..], &[b'x'; 300_000]].concat();
    let outcome = read("a", "", sequence_file(BYTES, b"\0\0", "k", &object(300_000)));
    assert_eq!((outcome.streamed, outcome.taken[0].value.len()), (1, 300_000));
    for stated in [5, 299_999, 300_001, i32::MAX, -1] {
        for bytes in [
            sequence_file(BYTES, b"\0\0", "k", &object(stated)),
            sequence_file(BYTES, GZIP, "k", &gzip(object(stated))),
        ] {
            let outcome = read("a", "", bytes);
            outcome.fails(Reason::Corrupt, "at byte");
            assert!(outcome.taken.is_empty());
        }
    }
    let custom = sequence_file("com.example.Thing", GZIP, "k", &gzip(object(5)));
    assert!(read("a", "", &custom).taken[0].value == object(5));
    read("a", "--max-record-size 1K", &custom).fails(Reason::WrongFormat, "--max-record-size");
}

#[test]
fn what_is_not_supported_is_named() {
    read("a", "", sequence_file("V", b"\x01\0\x08LzoCodec", "k", b"")).fails(Reason::WrongFormat, "LzoCodec");
    read("a", "", b"SEQ\x04").fails(Reason::WrongFormat, "version 4");
}

#[test]
fn rows_in_values_are_keyed_like_lines() {
    let file = |row: &str| {
        let value = [&[row.len() as u8], row.as_bytes()].concat();
        sequence_file("org.apache.hadoop.io.Text", b"\0\0", "", &value)
    };
    let hive = file("7\x01Ann\x01two\nlines");
    read("000000_0", "", &hive).fails(Reason::WrongFormat, "--key 1");
    for options in ["-k 1", r"-d \x01", "--from tsv", r"--from tsv -d \x01", "--from seq -k 1"] {
        read("000000_0", options, &hive).is(&["7=Ann\x01two\nlines"], &[]);
    }
    read("a", "-k 2 --value 3", &hive).is(&["Ann=two\nlines"], &[]);
    read("a", "--key-regex ([A-Z]n+)", &hive).is(&["Ann=7\x01Ann\x01two\nlines"], &[]);
    read("a", "-k user.id --value n", file(r#"{"user":{"id":7},"n":1}"#)).is(&["7=1"], &[]);
    read("a", "--from csv -k 2 --value 1", file("1,\"a,b\"")).is(&["a,b=1"], &[]);
    read("a", "-k name", &hive).fails(Reason::WrongFormat, "number");
    read("a", "--value 2", &hive).fails(Reason::WrongFormat, "--key");
}

#[test]
fn a_key_class_is_known_or_reported() {
    let file = |class: &str| {
        let name = [&[class.len() as u8], class.as_bytes()].concat();
        let record = b"\0\0\0\x0c\0\0\0\x07\0\0\0\x03row\0\0\0\x01v";
        [&b"SEQ\x06"[..], &name, b"\x22org.apache.hadoop.io.BytesWritable", &[0; 6], &[7; 16], record]
            .concat()
    };
    read("a", "", file("org.apache.hadoop.hbase.io.ImmutableBytesWritable")).is(&["row=v"], &[]);
    read("a", "", file("com.example.Pair")).fails(Reason::WrongFormat, "com.example.Pair");
    read("a", "--encoding binary", file("com.example.Pair")).is(&["\0\0\0\x03row=v"], &[]);
}
