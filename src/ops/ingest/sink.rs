//! Taking one input's records into the store, so that they can all be taken back.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::parts::InputPart;
use crate::error::{Refusal, Result};
use crate::format::commit::Totals;
use crate::format::compress::room;
use crate::format::dead::Dead;
use crate::input::{LineSpan, Reading, Sink};
use crate::ops::identity::Sampler;
use crate::record::{CHUNK, Chunk, Head, Record};
use crate::store::ledger::{Hash128, Ledger, Tombstone};
use crate::store::{ArenaWriter, Mark};

/// Hands out input numbers to the stretches of an input after its first, which has the input's own number.
pub struct SpareNumbers {
    next: AtomicU64,
    end: u64,
}

impl SpareNumbers {
    pub fn new(spare: Range<u64>) -> Self {
        Self { next: spare.start.into(), end: spare.end }
    }

    pub fn take(&self) -> Result<u64> {
        Some(self.next.fetch_add(1, Relaxed))
            .filter(|&number| number < self.end)
            .ok_or(Refusal::NoNumbers.into())
    }

    /// No number from this one on has been taken.
    pub fn first_unused(&self) -> u64 {
        self.next.load(Relaxed)
    }
}

/// The counts of a stretch that is being written. It holds one part, or the unended last line of one.
#[derive(Clone, Default)]
pub struct NewStretch {
    pub part: usize,
    pub is_open: bool,
    pub number: u64,
    /// How many records were read, and the totals of those that were kept.
    pub read: u64,
    pub totals: Totals,
    pub tombstones: Vec<Tombstone>,
    /// Whether the tombstones have kept any record out.
    pub has_erased_records: bool,
}

/// What is to be packed of an input, as far as can be told so far.
#[derive(Default)]
pub struct Guess<'a> {
    pub parts: Vec<InputPart>,
    pub sampler: Sampler<'a>,
    /// Whether the input's end may prove it wrong.
    pub is_unsure: bool,
}

type Guesser<'a, 'g> = &'a dyn Fn(&Reading) -> Result<Guess<'g>>;

pub struct InputSink<'a, 'f, 'g> {
    writer: &'a mut ArenaWriter<'f>,
    ledger: &'a Ledger,
    /// Takes the records that were written out before they had to be taken back.
    dead: &'a mut Dead,
    /// The input's own number, until a stretch has taken it, and those for its other stretches.
    own_number: Option<u64>,
    numbers: &'a SpareNumbers,
    guesser: Option<Guesser<'a, 'g>>,
    pub guess: Guess<'g>,
    /// A stretch for each wanted part, and then one for an unended line. The one that is being filled is moved
    /// into `current`, beside its index.
    taken: Vec<NewStretch>,
    current: (usize, NewStretch),
    /// An error in `open_record`, which cannot return one. `finish` returns it.
    failure: Result<()>,
    pub banned_records: u64,
    start: Mark,
    streamed_values: u64,
    /// How things stood before the last streamed value.
    before_stream: Option<(Mark, u64, Totals)>,
    buffer: Vec<u8>,
    /// The first `keys_wanted` keys, for a dry run to show.
    pub first_keys: Vec<Vec<u8>>,
    pub keys_wanted: usize,
}

impl<'a, 'f, 'g> InputSink<'a, 'f, 'g> {
    pub fn new(
        writer: &'a mut ArenaWriter<'f>,
        ledger: &'a Ledger,
        dead: &'a mut Dead,
        own_number: Option<u64>,
        numbers: &'a SpareNumbers,
    ) -> Self {
        Self {
            start: writer.mark(),
            writer,
            ledger,
            dead,
            own_number,
            numbers,
            guesser: None,
            guess: Guess::default(),
            taken: Vec::new(),
            current: Default::default(),
            failure: Ok(()),
            banned_records: 0,
            streamed_values: 0,
            before_stream: None,
            buffer: Vec::new(),
            first_keys: Vec::new(),
            keys_wanted: 0,
        }
    }

    /// Has `guesser` say what is wanted, once the input's first bytes are known.
    pub fn guess_by(&mut self, guesser: Guesser<'a, 'g>) {
        (self.guesser, self.guess.is_unsure) = (Some(guesser), !self.ledger.is_empty());
    }

    /// Takes all of an input.
    pub fn want_all(&mut self) -> Result<()> {
        self.want(Guess { parts: vec![InputPart::whole()], ..Guess::default() })
    }

