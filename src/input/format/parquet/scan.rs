//! Decodes the wanted columns, a row group after another and a few rows at a time.

use std::io;
use std::sync::Arc;

use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use twox_hash::XxHash3_128;

use super::file::{ColumnChunk, ParquetFile, chunk_range, open_chunks};
use super::pages::PageDecompressor;
use super::panics;
use super::scalar::ColumnValues;
use crate::input::fault::invalid;

/// The rows that are decoded at a time take about this much in the file, before compression.
const BATCH_BYTES: u64 = 128 << 10;

/// Each value decoded takes up to 36 bytes, however few it took in the file.
const BATCH_VALUES: u64 = 16 << 10;

/// A column's part of some rows. A list of levels is empty where they are all 0.
pub struct DecodedColumn {
    pub definitions: Vec<i16>,
    pub repetitions: Vec<i16>,
    pub levels: usize,
    pub values: ColumnValues,
}

pub struct DecodedRows {
    pub rows: usize,
    /// Only the wanted columns.
    pub columns: Vec<DecodedColumn>,
    /// In a file that blobpack wrote, whether each row's value is text. Otherwise empty.
    pub are_text: Vec<bool>,
    /// How far into the file the scan has come, in row groups.
    pub progress: f64,
}

pub struct ColumnScan<'a> {
    file: &'a Arc<ParquetFile>,
    metadata: &'a ParquetMetaData,
    wanted: &'a [usize],
    /// For each row group of a file that blobpack wrote: `t`ext, `b`lobs or `m`ixed.
    kinds: &'a [u8],
    memory: u64,
    group: Option<OpenRowGroup>,
    /// How many row groups have been opened.
    pub opened: usize,
    /// Hashes all bytes that are read.
    pub hasher: XxHash3_128,
}

struct OpenRowGroup {
    chunks: Vec<ColumnChunk>,
    readers: Vec<ColumnReader>,
    rows: usize,
    done: usize,
    step: usize,
    /// A bit for each row of a mixed group.
    text_bits: Vec<u8>,
}

impl<'a> ColumnScan<'a> {
    pub fn new(
        file: &'a Arc<ParquetFile>,
        metadata: &'a ParquetMetaData,
        wanted: &'a [usize],
        kinds: &'a [u8],
        memory: u64,
    ) -> Self {
        Self { file, metadata, wanted, kinds, memory, group: None, opened: 0, hasher: XxHash3_128::new() }
    }

    pub fn next(&mut self) -> io::Result<Option<DecodedRows>> {
        panics::catch(|| {
            while self.group.as_ref().is_none_or(|group| group.done == group.rows) {
                // No column may have more rows than its row group states.
                for reader in self.group.iter_mut().flat_map(|group| &mut group.readers) {
                    decode(reader, 1, 0)?;
                }
                if !self.open_next()? {
                    return Ok(None);
                }
            }
            let Some(group) = &mut self.group else { return Ok(None) };
            let rows = group.step.min(group.rows - group.done);
            let columns = group.readers.iter_mut().map(|reader| decode(reader, rows, rows));
            let columns = columns.collect::<io::Result<_>>()?;
            let are_text = match self.kinds.get(self.opened - 1) {
                None => Vec::new(),
                Some(b'm') => (group.done..group.done + rows)
                    .map(|row| group.text_bits.get(row / 8).is_some_and(|bits| bits >> (row % 8) & 1 == 1))
                    .collect(),
                Some(&kind) => vec![kind == b't'; rows],
            };
            group.done += rows;
            let progress = (self.opened - 1) as f64 + group.done as f64 / group.rows as f64;
            Ok(Some(DecodedRows { rows, columns, are_text, progress }))
        })
    }

    /// Hashes the rest of the current row group, and opens the next. Returns false if there is none.
    pub fn open_next(&mut self) -> io::Result<bool> {
        for chunk in self.group.take().iter().flat_map(|group| &group.chunks) {
            self.hasher.write(&chunk.finish()?.to_le_bytes());
        }
        let Some(group) = self.metadata.row_groups().get(self.opened) else { return Ok(false) };
        self.opened += 1;
        self.group = Some(self.open(group)?);
        Ok(true)
    }

