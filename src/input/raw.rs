//! The raw bytes of an input, as they were when it was opened.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Read, Seek, Write};

use super::command::CommandOutput;
use super::fault::{Fault, Reason};
use super::remote;
use super::source::{Source, Stamp, identity};

enum RawHandle {
    File(File),
    Command(CommandOutput),
    Other(Box<dyn Read>),
}

/// An open input. Its errors are faults: `unreadable` or `changed`, never `corrupt`.
pub struct RawInput<'a> {
    handle: RawHandle,
    stamp: Option<Stamp>,
    pub file: Option<u64>,
    /// Gets all that is read, for as long as it holds a file.
    pub copy: Option<&'a RefCell<Option<File>>>,
    taken: u64,
    /// What came after the last byte, once that has been read.
    ending: Option<Result<(), Fault>>,
    grew: &'a Cell<bool>,
    progress: &'a dyn Fn(u64),
}

impl<'a> RawInput<'a> {
    /// `listed` is the stamp it was found with. `grew` is set if it turns out to have been appended to.
    pub fn open(
        source: &Source,
        listed: Option<Stamp>,
        grew: &'a Cell<bool>,
        progress: &'a dyn Fn(u64),
    ) -> Result<Self, Fault> {
        let mut id = None;
        let mut open = || -> io::Result<_> {
            Ok(match source {
                Source::File(path) => {
                    let file = File::open(path)?;
                    let metadata = file.metadata()?;
                    id = identity(&metadata);
                    (RawHandle::File(file), Some(Stamp::from(&metadata)))
                }
                Source::Remote(url) => {
                    let stamp = listed.map_or_else(|| remote::stamp(url), Ok)?;
                    (RawHandle::Other(remote::stream(url)?), Some(stamp))
                }
                Source::Pipe(path) => (RawHandle::Other(Box::new(File::open(path)?)), None),
                Source::Stdin => (RawHandle::Other(Box::new(io::stdin())), None),
                Source::Command(command) => (RawHandle::Command(CommandOutput::start(command)?), None),
            })
        };
        let (handle, stamp) = open().map_err(|cause| unreadable("cannot open it".into(), &cause))?;
        Ok(Self { handle, stamp, file: id, copy: None, taken: 0, ending: None, grew, progress })
    }

    /// A remote input whose bytes have been fetched.
    pub fn of_bytes(
        bytes: Vec<u8>,
        stamp: Option<Stamp>,
        grew: &'a Cell<bool>,
        progress: &'a dyn Fn(u64),
    ) -> Self {
        let handle = RawHandle::Other(Box::new(io::Cursor::new(bytes)));
        Self { handle, stamp, file: None, copy: None, taken: 0, ending: None, grew, progress }
    }

    /// A pipe once more, from the copy that was made of it.
    pub fn of_copy(mut copy: File, grew: &'a Cell<bool>, progress: &'a dyn Fn(u64)) -> Result<Self, Fault> {
        copy.rewind().map_err(|cause| unreadable("cannot read its copy".into(), &cause))?;
        let handle = RawHandle::Other(Box::new(copy));
        Ok(Self { handle, stamp: None, file: None, copy: None, taken: 0, ending: None, grew, progress })
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.stamp
    }

    fn read_some(&mut self, into: &mut [u8]) -> Result<usize, Fault> {
        loop {
            let result = match &mut self.handle {
                RawHandle::File(file) => file.read(into),
                RawHandle::Command(output) => output.read(into),
                RawHandle::Other(other) => other.read(into),
            };
            match result {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) if matches!(self.handle, RawHandle::Command(_)) => {
                    return Err(Fault::new(Reason::Unreadable, format!("the command has failed ({cause})")));
                }
                Err(cause) => {
                    return Err(unreadable(format!("reading failed at byte {}", self.taken), &cause));
                }
                Ok(count) => return Ok(count),
            }
        }
    }

    fn check_unchanged(&self, opened: Stamp, size_fits: bool) -> Result<(), Fault> {
        let now = match &self.handle {
            RawHandle::File(file) => {
                Stamp::from(&file.metadata().map_err(|cause| unreadable("cannot examine it".into(), &cause))?)
            }
            _ => opened,
        };
        if size_fits && now == opened {
            return Ok(());
        }
        self.grew.set(now.size > opened.size && self.taken == opened.size);
        Err(Fault::changed())
    }
}

impl Read for RawInput<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if let Some(ending) = &self.ending {
            return Ok(ending.clone().map(|()| 0)?);
        }
        let left = self.stamp.map_or(u64::MAX, |stamp| stamp.size - self.taken);
        let got = self.read_some(into)? as u64;
        let is_first = self.taken == 0;
        let count = got.min(left);
        self.taken += count;
        (self.progress)(count);
        if let Some(copy) = self.copy
            && let Some(copy) = &mut *copy.borrow_mut()
        {
            copy.write_all(into.get(..count as usize).unwrap_or_default()).map_err(cannot_copy)?;
        }

        let is_local = matches!(self.handle, RawHandle::File(_));
        // A local file that fills less than the buffer has ended, which saves a call for each tiny one.
        let ends_here = is_local && got == left && got < into.len() as u64;
        if ends_here || got == 0 || got > left {
            let in_one_read = ends_here && is_first;
            self.ending = Some(match self.stamp {
                Some(opened) if !in_one_read => self.check_unchanged(opened, got == left),
                _ => Ok(()),
            });
        }
        if count == 0 { self.read(into) } else { Ok(count as usize) }
    }
}

pub fn cannot_copy(cause: io::Error) -> Fault {
    Fault::new(
        Reason::Unreadable,
        format!("cannot keep a copy of it: {cause}; give TMPDIR a folder with room"),
    )
}

fn unreadable(what: String, cause: &io::Error) -> Fault {
    let remedy = match cause.kind() {
        io::ErrorKind::PermissionDenied => "check its permissions",
        io::ErrorKind::NotFound => "check the path",
        _ => "the next pack tries it again",
    };
    Fault::new(Reason::Unreadable, format!("{what}: {cause}; {remedy}"))
}
