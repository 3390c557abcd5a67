//! The spill file: index entries of appended runs for which there is no room in memory.
//!
//! ```text
//! note:    pages of entries | pages of blocks | trailer
//! trailer: checksum | extent | entries u64 | blocks u64 | offset of the bucket's trailer before, or 0, u64
//! ```
//!
//! Since each bucket's notes are chained, one number in memory stands for any amount of them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::index_writer::EntrySource;
use crate::error::Result;
use crate::format::BAD_CHECKSUM;
use crate::format::index::{self, BlockRef, EXTENT, Extent, IndexEntry, pages_length};
use crate::format::names::{self, Txn};
use crate::format::seal::{CHECKSUM, Seal};
use crate::store::files::Files;
use crate::store::index::Pages;
use crate::store::sealed::SealedFile;

const TRAILER: usize = CHECKSUM + EXTENT + 24;

pub struct Spill {
    files: Files,
    pub file: SealedFile,
    length: AtomicU64,
}

impl Spill {
    pub fn new(files: &Files, txn: Txn, length: u64) -> Self {
        let file = SealedFile::new(files, (format!("{}/spill", names::work(txn)), Seal::scratch(txn)));
        Self { files: files.clone(), file, length: length.into() }
    }

    pub fn length(&self) -> u64 {
        self.length.load(Relaxed)
    }

    /// Adds a note to the chain that ends at `last`.
    pub fn write(
        &self,
        last: &mut u64,
        extent: Extent,
        entries: &[IndexEntry],
        blocks: &[BlockRef],
    ) -> Result<()> {
        let (seal, counts) = (&self.file.seal, [entries.len() as u64, blocks.len() as u64]);
        let pages = pages_length(counts[0]) + pages_length(counts[1]);
        let offset = self.length.fetch_add(pages + TRAILER as u64, Relaxed);
        let (mut bytes, mut trailer) = (Vec::with_capacity(pages as usize + TRAILER), Vec::new());
        index::encode_pages(entries, seal, offset, &mut bytes);
        index::encode_pages(blocks, seal, offset + bytes.len() as u64, &mut bytes);
        extent.encode(&mut trailer);
        trailer.extend([counts[0], counts[1], *last].map(u64::to_le_bytes).as_flattened());
        seal.wrap(offset + pages, &trailer, &mut bytes);
        self.files.write_at(&self.file.name, offset, &bytes)?;
        *last = offset + pages;
        Ok(())
    }

    /// The notes of the chain that ends at `last`, newest first.
    pub fn read(&self, mut last: u64) -> Result<Vec<(Extent, EntrySource)>> {
        let mut notes = Vec::new();
        while last != 0 {
            let mut trailer = [0; TRAILER];
            self.file.open()?.read(last, &mut trailer)?;
            let parts = self
                .file
                .seal
                .open(last, &trailer)
                .and_then(|body| body.split_first_chunk().ok_or(BAD_CHECKSUM));
            let (extent, numbers) = parts.map_err(self.file.damaged_at(last))?;
            let [entries, blocks, before] =
                bytemuck::pod_read_unaligned::<[u64; 3]>(numbers).map(u64::from_le);
            let offset = last - pages_length(entries) - pages_length(blocks);
            let entries = Pages { file: self.file.clone(), offset, words: entries };
            notes.push((Extent::decode(extent), EntrySource::Written(entries, blocks)));
            last = before;
        }
        Ok(notes)
    }
}
