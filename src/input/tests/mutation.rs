//! Seeded random damage to a sample of each format. `BLOBPACK_MUTATIONS` sets the rounds for each.

use tar::EntryType;

use super::archives::{tar, warc};
use super::*;

/// Lengths and marks that parsers trip on.
const TOKENS: [&[u8]; 12] = [
    b"\x7f\xff\xff\xff",
    b"\xff\xff\xff\xff",
    b"\0\0\0\0",
    b"\x88",
    b"\x80",
    b"9999999999999999999",
    b"\n",
    b"\r\n\r\n",
    b"\"",
    b"\\",
    b"\nWARC/1.0\r\n",
    b"[{",
];

fn mutate(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let start = random.usize(..=bytes.len());
    let span = start..bytes.len().min(start + random.usize(..20));
    let token = random.choice(TOKENS).unwrap();
    match random.u8(..6) {
        0 => bytes.truncate(start),
        1 => drop(bytes.drain(span)),
        2 => drop(bytes.splice(start..start, bytes[span].to_vec())),
        3 => drop(bytes.splice(start..start, token.to_vec())),
        4 => drop(bytes.splice(start..bytes.len().min(start + token.len()), token.to_vec())),
        _ => bytes.iter_mut().skip(start).take(1).for_each(|byte| *byte ^= 1 << random.u8(..8)),
    }
}

/// The collecting sink checks keys and labels; here, that the reader ends and its report hangs together.
fn survives(name: &str, options: &str, sample: impl AsRef<[u8]>) {
    let rounds = std::env::var("BLOBPACK_MUTATIONS").map_or(400, |rounds| rounds.parse().unwrap());
    let mut tester = TestReader::new(options);
    let sound = tester.read(name, &sample);
    assert!(sound.reading.fault.is_none() && !sound.taken.is_empty());
    for seed in 0..rounds {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = sample.as_ref().to_vec();
        (0..random.u8(1..4)).for_each(|_| mutate(&mut bytes, &mut random));
        let reading = tester.read(name, &bytes).reading;
        match reading.fault {
            None => assert!(reading.digest.is_some(), "{name}, seed {seed}"),
            Some(fault) => {
                assert!(!matches!(fault.reason, Reason::Unreadable | Reason::Changed), "{name}, seed {seed}")
            }
        }
    }
    assert!(
        tester.read(name, &sample).taken == sound.taken,
        "damage must leave nothing behind in the reader"
    );
}

#[test]
fn sequence_files() {
    for name in ["none.seq", "vlong-double.seq", "lz4-block.seq", "lz4-record.seq", "deflate-block.seq"] {
        survives(name, "", from_hadoop(name));
    }
}

#[test]
fn parquet() {
    for name in
        ["events-pyarrow-none", "events-duckdb-lz4", "events-spark-v2", "types-pyarrow", "types-spark-legacy"]
    {
        survives(name, "", super::parquet::from_engine(name));
    }
}

#[test]
fn archives() {
    survives("a.warc", "", [warc("a", "one\r\n", 0), warc("b", "", 0), warc("c", "three", 0)].concat());
    survives("a", "--from cdb", "+1,3:a->one\n+2,0:bb->\n+1,10:c->0123456789\n\n");
    survives(
        "a.tar",
        "",
        tar(&[("x", EntryType::XHeader, "12 path=abc\n"), ("a", EntryType::Regular, "one")]),
    );
}

#[test]
fn text() {
    survives("a", "-k b --value 3 --decode base64", "a\tb\tc\n1\t2\taGk=\n3\t4\t\n");
    survives("a.csv", "-k b --max-record-size 24", "a,b\n\"1\"\"\",\"x\ny\"\n2,z\r\n");
    survives("a.csv", r"-k b --escape \", "Title\na; b\n\"1\\\"\"; x\\\ny\n2; z\r\n");
    survives("a.csv", "", "k,v\na,\"open\nx, y\n5\" end\"\nb,c\\\nd\ne,2\n");
    survives("a", "-k b", "#Software: x\n#Fields: a b\n\"1 2\" 3\n#Fields: b\n4\n");
    survives("a", r"--key-regex ^(\d) --multiline --max-record-size 12", "1 a\n b\n\n2 c\nd\n");
    survives("a.json", "-k a.1.b --value c", r#"{"a":[0,{"b":"\u00e9"}],"c":"x\n"}"#);
    survives(
        "a",
        "--records r.0 --max-record-size 24",
        "{\"x\":\"]\",\"r\":[[{\"id\":1},\n{\"id\":\n\"\\\"\"}]]}",
    );
    survives("a", "--from dump", r#"{"key_base64":"/w==","label":"l","value":"v"}"#);
}

#[test]
fn codecs() {
    for (name, bytes) in super::codecs::compressed(tsv(20).as_bytes()) {
        survives(name, "", bytes);
    }
    survives("a.snappy", "", b"\0\0\0\x04\0\0\0\x06\x04\x0ca\t1\n");
}
