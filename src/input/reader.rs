//! Takes one input from its raw bytes to its records, and decides what is to blame if that fails.

use std::cell::Cell;
use std::fs;
use std::io::BufRead;

use super::codec::{self, Layers};
use super::digest::{Digest, Digester};
use super::fault::{Fault, Parsed, Stop};
use super::options::{Format, ReadOptions};
use super::origin::Origin;
use super::parse::parse;
use super::reading::Reading;
use super::records::Sink;
use super::remote;
use super::rules::Rules;
use super::source::{Input, Source, Stamp};
use super::stream::Stream;
use crate::error::Result;

/// Reads inputs one after another, reusing its buffers. Each worker has one.
pub struct Reader {
    rules: Rules,
    raw: Vec<u8>,
    layers: Layers,
    converted: Vec<u8>,
}

impl Reader {
    /// Refuses options that are invalid or contradict each other.
    pub fn new(options: &ReadOptions) -> Result<Self> {
        let rules = Rules::new(options)?;
        Ok(Self { layers: Layers::new(rules.limit), rules, raw: Vec::new(), converted: Vec::new() })
    }

    /// Lets a Parquet file use as many of `threads` as are spare, and read ahead within `memory` bytes.
    pub fn with_budget(mut self, threads: usize, memory: usize) -> Self {
        (self.rules.threads, self.rules.memory) = (threads, memory);
        self
    }

    /// Reads an input to its end. `prefixes` are ascending lengths at which to take a digest too, and
    /// `progress` is told of bytes taken from the source. With no sink, records are not parsed: only
    /// the format, the digests and faults of the bytes themselves are found.
    pub fn read(
        &mut self,
        input: &Input,
        prefixes: &[u64],
        sink: Option<&mut dyn Sink>,
        progress: &dyn Fn(u64),
    ) -> Result<Reading> {
        let mut reading = Reading::default();
        match self.read_into(&mut reading, input, prefixes, sink, progress) {
            Ok(()) => {}
            Err(Stop::Store(error)) => return Err(*error),
            Err(Stop::Input(error)) => {
                reading.fault = Some(Fault::or_corrupt(error, |how| format!("it {how}")))
            }
        }
        Ok(reading)
    }

    fn read_into(
        &mut self,
        reading: &mut Reading,
        input: &Input,
        prefixes: &[u64],
        sink: Option<&mut dyn Sink>,
        progress: &dyn Fn(u64),
    ) -> Parsed {
        let grew = Cell::new(false);
        let origin = Origin::open(&input.source, input.stamp, &grew, progress)?;
        reading.stamp = origin.stamp();
        let raw = Stream::new(origin, &mut self.raw);
        let mut digester = Digester::new(prefixes);
        let mut content = if self.rules.options.from == Some(Format::Files) {
            digester.cover_key(input.key.as_deref().unwrap_or_default());
            raw
        } else {
            let (content, layers) =
                codec::unwrap(raw, input.file_name(), input.source.is_pipe(), &mut self.layers)?;
            if layers == 0 && self.rules.array.is_none() {
                digester.track_lines();
            }
            content
        };
        content.start_digest(digester);

        let parsed = parse(&mut content, &mut self.converted, input, &self.rules, sink, reading, progress);
        // Parquet is read in ranges, of which its parser takes the digest.
        if matches!(parsed, Err(Stop::Store(_))) || reading.format == Some(Format::Parquet) {
            return parsed;
        }
        // Damage gives garbage long before a checksum fails, so the bytes are judged before the parser is.
        let drained = content.drain();
        let Some(digester) = content.take_digester() else { return parsed };
        let whole_lines = digester.whole_lines().filter(|_| reading.is_text && grew.get());
        reading.digest = whole_lines.or_else(|| drained.is_ok().then(|| digester.so_far()));
        reading.prefixes = digester.into_prefixes();
        match (drained, whole_lines) {
            (Ok(()), _) => parsed,
            (Err(fault), None) => Err(fault.into()),
            (Err(growth), Some(whole_lines)) => {
                reading.prefixes.retain(|prefix| prefix.length <= whole_lines.length);
                let stopped_at_growth = matches!(&parsed, Err(Stop::Input(error))
                    if error.get_ref().and_then(|inner| inner.downcast_ref()) == Some(&growth));
                if stopped_at_growth { Ok(()) } else { parsed }
            }
        }
    }

    /// Whether the file or URL with this ledger path exists and its decompressed content starts with `prefix`.
    pub fn starts_with(&mut self, path: &str, prefix: Digest) -> bool {
        self.digest_of_start(path, prefix.length) == Some(prefix)
    }

    fn digest_of_start(&mut self, path: &str, length: u64) -> Option<Digest> {
        let (stamp, grew) = (self.stamp_of(path)?, Cell::new(false));
        let origin = Origin::open(&Source::from_ledger(path)?, Some(stamp), &grew, &|_| {}).ok()?;
        let raw = Stream::new(origin, &mut self.raw);
        let (mut content, _) = codec::unwrap(raw, path, false, &mut self.layers).ok()?;
        let mut digester = Digester::new(&[]);
        let mut left = length;
        while left > 0 {
            let available = content.fill_buf().ok().filter(|bytes| !bytes.is_empty())?.len();
            let count = left.min(available as u64);
            digester.update(content.advance(count as usize));
            left -= count;
        }
        Some(digester.so_far())
    }

    /// The stamp that the file or URL with this ledger path has now.
    pub fn stamp_of(&mut self, path: &str) -> Option<Stamp> {
        match Source::from_ledger(path)? {
            Source::File(path) => {
                fs::metadata(path).ok().filter(fs::Metadata::is_file).as_ref().map(Stamp::from)
            }
            Source::Remote(url) => remote::stamp(&url).ok(),
            Source::Pipe(_) | Source::Stdin => None,
        }
    }
}
