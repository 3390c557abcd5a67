//! The files in `testdata/parquet`, and damage to them.

use base64::prelude::*;

use super::*;

pub fn from_engine(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("testdata/parquet/{name}.parquet"))).unwrap()
}

fn image(n: usize) -> Vec<u8> {
    [255, n as u8].repeat(n % 5)
}

/// The rows of `EVENTS` in `write_tables.py`.
fn events() -> Vec<String> {
    let row = |n: usize| {
        let ratio = if n.is_multiple_of(7) { "null".into() } else { format!("{:?}", n as f64 / 4.0) };
        let tags = ["", r#""t0""#, r#""t0","t1""#][n % 3];
        let image = format!(r#"{{"bytes":"{}","path":"{n}.jpg"}}"#, BASE64_STANDARD.encode(image(n)));
        let id = format!("key-{}", n % 30);
        format!(r#"{id}={{"id":"{id}","n":{},"ratio":{ratio},"tags":[{tags}],"image":{image}}}"#, n * 1000)
    };
    (0..200).map(row).collect()
}

#[test]
fn every_engine_codec_and_encoding_gives_the_same_rows() {
    let written = [
        ("pyarrow", &["none", "snappy", "gzip", "brotli", "zstd", "lz4", "pages"][..]),
        ("duckdb", &["snappy", "gzip", "brotli", "zstd", "lz4"]),
        ("spark", &["snappy", "gzip", "zstd", "lz4", "lz4_raw", "v2"]),
    ];
    let (mut tester, events) = (TestReader::new(""), events());
    for (engine, codecs) in written {
        for name in codecs.iter().map(|codec| format!("events-{engine}-{codec}")) {
            let outcome = tester.read("part-0", from_engine(&name));
            assert_eq!(
                (&outcome.reading.fault, outcome.reading.format),
                (&None, Some(Format::Parquet)),
                "{name}"
            );
            assert_eq!(outcome.pairs(), events, "{name}");
        }
    }
    tester.read("a", from_engine("empty-pyarrow")).is(&[], &[]);
}

#[test]
fn every_type_is_exact() {
    let (d38, d76) = (format!("-{}.{}", "9".repeat(28), "9".repeat(10)), format!("-{}.9", "9".repeat(75)));
    let fields = [
        ("bool", "true", "false"),
        ("i8", "-128", "0"),
        ("u32", "4294967295", "0"),
        ("i64", "-9223372036854775808", "9007199254740993"),
        ("u64", "18446744073709551615", "0"),
        ("f16", "-1.5", r#""Infinity""#),
        ("f32", "0.1", r#""NaN""#),
        ("f64", "1e+300", r#""-Infinity""#),
        ("d9", "-1234567.89", "0.05"),
        ("d38", &d38, "0.0000000000"),
        ("d76", &d76, "25.6"),
        ("text", r#""é \"q\" \\ \n\u0001""#, r#""""#),
        ("bytes", r#""/wA=""#, r#""""#),
        ("uuid", r#""00112233-4455-6677-8899-aabbccddeeff""#, r#""00000000-0000-0000-0000-000000000000""#),
        ("date", r#""2024-02-29""#, r#""0001-01-01""#),
        ("time", r#""23:59:59.000001""#, r#""00:00:00""#),
        ("local", r#""2027-01-02T03:04:05.678""#, r#""1969-12-31T23:59:59.999""#),
        ("utc", r#""2027-01-02T03:04:05.000000001Z""#, r#""1970-01-01T00:00:00Z""#),
        ("lists", "[[1,null],[],null,[2]]", "[]"),
        ("map", r#"{"1":["a"],"2":null}"#, "{}"),
        ("people", r#"[{"name":"a","age":null},null]"#, r#"[{"name":null,"age":null}]"#),
        ("a.b", r#""dotted""#, r#""""#),
    ];
    let row = |id: usize| {
        let members = fields.map(|(name, high, low)| format!(r#""{name}":{}"#, [high, low, "null"][id - 1]));
        format!(r#"{id}={{"id":{id},{}}}"#, members.join(","))
    };
    let types = from_engine("types-pyarrow");
    read("a", "", &types).is(&[&row(1), &row(2), &row(3)], &[]);
    read("a", "-k date --value d9", &types).is(&["2024-02-29=-1234567.89", "0001-01-01=0.05"], &[3]);
    read("a", "-k a.b -k I64 --value lists", &types)
        .is(&["dotted=[[1,null],[],null,[2]]", "9007199254740993=[]"], &[3]);

    let row = |zone: &str, more: &str| {
        format!(
            r#"a={{"id":"a","small":-12.50,"large":1234567890123456789012.500,"day":"2027-01-02","moment":"1969-12-31T23:59:59.500{zone}","lists":[[1,2],[]],"map":{{"k":1}}{more}}}"#
        )
    };
    read("a", "", from_engine("types-spark")).is(&[&row("Z", "")], &[]);
    read("a", "", from_engine("types-spark-legacy")).is(&[&row("Z", "")], &[]);
    let interval = r#","span":{"months":1,"days":2,"milliseconds":3000}"#;
    read("a", "", from_engine("types-duckdb")).is(&[&row("", interval)], &[]);
}

#[test]
fn columns_are_chosen_by_path_and_stored_as_their_bytes() {
    let table = from_engine("events-pyarrow-pages");
    let outcome = read("a", "-k image.path --value image.bytes --value id --value ratio", &table);
    let taken = |n: usize, label: &str, kind, value: Vec<u8>| OwnedRecord {
        key: format!("{n}.jpg").into(),
        label: label.into(),
        kind,
        value,
    };
    let rows = (0..200usize).flat_map(|n| {
        let ratio = (!n.is_multiple_of(7))
            .then(|| taken(n, "ratio", Kind::Text, format!("{:?}", n as f64 / 4.0).into()));
        let id = taken(n, "id", Kind::Text, format!("key-{}", n % 30).into());
        [taken(n, "image.bytes", Kind::Blob, image(n)), id].into_iter().chain(ratio)
    });
    assert!(outcome.taken == rows.collect::<Vec<_>>());
    assert_eq!(outcome.reading.bad_records, 29);
    assert_eq!(
        outcome.reading.rejected[1],
        BadRecord { line: 8, reason: "for --value ratio, the value is null".into() }
    );

    let wrong = read("a", "-k path", &table);
    wrong.fails(Reason::WrongFormat, "--key path names no column");
    assert_eq!(
        wrong.reading.fault.unwrap().excerpt.unwrap(),
        "its columns are: id, n, ratio, tags, image.bytes, image.path"
    );
    read("a", "-k image", &table).fails(Reason::WrongFormat, "a struct");
    read("a", "--key-regex (a)", &table).fails(Reason::WrongFormat, "does not apply");
    read("a", "--label jpg", &table).fails(Reason::WrongFormat, "leave it out");
}

#[test]
fn partition_folders_are_fields_and_part_of_the_content() {
    let mut tester = TestReader::new("-k day --value city --value small");
    let mut read_at = |path: &str| {
        fs::create_dir_all(tester.folder.path().join(path)).unwrap();
        tester.read(&format!("{path}/part-0"), from_engine("types-spark"))
    };
    let oslo = read_at("job=7/table/day=never/city=Os%2Flo%");
    oslo.is(&["2027-01-02=Os/lo%", "2027-01-02=-12.50"], &[]);
    let null = read_at("day=never/city=__HIVE_DEFAULT_PARTITION__");
    null.is(&["2027-01-02=-12.50"], &[1]);
    assert_ne!(oslo.reading.digest, null.reading.digest);
    assert_eq!(oslo.reading.digest, read_at("moved/day=never/city=Os%2Flo%").reading.digest);

    let mut tester = TestReader::new("-k hour");
    fs::create_dir_all(tester.folder.path().join("job=7/table/hour=09")).unwrap();
    let pairs = tester.read("job=7/table/hour=09/a", from_engine("types-spark")).pairs();
    assert!(pairs[0].starts_with("09={") && pairs[0].ends_with(r#""map":{"k":1},"hour":"09"}"#), "{pairs:?}");
}

#[test]
fn the_digest_covers_what_is_read_however_it_comes() {
    let (mut tester, table) = (TestReader::new("--value n"), from_engine("events-pyarrow-none"));
    let plain = tester.read("a.parquet.gzip", &table);
    assert_eq!(plain.taken.len(), 200);
    let zipped = tester.read("a.parquet.gz", gzip(&table));
    assert!(zipped.taken == plain.taken && zipped.reading.digest == plain.reading.digest);
    let input = tester.write("a", &table);
    assert_eq!(tester.hash(&input, &[]).digest, plain.reading.digest);

    // The footer stays the same when a value changes that is neither the least nor the greatest.
    let at = memchr::memmem::find(&table, &77_000u64.to_le_bytes()).unwrap();
    let mut edited = table.clone();
    edited[at] += 1;
    let outcome = tester.read("a", edited);
    assert!(outcome.taken[77].value == b"77001" && outcome.reading.digest != plain.reading.digest);
}

#[test]
fn a_cut_or_changed_file_is_corrupt() {
    let (mut tester, table) = (TestReader::new(""), from_engine("events-pyarrow-pages"));
    for length in (1..table.len()).step_by(41) {
        let outcome = tester.read("a.parquet", &table[..length]);
        outcome.fails(Reason::Corrupt, "ends early");
        assert!(outcome.taken.is_empty());
    }
    tester.read("a.parquet", "").fails(Reason::Empty, "0 bytes");
    tester.read("a.parquet", "<html>Not found").fails(Reason::WrongFormat, "an HTML page");
    tester.read("a", "PAR1\ta gene\n").is(&["PAR1=a gene"], &[]);
    let mut changed = table.clone();
    changed[memchr::memmem::rfind(&table, b".jpg").unwrap()] ^= 1;
    tester.read("a", changed).fails(Reason::Corrupt, "wrong checksum), in row group 3");
}

#[test]
fn threads_keep_the_order_and_pass_on_damage() {
    use crate::output::{OutputFormat, OutputOptions};
    let records: Vec<_> = (0..60_000u32)
        .map(|n| OwnedRecord {
            key: format!("key-{n}").into(),
            label: ["", "png"][n as usize % 2].into(),
            kind: if n % 3 == 0 && n < 50_000 { Kind::Text } else { Kind::Blob },
            value: n.to_le_bytes().repeat(n as usize % 20),
        })
        .collect();
    let options = OutputOptions { to: Some(OutputFormat::Parquet), ..OutputOptions::default() };
    let (mut output, mut frames, mut table) =
        (options.open(OutputFormat::Tsv, false).unwrap(), Vec::new(), Vec::new());
    for OwnedRecord { key, label, kind, value } in &records {
        let head = Head { key, label, kind: *kind };
        output
            .record(&crate::record::Record { head, input: 0, chunk: None, bytes: value }, &mut frames)
            .unwrap();
    }
    output.finish(&mut frames).unwrap();
    let mut writer = options.wrap(&mut table, 1 << 20);
    frames.chunks(1001).for_each(|piece| writer.write_all(piece).unwrap());
    drop(writer);

    let mut tester = TestReader::new("");
    let alone = tester.read("a", &table);
    tester.reader = tester.reader.with_budget(64, 1 << 20);
    let helped = tester.read("a", &table);
    assert!(alone.taken == records && helped.taken == records);
    assert_eq!((helped.reading.fault, helped.reading.digest), (None, alone.reading.digest));
    let middle = table.len() * 3 / 4;
    table[middle] ^= 1;
    let damaged = tester.read("a", &table);
    damaged.fails(Reason::Corrupt, "wrong checksum");
    assert!(!damaged.taken.is_empty() && records.starts_with(&damaged.taken));
}
