//! Appending runs to each bucket's data file, and indexing them at the end.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::files::{Files, SealedFile};
use super::index_reader::Pages;
use super::index_writer::{IndexWriter, Source};
use super::run_writer::RunWriter;
use super::transaction::{Transaction, first_to_fold};
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::format::commit::{Segment, Shape, Totals};
use crate::format::index::{self, ENTRY, EXTENT, Entry, Extent};
use crate::format::names::{self, Txn};
use crate::format::seal::{CHECKSUM, FileKind, HEADER, Seal};
use crate::parallel::{self, lock};
use crate::storage::{ALIGNMENT, FileSystem, LEAST_DIRECT_WRITE};

/// An index with fewer entries is always folded into the next.
const SMALL_INDEX: u64 = 2048;

/// In the spill file a note is pages of entries, and then this:
/// `checksum | extent | number of entries u64 | offset of the bucket's trailer before, or 0, u64`.
const TRAILER: usize = CHECKSUM + EXTENT + 16;

pub struct Appender {
    files: Files,
    shape: Shape,
    txn: Txn,
    tails: Vec<Mutex<Tail>>,
    /// How much more memory notes may take before they spill.
    room: AtomicUsize,
    spill: SealedFile,
    spill_length: AtomicU64,
}

/// An appender as it was saved.
#[derive(Serialize, Deserialize)]
pub struct Tails {
    txn: Txn,
    tails: Vec<Tail>,
    spill_length: u64,
}

/// What a transaction has added to one bucket.
#[derive(Clone, Serialize, Deserialize)]
struct Tail {
    data: Txn,
    start: u64,
    end: u64,
    totals: Totals,
    last_spilled: u64,
    #[serde(skip)]
    notes: Vec<(Extent, Vec<Entry>)>,
    #[serde(skip)]
    prepared: bool,
}

impl Tail {
    fn new(data: Txn, end: u64) -> Self {
        Self {
            data,
            start: end,
            end,
            totals: Totals::default(),
            last_spilled: 0,
            notes: Vec::new(),
            prepared: false,
        }
    }

    fn has_runs(&self) -> bool {
        self.end > self.start
    }
}

impl Appender {
    pub fn new(transaction: &Transaction, saved: Option<Tails>) -> Result<Self> {
        let (files, shape, txn) = (transaction.files().clone(), transaction.next.shape, transaction.txn());
        let committed = |bucket| {
            let last = transaction.segments(bucket)?.last();
            Ok(last.map_or(Tail::new(txn, HEADER as u64), |segment| Tail::new(segment.data, segment.end)))
        };
        let Tails { txn, tails, spill_length } = match saved {
            Some(saved) => saved,
            None => Tails {
                txn,
                tails: (0..shape.layout.buckets).map(committed).collect::<Result<_>>()?,
                spill_length: 0,
            },
        };
        let appender = Self {
            spill: files.sealed((format!("{}/spill", names::work(txn)), Seal::scratch(txn))),
            spill_length: spill_length.into(),
            room: (transaction.context.memory / 4).into(),
            tails: tails.into_iter().map(Mutex::new).collect(),
            files,
            shape,
            txn,
        };
        for (bucket, tail) in (0..).zip(&appender.tails) {
            let mut tail = lock(tail);
            if tail.has_runs() {
                appender.prepare(bucket, &mut tail)?;
                appender.spilled_notes(&tail)?;
            }
        }
        Ok(appender)
    }

    fn local(&self) -> Result<&dyn FileSystem> {
        self.files.file_system().ok_or_else(|| Error::Refused("only a local store can be appended to".into()))
    }

    fn write_at(&self, name: &str, offset: u64, bytes: &[u8]) -> Result<()> {
        self.local()?.write_at(name, offset, bytes).map_err(self.files.failed("write", name))
    }

    fn data(&self, bucket: u32, tail: &Tail) -> SealedFile {
        self.files.sealed(self.shape.file(FileKind::Data, bucket, tail.data))
    }

    /// Makes sure that the data file is the right one, and that it ends where the tail does.
    fn prepare(&self, bucket: u32, tail: &mut Tail) -> Result<()> {
        let mut data = self.data(bucket, tail);
        // A hard link may be another store's, whose own appends would be overwritten.
        if tail.data != self.txn
            && !tail.has_runs()
            && self.local()?.is_shared(&data.name).map_err(self.files.read_failed(&data.name))?
        {
            *tail = Tail::new(self.txn, HEADER as u64);
            data = self.data(bucket, tail);
        }
        if tail.end == HEADER as u64 {
            self.write_at(&data.name, 0, data.seal.header())?;
        }
        data.check_header()?;
        let size = data.size()?;
        if size < tail.end {
            return Err(Error::damaged(&data.name, "the file is cut short"));
        } else if size > tail.end {
            self.local()?
                .truncate(&data.name, tail.end)
                .map_err(self.files.failed("truncate", &data.name))?;
        }
        tail.prepared = true;
        Ok(())
    }

