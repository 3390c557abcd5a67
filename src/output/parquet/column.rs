//! One column's pages in the row group at hand.
//!
//! They are made here, since the library's writer gives a page no checksum and holds each value whole.

use std::io;

use zstd::bulk::Compressor;

/// A bit for each row, the first row's lowest.
#[derive(Default)]
pub struct Bits {
    pub bytes: Vec<u8>,
    pub count: usize,
    pub ones: usize,
}

impl Bits {
    pub fn push(&mut self, bit: bool) {
        self.bytes.resize(self.count / 8 + 1, 0);
        self.bytes[self.count / 8] |= u8::from(bit) << (self.count % 8);
        (self.count, self.ones) = (self.count + 1, self.ones + usize::from(bit));
    }
}

#[derive(Default)]
pub struct ColumnBuffer {
    /// The values of the page at hand, each after its length.
    pub values: Vec<u8>,
    /// Which of its rows are not null; unused if none can be.
    pub defined: Bits,
    /// The finished pages.
    pub pages: Vec<u8>,
    /// Their size before compression.
    pub plain_size: usize,
}

impl ColumnBuffer {
    pub fn begin_value(&mut self, size: usize) {
        self.values.extend((size as u32).to_le_bytes());
    }

    pub fn push(&mut self, value: &[u8]) {
        self.begin_value(value.len());
        self.values.extend_from_slice(value);
    }

    pub fn end_page(&mut self, rows: usize, compressor: &mut Compressor) -> io::Result<()> {
        if self.defined.count > 0 {
            // The levels come first, after their length, as one bit-packed run.
            let mut levels = Vec::new();
            push_varint(self.defined.bytes.len() << 1 | 1, &mut levels);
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
pub fn page_header(rows: usize, plain_size: usize, stored_size: usize, crc: Option<u32>) -> Vec<u8> {
    const NEXT_I32: u8 = 0x15;
    const STRUCT: u8 = 0x0c;
    const STOP: u8 = 0;
    const DATA_PAGE: i32 = 0;
    const PLAIN: i32 = 0;
    const RLE: i32 = 3;
    let push_fields = |numbers: &[i32], out: &mut Vec<u8>| {
        for &number in numbers {
            out.push(NEXT_I32);
            push_varint((number << 1 ^ number >> 31) as u32 as usize, out);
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

fn push_varint(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
