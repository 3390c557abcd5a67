//! An index, and its tables of blocks and of extents.

use super::pages::Pages;
use crate::error::{Error, Result};
use crate::format::OUT_OF_RANGE;
use crate::format::commit::Segment;
use crate::format::index::{BlockRef, EXTENT, Extent, Word};
use crate::format::seal::{CHECKSUM, HEADER};
use crate::format::span::Summary;
use crate::store::sealed::SealedFile;

pub struct Index {
    pub entries: Pages,
    pub blocks: Pages,
    pub segment: Segment,
}

impl Index {
    pub fn new(file: SealedFile, segment: &Segment) -> Self {
        let entries = Pages { file, offset: HEADER as u64, words: segment.entries };
        Self { blocks: entries.followed_by(segment.blocks.into()), entries, segment: *segment }
    }

    /// The same index, with all of its file read at once.
    pub fn in_memory(&self) -> Result<Self> {
        Ok(Self::new(self.file().in_memory(self.segment.index_bytes() as usize)?, &self.segment))
    }

    pub fn file(&self) -> &SealedFile {
        &self.entries.file
    }

    pub fn extents(&self) -> Result<Vec<Extent>> {
        let (file, offset) = (self.file(), self.blocks.end());
        let length = CHECKSUM + self.segment.extents as usize * EXTENT;
        // Much memory is taken only for a table that is really there.
        if length > 1 << 20 {
            file.open()?.read(offset + length as u64 - 1, &mut [0])?;
        }
        let mut bytes = vec![0; length];
        file.open()?.read(offset, &mut bytes)?;
        let table = file.seal.open(offset, &bytes).map_err(file.damaged_at(offset))?;
        let extents: Vec<Extent> = table.as_chunks().0.iter().map(Extent::decode).collect();
        let is_inside =
            |extent: &Extent| self.segment.start <= extent.offset && extent.end() <= self.segment.end;
        if extents.iter().all(is_inside) { Ok(extents) } else { Err(file.damaged_at(offset)(OUT_OF_RANGE)) }
    }

    pub fn no_such_block(&self) -> Error {
        Error::damaged(&self.file().name, "an entry names a block that the index does not have")
    }

    /// The whole table of blocks.
    pub fn table(&self) -> Result<Vec<Word>> {
        let mut table = Vec::new();
        self.blocks.read_all(|words| table.extend_from_slice(words))?;
        Ok(table)
    }

    /// The word with this number in the table, and its summary if it leads one.
    pub fn item<'t>(&self, table: &'t [Word], number: usize) -> Result<(BlockRef, Option<&'t [u8]>)> {
        let word = BlockRef::from(*table.get(number).ok_or_else(|| self.no_such_block())?);
        let summary =
            |length| table[number + 1..].as_flattened().get(..length).ok_or_else(|| self.no_such_block());
        Ok((word, word.summary_length().map(summary).transpose()?))
    }

    /// Each word of the table that stands for blocks, with its summary if it leads one.
    pub fn items<'t>(
        &self,
        table: &'t [Word],
    ) -> impl Iterator<Item = Result<(BlockRef, Option<Summary<'t>>)>> {
        let mut number = 0;
        std::iter::from_fn(move || {
            let at = number;
            number += BlockRef::from(*table.get(at)?).words();
            let parse = |(word, summary): (_, Option<_>)| {
                Ok((word, summary.map(|bytes| self.parse(word, bytes)).transpose()?))
            };
            Some(self.item(table, at).and_then(parse))
        })
    }

    /// The summaries in the table.
    pub fn summaries<'t>(&self, table: &'t [Word]) -> impl Iterator<Item = Result<Summary<'t>>> {
        self.items(table).filter_map(|item| item.map(|(_, summary)| summary).transpose())
    }

    #[inline]
    pub(super) fn parse<'t>(&self, word: BlockRef, summary: &'t [u8]) -> Result<Summary<'t>> {
        Summary::parse(word.offset(), summary).map_err(|fault| Error::damaged(&self.file().name, fault))
    }
}
