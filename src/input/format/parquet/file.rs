//! The bytes of a Parquet file: its footer, and the column chunks, each of which is read from front to back
//! and hashed.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, OnceLock};

use bytes::{Buf, Bytes};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy::SkipAll,
};
use parquet::file::reader::{ChunkReader, Length};
use twox_hash::XxHash3_128;

use crate::input::fault::{Fault, Reason, invalid};
use crate::input::remote;
use crate::input::source::{Source, Stamp};
use crate::input::stream::Stream;
use crate::parallel::lock;
use crate::storage::ReadAt;

pub const MAGIC: &[u8; 4] = b"PAR1";

/// One read of this much from the end usually holds all of the footer.
const USUAL_FOOTER: u64 = 64 << 10;

/// The footer is held whole, and takes several times its size once it is parsed.
const LONGEST_FOOTER: u64 = 256 << 20;

/// A local read of this size is still in the processor's cache when it is decoded.
const LOCAL_READ: u64 = 256 << 10;

/// Reading this many bytes that are not wanted costs less than another request.
const LONGEST_GAP: u64 = 16 << 10;

enum ParquetHandle {
    Local(File, Stamp),
    Remote(Box<dyn ReadAt>),
}

pub struct ParquetFile {
    handle: ParquetHandle,
    pub size: u64,
    /// The first read that failed. It is kept here because the parquet crate turns it into an error of its
    /// own, which would be reported as corruption.
    failure: OnceLock<Fault>,
}

impl ParquetFile {
    /// Opens `source` anew. What comes through a pipe or a codec is copied from `content` to a temporary file.
    pub fn open(source: &Source, stamp: Option<Stamp>, content: &mut Stream) -> io::Result<Self> {
        let cannot_open = |cause| Fault::unreadable("cannot open it", &cause);
        let (handle, size) = match (source, stamp.filter(|_| !content.is_decompressed)) {
            (Source::File(path), Some(stamp)) => {
                (ParquetHandle::Local(File::open(path).map_err(cannot_open)?, stamp), stamp.size)
            }
            (Source::Remote(url), Some(stamp)) => {
                (ParquetHandle::Remote(remote::open(url).map_err(cannot_open)?), stamp.size)
            }
            _ => copy_to_temporary_file(content)?,
        };
        Ok(Self { handle, size, failure: OnceLock::new() })
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.handle, ParquetHandle::Remote(_))
    }

    /// Appends `length` bytes from `offset` to `bytes`.
    pub fn read(&self, offset: u64, length: u64, bytes: &mut Vec<u8>) -> io::Result<()> {
        if offset.saturating_add(length) > self.size {
            return Err(invalid("an offset past its end"));
        }
        let room = grow(bytes, length as usize);
        let read = match &self.handle {
            _ if length == 0 => Ok(()),
            ParquetHandle::Local(file, _) => file.read_exact_at(room, offset),
            ParquetHandle::Remote(file) => file.read_at(offset, room),
        };
        read.map_err(|cause| {
            let fault = match cause.kind() {
                io::ErrorKind::UnexpectedEof => Fault::changed(),
                _ => Fault::unreadable(&format!("reading failed at byte {offset}"), &cause),
            };
            self.failure.get_or_init(|| fault).clone().into()
        })
    }

    /// Fails if a read has failed, or if the file is no longer the one that was opened.
    pub fn check(&self) -> Result<(), Fault> {
        if let ParquetHandle::Local(file, stamp) = &self.handle
            && file.metadata().is_ok_and(|now| Stamp::from(&now) != *stamp)
        {
            return Err(Fault::changed());
        }
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// The footer's bytes: the file ends with them, their length and the magic.
    pub fn footer(&self) -> io::Result<Vec<u8>> {
        let mut tail = Vec::new();
        self.read(self.size.saturating_sub(USUAL_FOOTER), self.size.min(USUAL_FOOTER), &mut tail)?;
        let (before, length) = match tail.split_last_chunk() {
            Some((before, &[a, b, c, d, b'P', b'A', b'R', b'1'])) => {
                (before, u64::from(u32::from_le_bytes([a, b, c, d])))
            }
            _ => return Err(Fault::corrupt("Parquet data ends early, with no footer").into()),
        };
        let start = (self.size - 8).checked_sub(length).ok_or_else(|| invalid("wrong footer length"))?;
        if length > LONGEST_FOOTER {
            let detail =
                "its footer is over 256 MiB; write it again with fewer row groups, or as several files";
            return Err(Fault::wrong_format(detail).into());
        }
        let mut footer = Vec::new();
        self.read(start, length.saturating_sub(before.len() as u64), &mut footer)?;
        footer.extend_from_slice(before.split_at(before.len().saturating_sub(length as usize)).1);
        Ok(footer)
    }
}

