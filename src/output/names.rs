//! The relative path of each value, for `--to tar` and `--to files`.
//!
//! A key that is a valid relative path stays as it is, `%` included, so that an archive comes back
//! with its own names. Only what could leave the folder, or could not be created, is changed.

use std::io::Write;

use twox_hash::XxHash3_64;

use super::Outline;
use crate::record::Head;

/// `NAME_MAX` of the common file systems.
const MAX_COMPONENT: usize = 255;

/// Linux's `PATH_MAX`, less its NUL: no program could open a longer path.
pub const MAX_PATH: usize = 4095;

pub const NUMBER_WIDTH: usize = 6;

/// How much of each end of an over-long component is kept.
const KEPT_END: usize = 100;

/// Names a key's values in turn: `KEY.LABEL`, `KEY` or `KEY/000001[.LABEL]`.
#[derive(Default)]
pub struct PathNamer {
    outline: Outline,
    named: u64,
    suffix: Vec<u8>,
    path: Vec<u8>,
}

impl PathNamer {
    pub fn begin_key(&mut self, outline: Outline) {
        self.outline = outline;
        self.named = 0;
    }

    /// The path of the key's next value. It has no NUL, and after any leading `./`, no component that is
    /// empty, `.` or `..`.
    pub fn next(&mut self, head: Head<'_>) -> &[u8] {
        let numbered = self.outline.first_number.is_some();
        self.suffix.clear();
        if let Some(first) = self.outline.first_number {
            let _ = write!(self.suffix, "{:0NUMBER_WIDTH$}", first + self.named);
        }
        self.named += 1;
        if !head.label.is_empty() {
            self.suffix.push(b'.');
            self.suffix.extend_from_slice(head.label);
        }

        // The keys of a shard made by `tar c .` start with `./`, which is harmless and is kept.
        let key = head.key.strip_prefix(b"./").filter(|rest| !rest.is_empty()).unwrap_or(head.key);
        let flat = self.outline.folders.map_or(0, |length| head.key.len() - length).min(key.len());
        let (folders, name) = split_last(&key[..key.len() - flat]);
        let name = &key[key.len() - flat - name.len()..];
        self.path.clear();
        self.path.extend_from_slice(&head.key[..head.key.len() - key.len()]);
        let mut rest = folders;
        while !rest.is_empty() {
            let (folder, after) = split_first(rest);
            push_component(&[folder], &mut self.path);
            self.path.push(b'/');
            rest = after;
        }
        if numbered {
            push_component(&[name], &mut self.path);
            self.path.push(b'/');
        }
        push_component(&[if numbered { b"" } else { name }, &self.suffix], &mut self.path);

        if self.path.len() > MAX_PATH {
            self.path.clear();
            push_component(&[head.key, if numbered { b"/" } else { b"" }, &self.suffix], &mut self.path);
        }
        &self.path
    }
}

/// Splits at the first slash that has something on both sides. Other slashes belong to a component.
fn split_first(path: &[u8]) -> (&[u8], &[u8]) {
    let inner = path.get(1..path.len().saturating_sub(1)).unwrap_or_default();
    match memchr::memchr(b'/', inner) {
        Some(at) => (&path[..=at], &path[at + 2..]),
        None => (path, &[]),
    }
}

/// A path's folders, and its last component.
fn split_last(path: &[u8]) -> (&[u8], &[u8]) {
    let mut last = path;
    while let (_, rest @ [_, ..]) = split_first(last) {
        last = rest;
    }
    (&path[..(path.len() - last.len()).saturating_sub(1)], last)
}

/// Adds the parts as one valid file name.
fn push_component(parts: &[&[u8]], path: &mut Vec<u8>) {
    let start = path.len();
    for &byte in parts.iter().copied().flatten() {
        match byte {
            b'/' => path.extend_from_slice(b"%2F"),
            0 => path.extend_from_slice(b"%00"),
            _ => path.push(byte),
        }
    }
    match &path[start..] {
        dots @ (b"." | b"..") => {
            let count = dots.len();
            path.truncate(start);
            path.extend_from_slice(&b"%2E%2E"[..3 * count]);
        }
        name if name.len() > MAX_COMPONENT => shorten(path, start),
        _ => {}
    }
}

/// Swaps the middle of the last component for a hash of it all, which keeps its extension and keeps it unique.
fn shorten(path: &mut Vec<u8>, start: usize) {
    let hash = format!("~{:016x}~", XxHash3_64::oneshot(&path[start..]));
    let character_start = |at: usize| (at - 3..=at).rfind(|&at| path[at] & 0xc0 != 0x80).unwrap_or(at);
    let middle = character_start(start + KEPT_END)..character_start(path.len() - KEPT_END);
    path.splice(middle, hash.bytes());
}
