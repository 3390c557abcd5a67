//! `--to values`: each value as it came in.

use super::{Output, push_line};
use crate::error::{Refusal, Result};
use crate::record::{Kind, Record};

#[derive(Default)]
pub struct Values {
    blobs: u64,
}

impl Output for Values {
    fn record(&mut self, record: &Record<'_>, out: &mut Vec<u8>) -> Result<()> {
        match record.head.kind {
            Kind::Text => push_line(record, out),
            Kind::Blob => {
                self.blobs += u64::from(record.starts_value());
                out.extend_from_slice(record.bytes);
            }
        }
        Ok(())
    }

    fn bare_blobs(&self) -> u64 {
        self.blobs
    }
}

/// Exactly one line for each value, for a reader that tells whose it is by counting lines.
pub struct ValueLines;

impl Output for ValueLines {
    fn record(&mut self, record: &Record<'_>, out: &mut Vec<u8>) -> Result<()> {
        if memchr::memchr(b'\n', record.bytes).is_some() {
            return Err(Refusal::ValueBreaksLine { key: record.head.key.into() }.into());
        }
        push_line(record, out);
        Ok(())
    }
}
