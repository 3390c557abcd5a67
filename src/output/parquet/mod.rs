//! `--to parquet`: a table of `key`, `label` and `value`, from which equal records can be packed.
//!
//! A Parquet file cannot be joined from parts, since its footer holds every offset. So the parts are
//! [`FrameEncoder`], and one [`ParquetWriter`] at the end of the pipe makes the file of them.
//!
//! ```text
//! frame = size of key: u16, size of label: u8, is text: u8, size of value: u32, key, label, value
//! end   = a frame of zeros
//! ```

mod footer;
mod table;

use std::io::{self, Write};

use self::table::{LARGEST_VALUE, TableWriter};
use super::Output;
use crate::error::{Refusal, Result};
use crate::record::{Head, Kind, Record};

const FRAME_HEADER: usize = 8;

pub struct FrameEncoder;

impl Output for FrameEncoder {
    fn record(&mut self, record: &Record<'_>, out: &mut Vec<u8>) -> Result<()> {
        let Head { key, label, kind } = record.head;
        if record.size() > LARGEST_VALUE {
            return Err(Refusal::ValueBreaksParquet { key: key.into() }.into());
        }
        if record.starts_value() {
            out.extend((key.len() as u16).to_le_bytes());
            out.extend([label.len() as u8, u8::from(kind == Kind::Text)]);
            out.extend((record.size() as u32).to_le_bytes());
            out.extend_from_slice(key);
            out.extend_from_slice(label);
        }
        out.extend_from_slice(record.bytes);
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        out.extend([0; FRAME_HEADER]);
        Ok(())
    }
}

/// Takes frames, in pieces of any size, and writes Parquet. The footer is written only after the end frame,
/// so that an interrupted dump is not a valid file.
pub struct ParquetWriter<W> {
    table: TableWriter<W>,
    /// The start of a frame, up to its value.
    head: Vec<u8>,
    /// How many bytes of the current value are still to come.
    left: usize,
}

impl<W: Write> ParquetWriter<W> {
    /// It holds about a quarter of `memory` bytes at most.
    pub fn new(out: W, memory: usize) -> Self {
        Self { table: TableWriter::new(out, memory / 4), head: Vec::new(), left: 0 }
    }

    /// The length of the frame up to its value, as far as the bytes in `head` tell it.
    fn head_size(&self) -> usize {
        match self.head[..] {
            [low, high, label, ..] => {
                FRAME_HEADER + usize::from(u16::from_le_bytes([low, high])) + usize::from(label)
            }
            _ => FRAME_HEADER,
        }
    }

    fn begin_frame(&mut self) -> io::Result<()> {
        let Some((&[low, high, _, is_text, a, b, c, d], names)) = self.head.split_first_chunk() else {
            return Ok(());
        };
        let (key, label) = names.split_at(u16::from_le_bytes([low, high]).into());
        self.left = u32::from_le_bytes([a, b, c, d]) as usize;
        let kind = if is_text == 1 { Kind::Text } else { Kind::Blob };
        if key.is_empty() {
            self.table.finish()
        } else {
            self.table.begin_row(Head { key, label, kind }, self.left)
        }
    }
}

impl<W: Write> Write for ParquetWriter<W> {
    fn write(&mut self, all: &[u8]) -> io::Result<usize> {
        let mut bytes = all;
        while !bytes.is_empty() {
            let piece;
            if self.left > 0 {
                (piece, bytes) = bytes.split_at(self.left.min(bytes.len()));
                self.left -= piece.len();
                self.table.add_to_value(piece)?;
                continue;
            }
            (piece, bytes) = bytes.split_at((self.head_size() - self.head.len()).min(bytes.len()));
            self.head.extend_from_slice(piece);
            if self.head.len() == self.head_size() {
                self.begin_frame()?;
                self.head.clear();
            }
        }
        Ok(all.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.table.flush()
    }
}
