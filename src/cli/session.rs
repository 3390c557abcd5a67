//! What each command is given, and what it gives back.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::advice::explain;
use super::console::Console;
use crate::Error;
use crate::context::{Context, Progress};
use crate::store::{Files, Snapshot};

/// An exit status other than that of a failure, which is 2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    /// A key is absent, or there is damage.
    No = 1,
    /// Committed, but something was left out.
    Incomplete = 3,
}

impl Exit {
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::Done }
    }
}

/// The store, the settings and the console that a command runs with.
pub struct Session {
    pub files: Files,
    pub context: Context,
    pub console: Arc<Console>,
    pub json: bool,
    /// How to name this store in a command that a message suggests.
    pub store_option: String,
    pub started: Instant,
}

impl Session {
    pub fn open(&self) -> crate::Result<Snapshot> {
        self.open_with_maps(false)
    }

    /// Maps make a key at a time faster, but all that is read through them counts as the process's memory.
    pub fn open_with_maps(&self, may_map: bool) -> crate::Result<Snapshot> {
        Ok(Snapshot::open(self.files.clone())?.with_cache(self.context.memory / 8, may_map))
    }

    /// Runs `print` on a buffered stdout. A closed pipe ends the printing, and is no error.
    pub fn print(&self, print: impl FnOnce(&mut BufWriter<File>) -> crate::Result<()>) -> Result<()> {
        // The standard library's stdout would look for line ends in all that passes.
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned().map_err(Error::Output)?);
        if stdout.is_terminal() {
            self.console.clear();
        }
        let mut out = BufWriter::with_capacity(32 << 10, stdout);
        let printed = print(&mut out);
        match printed.and(out.flush().map_err(Error::Output)) {
            Err(Error::Output(cause)) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
            other => Ok(other?),
        }
    }

    pub fn print_text(&self, text: impl std::fmt::Display) -> Result<()> {
        self.print(|out| writeln!(out, "{text}").map_err(Error::Output))
    }

    /// Prints the result of a command that has changed the store. The commit is made, so a failure to print is
    /// only a warning.
    pub fn report(&self, json: serde_json::Value, text: impl FnOnce() -> String) {
        self.console.clear();
        if !self.json {
            self.console.note_lazily(text);
        } else if let Err(error) = self.print_text(json) {
            self.console.warn(&explain(&error));
        }
    }
}
