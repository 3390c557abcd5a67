//! A Parquet file open for range reads, and its footer.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy::SkipAll,
};

use crate::input::fault::{Fault, Reason, invalid};
use crate::input::remote;
use crate::input::source::{Source, Stamp};
use crate::input::stream::Stream;
use crate::storage::ReadAt;

pub const MAGIC: &[u8; 4] = b"PAR1";

/// One read of this much from the end usually holds all of the footer.
const USUAL_FOOTER: u64 = 64 << 10;

/// The footer is held whole, and takes several times its size once it is parsed.
const LONGEST_FOOTER: u64 = 256 << 20;

enum ParquetBytes {
    Local(File, Stamp),
    Remote(Box<dyn ReadAt>),
}

pub struct ParquetFile {
    handle: ParquetBytes,
    pub size: u64,
    /// The first read that failed. The library rewords errors, and this one is no sign of damage.
    failure: OnceLock<Fault>,
}

impl ParquetFile {
    /// Opens `source` anew. What comes through a pipe or a codec is copied from `content` to a temporary file.
    pub fn open(source: &Source, stamp: Option<Stamp>, content: &mut Stream) -> io::Result<Self> {
        let handle = match (source, stamp) {
            _ if content.is_decompressed => None,
            (Source::File(path), Some(stamp)) => {
                Some(File::open(path).map(|file| ParquetBytes::Local(file, stamp)))
            }
            (Source::Remote(url), Some(_)) => {
                let (storage, name) = remote::connect(url)
                    .map_err(|cause| unreadable("cannot open it", &io::Error::other(cause)))?;
                Some(storage.open(name).map(ParquetBytes::Remote))
            }
            _ => None,
        };
        let (handle, size) = match handle.zip(stamp) {
            Some((handle, stamp)) => {
                (handle.map_err(|cause| unreadable("cannot open it", &cause))?, stamp.size)
            }
            None => spool(content)?,
        };
        Ok(Self { handle, size, failure: OnceLock::new() })
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.handle, ParquetBytes::Remote(_))
    }

    /// Appends `length` bytes from `offset` to `bytes`.
    pub fn read(&self, offset: u64, length: u64, bytes: &mut Vec<u8>) -> io::Result<()> {
        if offset.saturating_add(length) > self.size {
            return Err(invalid("an offset past its end"));
        }
        let held = bytes.len();
        bytes.resize(held + length as usize, 0);
        let room = bytes.split_at_mut(held).1;
        let read = match &self.handle {
            _ if length == 0 => Ok(()),
            ParquetBytes::Local(file, _) => file.read_exact_at(room, offset),
            ParquetBytes::Remote(file) => file.read_at(offset, room),
        };
        read.map_err(|cause| {
            let fault = match cause.kind() {
                io::ErrorKind::UnexpectedEof => Fault::changed(),
                _ => unreadable(&format!("reading failed at byte {offset}"), &cause),
            };
            self.failure.get_or_init(|| fault).clone().into()
        })
    }

    /// Fails if a read has failed, or if the file is no longer the one that was opened.
    pub fn check(&self) -> Result<(), Fault> {
        if let ParquetBytes::Local(file, stamp) = &self.handle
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

pub fn metadata(footer: &[u8]) -> io::Result<ParquetMetaData> {
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(SkipAll)
        .with_encoding_stats_policy(SkipAll)
        .with_size_stats_policy(SkipAll);
    ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))
        .map_err(|_| invalid("invalid footer"))
}

fn spool(content: &mut Stream) -> io::Result<(ParquetBytes, u64)> {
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
    Ok((ParquetBytes::Local(file, stamp), stamp.size))
}

fn unreadable(what: &str, cause: &io::Error) -> Fault {
    Fault::new(Reason::Unreadable, format!("{what}: {cause}; the next pack tries it again"))
}
