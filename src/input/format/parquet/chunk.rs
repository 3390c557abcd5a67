//! The bytes of one column in one row group, read from front to back through a buffer, and hashed.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use twox_hash::XxHash3_128;

use super::file::ParquetFile;
use crate::input::fault::invalid;
use crate::parallel::lock;

/// A local read of this size is still in the processor's cache when it is decoded.
const LOCAL_READ: u64 = 256 << 10;

/// Reading this many bytes that are not wanted costs less than another request.
const LONGEST_GAP: u64 = 16 << 10;

/// Clones share the buffer. The lock guards it only because the library asks for `Sync`.
#[derive(Clone)]
pub struct ColumnChunk(Arc<Mutex<ChunkBuffer>>);

struct ChunkBuffer {
    file: Arc<ParquetFile>,
    /// What has been read and not yet passed. It ends where `unread` starts.
    bytes: Bytes,
    unread: Range<u64>,
    /// How much is read at a time.
    step: u64,
    hasher: XxHash3_128,
}

/// Where a column chunk lies in its file.
pub fn range(column: &ColumnChunkMetaData) -> io::Result<Range<u64>> {
    // Some writers give 0 as the offset of a dictionary that is not there, or of the data of no rows.
    let offsets = column.dictionary_page_offset().into_iter().chain([column.data_page_offset()]);
    let start = offsets.filter(|&offset| offset != 0).min().unwrap_or(0);
    match (u64::try_from(start), u64::try_from(column.compressed_size())) {
        (Ok(start), Ok(length)) => Ok(start..start + length),
        _ => Err(invalid("a negative offset")),
    }
}

/// Opens the chunks at `ranges`, to be read side by side within about `memory` bytes.
pub fn open_all(file: &Arc<ParquetFile>, ranges: &[Range<u64>], memory: u64) -> io::Result<Vec<ColumnChunk>> {
    let share = (memory / ranges.len().max(1) as u64).max(LONGEST_GAP);
    let step = if file.is_remote() { share } else { share.min(LOCAL_READ) };
    let mut chunks = Vec::with_capacity(ranges.len());
    let is_small = |range: &Range<u64>| range.end - range.start <= step;
    let are_neighbours =
        |a: &Range<u64>, b: &Range<u64>| (a.end..=a.end.saturating_add(LONGEST_GAP)).contains(&b.start);
    // Small chunks that lie together take one read.
    for run in ranges.chunk_by(|a, b| is_small(a) && is_small(b) && are_neighbours(a, b)) {
        let (mut bytes, mut start) = (Vec::new(), 0);
        if let [first, .., last] = run {
            start = first.start;
            file.read(start, last.end - start, &mut bytes)?;
        }
        let bytes = Bytes::from(bytes);
        for range in run {
            let (file, unread, hasher) = (Arc::clone(file), range.clone(), XxHash3_128::new());
            let mut buffer = ChunkBuffer { file, bytes: Bytes::new(), unread, step, hasher };
            if run.len() > 1 {
                buffer.bytes = bytes.slice((range.start - start) as usize..(range.end - start) as usize);
                buffer.hasher.write(&buffer.bytes);
                buffer.unread.start = range.end;
            }
            chunks.push(ColumnChunk(Arc::new(Mutex::new(buffer))));
        }
    }
    Ok(chunks)
}

impl ColumnChunk {
    /// Reads what is left, and gives the hash of all.
    pub fn finish(&self) -> io::Result<u128> {
        let mut buffer = lock(&self.0);
        while !buffer.unread.is_empty() {
            let next = buffer.unread.start;
            buffer.at(next, 1)?;
        }
        Ok(buffer.hasher.finish_128())
    }
}

impl ChunkBuffer {
    /// At least `length` bytes from `offset`. Those before it are let go.
    fn at(&mut self, offset: u64, length: usize) -> io::Result<&Bytes> {
        let (start, end) =
            (self.unread.start - self.bytes.len() as u64, offset.saturating_add(length as u64));
        if offset < start || end > self.unread.end {
            return Err(invalid("a page lies outside its column"));
        }
        if end > self.unread.start {
            // What follows a page is read with it, since the next page's header is there.
            let count = (end - self.unread.start + self.step.min(LONGEST_GAP)).max(self.step);
            let count = count.min(self.unread.end - self.unread.start);
            let kept = self.bytes.get((offset - start) as usize..).unwrap_or_default();
            let mut bytes = kept.to_vec();
            self.file.read(self.unread.start, count, &mut bytes)?;
            self.hasher.write(bytes.split_at(kept.len()).1);
            self.unread.start += count;
            self.bytes = bytes.into();
        }
        self.bytes.advance(self.bytes.len() - (self.unread.start - offset) as usize);
        Ok(&self.bytes)
    }
}

impl Length for ColumnChunk {
    fn len(&self) -> u64 {
        lock(&self.0).unread.end
    }
}

impl ChunkReader for ColumnChunk {
    type T = PageHeaderReader;

    fn get_read(&self, offset: u64) -> ParquetResult<PageHeaderReader> {
        Ok(PageHeaderReader { chunk: self.clone(), offset })
    }

    fn get_bytes(&self, offset: u64, length: usize) -> ParquetResult<Bytes> {
        Ok(lock(&self.0).at(offset, length)?.slice(..length))
    }
}

/// What a page's header is read through.
pub struct PageHeaderReader {
    chunk: ColumnChunk,
    offset: u64,
}

impl Read for PageHeaderReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = lock(&self.chunk.0).at(self.offset, into.len().min(1))?.as_ref().read(into)?;
        self.offset += count as u64;
        Ok(count)
    }
}
