//! What all codecs share: compressed data is a series of members, and only padding may follow the last.

use std::io::{self, BufRead, Read, Take};

use crate::input::fault::Fault;
use crate::input::stream::skip_while;

/// Decodes one member (or frame, or stream) at a time. An error that carries no `Fault` means that the data
/// is corrupt.
pub trait Decompressor: Send {
    /// Forgets the last member, and begins the one at `from`.
    fn start(&mut self, from: &mut dyn BufRead) -> io::Result<()>;

    /// Decodes some of the member. Gives 0 once all of it is consumed and checked.
    fn decode(&mut self, from: &mut dyn BufRead, into: &mut [u8]) -> io::Result<usize>;

    /// Whether the data may end after the member just decoded.
    fn check_last(&self) -> io::Result<()> {
        Ok(())
    }

    /// Whether the format allows zeros between members.
    fn has_padding_between(&self) -> bool {
        false
    }

    /// Whether it holds nothing of this input that would change how the next is decoded.
    fn is_reusable(&self) -> bool {
        true
    }
}

/// The error for valid data whose window needs more memory than is allowed.
pub fn window_too_large(name: &str) -> io::Error {
    let detail =
        format!("its {name} window needs more memory than --max-record-size allows; raise that, up to 2G");
    Fault::wrong_format(detail).into()
}

/// Reads all members of compressed data. Its errors are faults, with their offset.
pub struct Members<'a, R> {
    /// The codec's name, for messages.
    name: &'static str,
    codec: &'a mut dyn Decompressor,
    /// `Take` only counts the bytes here: its limit is `u64::MAX` less the offset.
    from: Take<R>,
    state: MemberState,
    /// Where the last whole member ended, until the next one gives its first byte.
    last_member_end: Option<u64>,
}

enum MemberState {
    BeforeMember,
    InMember,
    Done,
}

impl<'a, R: BufRead> Members<'a, R> {
    pub(super) fn new(name: &'static str, codec: &'a mut dyn Decompressor, from: R, offset: u64) -> Self {
        Self {
            name,
            codec,
            from: from.take(u64::MAX - offset),
            state: MemberState::BeforeMember,
            last_member_end: None,
        }
    }

    fn offset(&self) -> u64 {
        u64::MAX - self.from.limit()
    }

    fn decode(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.state {
                MemberState::BeforeMember if self.from.fill_buf()?.is_empty() => {
                    self.state = MemberState::Done
                }
                MemberState::BeforeMember => {
                    self.codec.start(&mut self.from)?;
                    self.state = MemberState::InMember;
                }
                MemberState::InMember => match self.codec.decode(&mut self.from, into)? {
                    0 => self.end_member()?,
                    count => {
                        self.last_member_end = None;
                        return Ok(count);
                    }
                },
                MemberState::Done => return Ok(0),
            }
        }
    }

    fn end_member(&mut self) -> io::Result<()> {
        self.last_member_end = Some(self.offset());
        let padding = skip_while(&mut self.from, |byte| byte == 0 || byte.is_ascii_whitespace())?;
        if self.from.fill_buf()?.is_empty() {
            (self.state, self.last_member_end) = (MemberState::Done, None);
            return self.codec.check_last();
        }
        // Zeros in the middle may be a member that was wiped out.
        if padding > 0 && !self.codec.has_padding_between() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.state = MemberState::BeforeMember;
        Ok(())
    }
}

impl<R: BufRead> Read for Members<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let name = self.name;
        self.decode(into).map_err(|error| {
            let describe = |how: &str| match self.last_member_end {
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
