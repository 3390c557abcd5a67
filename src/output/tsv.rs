//! `--to tsv`: `key TAB value`, a line for each record.

use memchr::{memchr, memchr2};

use super::Output;
use super::encode::{Encoder, Encoding};
use crate::error::{Refusal, Result};
use crate::record::Record;

pub struct Tsv {
    encoder: Option<Encoder>,
}

impl Tsv {
    pub fn new(encoding: Option<Encoding>) -> Self {
        Self { encoder: encoding.map(Encoder::new) }
    }

    fn check(&self, record: &Record<'_>) -> Result<()> {
        let key = record.head.key;
        if memchr2(b'\t', b'\n', key).is_some() {
            return Err(Refusal::KeyBreaksTsv { key: key.into() }.into());
        }
        if self.encoder.is_none() && breaks_line(record) {
            return Err(Refusal::ValueBreaksTsv { key: key.into() }.into());
        }
        Ok(())
    }
}

/// Tabs are harmless, since a value is the rest of its line. A last CR would be read back as half a CRLF.
fn breaks_line(record: &Record<'_>) -> bool {
    memchr(b'\n', record.bytes).is_some() || (record.ends_value() && record.bytes.ends_with(b"\r"))
}

impl Output for Tsv {
    fn record(&mut self, record: &Record<'_>, out: &mut Vec<u8>) -> Result<()> {
        self.check(record)?;
        if record.starts_value() {
            out.extend_from_slice(record.head.key);
            out.push(b'\t');
        }
        match &mut self.encoder {
            Some(encoder) => encoder.push(record.bytes, record.ends_value(), out),
            None => out.extend_from_slice(record.bytes),
        }
        if record.ends_value() {
            out.push(b'\n');
        }
        Ok(())
    }
}
