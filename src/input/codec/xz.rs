//! xz streams.

use std::io::{self, BufRead};

use lzma_rust2::{Action, Status, XzStream};

use super::member::{Decompressor, window_too_large};
use crate::input::fault::ends_early;

pub struct Xz {
    /// `None` between members.
    stream: Option<XzStream>,
    limit_kib: u32,
}

impl Xz {
    pub fn new(window: usize) -> Self {
        Self { stream: None, limit_kib: (window / 1024 + 1024).try_into().unwrap_or(u32::MAX) }
    }
}

impl Decompressor for Xz {
    fn start(&mut self, _: &mut dyn BufRead) -> io::Result<()> {
        self.stream = Some(XzStream::new_mem_limit(false, self.limit_kib));
        Ok(())
    }

    fn decode(&mut self, from: &mut dyn BufRead, into: &mut [u8]) -> io::Result<usize> {
        while let Some(stream) = &mut self.stream {
            let step =
                stream.process(from.fill_buf()?, into, Action::Run).map_err(|error| match error.kind() {
                    io::ErrorKind::OutOfMemory => window_too_large("xz"),
                    _ => error,
                })?;
            from.consume(step.bytes_consumed);
            if step.status == Status::StreamEnd {
                self.stream = None;
            } else if step.bytes_consumed + step.bytes_produced == 0 {
                return Err(ends_early());
            }
            if step.bytes_produced > 0 {
                return Ok(step.bytes_produced);
            }
        }
        Ok(0)
    }

    fn has_padding_between(&self) -> bool {
        true
    }
}
