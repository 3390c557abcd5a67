//! Gathers rows into pages and row groups, and writes each group when it is full. Pages are encoded here,
//! since the parquet crate's writer gives them no checksum and holds each value whole.

use std::io::{self, Write};

use zstd::bulk::Compressor;

use super::footer::{ChunkMetadata, Footer, GroupMetadata};
use crate::format::varint;
use crate::record::{Head, Kind};

/// The size of a page is an `i32`, and Java's arrays are a little shorter still.
pub const LARGEST_VALUE: u64 = i32::MAX as u64 - 1024;

/// A larger value is not held: it is a row group of its own, and goes out as it comes, not compressed.
const LARGEST_HELD: usize = 4 << 20;

const PAGE_BYTES: usize = 1 << 20;

/// Readers hold a row group whole, so these bound their memory. The bytes are those before compression.
const GROUP_BYTES: usize = 64 << 20;
const GROUP_ROWS: usize = 1 << 20;

pub struct TableWriter<W> {
    out: W,
    written: u64,
    footer: Footer,
    /// Key, label and value.
    columns: [ColumnBuffer; 3],
    page_rows: usize,
    /// For each row of the current group, whether its value is text.
    are_text: Bitmap,
    /// Whether the current value is written out as it comes, and not held.
    is_streaming: bool,
    most_held: usize,
    compressor: Option<Compressor<'static>>,
}

impl<W: Write> TableWriter<W> {
    pub fn new(out: W, most_held: usize) -> Self {
        Self {
            out,
            written: 0,
            footer: Footer::default(),
            columns: Default::default(),
            page_rows: 0,
            are_text: Bitmap::default(),
            is_streaming: false,
            most_held,
            compressor: None,
        }
    }

    /// Starts a row. The `size` bytes of its value must follow through `add_to_value`.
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

    /// Ends the current page in the first `count` columns.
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
        let Bitmap { bytes: text_bits, count: rows, ones } = std::mem::take(&mut self.are_text);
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

/// A bit for each row, the first row's lowest.
#[derive(Default)]
struct Bitmap {
    bytes: Vec<u8>,
    count: usize,
    ones: usize,
}

impl Bitmap {
    fn push(&mut self, bit: bool) {
        self.bytes.resize(self.count / 8 + 1, 0);
        self.bytes[self.count / 8] |= u8::from(bit) << (self.count % 8);
        (self.count, self.ones) = (self.count + 1, self.ones + usize::from(bit));
    }
}

/// One column's pages in the current row group.
#[derive(Default)]
struct ColumnBuffer {
    /// The values of the current page, each after its length.
    values: Vec<u8>,
    /// Which of its rows are not null; unused if none can be.
    defined: Bitmap,
    /// The finished pages.
    pages: Vec<u8>,
    /// Their size before compression.
    plain_size: usize,
}

impl ColumnBuffer {
    fn begin_value(&mut self, size: usize) {
        self.values.extend((size as u32).to_le_bytes());
    }

    fn push(&mut self, value: &[u8]) {
        self.begin_value(value.len());
        self.values.extend_from_slice(value);
    }

    fn end_page(&mut self, rows: usize, compressor: &mut Compressor) -> io::Result<()> {
        if self.defined.count > 0 {
            // The levels come first, after their length, as one bit-packed run.
            let mut levels = Vec::new();
            varint::push(&mut levels, (self.defined.bytes.len() as u64) << 1 | 1);
            levels.append(&mut std::mem::take(&mut self.defined).bytes);
            self.values.splice(..0, (levels.len() as u32).to_le_bytes().into_iter().chain(levels));
        }
        let stored = compressor.compress(&self.values)?;
        let header = page_header(rows, self.values.len(), stored.len(), Some(crc32fast::hash(&stored)));
        self.plain_size += header.len() + self.values.len();
        self.pages.extend_from_slice(&header);
        self.pages.extend_from_slice(&stored);
        self.values.clear();
        Ok(())
    }
}

/// A `PageHeader` of `parquet.thrift`, in Thrift's compact protocol: a field starts with the step from the
/// last field's number in the high half of a byte, and its type in the low half.
fn page_header(rows: usize, plain_size: usize, stored_size: usize, crc: Option<u32>) -> Vec<u8> {
    const NEXT_I32: u8 = 0x15;
    const STRUCT: u8 = 0x0c;
    const STOP: u8 = 0;
    const DATA_PAGE: i32 = 0;
    const PLAIN: i32 = 0;
    const RLE: i32 = 3;
    let push_fields = |numbers: &[i32], out: &mut Vec<u8>| {
        for &number in numbers {
            out.push(NEXT_I32);
            varint::push(out, u64::from((number << 1 ^ number >> 31) as u32));
        }
    };
    let mut header = Vec::new();
    push_fields(&[DATA_PAGE, plain_size as i32, stored_size as i32], &mut header);
    push_fields(crc.map(|crc| crc as i32).as_slice(), &mut header);
    header.push(if crc.is_some() { 1 << 4 } else { 2 << 4 } | STRUCT);
    push_fields(&[rows as i32, PLAIN, RLE, RLE], &mut header);
    header.extend([STOP, STOP]);
    header
}
