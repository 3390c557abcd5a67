//! The rules that all codecs share: members follow each other, and only padding may follow the last.

use std::io::{self, BufRead, Read, Take};

use super::compression::Compression;
use super::member::Codec;
use crate::input::fault::Fault;
use crate::input::stream::skip_while;

/// Reads all members of compressed data. Its errors are faults, with their offset.
pub struct Decoder<'a, R> {
    compression: Compression,
    codec: &'a mut dyn Codec,
    /// The limit only counts: it is `u64::MAX` less the offset.
    from: Take<R>,
    state: State,
    /// Where the last whole member ended, until the next one gives its first byte.
    sound_until: Option<u64>,
}

enum State {
    Fresh,
    InMember,
    Done,
}

impl<'a, R: BufRead> Decoder<'a, R> {
    pub(super) fn new(compression: Compression, codec: &'a mut dyn Codec, from: R, offset: u64) -> Self {
        Self {
            compression,
            codec,
            from: from.take(u64::MAX - offset),
            state: State::Fresh,
            sound_until: None,
        }
    }

    fn offset(&self) -> u64 {
        u64::MAX - self.from.limit()
    }

    fn decode(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.state {
                State::Fresh if self.from.fill_buf()?.is_empty() => self.state = State::Done,
                State::Fresh => {
                    self.codec.start(&mut self.from)?;
                    self.state = State::InMember;
                }
                State::InMember => match self.codec.decode(&mut self.from, into)? {
                    0 => self.end_member()?,
                    count => {
                        self.sound_until = None;
                        return Ok(count);
                    }
                },
                State::Done => return Ok(0),
            }
        }
    }

    fn end_member(&mut self) -> io::Result<()> {
        self.sound_until = Some(self.offset());
        let padding = skip_while(&mut self.from, |byte| byte == 0 || byte.is_ascii_whitespace())?;
        if self.from.fill_buf()?.is_empty() {
            (self.state, self.sound_until) = (State::Done, None);
            return self.codec.check_last();
        }
        // Zeros in the middle may be a member that was wiped out. Only xz has such padding by design.
        if padding > 0 && self.compression != Compression::Xz {
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.state = State::Fresh;
        Ok(())
    }
}

impl<R: BufRead> Read for Decoder<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let name = self.compression.name();
        self.decode(into).map_err(|error| {
            let describe = |how: &str| match self.sound_until {
                Some(end) => format!(
                    "what follows the {name} member that ends at byte {end} is not a whole member; \
                     --salvage keeps the members before it"
                ),
                None => format!("{name} data {how}, at byte {}", self.offset()),
            };
            Fault::or_corrupt(error, describe).into()
        })
    }
}
