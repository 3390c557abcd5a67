//! Bytes in one reused buffer, from which parsers borrow their records.

use std::io::{self, BufRead, Read};

use super::digest::Digester;
use super::fault::{Fault, ends_early};

/// The most that is read at a time: small enough to be parsed while it is still in the L2 cache.
const STEP: usize = 128 * 1024;

/// A buffer that a long record has stretched past this is not kept for the next input.
const LARGEST_KEPT: usize = 64 * STEP;

/// A buffered reader that can look any distance ahead. It returns an error only after the bytes before it,
/// and then on every later read.
pub struct Stream<'a> {
    from: Box<dyn Read + 'a>,
    buffer: &'a mut Vec<u8>,
    start: usize,
    end: usize,
    /// How many bytes `from` has given.
    fetched: u64,
    /// How `from` ended, once it has.
    ending: Option<Result<(), Fault>>,
    digester: Option<Box<Digester<'a>>>,
    /// Whether `from` is a codec, so that the file itself has other bytes.
    pub is_decompressed: bool,
}

impl<'a> Stream<'a> {
    pub fn new(from: impl Read + 'a, buffer: &'a mut Vec<u8>) -> Self {
        if !(2 * STEP..=LARGEST_KEPT).contains(&buffer.len()) {
            *buffer = vec![0; 2 * STEP];
        }
        let from = Box::new(from);
        Self {
            from,
            buffer,
            start: 0,
            end: 0,
            fetched: 0,
            ending: None,
            digester: None,
            is_decompressed: false,
        }
    }

    /// Hashes all bytes that are not yet consumed.
    pub fn start_digest(&mut self, mut digester: Digester<'a>) {
        digester.update(self.buffered());
        self.digester = Some(Box::new(digester));
    }

    pub fn digester(&self) -> Option<&Digester<'a>> {
        self.digester.as_deref()
    }

    pub fn take_digester(&mut self) -> Option<Box<Digester<'a>>> {
        self.digester.take()
    }

    /// How many bytes have been consumed.
    pub fn position(&self) -> u64 {
        self.fetched - self.buffered().len() as u64
    }

    #[inline]
    pub fn buffered(&self) -> &[u8] {
        self.buffer.get(self.start..self.end).unwrap_or_default()
    }

    /// Consumes and returns `count` of the buffered bytes.
    #[inline]
    pub fn advance(&mut self, count: usize) -> &[u8] {
        let start = self.start;
        self.consume(count);
        self.buffer.get(start..self.start).unwrap_or_default()
    }

    /// Reads more bytes into the buffer. Returns false at the end of the input.
    pub fn fetch(&mut self) -> io::Result<bool> {
        if self.ending.is_none() {
            self.make_room();
            let mut buffer = std::mem::take(self.buffer);
            self.end += self.pull(buffer.get_mut(self.end..self.end + STEP).unwrap_or_default());
            *self.buffer = buffer;
        }
        self.check()?;
        Ok(self.ending.is_none())
    }

    fn make_room(&mut self) {
        // Moving no more than was consumed keeps the total work linear.
        if self.end - self.start <= self.start {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        // The buffer grows only as bytes arrive, so a false length in the data cannot exhaust memory.
        if self.buffer.len() < self.end + STEP {
            self.buffer.resize(self.end + STEP, 0);
        }
    }

    fn pull(&mut self, into: &mut [u8]) -> usize {
        match self.from.read(into) {
            Ok(0) => self.ending = Some(Ok(())),
            Ok(count) => {
                self.fetched += count as u64;
                if let Some(digester) = &mut self.digester {
                    digester.update(into.get(..count).unwrap_or_default());
                }
                return count;
            }
            Err(error) => self.ending = Some(Err(Fault::or_corrupt(error, |how| format!("the data {how}")))),
        }
        0
    }

    /// The failure that lies after the buffered bytes, if one has been met.
    pub fn check(&self) -> Result<(), Fault> {
        self.ending.clone().unwrap_or(Ok(()))
    }

    /// The next `count` bytes, or fewer before the end or a failure.
    #[inline]
    pub fn peek(&mut self, count: usize) -> &[u8] {
        while self.end - self.start < count && matches!(self.fetch(), Ok(true)) {}
        let buffered = self.buffered();
        buffered.get(..count).unwrap_or(buffered)
    }

    /// Consumes and returns exactly `count` bytes.
    #[inline]
    pub fn exactly(&mut self, count: usize) -> io::Result<&[u8]> {
        if self.peek(count).len() < count {
            self.check()?;
            return Err(ends_early());
        }
        Ok(self.advance(count))
    }

    pub fn at_end(&mut self) -> io::Result<bool> {
        Ok(self.fill_buf()?.is_empty())
    }

    pub fn skip(&mut self, mut count: u64) -> io::Result<()> {
        while count > 0 {
            match count.min(self.fill_buf()?.len() as u64) {
                0 => return Err(ends_early()),
                step => count -= self.advance(step as usize).len() as u64,
            }
        }
        Ok(())
    }

    /// Reads to the end, where checksums lie.
    pub fn drain(&mut self) -> Result<(), Fault> {
        self.start = self.end;
        while let Ok(true) = self.fetch() {
            self.start = self.end;
        }
        self.check()
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.start == self.end && into.len() >= STEP && self.ending.is_none() {
            let count = self.pull(into);
            self.check()?;
            return Ok(count);
        }
        if into.is_empty() {
            return Ok(0);
        }
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Stream<'_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.start == self.end {
            self.fetch()?;
        }
        Ok(self.buffered())
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.start = self.end.min(self.start + count);
    }
}

pub fn read_array<const N: usize>(from: &mut (impl Read + ?Sized)) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Appends exactly `count` bytes, allocating only for those that come.
pub fn append_exactly(from: &mut dyn BufRead, count: u64, to: &mut Vec<u8>) -> io::Result<()> {
    if from.take(count).read_to_end(to)? as u64 == count { Ok(()) } else { Err(ends_early()) }
}

/// Consumes bytes for as long as `passes` holds, and counts them.
pub fn skip_while(from: &mut (impl BufRead + ?Sized), passes: impl Fn(u8) -> bool) -> io::Result<u64> {
    let mut total = 0;
    loop {
        let bytes = from.fill_buf()?;
        let count = bytes.iter().take_while(|&&byte| passes(byte)).count();
        let done = count < bytes.len() || bytes.is_empty();
        from.consume(count);
        total += count as u64;
        if done {
            return Ok(total);
        }
    }
}
