//! Reads bytes through the real `Reader` into a sink that collects them.

mod archives;
mod bucket;
mod codecs;
mod files;
mod finding;
mod hadoop;
mod json;
mod logs;
mod mutation;
mod parquet;
mod tables;
mod tails;

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use clap::Parser;

use super::*;
use crate::error::Result;
use crate::record::{Head, Kind, MAX_KEY, MAX_LABEL};

#[derive(Clone, Debug, PartialEq)]
struct OwnedRecord {
    key: Vec<u8>,
    label: Vec<u8>,
    kind: Kind,
    value: Vec<u8>,
}

#[derive(Default)]
struct Collector {
    wants_nothing: bool,
    taken: Vec<OwnedRecord>,
    last_was_streamed: bool,
    streamed: usize,
}

impl Sink for Collector {
    fn begin(&mut self, _: &Reading) -> Result<bool> {
        Ok(!self.wants_nothing)
    }

    fn record(&mut self, head: Head<'_>, value: &[u8]) -> Result<()> {
        assert!((1..=MAX_KEY).contains(&head.key.len()) && head.label.len() <= MAX_LABEL);
        self.taken.push(OwnedRecord {
            key: head.key.into(),
            label: head.label.into(),
            kind: head.kind,
            value: value.into(),
        });
        self.last_was_streamed = false;
        Ok(())
    }

    fn stream(&mut self, head: Head<'_>, size: u64, from: &mut dyn Read) -> Result<io::Result<()>> {
        let mut value = Vec::new();
        match from.take(size).read_to_end(&mut value) {
            Ok(count) if count as u64 == size => self.record(head, &value)?,
            short => return Ok(short.and(Err(io::ErrorKind::UnexpectedEof.into()))),
        }
        self.last_was_streamed = true;
        self.streamed += 1;
        Ok(Ok(()))
    }

    fn retract(&mut self) {
        assert!(std::mem::take(&mut self.last_was_streamed));
        self.taken.pop();
    }
}

#[derive(Parser)]
struct InputArguments {
    #[command(flatten)]
    find: FindOptions,
    #[command(flatten)]
    read: ReadOptions,
}

fn arguments(words: &[&str]) -> InputArguments {
    InputArguments::parse_from(["pack"].iter().chain(words))
}

fn options(line: &str) -> ReadOptions {
    arguments(&line.split_whitespace().collect::<Vec<_>>()).read
}

struct TestReading {
    reading: Reading,
    taken: Vec<OwnedRecord>,
    streamed: usize,
}

impl TestReading {
    /// Each record as `key=value`.
    fn pairs(&self) -> Vec<String> {
        let text = String::from_utf8_lossy;
        self.taken.iter().map(|record| format!("{}={}", text(&record.key), text(&record.value))).collect()
    }

    /// Asserts that the input is packed, with these records and these bad lines.
    #[track_caller]
    fn is(&self, pairs: &[&str], bad_lines: &[u64]) {
        assert_eq!(self.reading.fault, None);
        assert_eq!(self.pairs(), pairs);
        assert_eq!(self.reading.rejected.iter().map(|bad| bad.line).collect::<Vec<_>>(), bad_lines);
    }

    /// Asserts that the input is left out, with `words` in the message.
    #[track_caller]
    fn fails(&self, reason: Reason, words: &str) {
        let fault = self.reading.fault.as_ref().expect("a fault");
        assert!(fault.reason == reason && fault.detail.contains(words), "{fault:?}");
    }
}

/// One `Reader` for many inputs, as a worker has.
struct TestReader {
    folder: tempfile::TempDir,
    reader: Reader,
}

impl TestReader {
    fn new(line: &str) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), reader: Reader::new(&options(line)).unwrap() }
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Input {
        let path = self.folder.path().join(name);
        // Truncating a file makes some file systems flush it.
        let _ = fs::remove_file(&path);
        fs::write(&path, bytes).unwrap();
        let (text, key) = (source::spell(&path), Some(name.into()));
        Input { source: Source::File(path), path: Some(text), shown: name.into(), key, stamp: None }
    }

    fn run(&mut self, input: &Input, prefixes: &[u64], progress: &dyn Fn(u64)) -> TestReading {
        let mut sink = Collector::default();
        let prefixes = Prefixes { after_marks: &|_| prefixes.to_vec(), at_line_ends: &[] };
        let reading = self.reader.read(input, prefixes, &mut sink, progress).unwrap();
        TestReading { reading, taken: sink.taken, streamed: sink.streamed }
    }

    /// Reads it for a sink that wants no records.
    fn hash(&mut self, input: &Input, prefixes: &[u64]) -> Reading {
        let prefixes = Prefixes { after_marks: &|_| prefixes.to_vec(), at_line_ends: &[] };
        let mut sink = Collector { wants_nothing: true, ..Collector::default() };
        self.reader.read(input, prefixes, &mut sink, &|_| {}).unwrap()
    }

    fn read(&mut self, name: &str, bytes: impl AsRef<[u8]>) -> TestReading {
        self.run(&self.write(name, bytes), &[], &|_| {})
    }
}

fn read(name: &str, options: &str, bytes: impl AsRef<[u8]>) -> TestReading {
    TestReader::new(options).read(name, bytes)
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn tsv(lines: usize) -> String {
    (0..lines).map(|number| format!("key-{}\tvalue {}\n", number % 17, number * number)).collect()
}

fn digest(bytes: impl AsRef<[u8]>) -> Digest {
    let bytes = bytes.as_ref();
    Digest { length: bytes.len() as u64, hash: twox_hash::XxHash3_128::oneshot(bytes).into() }
}

fn from_hadoop(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/hadoop").join(name)).unwrap()
}
