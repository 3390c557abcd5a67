//! Gathers rows into pages and row groups, and writes each group as it fills.

use std::io::{self, Write};

use zstd::bulk::Compressor;

use super::column::{Bits, ColumnBuffer, page_header};
use super::footer::{ChunkMetadata, Footer, GroupMetadata};
use crate::record::{Head, Kind};

/// The size of a page is an `i32`, and Java's arrays are a little shorter still.
pub const LARGEST_VALUE: u64 = i32::MAX as u64 - 1024;

/// A larger value is not held: it is a row group of its own, and goes out as it comes, not compressed.
const LARGEST_HELD: usize = 4 << 20;

const PAGE_BYTES: usize = 1 << 20;

/// Readers hold a row group whole, so these bound their memory. The bytes are those before compression.
const GROUP_BYTES: usize = 64 << 20;
const GROUP_ROWS: usize = 1 << 20;

pub struct Table<W> {
    out: W,
    written: u64,
    footer: Footer,
    /// Key, label and value.
    columns: [ColumnBuffer; 3],
    page_rows: usize,
    /// For each row of the group at hand.
    are_text: Bits,
    /// Whether the value at hand goes straight out.
    is_streaming: bool,
    most_held: usize,
    compressor: Option<Compressor<'static>>,
}

impl<W: Write> Table<W> {
    pub fn new(out: W, most_held: usize) -> Self {
        Self {
            out,
            written: 0,
            footer: Footer::default(),
            columns: Default::default(),
            page_rows: 0,
            are_text: Bits::default(),
            is_streaming: false,
            most_held,
            compressor: None,
        }
    }

    /// The `size` bytes of its value are to follow.
    pub fn begin_row(&mut self, head: Head<'_>, size: usize) -> io::Result<()> {
        self.is_streaming = size > LARGEST_HELD;
        let sum = |columns: &[ColumnBuffer], part: fn(&ColumnBuffer) -> usize| {
            columns.iter().map(part).sum::<usize>()
        };
        if sum(&self.columns, |column| column.values.len()) >= PAGE_BYTES {
            self.end_pages(3)?;
        }
        if self.is_streaming
            || self.are_text.count >= GROUP_ROWS
            || sum(&self.columns, |column| column.plain_size) >= GROUP_BYTES
            || sum(&self.columns, |column| column.pages.len()) >= self.most_held
        {
            self.end_group()?;
        }

        let [key, label, value] = &mut self.columns;
        key.push(head.key);
        label.defined.push(!head.label.is_empty());
        if !head.label.is_empty() {
            label.push(head.label);
        }
        let is_binary = |bytes: &[u8]| !bytes.is_ascii() && str::from_utf8(bytes).is_err();
        self.footer.has_binary_key |= is_binary(head.key);
        self.footer.has_binary_label |= is_binary(head.label);
        self.are_text.push(head.kind == Kind::Text);
        self.page_rows += 1;
        if !self.is_streaming {
            value.begin_value(size);
            return Ok(());
        }
        value.pages.extend(page_header(1, 4 + size, 4 + size, None));
        value.pages.extend((size as u32).to_le_bytes());
        self.end_pages(2)?;
        self.end_group()?;
        if let Some(GroupMetadata { chunks: [.., chunk], .. }) = self.footer.groups.last_mut() {
            chunk.size += size as u64;
            chunk.plain_size = None;
        }
        Ok(())
    }

    pub fn add_to_value(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.is_streaming {
            return self.write(bytes);
        }
        self.columns[2].values.extend_from_slice(bytes);
        Ok(())
    }

    /// Ends the page at hand in the first `count` columns.
    fn end_pages(&mut self, count: usize) -> io::Result<()> {
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            None => self.compressor.insert(Compressor::new(1)?),
        };
        match std::mem::take(&mut self.page_rows) {
            0 => Ok(()),
            rows => self.columns[..count].iter_mut().try_for_each(|column| column.end_page(rows, compressor)),
        }
    }

    fn end_group(&mut self) -> io::Result<()> {
        self.end_pages(3)?;
        if self.written == 0 {
            self.write(b"PAR1")?;
        }
        let Bits { bytes: text_bits, count: rows, ones } = std::mem::take(&mut self.are_text);
        if rows == 0 {
            return Ok(());
        }
        let mut chunks = [ChunkMetadata::default(); 3];
        for (column, chunk) in self.columns.iter_mut().zip(&mut chunks) {
            let (size, plain_size) =
                (column.pages.len() as u64, std::mem::take(&mut column.plain_size) as u64);
            *chunk = ChunkMetadata { offset: self.written, size, plain_size: Some(plain_size) };
            self.out.write_all(&column.pages)?;
            self.written += size;
            column.pages.clear();
        }
        // No column says which values are text. Other readers pass over bytes that the footer does not name.
        let kinds = match ones {
            0 => 'b',
            _ if ones == rows => 't',
            _ => self.write(&text_bits).map(|()| 'm')?,
        };
        self.footer.groups.push(GroupMetadata { rows, kinds, chunks });
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.written += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.end_group()?;
        let footer = self.footer.to_bytes()?;
        self.write(&footer)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
