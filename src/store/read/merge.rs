//! Reading sorted runs as one sorted stream, in which each key's values are together and in input order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use super::scanner::Scanner;
use crate::context::Progress;
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::format::block::RunId;
use crate::format::codec::Decompressor;
use crate::format::index::{BlockRef, Extent};
use crate::format::names::Txn;
use crate::format::records::{self, Stored};
use crate::format::seal::Seal;
use crate::route::{Layout, Place};
use crate::store::files::SealedFile;
use crate::store::write::run_writer::{Blocking, Piece, RunWriter};

const LEAST_READ: usize = 16 << 10;
const LEAST_REMOTE_READ: usize = 1 << 20;

pub struct Run {
    file: Arc<SealedFile>,
    extents: Vec<Extent>,
}

impl Run {
    /// The runs that a file's extents, in order, make up.
    pub fn all_of(file: &Arc<SealedFile>, extents: &[Extent]) -> Vec<Self> {
        let runs = extents.chunk_by(|one, next| one.run == next.run);
        runs.map(|extents| Self { file: file.clone(), extents: extents.to_vec() }).collect()
    }

    pub fn id(&self) -> RunId {
        self.extents[0].run
    }

    pub fn bytes(&self) -> u64 {
        self.extents.iter().map(|extent| extent.length).sum()
    }

    fn least_read(&self) -> usize {
        if self.file.is_remote() { LEAST_REMOTE_READ } else { LEAST_READ }
    }

    /// The least memory in which it can be read.
    fn cost(&self) -> usize {
        let block = self.extents.iter().map(|extent| extent.largest as usize).max().unwrap_or(0);
        size_of::<Cursor>() + block + self.least_read().max(block).min(self.bytes() as usize)
    }
}

/// Sees each block of a merge's runs once, as it is read.
pub trait Watch {
    fn block(&mut self, block: BlockRef, records: &[u8]);
}

impl Watch for () {
    fn block(&mut self, _: BlockRef, _: &[u8]) {}
}

/// Reports the blocks' bytes as progress, a megabyte at a time.
pub struct Meter<'a> {
    progress: &'a dyn Progress,
    unreported: u64,
}

impl<'a> Meter<'a> {
    pub fn new(progress: &'a dyn Progress) -> Self {
        Self { progress, unreported: 0 }
    }
}

impl Watch for Meter<'_> {
    fn block(&mut self, block: BlockRef, _: &[u8]) {
        self.unreported += block.length() as u64;
        if self.unreported >= 1 << 20 {
            self.progress.advance(std::mem::take(&mut self.unreported));
        }
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.progress.advance(self.unreported);
    }
}

/// Visits the records of `runs`, which are in input order. If they are too many for `memory`, groups
/// of them are first merged into a temporary file.
pub fn merge(
    mut runs: Vec<Run>,
    layout: Layout,
    memory: usize,
    watch: &mut dyn Watch,
    visit: impl FnMut(Place, &Stored<'_>) -> Result<()>,
) -> Result<()> {
    let mut watch = Some(watch);
    while runs.len() > 2 && runs.iter().map(Run::cost).sum::<usize>() > memory {
        runs = merge_groups(runs, layout, memory, watch.take().unwrap_or(&mut ()))?;
    }
    merge_at_once(runs, layout, memory, watch.unwrap_or(&mut ()), visit)
}

fn merge_groups(runs: Vec<Run>, layout: Layout, memory: usize, watch: &mut dyn Watch) -> Result<Vec<Run>> {
    let failed = |cause| {
        Error::io("use a temporary file in", std::env::temp_dir().as_os_str().as_encoded_bytes(), cause)
    };
    let (temporary, seal) = (Arc::new(tempfile::tempfile().map_err(failed)?), Seal::scratch(Txn::new(0)));
    let file = Arc::new(runs[0].file.temporary(seal, temporary.clone()));
    let mut writer = RunWriter::new(Blocking::for_scratch())?;
    let mut extents = Vec::<Extent>::new();
    let mut write = |writer: &mut RunWriter| {
        writer.take(&seal, extents.last().map_or(0, Extent::end), |piece: Piece<'_>| {
            piece.extent.join(&mut extents);
            temporary.as_ref().write_all(piece.bytes).map_err(failed)
        })
    };
    let mut runs = runs.into_iter().peekable();
    for sequence in 0.. {
        let (mut count, mut cost) = (0, 0);
        let mut fits = |run: &Run| {
            (count, cost) = (count + 1, cost + run.cost());
            count <= 2 || cost <= memory
        };
        let group: Vec<Run> = std::iter::from_fn(|| runs.next_if(&mut fits)).collect();
        if group.is_empty() {
            break;
        }
        writer.start(RunId { sequence, ..RunId::default() });
        merge_at_once(group, layout, memory, watch, |place, stored| {
            writer.push(place.fingerprint, stored);
            if writer.is_full() { write(&mut writer) } else { Ok(()) }
        })?;
        write(&mut writer)?;
    }
    Ok(Run::all_of(&file, &extents))
}

