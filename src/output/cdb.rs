//! `--to cdb`: `+KEY_SIZE,VALUE_SIZE:KEY->VALUE` and a newline for each record, then an empty line.

use super::{Output, push_line, push_number};
use crate::error::Result;
use crate::record::Record;

pub struct Cdb;

impl Output for Cdb {
    fn record(&mut self, record: &Record<'_>, out: &mut Vec<u8>) -> Result<()> {
        if record.starts_value() {
            out.push(b'+');
            push_number(record.head.key.len() as u64, out);
            out.push(b',');
            push_number(record.size(), out);
            out.push(b':');
            out.extend_from_slice(record.head.key);
            out.extend_from_slice(b"->");
        }
        push_line(record, out);
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        out.push(b'\n');
        Ok(())
    }
}
