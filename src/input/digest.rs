//! Hashes of an input's content, by which it is recognised after it has been renamed or appended to.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::format::hash::Hash128;

/// A mark is 32 bits of the hash of the content's start. One is taken at this length, and one at each
/// doubling of it.
pub const FIRST_MARK: u64 = 64;

/// The length and XXH3-128 of decompressed content, or of its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest {
    pub length: u64,
    pub hash: Hash128,
}

/// The lengths at which a digest of an input's start is wanted.
#[derive(Clone, Copy)]
pub struct Prefixes<'a> {
    /// Is called at the start and after each mark, with the marks so far, and returns lengths. Those past the
    /// next mark are ignored.
    pub after_marks: &'a dyn Fn(&[u32]) -> Vec<u64>,
    /// More lengths, in ascending order. Each is used only if a line ends there.
    pub at_line_ends: &'a [u64],
}

impl Prefixes<'_> {
    pub const NONE: Prefixes<'static> = Prefixes { after_marks: &|_| Vec::new(), at_line_ends: &[] };
}

/// Hashes content as it goes by.
pub(super) struct Digester<'a> {
    hasher: XxHash3_128,
    length: u64,
    wanted: Prefixes<'a>,
    /// The upcoming lengths at which to take a digest, least first.
    due: BinaryHeap<Reverse<u64>>,
    pub marks: Vec<u32>,
    pub prefixes: Vec<Digest>,
    /// The digest up to the last newline so far. It is kept only for a file that may turn out to be growing.
    whole_lines: Option<Digest>,
}

impl<'a> Digester<'a> {
    pub fn new(wanted: Prefixes<'a>) -> Self {
        let (due, marks, prefixes) = Default::default();
        let mut digester =
            Self { hasher: XxHash3_128::new(), length: 0, wanted, due, marks, prefixes, whole_lines: None };
        digester.ask_for_lengths();
        digester
    }

    /// Makes the hash, but not the length, depend on `key`.
    pub fn cover_key(&mut self, key: &[u8]) {
        self.hasher.write(&(key.len() as u64).to_le_bytes());
        self.hasher.write(key);
    }

    /// Starts keeping the digest that `whole_lines` returns.
    pub fn track_lines(&mut self) {
        self.whole_lines = Some(self.so_far());
    }

    pub fn update(&mut self, mut bytes: &[u8]) {
        let (start, all) = (self.length, self.wanted.at_line_ends);
        let ahead = all.iter().skip(all.partition_point(|&length| length <= start));
        let last_bytes = ahead.map_while(|&length| Some((length, bytes.get((length - start - 1) as usize)?)));
        self.due.extend(last_bytes.filter(|(_, byte)| **byte == b'\n').map(|(length, _)| Reverse(length)));

        if self.whole_lines.is_some()
            && let Some(newline) = memchr::memrchr(b'\n', bytes)
        {
            let (lines, rest) = bytes.split_at(newline + 1);
            self.write_with_stops(lines);
            self.whole_lines = Some(self.so_far());
            bytes = rest;
        }
        self.write_with_stops(bytes);
    }

    fn next_mark(&self) -> u64 {
        FIRST_MARK << self.marks.len()
    }

    fn ask_for_lengths(&mut self) {
        let near = self.length.max(1)..self.next_mark();
        let lengths = (self.wanted.after_marks)(&self.marks);
        self.due.extend(lengths.into_iter().filter(|length| near.contains(length)).map(Reverse));
    }

    /// Hashes `bytes`, and notes the hash at each mark and each wanted length on the way.
    fn write_with_stops(&mut self, mut bytes: &[u8]) {
        loop {
            let stop = self.due.peek().map_or(u64::MAX, |due| due.0).min(self.next_mark());
            let Some((before, rest)) = bytes.split_at_checked((stop - self.length) as usize) else {
                return self.write(bytes);
            };
            self.write(before);
            bytes = rest;
            let digest = self.so_far();
            if stop == self.next_mark() {
                self.marks.push(digest.hash.short() as u32);
                self.ask_for_lengths();
            } else {
                self.due.pop();
                self.prefixes.extend((self.prefixes.last() != Some(&digest)).then_some(digest));
            }
        }
    }

    fn write(&mut self, bytes: &[u8]) {
        self.hasher.write(bytes);
        self.length += bytes.len() as u64;
    }

    pub fn so_far(&self) -> Digest {
        Digest { length: self.length, hash: self.hasher.finish_128().into() }
    }

    pub fn whole_lines(&self) -> Option<Digest> {
        self.whole_lines
    }
}

/// How many marks content of this length has.
pub(super) fn marks_within(length: u64) -> usize {
    (length / FIRST_MARK).checked_ilog2().map_or(0, |doublings| doublings as usize + 1)
}
