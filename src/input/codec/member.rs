//! What each codec does.

use std::io::{self, BufRead};

use crate::input::fault::Fault;

/// Decodes one member (or frame, or stream) at a time. Its plain errors are complaints about the data.
pub trait Codec: Send {
    /// Forgets the last member, and begins the one at `from`.
    fn start(&mut self, from: &mut dyn BufRead) -> io::Result<()>;

    /// Decodes some of the member. Gives 0 once all of it is consumed and checked.
    fn decode(&mut self, from: &mut dyn BufRead, into: &mut [u8]) -> io::Result<usize>;

    /// Whether the data may end after the member just decoded.
    fn check_last(&self) -> io::Result<()> {
        Ok(())
    }

    /// Whether it holds nothing of this input that would change how the next is decoded.
    fn is_reusable(&self) -> bool {
        true
    }
}

/// A window that is valid, but more than may be held.
pub fn window_too_large(name: &str) -> io::Error {
    let detail =
        format!("its {name} window needs more memory than --max-record-size allows; raise that, up to 2G");
    Fault::wrong_format(detail).into()
}
