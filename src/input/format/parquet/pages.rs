//! Decompresses pages. The parquet crate is told that they are not compressed, because its gzip feature would
//! change the back end of flate2 for all inputs, and because it allocates whatever size a damaged header
//! claims.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use lz4_flex::block::DecompressError;
use parquet::basic::CompressionCodec as Codec;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::file::{ColumnChunk, chunk_range, grow};
use crate::input::fault::{Fault, invalid};

/// The size of a page is an `i32`.
const LARGEST_PAGE: usize = i32::MAX as usize;

/// Neither Snappy nor LZ4 can expand a byte to more bytes than this.
const MOST_EXPANSION: usize = 255;

pub struct PageDecompressor {
    stored: SerializedPageReader<ColumnChunk>,
    codec: Codec,
    /// Bytes decompressed for each byte stored, over the whole chunk and rounded up.
    ratio: usize,
}

impl PageDecompressor {
    pub fn new(chunk: ColumnChunk, column: &ColumnChunkMetaData, rows: usize) -> io::Result<Self> {
        let codec = column.compression_codec();
        if codec == Codec::LZO {
            let detail =
                "its codec LZO is not supported; write it again with snappy, zstd, gzip, lz4 or brotli";
            return Err(Fault::wrong_format(detail).into());
        }
        let plain = ColumnChunkMetaData::builder(column.column_descr_ptr())
            .set_data_page_offset(chunk_range(column)?.start as i64)
            .set_total_compressed_size(column.compressed_size())
            .build()?;
        let ratio = (column.uncompressed_size() / column.compressed_size().max(1)).clamp(1, 16) as usize + 1;
        Ok(Self { stored: SerializedPageReader::new(Arc::new(chunk), &plain, rows, None)?, codec, ratio })
    }

    /// The first `plain` bytes are not compressed.
    fn decompress(&self, page: &mut Bytes, plain: usize) -> io::Result<()> {
        let (levels, stored) = page.split_at_checked(plain).ok_or(io::ErrorKind::InvalidData)?;
        if self.codec == Codec::UNCOMPRESSED || stored.is_empty() {
            return Ok(());
        }
        let mut out = levels.to_vec();
        let likely = stored.len().saturating_mul(self.ratio).min(LARGEST_PAGE);
        let mut read_all = |from: &mut dyn Read| {
            out.reserve(likely);
            from.take(LARGEST_PAGE as u64).read_to_end(&mut out).map(drop)
        };
        match self.codec {
            Codec::GZIP => read_all(&mut flate2::bufread::MultiGzDecoder::new(stored))?,
            Codec::BROTLI => read_all(&mut brotli_decompressor::Decompressor::new(stored, 64 << 10))?,
            Codec::ZSTD => match zstd::zstd_safe::get_frame_content_size(stored) {
                Ok(Some(size))
                    if size <= 8 * likely as u64 && zstd_at_once(stored, size as usize, &mut out) => {}
                _ => zstd::Decoder::with_buffer(stored)?
                    .take(LARGEST_PAGE as u64)
                    .read_to_end(&mut out)
                    .map(drop)?,
            },
            Codec::SNAPPY => {
                let size = snap::raw::decompress_len(stored)?.min(stored.len() * MOST_EXPANSION);
                snap::raw::Decoder::new().decompress(stored, grow(&mut out, size))?;
            }
            // Under this name parquet-mr writes Hadoop's framing, and older writers a bare block.
            Codec::LZ4 if hadoop_lz4(stored, &mut out).is_some() => {}
            _ => {
                out.truncate(plain);
                lz4(stored, likely, &mut out)?;
            }
        }
        *page = out.into();
        Ok(())
    }
}

/// Decompresses straight into `out`, which saves a copy through zstd's window. Returns false, with nothing
/// added, if `size` is not enough.
fn zstd_at_once(stored: &[u8], size: usize, out: &mut Vec<u8>) -> bool {
    out.reserve(size);
    let held = out.len() as u64;
    let mut end = io::Cursor::new(out);
    end.set_position(held);
    zstd::zstd_safe::decompress(&mut end, stored).is_ok()
}

/// A block does not state its size, so the room is doubled until it fits.
fn lz4(stored: &[u8], mut room: usize, out: &mut Vec<u8>) -> io::Result<()> {
    let (held, most) = (out.len(), (stored.len() * MOST_EXPANSION).min(LARGEST_PAGE));
    loop {
        let result = lz4_flex::block::decompress_into(stored, grow(out, room));
        out.truncate(held + result.as_ref().map_or(0, |&size| size));
        match result {
            Err(DecompressError::OutputTooSmall { .. }) if room < most => room *= 2,
            result => return result.map(drop).map_err(invalid),
        }
    }
}

fn hadoop_lz4(mut stored: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let number = |from: &mut &[u8]| Some(u32::from_be_bytes(from.split_off(..4)?.try_into().ok()?) as usize);
    while !stored.is_empty() {
        let size = number(&mut stored).filter(|&size| size <= stored.len() * MOST_EXPANSION)?;
        let mut room = grow(out, size);
        while !room.is_empty() {
            let length = number(&mut stored)?;
            let filled = lz4_flex::block::decompress_into(stored.split_off(..length)?, room).ok()?;
            room = room.get_mut(filled..)?;
        }
    }
    Some(())
}

impl PageReader for PageDecompressor {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        let mut page = self.stored.get_next_page()?;
        match &mut page {
            Some(Page::DictionaryPage { buf, num_values, .. }) => {
                self.decompress(buf, 0)?;
                // The parquet crate allocates room for all values before it reads one.
                if *num_values as usize > 8 * buf.len() {
                    return Err(invalid("impossible dictionary size").into());
                }
            }
            Some(Page::DataPage { buf, .. }) => self.decompress(buf, 0)?,
            Some(Page::DataPageV2 {
                buf,
                is_compressed: true,
                def_levels_byte_len,
                rep_levels_byte_len,
                ..
            }) => {
                self.decompress(buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)?;
            }
            _ => {}
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.stored.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> ParquetResult<bool> {
        self.stored.at_record_boundary()
    }
}

impl Iterator for PageDecompressor {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
