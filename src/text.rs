//! Bytes and numbers as they appear in messages.

use std::fmt::Write;

/// A key or path made safe for a terminal: control characters and bytes that are not UTF-8 are escaped.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for piece in bytes.as_ref().utf8_chunks() {
        for character in piece.valid().chars() {
            if character.is_control() {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        for byte in piece.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// `1 input`, `200,000 inputs`.
pub fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", indicatif::HumanCount(count))
}