    pub fn append(&self, bucket: u32, writer: &mut RunWriter) -> Result<()> {
        let aligned = writer.close_block() >= LEAST_DIRECT_WRITE;
        let mut tail = lock(&self.tails[bucket as usize]);
        if !tail.prepared {
            self.prepare(bucket, &mut tail)?;
        }
        let data = self.data(bucket, &tail);
        let offset = if aligned { tail.end.next_multiple_of(ALIGNMENT as u64) } else { tail.end };
        writer.take(&data.seal, offset, |piece| {
            let bytes = if aligned { piece.padded } else { piece.bytes };
            self.write_at(&data.name, offset, bytes)?;
            let size = note_size(piece.entries);
            if self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(size)).is_ok() {
                tail.notes.push((piece.extent, piece.entries.to_vec()));
            } else {
                self.spill(&mut tail, piece.extent, piece.entries)?;
            }
            tail.end = offset + bytes.len() as u64;
            tail.totals += piece.totals;
            Ok(())
        })
    }

    fn spill(&self, tail: &mut Tail, extent: Extent, entries: &[Entry]) -> Result<()> {
        let pages = index::pages_length(entries.len() as u64);
        let offset = self.spill_length.fetch_add(pages + TRAILER as u64, Relaxed);
        let mut trailer = Vec::new();
        extent.encode(&mut trailer);
        trailer.extend([entries.len() as u64, tail.last_spilled].map(u64::to_le_bytes).as_flattened());
        let mut bytes = Vec::with_capacity(pages as usize + TRAILER);
        index::encode_pages(entries, &self.spill.seal, offset, &mut bytes);
        self.spill.seal.wrap(offset + pages, &trailer, &mut bytes);
        self.write_at(&self.spill.name, offset, &bytes)?;
        tail.last_spilled = offset + pages;
        Ok(())
    }

    fn spilled_notes(&self, tail: &Tail) -> Result<Vec<(Extent, Source)>> {
        let mut notes = Vec::new();
        let mut offset = tail.last_spilled;
        while offset != 0 {
            let mut trailer = [0; TRAILER];
            self.spill.open()?.read(offset, &mut trailer)?;
            let parts = self
                .spill
                .seal
                .open(offset, &trailer)
                .and_then(|body| body.split_first_chunk().ok_or(Malformed("a note is cut short")));
            let (extent, numbers) = parts.map_err(self.spill.damaged_at(offset))?;
            let [entries, before] = bytemuck::pod_read_unaligned::<[u64; 2]>(numbers).map(u64::from_le);
            let pages =
                Pages { file: self.spill.clone(), offset: offset - index::pages_length(entries), entries };
            notes.push((Extent::decode(extent), Source::Written(pages)));
            offset = before;
        }
        Ok(notes)
    }

    pub fn save(&self) -> Result<Tails> {
        let (mut tails, mut written) = (Vec::new(), Vec::new());
        for (bucket, tail) in (0..).zip(&self.tails) {
            let mut tail = lock(tail);
            for (extent, entries) in std::mem::take(&mut tail.notes) {
                self.spill(&mut tail, extent, &entries)?;
                self.room.fetch_add(note_size(&entries), Relaxed);
            }
            written.extend(tail.has_runs().then(|| self.data(bucket, &tail).name));
            tails.push(tail.clone());
        }
        if !written.is_empty() {
            written.push(self.spill.name.clone());
        }
        self.files.sync(&written)?;
        Ok(Tails { txn: self.txn, tails, spill_length: self.spill_length.load(Relaxed) })
    }

    pub fn finish(self, transaction: &mut Transaction) -> Result<()> {
        let touched: Vec<u32> = (0..)
            .zip(&self.tails)
            .filter(|(_, tail)| lock(tail).has_runs())
            .map(|(bucket, _)| bucket)
            .collect();
        let indexed =
            parallel::map(transaction.context.threads, &touched, |&bucket| self.index(transaction, bucket))?;
        touched
            .into_iter()
            .zip(indexed)
            .try_for_each(|(bucket, (kept, new))| transaction.set_segments(bucket, kept, Some(new)))
    }

    /// Indexes a bucket's new runs, together with those of the smaller segments before them.
    /// Returns how many segments stay, and the new one.
    fn index(&self, transaction: &Transaction, bucket: u32) -> Result<(usize, Segment)> {
        let mut tail = lock(&self.tails[bucket as usize]);
        let mut notes = self.spilled_notes(&tail)?;
        notes.extend(tail.notes.drain(..).map(|(extent, entries)| (extent, Source::Held(entries))));
        notes.sort_by_key(|(extent, _)| (extent.run, extent.offset));

        let segments = transaction.segments(bucket)?;
        let same_file = segments.partition_point(|segment| segment.data != tail.data);
        let sizes: Vec<u64> = segments[same_file..].iter().map(|segment| segment.entries).collect();
        let added = notes.iter().map(|(_, source)| source.entries()).sum();
        let (kept, folded) = segments.split_at(same_file + first_to_fold(&sizes, added, SMALL_INDEX));

        let (mut extents, mut sources) = (Vec::new(), Vec::new());
        for segment in folded {
            let index = transaction.base.index(bucket, segment);
            extents.extend(index.extents()?);
            sources.push(Source::Written(index.pages));
        }
        for (extent, source) in notes {
            extent.join(&mut extents);
            sources.push(source);
        }
        let mut writer =
            IndexWriter::create(&self.files, self.shape.file(FileKind::Index, bucket, self.txn))?;
        writer.merge(sources, transaction.context.memory_per_thread() / 8)?;
        let segment = Segment {
            data: tail.data,
            start: folded.first().map_or(tail.start, |segment| segment.start),
            end: tail.end,
            index: self.txn,
            entries: writer.finish(&extents)?,
            extents: extents.len() as u32,
            totals: folded.iter().map(|segment| segment.totals).chain([tail.totals]).sum(),
        };
        Ok((kept.len(), segment))
    }
}

fn note_size(entries: &[Entry]) -> usize {
    entries.len() * ENTRY + 2 * size_of::<(Extent, Vec<Entry>)>()
}
