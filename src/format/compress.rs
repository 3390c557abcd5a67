//! Compressing and decompressing the records of a block.

use super::codec::{Codec, Compression};
use super::columns::{self, ColumnSplitter};
use super::{Malformed, varint};

/// After this many blocks in a row have not shrunk, only one in `RETRY_EVERY` is tried.
const PATIENCE: u32 = 8;
const RETRY_EVERY: u32 = 32;

/// How the stored bytes of a block are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockForm {
    Rows(Codec),
    /// The lengths of the columns, and then zstd frames of them.
    ZstdColumns,
}

impl BlockForm {
    /// By number.
    pub(super) const ALL: [Self; 4] =
        [Self::Rows(Codec::None), Self::Rows(Codec::Zstd), Self::Rows(Codec::Lz4), Self::ZstdColumns];

    pub(super) fn number(self) -> u8 {
        if let Self::Rows(codec) = self { codec as u8 } else { 3 }
    }

    #[inline]
    pub fn codec(self) -> Codec {
        if let Self::Rows(codec) = self { codec } else { Codec::Zstd }
    }
}

pub struct Compressor {
    compression: Compression,
    zstd: Option<ZstdContext>,
    packed: Vec<u8>,
    failures: u32,
    columns: Option<ColumnChoice>,
}

/// One block in `RETRY_EVERY` is compressed both ways, and decides for those that follow.
#[derive(Default)]
struct ColumnChoice {
    columns: ColumnSplitter,
    blocks: u32,
    is_better: bool,
}

impl Compressor {
    /// With `tries_columns` it takes a little longer, and may save a tenth of the room.
    pub fn new(compression: Compression, tries_columns: bool) -> Self {
        let zstd = match compression {
            Compression::Zstd(level) => zstd::bulk::Compressor::new(level).ok(),
            _ => None,
        };
        let columns = (tries_columns && zstd.is_some()).then(ColumnChoice::default);
        Self { compression, zstd, packed: Vec::new(), failures: 0, columns }
    }

    pub fn has_given_up(&self) -> bool {
        self.failures >= PATIENCE
    }

    /// Compresses `records` in place if that is worth it, and returns how and the new length.
    pub fn shrink(&mut self, records: &mut [u8]) -> (BlockForm, usize) {
        let resting = self.has_given_up() && !self.failures.is_multiple_of(RETRY_EVERY);
        let attempt = if resting { None } else { self.compress(records) };
        if let Some((form, length)) = attempt
            && length < records.len() - records.len() / 32
            && let (Some(to), Some(from)) = (records.get_mut(..length), self.packed.get(..length))
        {
            to.copy_from_slice(from);
            self.failures = 0;
            return (form, length);
        }
        // A few bytes never shrink, which says nothing about the next block.
        self.failures = self.failures.wrapping_add(u32::from(resting || records.len() >= 512));
        (BlockForm::Rows(Codec::None), records.len())
    }

    fn compress(&mut self, records: &[u8]) -> Option<(BlockForm, usize)> {
        let packed = room(&mut self.packed, lz4_flex::block::get_maximum_output_size(records.len()) + 512);
        if self.compression == Compression::Lz4 {
            return Some((
                BlockForm::Rows(Codec::Lz4),
                lz4_flex::block::compress_into(records, packed).ok()?,
            ));
        }
        let zstd = self.zstd.as_mut()?;
        let Some(ColumnChoice { columns, blocks, is_better }) = &mut self.columns else {
            return compress_rows(zstd, records, packed);
        };
        let is_trial = blocks.is_multiple_of(RETRY_EVERY);
        *blocks = blocks.wrapping_add(1);
        if is_trial {
            let length = compress_columns(zstd, columns, records, packed).map(|(_, length)| length);
            let rows = compress_rows(zstd, records, packed)?;
            // They take longer to read, so a small gain is none.
            *is_better = length.is_some_and(|length| length < rows.1 - rows.1 / 16);
            if !*is_better {
                return Some(rows);
            }
        }
        let as_columns = is_better.then(|| compress_columns(zstd, columns, records, packed)).flatten();
        as_columns.or_else(|| compress_rows(zstd, records, packed))
    }
}

type ZstdContext = zstd::bulk::Compressor<'static>;

fn compress_rows(zstd: &mut ZstdContext, records: &[u8], packed: &mut [u8]) -> Option<(BlockForm, usize)> {
    Some((BlockForm::Rows(Codec::Zstd), zstd.compress_to_buffer(records, packed).ok()?))
}

fn compress_columns(
    zstd: &mut ZstdContext,
    columns: &mut ColumnSplitter,
    records: &[u8],
    mut packed: &mut [u8],
) -> Option<(BlockForm, usize)> {
    let ((lengths, parts), room) = (columns.split(records)?, packed.len());
    lengths.into_iter().for_each(|length| varint::put(&mut packed, length as u64));
    for part in parts {
        let length = zstd.compress_to_buffer(part, packed).ok()?;
        packed.split_off_mut(..length)?;
    }
    Some((BlockForm::ZstdColumns, room - packed.len()))
}

#[derive(Default)]
pub struct BlockDecompressor {
    zstd: Option<zstd::bulk::Decompressor<'static>>,
    columns: Vec<u8>,
}

impl BlockDecompressor {
    /// Fills all of `plain`.
    pub fn expand(&mut self, form: BlockForm, packed: &[u8], plain: &mut [u8]) -> Result<(), Malformed> {
        let length = match form {
            BlockForm::Rows(Codec::None) => None,
            BlockForm::Rows(Codec::Zstd) => {
                self.zstd.get_or_insert_default().decompress_to_buffer(packed, plain).ok()
            }
            BlockForm::Rows(Codec::Lz4) => {
                lz4::block::decompress_to_buffer(packed, Some(plain.len() as i32), plain).ok()
            }
            BlockForm::ZstdColumns => self.expand_columns(packed, plain),
        };
        if length == Some(plain.len()) { Ok(()) } else { Err(Malformed("a block does not decompress")) }
    }

    fn expand_columns(&mut self, mut packed: &[u8], plain: &mut [u8]) -> Option<usize> {
        let mut length = || varint::take(&mut packed).map(|length| length as usize);
        let lengths = [length()?, length()?, length()?, length()?];
        let columns = room(&mut self.columns, plain.len());
        let length = self.zstd.get_or_insert_default().decompress_to_buffer(packed, columns).ok()?;
        columns::join(lengths, columns, plain).map(|()| length)
    }
}

/// The first `length` bytes of a reused buffer, which grows but is never cleared.
pub fn room(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    if buffer.len() < length {
        buffer.reserve_exact(length - buffer.len());
        buffer.resize(length, 0);
    }
    buffer.split_at_mut(length).0
}
