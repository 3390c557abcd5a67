//! Taking one input's records into the store, so that they can all be taken back.

use std::io::{self, Read};

use twox_hash::XxHash3_128;

use crate::error::Result;
use crate::format::codec::room;
use crate::format::commit::Totals;
use crate::format::dead::Dead;
use crate::input::{Digest, Sink};
use crate::record::{CHUNK, Chunk, Head, Record};
use crate::store::ledger::Banned;
use crate::store::{Feed, Mark};

pub struct Intake<'a, 'f> {
    feed: &'a mut Feed<'f>,
    banned: &'a Banned,
    /// What has been written and must not be seen.
    dead: &'a mut Dead,
    input: u64,
    start: Mark,
    pub totals: Totals,
    streamed_values: u64,
    /// How things stood before the last streamed value.
    before_stream: Option<(Mark, Totals)>,
    buffer: Vec<u8>,
    /// Of the records, for an input whose bytes may prove unreadable.
    hasher: Option<Box<XxHash3_128>>,
    /// For a dry run to show.
    pub first_keys: Vec<Vec<u8>>,
    keys_wanted: usize,
}

impl<'a, 'f> Intake<'a, 'f> {
    pub fn new(feed: &'a mut Feed<'f>, banned: &'a Banned, dead: &'a mut Dead, input: u64) -> Self {
        Self {
            start: feed.mark(),
            feed,
            banned,
            dead,
            input,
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

    #[inline(always)]
    fn push(&mut self, head: Head<'_>, chunk: Option<Chunk>, bytes: &[u8]) -> Result<()> {
        if let Some(hasher) = &mut self.hasher {
            hasher.write(head.key);
            hasher.write(bytes);
        }
        if self.first_keys.len() < self.keys_wanted && chunk.is_none_or(|chunk| chunk.offset == 0) {
            self.first_keys.push(head.key.to_vec());
        }
        if self.banned.holds(head.key) {
            return Ok(());
        }
        let record = Record { head, input: self.input, chunk, bytes };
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
        self.before_stream = Some((self.feed.mark(), self.totals));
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
        let Some((mark, totals)) = self.before_stream.take() else { return };
        self.totals = totals;
        if !self.feed.take_back(mark) {
            self.dead.add_value(self.input, self.streamed_values - 1);
        }
    }
}