    pub fn want(&mut self, guess: Guess<'g>) -> Result<()> {
        for (part, InputPart { tombstones, .. }) in
            guess.parts.iter().enumerate().filter(|(_, part)| part.is_wanted)
        {
            let number = self.own_number.take().map_or_else(|| self.numbers.take(), Ok)?;
            self.taken.push(NewStretch {
                part,
                number,
                tombstones: tombstones.clone(),
                ..NewStretch::default()
            });
        }
        self.current = (0, self.taken.first_mut().map(std::mem::take).unwrap_or_default());
        self.guess = guess;
        Ok(())
    }

    fn switch_to(&mut self, next: usize) {
        let (at, current) = &mut self.current;
        if let Some(place) = self.taken.get_mut(*at) {
            std::mem::swap(place, current);
        }
        self.current = (next, self.taken.get_mut(next).map(std::mem::take).unwrap_or_default());
    }

    /// Ends the reading, and returns the stretches.
    pub fn finish(&mut self) -> Result<Vec<NewStretch>> {
        self.switch_to(usize::MAX);
        std::mem::replace(&mut self.failure, Ok(())).map(|()| std::mem::take(&mut self.taken))
    }

    /// Takes the input's records back out of the arena, or marks them as dead if some have been written out.
    pub fn discard(self, taken: &[NewStretch]) {
        if !self.writer.take_back(self.start) {
            taken.iter().for_each(|taken| self.dead.add_input(taken.number));
        }
    }

    #[inline(always)]
    fn push(&mut self, head: Head<'_>, chunk: Option<Chunk>, bytes: &[u8]) -> Result<()> {
        let current = &mut self.current.1;
        let record = Record { head, input: current.number, chunk, bytes };
        if record.starts_value() {
            current.read += 1;
            self.guess.sampler.offer(head.key, bytes);
            if self.first_keys.len() < self.keys_wanted {
                self.first_keys.push(head.key.to_vec());
            }
        }
        if !current.tombstones.is_empty()
            && self.ledger.erased().holds(&current.tombstones, current.read, Hash128::of(head.key))
        {
            current.has_erased_records = true;
            return Ok(());
        }
        if self.ledger.banned().holds(head.key) {
            self.banned_records += u64::from(record.starts_value());
            return Ok(());
        }
        current.totals.count(&record);
        self.writer.push(&record)
    }
}

impl Sink for InputSink<'_, '_, '_> {
    fn begin(&mut self, head: &Reading) -> Result<bool> {
        if let Some(guesser) = self.guesser {
            self.want(guesser(head)?)?;
        }
        Ok(!self.taken.is_empty())
    }

    fn may_read_again(&self) -> bool {
        self.guess.is_unsure
    }

    fn span(&mut self, line: u64) -> LineSpan {
        let parts = &self.guess.parts;
        let at = parts.partition_point(|part| part.lines.1 < line);
        // Parts that are not wanted are passed over together.
        let alike = parts[at..].iter().take_while(|part| !part.is_wanted).last().or(parts.get(at));
        let span = alike.map_or(LineSpan { last_line: u64::MAX, is_wanted: false }, |part| LineSpan {
            last_line: part.lines.1,
            is_wanted: part.is_wanted,
        });
        if span.is_wanted && !self.current.1.is_open {
            self.switch_to(parts[..at].iter().filter(|part| part.is_wanted).count());
        }
        span
    }

    fn open_record(&mut self) {
        let closed = &self.current.1;
        let later = closed.tombstones.iter().filter(|tombstone| tombstone.records > closed.read);
        let tombstones = later
            .map(|&tombstone| Tombstone { records: tombstone.records - closed.read, ..tombstone })
            .collect();
        match self.numbers.take() {
            Ok(number) => {
                self.taken.push(NewStretch {
                    part: closed.part,
                    is_open: true,
                    number,
                    tombstones,
                    ..NewStretch::default()
                });
                self.switch_to(self.taken.len() - 1);
            }
            Err(error) => self.failure = Err(error),
        }
    }

    fn record(&mut self, head: Head<'_>, value: &[u8]) -> Result<()> {
        if value.len() <= CHUNK {
            return self.push(head, None, value);
        }
        // Reading from a slice cannot fail.
        self.stream(head, value.len() as u64, &mut &*value).map(drop)
    }

    fn stream(&mut self, head: Head<'_>, size: u64, from: &mut dyn Read) -> Result<io::Result<()>> {
        self.before_stream = Some((self.writer.mark(), self.current.1.read, self.current.1.totals));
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
        let current = &mut self.current.1;
        (current.read, current.totals) = (read, totals);
        if !self.writer.take_back(mark) {
            self.dead.add_value(current.number, self.streamed_values - 1);
        }
    }
}
