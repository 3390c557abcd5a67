//! The raw bytes of an input, as they were when it was opened.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use super::fault::{Fault, Reason};
use super::remote;
use super::source::{Source, Stamp, file_id};

enum RawHandle {
    File(File),
    Command(CommandOutput),
    Other(Box<dyn Read>),
}

/// An open input. Its errors are faults: `unreadable` or `changed`, never `corrupt`.
pub struct RawInput<'a> {
    handle: RawHandle,
    pub stamp: Option<Stamp>,
    /// See `file_id`.
    pub file: Option<u64>,
    /// While this holds a file, all bytes that are read are copied to it.
    pub copy: Option<&'a RefCell<Option<File>>>,
    taken: u64,
    /// Set once the last byte has been read: a fault if the file changed meanwhile.
    ending: Option<Result<(), Fault>>,
    grew: &'a Cell<bool>,
    progress: &'a dyn Fn(u64),
}

impl<'a> RawInput<'a> {
    fn new(handle: RawHandle, stamp: Option<Stamp>, grew: &'a Cell<bool>, progress: &'a dyn Fn(u64)) -> Self {
        Self { handle, stamp, file: None, copy: None, taken: 0, ending: None, grew, progress }
    }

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
                    id = file_id(&metadata);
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
        let (handle, stamp) = open().map_err(|cause| Fault::unreadable("cannot open it", &cause))?;
        Ok(Self { file: id, ..Self::new(handle, stamp, grew, progress) })
    }

    /// A remote input whose bytes have been fetched.
    pub fn of_bytes(
        bytes: Vec<u8>,
        stamp: Option<Stamp>,
        grew: &'a Cell<bool>,
        progress: &'a dyn Fn(u64),
    ) -> Self {
        Self::new(RawHandle::Other(Box::new(io::Cursor::new(bytes))), stamp, grew, progress)
    }

    /// A pipe that is read a second time, from the copy that was made of it.
    pub fn of_copy(mut copy: File, grew: &'a Cell<bool>, progress: &'a dyn Fn(u64)) -> Result<Self, Fault> {
        copy.rewind().map_err(|cause| Fault::unreadable("cannot read its copy", &cause))?;
        Ok(Self::new(RawHandle::Other(Box::new(copy)), None, grew, progress))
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
                    return Err(Fault::unreadable(&format!("reading failed at byte {}", self.taken), &cause));
                }
                Ok(count) => return Ok(count),
            }
        }
    }

    fn check_unchanged(&self, opened: Stamp, size_fits: bool) -> Result<(), Fault> {
        let now = match &self.handle {
            RawHandle::File(file) => {
                Stamp::from(&file.metadata().map_err(|cause| Fault::unreadable("cannot examine it", &cause))?)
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
        // A local file that gives less than was asked for has ended. Knowing that saves a system call for
        // each small file.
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

/// The output of `--exec`. Reading it ends in an error if the command fails.
struct CommandOutput {
    child: Child,
    stdout: Option<ChildStdout>,
}

impl CommandOutput {
    /// Runs it in bash if that is installed, so that `pipefail` reports a failure early in a pipeline.
    fn start(command: &str) -> io::Result<Self> {
        let start = |shell: &str, options: &[&str]| {
            Command::new(shell).args(options).arg("-c").arg(command).stdout(Stdio::piped()).spawn()
        };
        let mut child = match start("bash", &["-o", "pipefail"]) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => start("sh", &[]),
            started => started,
        }?;
        Ok(Self { stdout: child.stdout.take(), child })
    }
}

impl Read for CommandOutput {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        match self.stdout.as_mut().map_or(Ok(0), |stdout| stdout.read(into))? {
            0 if !into.is_empty() => match self.child.wait()? {
                status if status.success() => Ok(0),
                status => Err(io::Error::other(status.to_string())),
            },
            count => Ok(count),
        }
    }
}

impl Drop for CommandOutput {
    fn drop(&mut self) {
        // `kill` and `wait` fail only if the command has ended already.
        self.stdout = None;
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
