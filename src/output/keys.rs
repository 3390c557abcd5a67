//! What `ls` and `get --count` print: a line for each key.

use super::jsonl::push_field;
use super::{Outline, Output, push_number};
use crate::error::{Error, Result};
use crate::format::commit::Totals;
use crate::record::Record;
use crate::text::printable;

/// How a line names its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyStyle {
    Line,
    /// With control characters escaped.
    Terminal,
    NulEnded,
    Json,
}

impl KeyStyle {
    /// Adds a line of the key and these fields: after tabs, or as a JSON object.
    pub fn push_line(
        self,
        key: &[u8],
        fields: &[(&str, serde_json::Value)],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let end = if self == Self::NulEnded { 0 } else { b'\n' };
        match self {
            Self::Json => {
                out.push(b'{');
                push_field("key", key, out);
            }
            Self::Terminal => out.extend_from_slice(printable(key).as_bytes()),
            _ if key.contains(&end) => {
                let other = if end == 0 { "--json" } else { "-0 or --json" };
                return Err(Error::Refused(format!(
                    "the key {} would break its line; use {other}",
                    printable(key)
                )));
            }
            _ => out.extend_from_slice(key),
        }
        for (name, value) in fields {
            let field = match (self, value) {
                (Self::Json, _) => format!(",\"{name}\":{value}"),
                (_, serde_json::Value::String(text)) => format!("\t{}", printable(text)),
                (_, serde_json::Value::Null) => "\t-".into(),
                _ => format!("\t{value}"),
            };
            out.extend_from_slice(field.as_bytes());
        }
        out.extend((self == Self::Json).then_some(b'}').into_iter().chain([end]));
        Ok(())
    }
}

/// Each key once.
pub struct KeyList {
    style: KeyStyle,
    long: bool,
    key: Vec<u8>,
    totals: Totals,
}

impl KeyList {
    /// With `long`, each key is followed by the count and the bytes of its values.
    pub fn new(style: KeyStyle, long: bool) -> Self {
        Self { style, long, key: Vec::new(), totals: Totals::default() }
    }
}

impl Output for KeyList {
    fn record(&mut self, record: &Record<'_>, out: &mut Vec<u8>) -> Result<()> {
        if record.head.key != self.key {
            self.end_bucket(out)?;
            record.head.key.clone_into(&mut self.key);
        }
        self.totals.count(record);
        Ok(())
    }

    fn end_bucket(&mut self, out: &mut Vec<u8>) -> Result<()> {
        match std::mem::take(&mut self.totals) {
            Totals { records: 0, .. } => Ok(()),
            Totals { records, value_bytes } if self.long => self.style.push_line(
                &self.key,
                &[("records", records.into()), ("value_bytes", value_bytes.into())],
                out,
            ),
            _ => self.style.push_line(&self.key, &[], out),
        }
    }
}

/// The number of each key's values: alone, or after the key in this style.
pub struct Count(pub Option<KeyStyle>);

impl Output for Count {
    fn needs_outline(&self) -> bool {
        true
    }

    fn needs_records(&self) -> bool {
        false
    }

    fn begin_key(&mut self, key: &[u8], outline: Outline, out: &mut Vec<u8>) -> Result<()> {
        if let Some(style) = self.0 {
            return style.push_line(key, &[("count", outline.values.into())], out);
        }
        push_number(outline.values, out);
        out.push(b'\n');
        Ok(())
    }

    fn record(&mut self, _: &Record<'_>, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}
