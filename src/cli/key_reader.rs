//! Reading the keys of `get` and `rm`, in batches that never keep a waiting program from its answer.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::AsFd;
use std::path::PathBuf;

use encoding_rs_io::DecodeReaderBytesBuilder;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::record::MAX_KEY;
use crate::store::Keys;
use crate::{Error, Result};

/// A program that has sent so many keys without reading an answer is not waiting for one.
const STREAMING: usize = 256;
/// How long to wait for more keys from such a program. Large batches are faster, since their keys share reads.
const LINGER: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

#[derive(clap::Args)]
pub struct KeyArguments {
    /// Keys, as exact bytes; put -- before one that starts with a dash
    #[arg(value_name = "KEY", group = "wanted")]
    keys: Vec<OsString>,

    /// Read keys from a file, or from stdin with -, one a line
    #[arg(long, value_name = "FILE", group = "wanted")]
    pub keys_from: Option<PathBuf>,

    /// The keys of --keys-from end with NUL, not with a newline
    #[arg(short = '0', long, requires = "keys_from")]
    null: bool,
}

pub struct KeyReader<'a> {
    arguments: &'a KeyArguments,
    given: &'a [OsString],
    source: Option<BufReader<Box<dyn Read + Send>>>,
    /// A second handle on the source, to poll it with, unless it is a regular file.
    pipe: Option<File>,
    /// Whether an empty line is asked for as a key.
    keeps_empty: bool,
    line: Vec<u8>,
    /// Whether the next line may start with a byte-order mark.
    is_first: bool,
}

impl<'a> KeyReader<'a> {
    pub fn new(arguments: &'a KeyArguments, keeps_empty: bool) -> Result<Self> {
        let mut reader = Self {
            arguments,
            given: &arguments.keys,
            source: None,
            pipe: None,
            keeps_empty,
            line: Vec::new(),
            is_first: !arguments.null,
        };
        reader.open().map_err(|cause| reader.failed(cause))?;
        Ok(reader)
    }

    fn open(&mut self) -> io::Result<()> {
        let Some(path) = &self.arguments.keys_from else { return Ok(()) };
        let file = if path.as_os_str() == "-" {
            io::stdin().as_fd().try_clone_to_owned()?.into()
        } else {
            File::open(path)?
        };
        self.pipe = if file.metadata()?.is_file() { None } else { Some(file.try_clone()?) };
        // The decoder reads ahead for a byte-order mark, which on a pipe could wait for ever.
        let source: Box<dyn Read + Send> = match self.pipe.is_none() && !self.arguments.null {
            true => Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)),
            false => Box::new(file),
        };
        self.source = Some(BufReader::with_capacity(128 << 10, source));
        Ok(())
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::io(
            "read keys from",
            self.arguments.keys_from.clone().unwrap_or_default().as_os_str().as_encoded_bytes(),
            cause,
        )
    }

    /// Reads as many keys as fit in `memory`. Unless it `may_wait`, it stops when a pipe has no more ready. The
    /// batch is empty only at the end of the keys.
    pub fn batch(&mut self, memory: usize, may_wait: bool) -> Result<Keys> {
        let mut keys = Keys::default();
        std::mem::take(&mut self.given).iter().for_each(|key| keys.push(key.as_encoded_bytes()));
        self.fill(&mut keys, memory, may_wait).map_err(|cause| self.failed(cause))?;
        Ok(keys)
    }

    fn fill(&mut self, keys: &mut Keys, memory: usize, may_wait: bool) -> io::Result<()> {
        let end = if self.arguments.null { 0 } else { b'\n' };
        while let Some(source) = self.source.as_mut().filter(|_| !keys.is_full(memory)) {
            if let Some(pipe) =
                self.pipe.as_ref().filter(|_| source.buffer().is_empty() && !keys.is_empty() && !may_wait)
            {
                let patience = if keys.len() >= STREAMING { LINGER } else { Timespec::default() };
                if poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&patience)).unwrap_or(0) == 0 {
                    break;
                }
            }
            let bytes = source.fill_buf()?;
            let (found, at_end) = (memchr::memchr(end, bytes), bytes.is_empty());
            self.line.extend_from_slice(&bytes[..found.unwrap_or(bytes.len())]);
            let used = found.map_or(bytes.len(), |at| at + 1);
            source.consume(used);
            // The four bytes are for a byte-order mark and a carriage return.
            if self.line.len() > MAX_KEY + 4 {
                return Err(io::Error::other(format!(
                    "a line is longer than the longest key, {MAX_KEY} bytes; give one key a line, or use -0"
                )));
            }
            if at_end {
                self.source = None;
            }
            if found.is_some() || (at_end && !self.line.is_empty()) {
                self.take_line(keys);
            }
        }
        Ok(())
    }

    fn take_line(&mut self, keys: &mut Keys) {
        let mut key = self.line.as_slice();
        if std::mem::take(&mut self.is_first) {
            key = key.trim_prefix("\u{feff}".as_bytes());
        }
        if !self.arguments.null {
            key = key.trim_suffix(b"\r");
        }
        if self.keeps_empty || !key.is_empty() {
            keys.push(key);
        }
        self.line.clear();
    }
}
