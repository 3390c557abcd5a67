//! An input: where its bytes come from and what it is called.

use std::ffi::OsString;
use std::fmt::Write;
use std::fs::Metadata;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::storage::is_remote;

/// Up to this size, waiting for an input takes longer than reading it.
pub const SMALL_INPUT: u64 = 1 << 20;

/// One thing to read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub source: Source,
    /// Its name in the ledger: an absolute path, a URL, or `--name`. `None` for a pipe with no name.
    pub path: Option<String>,
    /// Its name in messages: the path as the user gave it, not yet escaped.
    pub shown: String,
    /// Its key under `--from files`.
    pub key: Option<Vec<u8>>,
    /// `None` for a pipe, or where the file was not examined.
    pub stamp: Option<Stamp>,
}

impl Input {
    /// 0 where it is not known.
    pub fn size(&self) -> u64 {
        self.stamp.map_or(0, |stamp| stamp.size)
    }

    /// The name whose ending tells its compression and format.
    pub(super) fn file_name(&self) -> &str {
        let path = self.path.as_ref().unwrap_or(&self.shown);
        path.rsplit('/').next().unwrap_or(path)
    }
}

/// Where an input's bytes come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    File(#[serde(with = "any_path")] PathBuf),
    Remote(String),
    /// A FIFO or device named outright, which can be read only once.
    Pipe(#[serde(with = "any_path")] PathBuf),
    Stdin,
    /// The output of a shell command.
    Command(String),
}

impl Source {
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_))
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self, Self::Pipe(_) | Self::Stdin | Self::Command(_))
    }

    /// The file or URL that a ledger path names. A `--name` names neither.
    pub(super) fn from_ledger(path: &str) -> Option<Self> {
        if is_remote(path.as_ref()) {
            Some(Self::Remote(path.into()))
        } else {
            path.starts_with('/').then(|| Self::File(unspell(path)))
        }
    }
}

/// A file's size and modification time, which show without reading it that it is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    /// Nanoseconds since 1970.
    pub modified: i64,
}

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Self {
        let modified = metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
        Self { size: metadata.len(), modified }
    }
}

/// Identifies a file whatever its name. Inode numbers are reused, so this is `None` where the file system
/// keeps no creation time.
pub(super) fn file_id(metadata: &Metadata) -> Option<u64> {
    let born =
        metadata.created().ok()?.duration_since(std::time::UNIX_EPOCH).ok().filter(|age| !age.is_zero())?;
    let parts = [metadata.dev(), metadata.ino(), born.as_nanos() as u64].map(u64::to_le_bytes);
    Some(twox_hash::XxHash3_64::oneshot(parts.as_flattened()))
}

/// A path as text. Bytes that are not UTF-8 become `\xNN`, so that different paths stay different.
pub fn spell(path: &Path) -> String {
    if let Some(text) = path.to_str() {
        return text.into();
    }
    let mut text = String::new();
    for piece in path.as_os_str().as_bytes().utf8_chunks() {
        text.push_str(piece.valid());
        for byte in piece.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// The inverse of [`spell`]. If a file exists that really has `\xNN` in its name, that file is meant.
pub fn unspell(text: &str) -> PathBuf {
    if !text.contains("\\x") || Path::new(text).exists() {
        return text.into();
    }
    let mut pieces = text.split("\\x");
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escaped = piece.split_at_checked(2).and_then(|(digits, rest)| {
            u8::from_str_radix(digits, 16).ok().filter(|byte| !byte.is_ascii()).map(|byte| (byte, rest))
        });
        match escaped {
            Some((byte, rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            None => bytes.extend("\\x".bytes().chain(piece.bytes())),
        }
    }
    OsString::from_vec(bytes).into()
}

/// Serialises a path as a string where it is UTF-8, and as bytes where it is not.
mod any_path {
    use super::*;

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Spelling {
        Text(String),
        Bytes(Vec<u8>),
    }

    pub fn serialize<S: serde::Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) if to.is_human_readable() => text.serialize(to),
            _ => to.serialize_bytes(path.as_os_str().as_bytes()),
        }
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        if !from.is_human_readable() {
            return Ok(std::ffi::OsStr::from_bytes(<&[u8]>::deserialize(from)?).into());
        }
        Ok(match Spelling::deserialize(from)? {
            Spelling::Text(text) => text.into(),
            Spelling::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}
