//! Reads one input from its raw bytes to its records, and decides which fault to report if that fails.

use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::io::{self, BufRead};

use super::codec::{self, Layers};
use super::digest::{Digest, Digester, Prefixes, marks_within};
use super::fault::{Fault, ParseError, ParseResult, Reason};
use super::options::{Format, ReadOptions};
use super::parse::InputParser;
use super::raw::{RawInput, cannot_copy};
use super::remote;
use super::rules::ReadRules;
use super::sink::{Reading, Sink};
use super::source::{Input, Source, Stamp};
use super::stream::Stream;
use crate::error::Result;

/// How much of an input is hashed before its sink has to say what it wants of it.
pub const HEAD: usize = 64 << 10;

/// Reads inputs one after another, reusing its buffers. Each worker has one.
pub struct Reader {
    rules: ReadRules,
    /// The buffer for an input's bytes before decompression.
    raw: Vec<u8>,
    layers: Layers,
    /// The buffer for text that has been converted to UTF-8.
    converted: Vec<u8>,
    /// A copy of the pipe that has a `--name`, kept if it may have to be read again. A command has at most
    /// one such pipe.
    pipe_copy: RefCell<Option<File>>,
    /// The bytes of the input that is read next, if they have been fetched.
    pub fetched: Option<Vec<u8>>,
}

impl Reader {
    /// Refuses options that are invalid or contradict each other.
    pub fn new(options: &ReadOptions) -> Result<Self> {
        let rules = ReadRules::new(options)?;
        let (raw, converted, pipe_copy) = Default::default();
        Ok(Self { layers: Layers::new(rules.limit), rules, raw, converted, pipe_copy, fetched: None })
    }

    /// Lets a Parquet file use as many of `threads` as are spare, and read ahead within `memory` bytes.
    pub fn with_budget(mut self, threads: usize, memory: usize) -> Self {
        (self.rules.threads, self.rules.memory) = (threads, memory);
        self
    }

    /// Reads an input to its end. `progress` is told of bytes taken from the source. If the sink wants no
    /// records, they are not parsed: only the format, the digests and faults of the bytes themselves are found.
    pub fn read(
        &mut self,
        input: &Input,
        prefixes: Prefixes<'_>,
        sink: &mut dyn Sink,
        progress: &dyn Fn(u64),
    ) -> Result<Reading> {
        let mut reading = Reading::default();
        match self.read_into(&mut reading, input, prefixes, sink, progress) {
            Ok(()) => {}
            Err(ParseError::Store(error)) => return Err(*error),
            Err(ParseError::Input(error)) => {
                reading.fault = Some(Fault::or_corrupt(error, |how| format!("it {how}")))
            }
        }
        Ok(reading)
    }

