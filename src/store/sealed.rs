//! Range reads of a file whose checksums are tied to its name.

use std::ops::Range;
use std::sync::Arc;

use super::files::Files;
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::format::seal::{HEADER, Seal};
use crate::storage::ReadAt;

/// A file of blocks or pages. It holds no descriptor, so there may be any number of these.
#[derive(Clone)]
pub struct SealedFile {
    files: Files,
    pub name: String,
    pub seal: Seal,
    /// The part of that file that it is, if the file is a bundle.
    part: Option<Range<u32>>,
    /// Whether the page cache has no use for what a pass over it reads.
    is_read_once: bool,
    /// What is read in place of the store's file: a temporary one, or a copy in memory.
    stand_in: Option<Arc<dyn ReadAt>>,
}

impl SealedFile {
    pub fn new(files: &Files, (name, seal): (String, Seal)) -> Self {
        let stand_in = files.held(&name).map(|bytes| bytes as _);
        Self { files: files.clone(), name, seal, part: None, is_read_once: false, stand_in }
    }

    /// For one that is a part of a bundle.
    pub fn within(self, part: Range<u64>) -> Self {
        Self { part: Some(part.start as u32..part.end as u32), ..self }
    }

    /// Where the byte at `offset` lies in the file of this name.
    #[inline]
    pub fn position(&self, offset: u64) -> u64 {
        offset + self.part.as_ref().map_or(0, |part| u64::from(part.start))
    }

    /// A nameless file outside the store.
    pub fn temporary(&self, seal: Seal, file: Arc<dyn ReadAt>) -> Self {
        Self { stand_in: Some(file), ..Self::new(&self.files, ("a temporary file".into(), seal)) }
    }

    /// The same file with its first `length` bytes in memory, which takes one request.
    pub fn in_memory(&self, length: usize) -> Result<Self> {
        let mut bytes = vec![0; length];
        self.open()?.read(0, &mut bytes)?;
        Ok(Self { stand_in: Some(Arc::new(bytes)), ..self.clone() })
    }

    pub fn read_once(self) -> Self {
        Self { is_read_once: true, ..self }
    }

    pub fn is_remote(&self) -> bool {
        self.stand_in.is_none() && self.files.is_remote()
    }

    pub fn size(&self) -> Result<u64> {
        let size = self.files.size(&self.name)?;
        Ok(self
            .part
            .as_ref()
            .map_or(size, |part| size.min(part.end.into()).saturating_sub(part.start.into())))
    }

    pub fn open(&self) -> Result<SealedReader<'_>> {
        Ok(SealedReader { file: self, reader: self.reader()? })
    }

    /// For a caller that keeps the file open longer than it can borrow this.
    pub fn reader(&self) -> Result<Arc<dyn ReadAt>> {
        if let Some(file) = &self.stand_in {
            return Ok(file.clone());
        }
        let file = self.files.storage.open(&self.name).map_err(self.files.read_failed(&self.name))?;
        Ok(match &self.part {
            Some(part) => Arc::new(PartReader { file, start: part.start.into() }),
            None => file.into(),
        })
    }

    pub fn read_with(&self, reader: &dyn ReadAt, offset: u64, buffer: &mut [u8]) -> Result<()> {
        reader.read_at(offset, buffer).map_err(self.files.read_failed(&self.name))
    }

    /// A part of a pass from start to end. If it has to wait, or the last one `was_cold`, the system is told
    /// of the bytes that come `next`. Returns whether that was so.
    pub fn read_in_passing(
        &self,
        offset: u64,
        buffer: &mut [u8],
        next: Range<u64>,
        was_cold: bool,
    ) -> Result<bool> {
        if self.is_read_once {
            self.files
                .storage
                .read_once(&self.name, offset, buffer)
                .map_err(self.files.read_failed(&self.name))?;
            return Ok(false);
        }
        let reader = self.reader()?;
        let is_cached = reader.read_cached(offset, buffer);
        if was_cold || !is_cached {
            reader.will_read(next);
        }
        if !is_cached {
            self.read_with(&*reader, offset, buffer)?;
        }
        Ok(was_cold || !is_cached)
    }

    /// The least and the most that are worth taking in one read of such a pass.
    pub fn read_sizes(&self) -> (usize, usize) {
        if self.is_remote() {
            (1 << 20, 8 << 20)
        } else if self.is_read_once {
            (16 << 10, 512 << 10)
        } else {
            (16 << 10, 128 << 10)
        }
    }

    pub fn read_header(&self) -> Result<[u8; HEADER]> {
        let mut header = [0; HEADER];
        self.open()?.read(0, &mut header)?;
        Ok(header)
    }

    pub fn check_header(&self) -> Result<()> {
        if self.read_header()? != *self.seal.header() {
            return Err(Error::damaged(&self.name, "its header is damaged, or is that of another file"));
        }
        Ok(())
    }

    pub fn damaged_at(&self, offset: u64) -> impl FnOnce(Malformed) -> Error {
        move |fault| Error::damaged(&self.name, format_args!("at byte {}, {fault}", self.position(offset)))
    }
}

pub struct SealedReader<'a> {
    file: &'a SealedFile,
    reader: Arc<dyn ReadAt>,
}

impl SealedReader<'_> {
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read_with(&*self.reader, offset, buffer)
    }
}

struct PartReader {
    file: Box<dyn ReadAt>,
    start: u64,
}

impl ReadAt for PartReader {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        self.file.read_at(self.start + offset, buffer)
    }
}

impl ReadAt for Vec<u8> {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        std::io::Read::read_exact(&mut self.get(offset as usize..).unwrap_or_default(), buffer)
    }
}
