//! A block too long to hold, watched for the start of another record as it goes by.

use std::io::{self, Read};

use memchr::memmem;

use super::ends::{LOOKAHEAD, closes_block};
use crate::input::fault::invalid;
use crate::input::stream::Stream;

const NEXT_RECORD: &[u8] = b"\nWARC/";

pub struct LongBlock<'w, 's> {
    from: io::Take<&'w mut Stream<'s>>,
    /// The last few bytes, since a version line may lie across two reads.
    recent: Vec<u8>,
    saw_record: bool,
    line_end: &'static [u8],
}

impl<'w, 's> LongBlock<'w, 's> {
    pub fn new(from: &'w mut Stream<'s>, size: u64, line_end: &'static [u8]) -> Self {
        Self { from: from.take(size), recent: Vec::new(), saw_record: false, line_end }
    }

    pub fn left(&self) -> u64 {
        self.from.limit()
    }

    fn watch(&mut self, bytes: &[u8]) {
        self.recent.extend_from_slice(bytes);
        self.saw_record |= memmem::find(&self.recent, NEXT_RECORD).is_some();
        self.recent.drain(..self.recent.len().saturating_sub(NEXT_RECORD.len()));
    }

    /// Whether the length was right. If it was not, and covered other records, they are lost.
    pub fn finish(mut self) -> io::Result<bool> {
        io::copy(&mut self, &mut io::sink())?;
        let is_whole = self.left() == 0;
        let after = self.from.get_mut().peek(LOOKAHEAD).to_vec();
        if is_whole && closes_block(&after, self.line_end) {
            return Ok(true);
        }
        self.watch(after.get(..NEXT_RECORD.len() - 1).unwrap_or(&after));
        if self.saw_record { Err(invalid("a wrong Content-Length covers other records")) } else { Ok(false) }
    }
}

impl Read for LongBlock<'_, '_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.from.read(into)?;
        self.watch(into.split_at(count).0);
        Ok(count)
    }
}
