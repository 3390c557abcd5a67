//! `--to values`: each value as it came in.

use super::{Output, push_line};
use crate::error::Result;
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
