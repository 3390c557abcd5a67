//! Bytes and numbers as they appear in messages.

use std::fmt::Write;

/// A key or path made safe for a terminal: control characters and bytes that are not UTF-8 are escaped.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    if bytes.as_ref().iter().fold(true, |plain, byte| plain & (b' '..=b'~').contains(byte)) {
        return String::from_utf8_lossy(bytes.as_ref()).into_owned();
    }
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

/// [`printable`], cut to what fits on a line.
pub fn shortened(bytes: &[u8]) -> String {
    const LONGEST: usize = 200;
    if bytes.len() > LONGEST { printable(&bytes[..LONGEST]) + "..." } else { printable(bytes) }
}

/// `text` as one argument for a shell, in quotes if it needs them.
pub fn quoted(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/,".contains(&byte));
    if is_plain && !text.is_empty() { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// A variant of one of our enums, as JSON and the command line spell it.
pub fn word(variant: impl serde::Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|value| value.as_str().map(String::from)).unwrap_or_default()
}

/// `1 input`, `200,000 inputs`.
pub fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    let mut digits = count.to_string();
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
    format!("{digits} {noun}{plural}")
}

/// Reads a number into one of the `NonZero` types, whose own errors are not meant for users.
pub fn parse_positive<T: std::str::FromStr>(text: &str) -> Result<T, &'static str> {
    text.parse().map_err(|_| "give a whole number, from 1")
}

/// Reads `512M`, `2GiB` or `1.5g`. Units are powers of 1,024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let power = ["", "k", "m", "g", "t"].iter().position(|letter| {
        unit.strip_prefix(letter)
            .is_some_and(|rest| matches!(rest, "" | "b") || (rest == "ib" && rest != unit))
    });
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number >= 0.0 => Ok((number * 1024f64.powi(power as i32)) as u64),
        _ => Err("a size is a number with K, M, G or T, such as 512M or 2GiB".into()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_are_grouped_by_thousands() {
        let texts = [0, 1, 999, 1000, 200_000, 1_234_567].map(|count| super::counted(count, "key"));
        assert_eq!(texts, ["0 keys", "1 key", "999 keys", "1,000 keys", "200,000 keys", "1,234,567 keys"]);
    }
}
