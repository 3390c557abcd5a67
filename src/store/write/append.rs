//! Appending runs to each bucket's data file, and indexing them at the end.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::index_writer::{EntrySource, IndexCounts, IndexWriter};
use super::spill::Spill;
use crate::error::{Error, Result};
use crate::format::commit::{Segment, Shape, Totals};
use crate::format::index::{BlockRef, Extent, IndexEntry};
use crate::format::names::Txn;
use crate::format::seal::{FileKind, HEADER};
use crate::parallel::{self, lock};
use crate::storage::{ALIGNMENT, LEAST_DIRECT_WRITE};
use crate::store::files::Files;
use crate::store::memory::take;
use crate::store::run_writer::RunWriter;
use crate::store::sealed::SealedFile;
use crate::store::transaction::Transaction;
use crate::store::transaction::fold::first_to_fold;

/// An index with fewer entries is always folded into the next.
const SMALL_INDEX: u64 = 2048;

pub struct Appender {
    files: Files,
    shape: Shape,
    txn: Txn,
    /// By bucket. Each lock guards the end of that bucket's data file, and is held while a piece is written there.
    tails: Vec<Mutex<BucketTail>>,
    /// How much more memory notes may take before they spill.
    room: AtomicU64,
    spill: Spill,
}

/// An appender as it was saved.
#[derive(Serialize, Deserialize)]
pub struct Tails {
    txn: Txn,
    tails: Vec<BucketTail>,
    spill_length: u64,
}

/// What a transaction has added to one bucket.
#[derive(Clone, Serialize, Deserialize)]
struct BucketTail {
    data: Txn,
    start: u64,
    end: u64,
    totals: Totals,
    last_spilled: u64,
    #[serde(skip)]
    notes: Vec<IndexNote>,
    #[serde(skip)]
    prepared: bool,
}

/// What the index needs to know of a piece of a run.
type IndexNote = (Extent, Vec<IndexEntry>, Vec<BlockRef>);

impl BucketTail {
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
        let (files, shape, txn) = (transaction.files().clone(), transaction.next().shape, transaction.txn());
        let committed = |bucket| {
            let last = transaction.segments(bucket)?.last().filter(|last| last.bundle.is_none());
            Ok(last.map_or(BucketTail::new(txn, HEADER as u64), |segment| {
                BucketTail::new(segment.data, segment.end)
            }))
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
            spill: Spill::new(&files, txn, spill_length),
            room: (transaction.context.memory as u64 / 8).into(),
            tails: tails.into_iter().map(Mutex::new).collect(),
            files,
            shape,
            txn,
        };
        for (bucket, tail) in (0..).zip(&appender.tails) {
            let mut tail = lock(tail);
            if tail.has_runs() {
                appender.prepare(bucket, &mut tail)?;
                appender.spill.read(tail.last_spilled)?;
            }
        }
        Ok(appender)
    }

    fn data(&self, bucket: u32, tail: &BucketTail) -> SealedFile {
        SealedFile::new(&self.files, self.shape.file(FileKind::Data, bucket, tail.data))
    }

    /// Makes sure that the data file is the right one, and that it ends where the tail does.
    fn prepare(&self, bucket: u32, tail: &mut BucketTail) -> Result<()> {
        let mut data = self.data(bucket, tail);
        // A hard link may be another store's, whose own appends would be overwritten.
        if tail.data != self.txn
            && !tail.has_runs()
            && self.files.local()?.is_shared(&data.name).map_err(self.files.read_failed(&data.name))?
        {
            *tail = BucketTail::new(self.txn, HEADER as u64);
            data = self.data(bucket, tail);
        }
        if tail.end == HEADER as u64 {
            self.files.write_at(&data.name, 0, data.seal.header())?;
        }
        data.check_header()?;
        let size = data.size()?;
        if size < tail.end {
            return Err(Error::damaged(&data.name, "the file is cut short"));
        } else if size > tail.end {
            self.files
                .local()?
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
            self.files.write_at(&data.name, offset, bytes)?;
            if take(&self.room, note_size(piece.entries, piece.blocks)) {
                tail.notes.push((piece.extent, piece.entries.to_vec(), piece.blocks.to_vec()));
            } else {
                self.spill.write(&mut tail.last_spilled, piece.extent, piece.entries, piece.blocks)?;
            }
            tail.end = offset + bytes.len() as u64;
            tail.totals += piece.totals;
            Ok(())
        })
    }

    pub fn save(&self) -> Result<Tails> {
        let (mut tails, mut written) = (Vec::new(), Vec::new());
        for (bucket, tail) in (0..).zip(&self.tails) {
            let mut tail = lock(tail);
            for (extent, entries, blocks) in std::mem::take(&mut tail.notes) {
                self.spill.write(&mut tail.last_spilled, extent, &entries, &blocks)?;
                self.room.fetch_add(note_size(&entries, &blocks), Relaxed);
            }
            written.extend(tail.has_runs().then(|| self.data(bucket, &tail).name));
            tails.push(tail.clone());
        }
        if !written.is_empty() {
            written.push(self.spill.file.name.clone());
        }
        self.files.sync(&written)?;
        Ok(Tails { txn: self.txn, tails, spill_length: self.spill.length() })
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
        let mut notes = self.spill.read(tail.last_spilled)?;
        notes.extend(
            tail.notes
                .drain(..)
                .map(|(extent, entries, blocks)| (extent, EntrySource::InMemory(entries, blocks))),
        );
        notes.sort_by_key(|(extent, _)| (extent.run, extent.offset));

        let segments = transaction.segments(bucket)?;
        // A sparse index lacks the entries that a merged one would need.
        let stays = |segment: &Segment| segment.data != tail.data || segment.is_sparse();
        let same_file = segments.iter().rposition(stays).map_or(0, |last| last + 1);
        let sizes: Vec<u64> = segments[same_file..].iter().map(|segment| segment.entries).collect();
        let added = notes.iter().map(|(_, source)| source.entries()).sum();
        let (kept, folded) = segments.split_at(same_file + first_to_fold(&sizes, added, SMALL_INDEX));

        let (mut extents, mut sources) = (Vec::new(), Vec::new());
        for segment in folded {
            let index = transaction.base.index(bucket, segment);
            extents.extend(index.extents()?);
            sources.push(EntrySource::Written(index.entries, index.blocks.words));
        }
        for (extent, source) in notes {
            extent.join(&mut extents);
            sources.push(source);
        }
        let (name, seal) = self.shape.file(FileKind::Index, bucket, self.txn);
        let mut writer = IndexWriter::new(self.files.create(&name)?, seal);
        writer.merge(sources, transaction.context.memory_per_thread() / 8)?;
        let IndexCounts { entries, omitted, blocks } = writer.finish(&extents)?;
        let segment = Segment {
            data: tail.data,
            start: folded.first().map_or(tail.start, |segment| segment.start),
            end: tail.end,
            index: self.txn,
            entries,
            omitted,
            blocks,
            extents: extents.len() as u32,
            totals: folded.iter().map(|segment| segment.totals).chain([tail.totals]).sum(),
            bundle: None,
        };
        Ok((kept.len(), segment))
    }
}

fn note_size(entries: &[IndexEntry], blocks: &[BlockRef]) -> u64 {
    (size_of_val(entries) + size_of_val(blocks) + 2 * size_of::<IndexNote>()) as u64
}
