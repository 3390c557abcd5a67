//! Taking one input's records into the store, so that they can all be taken back.

use std::io::{self, Read};

use twox_hash::XxHash3_128;

use crate::error::Result;
use crate::format::codec::room;
use crate::format::commit::Totals;
use crate::format::dead::Dead;
use crate::input::{Digest, Sink};
use crate::record::{CHUNK, Chunk, Head, Record};
use crate::store::ledger::{Entry, Hash128, Ledger, Thinning};
use crate::store::{Feed, Mark};

pub struct Intake<'a, 'f> {
    feed: &'a mut Feed<'f>,
    ledger: &'a Ledger,
    /// The earlier input that this one is taken to start with, and its thinnings if they apply.
    predecessor: Option<&'a Entry>,
    pub thinnings: &'a [Thinning],
    /// Whether they have kept any record out.
    pub is_thinned: bool,
    pub first_record: Option<Hash128>,
    /// What has been written and must not be seen.
    dead: &'a mut Dead,
    input: u64,
    start: Mark,
    /// How many records have come, and what is kept of them.
    pub read: u64,
    pub totals: Totals,
    streamed_values: u64,
    /// How things stood before the last streamed value.
    before_stream: Option<(Mark, u64, Totals)>,
    buffer: Vec<u8>,
    /// Of the records, for an input whose bytes may prove unreadable.
    hasher: Option<Box<XxHash3_128>>,
    /// For a dry run to show.
    pub first_keys: Vec<Vec<u8>>,
    keys_wanted: usize,
}

impl<'a, 'f> Intake<'a, 'f> {
    pub fn new(feed: &'a mut Feed<'f>, ledger: &'a Ledger, dead: &'a mut Dead, input: u64) -> Self {
        Self {
            start: feed.mark(),
            feed,
            ledger,
            predecessor: None,
            thinnings: &[],
            first_record: None,
            is_thinned: false,
            dead,
            input,
            read: 0,
            totals: Totals::default(),
            streamed_values: 0,
            before_stream: None,
            buffer: Vec::new(),
            hasher: None,
            first_keys: Vec::new(),
            keys_wanted: 0,
        }
    }

    pub fn keeping(self, digest: bool, keys_wanted: usize) -> Self {
        Self { hasher: digest.then(Box::default), keys_wanted, ..self }
    }

    pub fn succeeding(self, predecessor: Option<&'a Entry>) -> Self {
        Self { predecessor, ..self }
    }

    pub fn digest(&self) -> Option<Digest> {
        self.hasher
            .as_ref()
            .map(|hasher| Digest { length: self.totals.value_bytes, hash: hasher.finish_128() })
    }

    /// Leaves no record of the input behind.
    pub fn discard(self) {
        if !self.feed.take_back(self.start) {
            self.dead.add_input(self.input);
        }
    }

    #[cold]
    fn begin(&mut self, first: &Record<'_>) {
        if self.hasher.is_some() || self.predecessor.is_some() {
            self.first_record = Some(Hash128::of(&[first.head.key, first.bytes].concat()));
            self.thinnings = self.predecessor.map_or(&[], |old| old.thinnings_for(self.first_record));
        }
    }

    #[inline(always)]
    fn push(&mut self, head: Head<'_>, chunk: Option<Chunk>, bytes: &[u8]) -> Result<()> {
        if let Some(hasher) = &mut self.hasher {
            hasher.write(head.key);
            hasher.write(bytes);
        }
        if self.first_keys.len() < self.keys_wanted && chunk.is_none_or(|chunk| chunk.offset == 0) {
            self.first_keys.push(head.key.to_vec());
        }
        let record = Record { head, input: self.input, chunk, bytes };
        if self.read == 0 {
            self.begin(&record);
        }
        self.read += u64::from(record.starts_value());
        if self.ledger.banned().holds(head.key) {
            return Ok(());
        }
        if self.ledger.erased().holds(self.thinnings, self.read, head.key) {
            self.is_thinned = true;
            return Ok(());
        }
        self.totals.count(&record);
        self.feed.push(&record)
    }
}

impl Sink for Intake<'_, '_> {
    fn record(&mut self, head: Head<'_>, value: &[u8]) -> Result<()> {
        if value.len() <= CHUNK {
            return self.push(head, None, value);
        }
        // Reading from a slice cannot fail.
        self.stream(head, value.len() as u64, &mut &*value).map(drop)
    }

    fn stream(&mut self, head: Head<'_>, size: u64, from: &mut dyn Read) -> Result<io::Result<()>> {
        self.before_stream = Some((self.feed.mark(), self.read, self.totals));
        let serial = self.streamed_values;
        self.streamed_values += 1;
        let mut buffer = std::mem::take(&mut self.buffer);
        for offset in (0..size.max(1)).step_by(CHUNK) {
            let bytes = room(&mut buffer, (size - offset).min(CHUNK as u64) as usize);
            if let Err(cause) = from.read_exact(bytes) {
                self.retract();
                return Ok(Err(cause));
            }
            self.push(head, (size > CHUNK as u64).then_some(Chunk { serial, offset, size }), bytes)?;
        }
        self.buffer = buffer;
        Ok(Ok(()))
    }

    fn retract(&mut self) {
        let Some((mark, read, totals)) = self.before_stream.take() else { return };
        (self.read, self.totals) = (read, totals);
        if !self.feed.take_back(mark) {
            self.dead.add_value(self.input, self.streamed_values - 1);
        }
    }
}
