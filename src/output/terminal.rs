//! Keeping binary data off a terminal.

use super::{Outline, Output};
use crate::error::{Refusal, Result};
use crate::record::{Kind, Record};

/// Wraps a format that prints values raw, and stops it at a blob that is not plain text.
pub struct TextOnly(pub Box<dyn Output>);

impl Output for TextOnly {
    fn needs_outline(&self) -> bool {
        self.0.needs_outline()
    }

    fn begin_key(&mut self, key: &[u8], outline: Outline, out: &mut Vec<u8>) -> Result<()> {
        self.0.begin_key(key, outline, out)
    }

    fn record(&mut self, record: &Record<'_>, out: &mut Vec<u8>) -> Result<()> {
        if record.head.kind == Kind::Blob && !is_plain_text(record) {
            return Err(Refusal::BinaryToTerminal { key: record.head.key.into() }.into());
        }
        self.0.record(record, out)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.0.finish(out)
    }

    fn bare_blobs(&self) -> u64 {
        self.0.bare_blobs()
    }
}

/// UTF-8 with no control characters but white space. A chunk may start or end within a character.
fn is_plain_text(record: &Record<'_>) -> bool {
    let mut bytes = record.bytes;
    if !record.starts_value() {
        let continued = bytes.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count();
        bytes = &bytes[continued..];
    }
    let is_utf8 = match str::from_utf8(bytes) {
        Ok(_) => true,
        Err(error) => error.error_len().is_none() && !record.ends_value(),
    };
    let mut characters = bytes.utf8_chunks().flat_map(|piece| piece.valid().chars());
    is_utf8 && characters.all(|character| !character.is_control() || character.is_ascii_whitespace())
}
