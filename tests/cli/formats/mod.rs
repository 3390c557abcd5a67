//! Each format, from a file through the real binary and out again.

mod advice;
mod own_files;
mod parquet;
mod public_files;
mod unclean;
mod user;

use std::fs::File;
use std::path::{Path, PathBuf};

use base64::prelude::*;
use serde_json::Value;

use crate::common::{Ran, Sandbox};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Record {
    key: Vec<u8>,
    label: String,
    value: Vec<u8>,
}

/// A new store, and how packing into it went.
struct Packed {
    sandbox: Sandbox,
    status: i32,
    stderr: String,
}

impl Packed {
    fn new(input: impl AsRef<Path>, options: &[&str]) -> Self {
        Self::with_stdin(input, options, b"")
    }

    fn with_stdin(input: impl AsRef<Path>, options: &[&str], stdin: &[u8]) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("stdin", stdin);
        let mut pack = sandbox.command(["pack", "--buckets", "1"]);
        let ran =
            Ran::of(pack.arg(input.as_ref()).args(options).stdin(File::open(sandbox.path("stdin")).unwrap()));
        Self { sandbox, status: ran.status.unwrap(), stderr: ran.stderr }
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.sandbox.command(arguments)).exits(0)
    }

    /// All records by key, after checking the exit status of `pack`.
    #[track_caller]
    fn records(&self, status: i32) -> Vec<Record> {
        assert_eq!(self.status, status, "{}", self.stderr);
        let bytes = |line: &Value, name: &str| match line[name].as_str() {
            Some(text) => text.into(),
            None => BASE64_STANDARD.decode(line[format!("{name}_base64")].as_str().unwrap()).unwrap(),
        };
        let dump = self.run(&["dump", "--to", "jsonl"]).stdout;
        let lines = serde_json::Deserializer::from_slice(&dump).into_iter::<Value>().map(Result::unwrap);
        let label = |line: &Value| line["label"].as_str().unwrap_or_default().into();
        let mut records: Vec<_> = lines
            .map(|line| Record {
                key: bytes(&line, "key"),
                label: label(&line),
                value: bytes(&line, "value"),
            })
            .collect();
        records.sort_by(|a, b| a.key.cmp(&b.key));
        records
    }

    /// Each record of a pack that left nothing out, as `key=value`.
    #[track_caller]
    fn pairs(&self) -> Vec<String> {
        self.records(0)
            .iter()
            .map(|record| format!("{}={}", text(&record.key), text(&record.value)))
            .collect()
    }

    /// Asserts that the only input was left out, with all of `words` on stderr.
    #[track_caller]
    fn is_refused(&self, words: &[&str]) {
        assert!(self.status == 2 && words.iter().all(|word| self.stderr.contains(word)), "{}", self.stderr);
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