/// Lengthens `out`, and lends the new part.
pub fn grow(out: &mut Vec<u8>, by: usize) -> &mut [u8] {
    let held = out.len();
    out.resize(held + by, 0);
    out.split_at_mut(held).1
}

/// Parses the footer, without the statistics.
pub fn metadata(footer: &[u8]) -> io::Result<ParquetMetaData> {
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(SkipAll)
        .with_encoding_stats_policy(SkipAll)
        .with_size_stats_policy(SkipAll);
    ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))
        .map_err(|_| invalid("invalid footer"))
}

fn copy_to_temporary_file(content: &mut Stream) -> io::Result<(ParquetHandle, u64)> {
    let failed = |cause| {
        let detail = format!(
            "Parquet from a pipe or a compressed file needs a temporary copy, which failed: {cause}; point \
             TMPDIR to a folder with room"
        );
        Fault::new(Reason::Unreadable, detail)
    };
    let mut file = tempfile::tempfile().map_err(failed)?;
    while let bytes @ [_, ..] = content.fill_buf()? {
        let count = bytes.len();
        file.write_all(bytes).map_err(failed)?;
        content.consume(count);
    }
    let stamp = Stamp::from(&file.metadata().map_err(failed)?);
    Ok((ParquetHandle::Local(file, stamp), stamp.size))
}

/// One column of one row group. Clones share the buffer, which the lock guards. Only one thread reads at a
/// time, but the parquet crate requires `Sync`.
#[derive(Clone)]
pub struct ColumnChunk(Arc<Mutex<ChunkBuffer>>);

struct ChunkBuffer {
    file: Arc<ParquetFile>,
    /// The bytes that have been read and are still needed. They end where `unread` starts.
    bytes: Bytes,
    unread: Range<u64>,
    /// How much is read at a time.
    step: u64,
    hasher: XxHash3_128,
}

/// Where a column chunk lies in its file.
pub fn chunk_range(column: &ColumnChunkMetaData) -> io::Result<Range<u64>> {
    // Some writers give 0 as the offset of a dictionary that is not there, or of the data of no rows.
    let offsets = column.dictionary_page_offset().into_iter().chain([column.data_page_offset()]);
    let start = offsets.filter(|&offset| offset != 0).min().unwrap_or(0);
    match (u64::try_from(start), u64::try_from(column.compressed_size())) {
        (Ok(start), Ok(length)) => Ok(start..start + length),
        _ => Err(invalid("a negative offset")),
    }
}

/// Opens the chunks at `ranges`, to be read side by side within about `memory` bytes.
pub fn open_chunks(
    file: &Arc<ParquetFile>,
    ranges: &[Range<u64>],
    memory: u64,
) -> io::Result<Vec<ColumnChunk>> {
    let share = (memory / ranges.len().max(1) as u64).max(LONGEST_GAP);
    let step = if file.is_remote() { share } else { share.min(LOCAL_READ) };
    let mut chunks = Vec::with_capacity(ranges.len());
    let is_small = |range: &Range<u64>| range.end - range.start <= step;
    let are_neighbours =
        |a: &Range<u64>, b: &Range<u64>| (a.end..=a.end.saturating_add(LONGEST_GAP)).contains(&b.start);
    // Small chunks that lie together take one read.
    for adjacent in ranges.chunk_by(|a, b| is_small(a) && is_small(b) && are_neighbours(a, b)) {
        let (mut bytes, mut start) = (Vec::new(), 0);
        if let [first, .., last] = adjacent {
            start = first.start;
            file.read(start, last.end - start, &mut bytes)?;
        }
        let bytes = Bytes::from(bytes);
        for range in adjacent {
            let (file, unread, hasher) = (Arc::clone(file), range.clone(), XxHash3_128::new());
            let mut buffer = ChunkBuffer { file, bytes: Bytes::new(), unread, step, hasher };
            if adjacent.len() > 1 {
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
    /// Returns at least `length` bytes from `offset`, and frees those before it.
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
