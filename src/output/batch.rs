//! `--to batch`: answers whose every length is known ahead, for a program that keeps `get` running.
//!
//! ```text
//! COUNT \n                        for each key asked; 0 if it is absent
//! SIZE [space LABEL] \n BYTES \n  for each of its values
//! ```

use super::{Outline, Output, push_line, push_number};
use crate::error::{Refusal, Result};
use crate::record::{Head, Record};

pub struct Batch;

impl Output for Batch {
    fn needs_outline(&self) -> bool {
        true
    }

    fn begin_key(&mut self, _key: &[u8], outline: Outline, out: &mut Vec<u8>) -> Result<()> {
        push_number(outline.values, out);
        out.push(b'\n');
        Ok(())
    }

    fn record(&mut self, record: &Record<'_>, out: &mut Vec<u8>) -> Result<()> {
        if record.starts_value() {
            let Head { key, label, .. } = record.head;
            if label.contains(&b'\n') {
                return Err(Refusal::LabelBreaksBatch { key: key.into() }.into());
            }
            push_number(record.size(), out);
            if !label.is_empty() {
                out.push(b' ');
                out.extend_from_slice(label);
            }
            out.push(b'\n');
        }
        push_line(record, out);
        Ok(())
    }
}