    fn open(&mut self, group: &RowGroupMetaData) -> io::Result<OpenRowGroup> {
        let rows = usize::try_from(group.num_rows()).map_err(|_| invalid("a negative count of rows"))?;
        let columns: Option<Vec<_>> = self.wanted.iter().map(|&column| group.columns().get(column)).collect();
        let mut columns = columns.ok_or_else(|| invalid("a column is missing"))?;
        // In a row group with no rows, writers give offsets that are not valid.
        columns.retain(|_| rows > 0);
        let ranges = columns.iter().map(|column| chunk_range(column)).collect::<io::Result<Vec<_>>>()?;
        let chunks = open_chunks(self.file, &ranges, self.memory)?;
        let (mut readers, mut bytes, mut values) = (Vec::new(), 0u64, 0u64);
        for (column, chunk) in columns.iter().zip(&chunks) {
            let pages = PageDecompressor::new(chunk.clone(), column, rows)?;
            readers.push(get_column_reader(column.column_descr_ptr(), Box::new(pages)));
            bytes = bytes.saturating_add(column.uncompressed_size().unsigned_abs());
            values = values.saturating_add(column.num_values().unsigned_abs());
        }
        let batches = (bytes / BATCH_BYTES).max(values / BATCH_VALUES).max(1);
        let step = (rows / batches as usize).clamp(1, BATCH_VALUES as usize);

        let mut text_bits = Vec::new();
        if self.kinds.get(self.opened - 1) == Some(&b'm') {
            let end = ranges.last().map_or(0, |range| range.end);
            self.file.read(end, rows.div_ceil(8) as u64, &mut text_bits)?;
            self.hasher.write(&text_bits);
        }
        Ok(OpenRowGroup { chunks, readers, rows, done: 0, step, text_bits })
    }
}

/// Asks for `rows` rows, and fails unless `expected` come.
fn decode(reader: &mut ColumnReader, rows: usize, expected: usize) -> io::Result<DecodedColumn> {
    fn typed<T: DataType>(
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
        wrap: fn(Vec<T::T>) -> ColumnValues,
    ) -> parquet::errors::Result<(usize, DecodedColumn)> {
        let (mut definitions, mut repetitions, mut values) =
            (Vec::new(), Vec::new(), Vec::with_capacity(rows));
        let (rows, _, levels) =
            reader.read_records(rows, Some(&mut definitions), Some(&mut repetitions), &mut values)?;
        Ok((rows, DecodedColumn { definitions, repetitions, levels, values: wrap(values) }))
    }
    let decoded = match reader {
        ColumnReader::BoolColumnReader(reader) => typed(reader, rows, ColumnValues::Bool),
        ColumnReader::Int32ColumnReader(reader) => typed(reader, rows, ColumnValues::Int32),
        ColumnReader::Int64ColumnReader(reader) => typed(reader, rows, ColumnValues::Int64),
        ColumnReader::Int96ColumnReader(reader) => typed(reader, rows, ColumnValues::Int96),
        ColumnReader::FloatColumnReader(reader) => typed(reader, rows, ColumnValues::Float),
        ColumnReader::DoubleColumnReader(reader) => typed(reader, rows, ColumnValues::Double),
        ColumnReader::ByteArrayColumnReader(reader) => typed(reader, rows, ColumnValues::Bytes),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => typed(reader, rows, ColumnValues::Fixed),
    };
    match decoded {
        Ok((found, column)) if found == expected => Ok(column),
        Ok(_) => Err(invalid("a column has the wrong number of rows")),
        // The parquet crate's messages may quote content, which must stay out of the ledger.
        Err(error) if error.to_string().contains("CRC") => Err(invalid("wrong checksum")),
        Err(_) => Err(invalid("invalid page")),
    }
}