    fn read_into(
        &mut self,
        reading: &mut Reading,
        input: &Input,
        prefixes: Prefixes<'_>,
        sink: &mut dyn Sink,
        progress: &dyn Fn(u64),
    ) -> ParseResult {
        let grew = Cell::new(false);
        let is_named_pipe = input.source.is_pipe() && input.path.is_some();
        let raw_input = match self.pipe_copy.get_mut().take_if(|_| is_named_pipe) {
            Some(copy) => RawInput::of_copy(copy, &grew, progress)?,
            None if let Some(bytes) = self.fetched.take() => {
                RawInput::of_bytes(bytes, input.stamp, &grew, progress)
            }
            None => {
                let mut raw_input = RawInput::open(&input.source, input.stamp, &grew, progress)?;
                if is_named_pipe && sink.may_read_again() {
                    self.pipe_copy.replace(Some(tempfile::tempfile().map_err(cannot_copy)?));
                    raw_input.copy = Some(&self.pipe_copy);
                }
                raw_input
            }
        };
        (reading.stamp, reading.file) = (raw_input.stamp, raw_input.file);
        let raw = Stream::new(raw_input, &mut self.raw);
        let mut digester = Digester::new(prefixes);
        let mut content = if self.rules.options.from == Some(Format::Files) {
            digester.cover_key(input.key.as_deref().unwrap_or_default());
            raw
        } else {
            let (content, layers) =
                codec::decompress(raw, input.file_name(), input.source.is_pipe(), &mut self.layers)?;
            reading.is_compressed = layers > 0;
            if layers == 0 && self.rules.array.is_none() {
                digester.track_lines();
            }
            content
        };
        content.start_digest(digester);
        note_head(&mut content, reading);
        let is_wanted = sink.begin(reading)?;
        if !sink.may_read_again() && is_named_pipe {
            self.pipe_copy.replace(None);
        }
        reading.digest = None;

        let parser = InputParser { input, rules: &self.rules, sink: is_wanted.then_some(sink), reading };
        let parsed = parser.parse(&mut content, &mut self.converted, progress);
        // Parquet is not read from front to back, so its parser computes the digest.
        if matches!(parsed, Err(ParseError::Store(_))) || reading.format == Some(Format::Parquet) {
            return parsed;
        }
        // Damaged data makes the parser fail long before a checksum does. So the rest is read, and a fault in
        // the bytes is reported in place of the parser's.
        let drained = content.drain();
        let Some(digester) = content.take_digester() else { return parsed };
        let whole_lines = digester.whole_lines().filter(|_| reading.is_text && grew.get());
        reading.digest = whole_lines.or_else(|| drained.is_ok().then(|| digester.so_far()));
        reading.digest_so_far = digester.so_far();
        (reading.marks, reading.prefixes) = (digester.marks, digester.prefixes);
        match (drained, whole_lines) {
            (Ok(()), _) => parsed,
            (Err(fault), None) => Err(fault.into()),
            (Err(growth), Some(whole_lines)) => {
                reading.marks.truncate(marks_within(whole_lines.length));
                reading.prefixes.retain(|prefix| prefix.length <= whole_lines.length);
                let stopped_at_growth =
                    matches!(&parsed, Err(ParseError::Input(error)) if Fault::inside(error) == Some(&growth));
                if stopped_at_growth { Ok(()) } else { parsed }
            }
        }
    }

    /// Whether the decompressed content at a ledger path starts with `prefix`, if that can be told.
    pub fn starts_with(&mut self, path: &str, prefix: Digest) -> Option<bool> {
        let Some(stamp) = self.stamp_of(path)? else { return Some(false) };
        let grew = Cell::new(false);
        let raw_input = RawInput::open(&Source::from_ledger(path)?, Some(stamp), &grew, &|_| {}).ok()?;
        let raw = Stream::new(raw_input, &mut self.raw);
        let mut digester = Digester::new(Prefixes::NONE);
        let hash = || -> io::Result<()> {
            let (mut content, _) = codec::decompress(raw, path, false, &mut self.layers)?;
            let mut left = prefix.length;
            while left > 0 && !content.at_end()? {
                let count = left.min(content.fill_buf()?.len() as u64);
                digester.update(content.advance(count as usize));
                left -= count;
            }
            Ok(())
        };
        match hash().map_err(|error| Fault::or_corrupt(error, str::to_owned).reason) {
            Err(Reason::Unreadable) => None,
            _ => Some(digester.so_far() == prefix),
        }
    }

    /// The stamp that a ledger path has now. `Some(None)` means that no file is there, and `None` that this
    /// cannot be told.
    pub fn stamp_of(&self, path: &str) -> Option<Option<Stamp>> {
        let found = match Source::from_ledger(path)? {
            Source::File(path) => {
                fs::metadata(path).map(|found| found.is_file().then(|| Stamp::from(&found)))
            }
            Source::Remote(url) => remote::stamp(&url).map(Some),
            _ => return None,
        };
        match found {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Some(None)
            }
            found => found.ok(),
        }
    }
}

/// Notes the hashes of the first bytes, and the digest if those are all.
fn note_head(content: &mut Stream, reading: &mut Reading) {
    let is_all = content.peek(HEAD + 1).len() <= HEAD && content.check().is_ok();
    let Some(digester) = content.digester() else { return };
    reading.marks = digester.marks.iter().copied().take(marks_within(HEAD as u64)).collect();
    reading.prefixes.clone_from(&digester.prefixes);
    reading.digest_so_far = digester.so_far();
    reading.digest = is_all.then_some(reading.digest_so_far);
}