fn merge_at_once(
    runs: Vec<Run>,
    layout: Layout,
    memory: usize,
    watch: &mut dyn Watch,
    mut visit: impl FnMut(Place, &Stored<'_>) -> Result<()>,
) -> Result<()> {
    let spare = memory.saturating_sub(runs.iter().map(Run::cost).sum()) / runs.len().max(1);
    let mut shared = Shared { layout, decompressor: Decompressor::default(), watch };
    let mut cursors: Vec<Cursor> = runs.into_iter().map(|run| Cursor::new(run, spare)).collect();
    let mut heap = BinaryHeap::new();
    for (number, cursor) in cursors.iter_mut().enumerate() {
        cursor.read_key(&mut shared)?;
        heap.extend(cursor.place.map(|place| Reverse((place, number))));
    }
    // The runs whose next key has the least place, in input order.
    let (mut tied, mut key) = (Vec::new(), Vec::new());
    while let Some(Reverse((place, first))) = heap.pop() {
        tied.push(first);
        while heap.peek().is_some_and(|next| next.0.0 == place) {
            tied.extend(heap.pop().map(|next| next.0.1));
        }
        while let Some(least) = tied.iter().map(|&number| cursors[number].key()).min() {
            least.clone_into(&mut key);
            for &number in &tied {
                let cursor = &mut cursors[number];
                while cursor.place == Some(place) && cursor.key() == key {
                    cursor.visit_key(|stored| visit(place, stored))?;
                    cursor.read_key(&mut shared)?;
                }
            }
            tied.retain(|&number| {
                let next = cursors[number].place;
                heap.extend(next.filter(|&next| next != place).map(|next| Reverse((next, number))));
                next == Some(place)
            });
        }
    }
    Ok(())
}

struct Shared<'a> {
    layout: Layout,
    decompressor: Decompressor,
    watch: &'a mut dyn Watch,
}

/// A position in a run, just after a key.
struct Cursor {
    scanner: Scanner,
    extents: std::vec::IntoIter<Extent>,
    block_offset: u64,
    key: Range<usize>,
    at: usize,
    /// That of the key; `None` at the end.
    place: Option<Place>,
}

impl Cursor {
    fn new(run: Run, spare_memory: usize) -> Self {
        let read_size = (run.least_read() + spare_memory).min(8 * run.least_read());
        let scanner = Scanner::new(run.file, 0..0, read_size);
        Self { scanner, extents: run.extents.into_iter(), block_offset: 0, key: 0..0, at: 0, place: None }
    }

    #[inline]
    fn key(&self) -> &[u8] {
        &self.scanner.records()[self.key.clone()]
    }

    fn damaged(&self, fault: Malformed) -> Error {
        self.scanner.file.damaged_at(self.block_offset)(fault)
    }

    #[inline]
    fn read_key(&mut self, shared: &mut Shared<'_>) -> Result<()> {
        if self.at == self.scanner.records().len() && !self.next_block(shared)? {
            self.place = None;
            return Ok(());
        }
        let block = self.scanner.records();
        let mut rest = &block[self.at..];
        let key = records::take_key(&mut rest).map_err(|fault| self.damaged(fault))?;
        self.at = block.len() - rest.len();
        self.key = self.at - key.len()..self.at;
        self.place = Some(shared.layout.place(key));
        Ok(())
    }

    fn next_block(&mut self, shared: &mut Shared<'_>) -> Result<bool> {
        while self.scanner.rest.is_empty() {
            let Some(extent) = self.extents.next() else { return Ok(false) };
            self.scanner.rest = extent.offset..extent.end();
        }
        (self.block_offset, self.at) = (self.scanner.rest.start, 0);
        let header = self.scanner.next(&mut shared.decompressor)?.map_err(|fault| self.damaged(fault))?;
        shared.watch.block(BlockRef::new(self.block_offset, header.length), self.scanner.records());
        Ok(true)
    }

    /// Visits the records of this block that share the key.
    #[inline]
    fn visit_key(&mut self, mut visit: impl FnMut(&Stored<'_>) -> Result<()>) -> Result<()> {
        let block = self.scanner.records();
        let (key, mut rest) = (&block[self.key.clone()], &block[self.at..]);
        loop {
            visit(&records::take_body(key, &mut rest).map_err(|fault| self.damaged(fault))?)?;
            match rest {
                [0, more @ ..] => rest = more,
                _ => break,
            }
        }
        self.at = block.len() - rest.len();
        Ok(())
    }
}
