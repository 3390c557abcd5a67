//! The record: what inputs yield, blocks hold and outputs print.

/// The longest key, in bytes. The shortest is one byte.
pub const MAX_KEY: usize = 65_535;

/// The longest label, in bytes.
pub const MAX_LABEL: usize = 255;

/// A value longer than this travels in chunks of this size, so that it never has to be held whole.
pub const CHUNK: usize = 256 * 1024;

/// How a value came in, which decides how it is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A line or a text field, stored without its line end.
    Text,
    /// Any bytes.
    Blob,
}

/// All of a record but its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head<'a> {
    /// 1 to 65,535 bytes.
    pub key: &'a [u8],
    /// Up to 255 bytes, such as `png`; empty for none.
    pub label: &'a [u8],
    /// Text or blob.
    pub kind: Kind,
}

impl<'a> Head<'a> {
    /// For a value that is a line of text, with no label.
    pub fn text(key: &'a [u8]) -> Self {
        Self { key, label: &[], kind: Kind::Text }
    }

    /// For a value of any bytes, with no label.
    pub fn blob(key: &'a [u8]) -> Self {
        Self { key, label: &[], kind: Kind::Blob }
    }
}

/// Where a chunk lies in a value that is longer than 256 KiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// Tells the value from the others of its input.
    pub serial: u64,
    /// How many bytes of the value come before it.
    pub offset: u64,
    /// The length of the whole value.
    pub size: u64,
}

/// A stored record, or one chunk of it. The chunks of a value always follow each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Its key, label and kind.
    pub head: Head<'a>,
    /// The number of the input that brought it.
    pub input: u64,
    /// `None` if `bytes` is the whole value.
    pub chunk: Option<Chunk>,
    /// The value, or this chunk of it.
    pub bytes: &'a [u8],
}

impl Record<'_> {
    /// The length of the whole value.
    pub fn size(&self) -> u64 {
        self.chunk.map_or(self.bytes.len() as u64, |chunk| chunk.size)
    }

    /// Whether `bytes` is the start of a value, or all of it.
    pub fn starts_value(&self) -> bool {
        self.chunk.is_none_or(|chunk| chunk.offset == 0)
    }

    /// Whether `bytes` is the end of a value, or all of it.
    pub fn ends_value(&self) -> bool {
        self.chunk.is_none_or(|chunk| chunk.offset + self.bytes.len() as u64 == chunk.size)
    }
}
