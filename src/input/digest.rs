//! The hash by which content is known again under another name.

use twox_hash::XxHash3_128;

/// The length and XXH3-128 of decompressed content, or of its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest {
    pub length: u64,
    pub hash: u128,
}

/// Hashes content as it goes by.
pub(super) struct Digester<'a> {
    hasher: XxHash3_128,
    length: u64,
    wanted: &'a [u64],
    prefixes: Vec<Digest>,
    /// Up to the last newline so far. Kept only for a file that may turn out to be growing.
    whole_lines: Option<Digest>,
}

impl<'a> Digester<'a> {
    /// `wanted` are ascending lengths at which to take a digest too.
    pub fn new(wanted: &'a [u64]) -> Self {
        Self { hasher: XxHash3_128::new(), length: 0, wanted, prefixes: Vec::new(), whole_lines: None }
    }

    /// Makes the hash, but not the length, depend on `key`.
    pub fn cover_key(&mut self, key: &[u8]) {
        self.hasher.write(&(key.len() as u64).to_le_bytes());
        self.hasher.write(key);
    }

    pub fn track_lines(&mut self) {
        self.whole_lines = Some(self.so_far());
    }

    pub fn update(&mut self, mut bytes: &[u8]) {
        if self.whole_lines.is_some()
            && let Some(newline) = memchr::memrchr(b'\n', bytes)
        {
            let (lines, rest) = bytes.split_at(newline + 1);
            self.write_noting_prefixes(lines);
            self.whole_lines = Some(self.so_far());
            bytes = rest;
        }
        self.write_noting_prefixes(bytes);
    }

    fn write_noting_prefixes(&mut self, mut bytes: &[u8]) {
        while let [length, later @ ..] = self.wanted
            && let Some((within, rest)) = bytes.split_at_checked(length.saturating_sub(self.length) as usize)
        {
            self.write(within);
            self.prefixes.push(self.so_far());
            (self.wanted, bytes) = (later, rest);
        }
        self.write(bytes);
    }

    fn write(&mut self, bytes: &[u8]) {
        self.hasher.write(bytes);
        self.length += bytes.len() as u64;
    }

    pub fn so_far(&self) -> Digest {
        Digest { length: self.length, hash: self.hasher.finish_128() }
    }

    pub fn whole_lines(&self) -> Option<Digest> {
        self.whole_lines
    }

    pub fn into_prefixes(self) -> Vec<Digest> {
        self.prefixes
    }
}
