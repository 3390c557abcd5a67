//! The names of a store's files.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Malformed;

pub const MANIFEST: &str = "manifest.json";
pub const LOCK: &str = "lock";
pub const CHECKPOINT: &str = "work/checkpoint.json";
/// Where `repair` keeps what it has replaced.
pub const SET_ASIDE: &str = "damaged";

/// The part of a name that no two writers share: `000007-9f3a51c2e0b4d688`.
///
/// It starts with the number of the commit that the file was made for, or for a job's file of the
/// commit that opened the job. So clean-up can tell from a name whether it may yet be committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Txn {
    pub commit: u32,
    pub random: u64,
}

impl Txn {
    pub fn new(commit: u32) -> Self {
        Self { commit, random: random() }
    }
}

/// 64 bits that no other process draws, even one started at the same moment on a like machine.
pub fn random() -> u64 {
    // The standard library seeds these keys from the operating system, and changes them on each call.
    // A forked child inherits them, so the process and the time go in too.
    let moment = (std::process::id(), std::time::SystemTime::now());
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), moment)
}

impl fmt::Display for Txn {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:06}-{:016x}", self.commit, self.random)
    }
}

impl FromStr for Txn {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let parts = text.split_once('-').filter(|(_, random)| random.len() == 16);
        let txn = parts.and_then(|(commit, random)| {
            Some(Self { commit: commit.parse().ok()?, random: u64::from_str_radix(random, 16).ok()? })
        });
        txn.ok_or(Malformed("an id looks like 000007-9f3a51c2e0b4d688"))
    }
}

impl Serialize for Txn {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Txn {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        <&str>::deserialize(from)?.parse().map_err(serde::de::Error::custom)
    }
}

/// Below 2^53, so that any JSON parser keeps it.
pub fn random_id() -> u64 {
    random() >> 11
}

pub fn commit(number: u32) -> String {
    format!("commits/{number:06}.json")
}

pub fn ledger(txn: Txn) -> String {
    format!("ledger/{txn}.zst")
}

pub fn format_1_ledger(txn: Txn) -> String {
    format!("ledger/{txn}.jsonl.zst")
}

pub fn is_format_1_ledger(name: &str) -> bool {
    name.contains(".jsonl.")
}

pub fn reducer(reducer: u32) -> String {
    format!("reducer-{reducer:03}")
}

pub fn list(reducer: u32, txn: Txn) -> String {
    format!("{}/buckets.{txn}.json", self::reducer(reducer))
}

/// The second copy of a list or a ledger file.
pub fn spare(name: &str) -> String {
    format!("{name}.spare")
}

pub fn bucket_file(reducer: u32, bucket: u32, txn: Txn, extension: &str) -> String {
    format!("{}/bucket-{bucket:06}.{txn}.{extension}", self::reducer(reducer))
}

/// The file that a reducer's small segments share.
pub fn bundle(reducer: u32, txn: Txn) -> String {
    format!("{}/bundle.{txn}.data", self::reducer(reducer))
}

/// The folder for the scratch files of a writer that runs in one process.
pub fn work(txn: Txn) -> String {
    format!("work/{txn}")
}

pub fn job(job: Txn) -> String {
    format!("jobs/{job}")
}

pub fn job_result(id: Txn, result: Txn) -> String {
    format!("{}/result.{result}.json", job(id))
}

/// What a name found in a store is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Commit(u32),
    Ledger(Txn),
    List {
        reducer: u32,
        txn: Txn,
    },
    Data {
        bucket: u32,
        txn: Txn,
    },
    Index {
        bucket: u32,
        txn: Txn,
    },
    Bundle {
        reducer: u32,
        txn: Txn,
    },
    Work(Txn),
    Job(Txn),
    /// Written aside and never renamed.
    Aside,
}

impl Role {
    /// `None` for a file that clean-up must leave alone.
    pub fn of(name: &str) -> Option<Self> {
        let (folder, file) = name.split_once('/').unwrap_or(("", name));
        match (folder, file.split_once('/')) {
            ("work", Some((txn, _))) => txn.parse().ok().map(Self::Work),
            ("jobs", Some((job, _))) => job.parse().ok().map(Self::Job),
            (_, Some(_)) => None,
            ("" | "commits" | "work", None) if is_aside(file) => Some(Self::Aside),
            ("commits", None) => padded(file.strip_suffix(".json")?, 6).map(Self::Commit),
            ("ledger", None) => match file.split_once('.')? {
                (txn, "zst" | "zst.spare" | "jsonl.zst" | "jsonl.zst.spare") => {
                    txn.parse().ok().map(Self::Ledger)
                }
                _ => None,
            },
            (_, None) => Self::in_reducer(padded(folder.strip_prefix("reducer-")?, 3)?, file),
        }
    }

    pub fn commit_number(name: &str) -> Option<u32> {
        if let Self::Commit(number) = Self::of(name)? { Some(number) } else { None }
    }

    fn in_reducer(reducer: u32, file: &str) -> Option<Self> {
        let (stem, rest) = file.split_once('.')?;
        let (txn, extension) = rest.split_once('.')?;
        let txn = txn.parse().ok()?;
        let bucket = || padded(stem.strip_prefix("bucket-")?, 6);
        match extension {
            "json" | "json.spare" if stem == "buckets" => Some(Self::List { reducer, txn }),
            "data" if stem == "bundle" => Some(Self::Bundle { reducer, txn }),
            "data" => Some(Self::Data { bucket: bucket()?, txn }),
            "idx" => Some(Self::Index { bucket: bucket()?, txn }),
            _ => None,
        }
    }
}

/// A number, if it is spelled just as names spell it.
fn padded(text: &str, width: usize) -> Option<u32> {
    let is_padded = text.len() == width || (text.len() > width && !text.starts_with('0'));
    text.parse().ok().filter(|_| is_padded && !text.starts_with('+'))
}

fn is_aside(file: &str) -> bool {
    let parts = file.strip_suffix(".tmp").and_then(|rest| rest.rsplit_once(".json."));
    parts.is_some_and(|(_, random)| random.len() == 16 && u64::from_str_radix(random, 16).is_ok())
}
