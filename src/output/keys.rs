//! What `ls` and `get --count` print: a line for each key.

use super::jsonl::push_field;
use super::{Outline, Output, push_number};
use crate::error::{Refusal, Result};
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

/// A column after the key.
#[derive(Clone, Copy)]
pub enum Field<'a> {
    Number(u64),
    Text(Option<&'a str>),
}

impl KeyStyle {
    /// Adds a line of the key and these fields: after tabs, or as a JSON object.
    pub fn push_line(self, key: &[u8], fields: &[(&str, Field<'_>)], out: &mut Vec<u8>) -> Result<()> {
        let end = if self == Self::NulEnded { 0 } else { b'\n' };
        match self {
            Self::Json => {
                out.push(b'{');
                push_field("key", key, out);
            }
            Self::Terminal => out.extend_from_slice(printable(key).as_bytes()),
            _ if key.contains(&end) => {
                return Err(Refusal::KeyBreaksLine { key: key.into(), ends_with_nul: end == 0 }.into());
            }
            _ => out.extend_from_slice(key),
        }
        for &(name, field) in fields {
            self.push_field(name, field, out);
        }
        out.extend((self == Self::Json).then_some(b'}').into_iter().chain([end]));
        Ok(())
    }

    fn push_field(self, name: &str, field: Field<'_>, out: &mut Vec<u8>) {
        let is_json = self == Self::Json;
        let lead = if is_json { [",\"", name, "\":"] } else { ["\t", "", ""] };
        lead.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
        match field {
            Field::Number(number) => push_number(number, out),
            Field::Text(text) if is_json => {
                serde_json::to_writer(out, &text).expect("a Vec takes any string")
            }
            Field::Text(text) => out.extend_from_slice(printable(text.unwrap_or("-")).as_bytes()),
        }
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
    fn needs_bytes(&self) -> bool {
        false
    }

    fn record(&mut self, record: &Record<'_>, out: &mut Vec<u8>) -> Result<()> {
        if record.head.key != self.key {
            self.end_bucket(out)?;
            record.head.key.clone_into(&mut self.key);
        }
        if record.starts_value() {
            self.totals += Totals { records: 1, value_bytes: record.size() };
        }
        Ok(())
    }

    fn end_bucket(&mut self, out: &mut Vec<u8>) -> Result<()> {
        match std::mem::take(&mut self.totals) {
            Totals { records: 0, .. } => Ok(()),
            Totals { records, value_bytes } if self.long => self.style.push_line(
                &self.key,
                &[("records", Field::Number(records)), ("value_bytes", Field::Number(value_bytes))],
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

    fn needs_bytes(&self) -> bool {
        false
    }

    fn begin_key(&mut self, key: &[u8], outline: Outline, out: &mut Vec<u8>) -> Result<()> {
        if let Some(style) = self.0 {
            return style.push_line(key, &[("count", Field::Number(outline.values))], out);
        }
        push_number(outline.values, out);
        out.push(b'\n');
        Ok(())
    }

    fn record(&mut self, _: &Record<'_>, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}
