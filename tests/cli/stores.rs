//! Making inputs, and looking into the stores that come of them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::common::{STORE, Sandbox, contents, gzip};

/// TSV lines over 97 keys. No two values are equal, and they hardly compress.
pub fn lines(numbers: Range<u64>) -> String {
    let noise = |number: u64| fastrand::Rng::with_seed(number).u128(..);
    numbers.map(|number| format!("k{}\t{number}-{:032x}\n", number % 97, noise(number))).collect()
}

/// A gzip file that gives all of its text, and only then fails.
pub fn gzip_with_wrong_checksum(text: &str) -> Vec<u8> {
    let mut bytes = gzip(text);
    let checksum = bytes.len() - 8;
    bytes[checksum] ^= 1;
    bytes
}

/// A gzip file of `kept`, and then the start of a member that is cut short.
pub fn gzip_cut_after(kept: &str) -> Vec<u8> {
    [gzip(kept), gzip(lines(0..100))[..12].to_vec()].concat()
}

impl Sandbox {
    /// A sandbox whose store holds these lines, from `first.tsv`, in four buckets.
    pub fn with_store(tsv: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write("first.tsv", tsv);
        sandbox.run("pack first.tsv --buckets 4 --reducers 2").exits(0);
        sandbox
    }

    /// Writes `count` gzip files of `each` lines into `in/`, and returns all their text.
    pub fn write_parts(&self, first_line: u64, count: u64, each: u64) -> String {
        for part in 0..count {
            let start = first_line + part * each;
            self.write(format!("in/part-{part}.tsv.gz"), gzip(lines(start..start + each)));
        }
        lines(first_line..first_line + count * each)
    }

    /// Writes a file with this modification time, in seconds.
    pub fn write_at(&self, name: &str, bytes: impl AsRef<[u8]>, time: u64) {
        self.write(name, bytes);
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(time);
        File::open(self.path(name)).unwrap().set_modified(time).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// Every file under a folder, in name order.
    pub fn files(&self, folder: impl AsRef<Path>) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let below = |path: PathBuf| if path.is_dir() { self.files(path) } else { vec![path] };
        let mut files: Vec<_> = entries.flat_map(|entry| below(entry.path())).collect();
        files.sort();
        files
    }

    pub fn store_files(&self, extension: &str) -> Vec<PathBuf> {
        self.files(STORE).into_iter().filter(|path| path.extension() == Some(extension.as_ref())).collect()
    }

    /// The bytes of every file of the store.
    pub fn image(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        self.files(STORE).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    /// Asserts that the store is sound and holds just these lines, in this order.
    #[track_caller]
    pub fn holds(&self, tsv: &str) {
        self.store_holds(STORE, tsv);
    }

    #[track_caller]
    pub fn store_holds(&self, store: &str, tsv: &str) {
        let (found, expected) = (self.contents(store), contents(tsv));
        let key = found.keys().chain(expected.keys()).find(|&key| found.get(key) != expected.get(key));
        assert_eq!(key.and_then(|key| found.get(key)), key.and_then(|key| expected.get(key)), "{key:?}");
        let report = self.run(&format!("-s {store} verify --json")).exits(0).json();
        assert_eq!(report["records"], tsv.lines().count());
    }

    /// A line for each input in the ledger: its file name, its status and any reason.
    #[track_caller]
    pub fn ledger(&self) -> Vec<String> {
        let describe = |entry: &Value| {
            let name = entry["path"].as_str().and_then(|path| path.rsplit('/').next());
            let words = [name, entry["status"].as_str(), entry["reason"].as_str()];
            words.into_iter().flatten().collect::<Vec<_>>().join(" ")
        };
        self.run("inputs --json").exits(0).json_lines().iter().map(describe).collect()
    }

    #[track_caller]
    pub fn stat(&self, field: &str) -> Value {
        self.run("stat --json").exits(0).json()[field].take()
    }

    /// Flips a bit in the block that holds a key's first value.
    pub fn damage_block_of(&self, key: &str) {
        let place = &self.run(&format!("stat {key} --json")).exits(0).json_lines()[0];
        let path = self.path(STORE).join(place["data_file"].as_str().unwrap());
        let mut bytes = fs::read(&path).unwrap();
        bytes[place["block_offset"].as_u64().unwrap() as usize + 16] ^= 1;
        fs::write(path, bytes).unwrap();
    }
}

/// These lines without those of one key.
pub fn without(tsv: &str, key: &str) -> String {
    tsv.split_inclusive('\n').filter(|line| line.split('\t').next() != Some(key)).collect()
}
