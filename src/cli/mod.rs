//! The command line: arguments, messages, progress bars and exit statuses.

mod advice;
mod args;
mod console;
pub mod embed;
mod fatal;
mod get;
mod inputs;
mod job;
mod key_reader;
mod list;
#[cfg(test)]
mod man;
mod pack;
mod pick;
mod rm;
mod stat;
mod upkeep;
mod verify;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use advice::explain;
use anyhow::{Context as _, Result};
use args::{Arguments, Command, Global};
use clap::{CommandFactory, Parser};
use console::Console;
pub use fatal::Allocator;

use crate::context::{Context, Progress};
use crate::store::{Files, Snapshot};
use crate::{Error, Store};

/// An exit status other than that of a failure, which is 2.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    /// A key is absent, or there is damage.
    No = 1,
    /// Committed, but something was left out.
    Incomplete = 3,
}

impl Exit {
    fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::Done }
    }
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    run(std::env::args_os()).into()
}

/// Runs a command line, whose first word is the program's name, and returns its status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Arguments { global, command } = Arguments::parse_from(arguments);
    let console = Console::new(global.quiet, command.prints_data());
    let result = Session::new(global, console.clone(), &command).and_then(|session| session.run(command));
    console.clear();
    match result {
        Ok(exit) => exit as u8,
        Err(error) => {
            console.say(&format!("error: {}", explain(&error)));
            2
        }
    }
}

/// What every command has.
struct Session {
    files: Files,
    context: Context,
    console: Arc<Console>,
    json: bool,
    /// How to name this store in a command that a message suggests.
    store_option: String,
    started: Instant,
}

impl Session {
    fn new(global: Global, console: Arc<Console>, command: &Command) -> Result<Self> {
        let started = Instant::now();
        if command.writes() {
            console.explain_interruptions().context("cannot set up signal handling")?;
        }
        fatal::report_failed_maps().context("cannot set up signal handling")?;
        let context = global.limits.options().progress(console.clone()).context()?;
        let files = Files::connect(&global.store)?;
        let is_implied =
            global.store == std::env::var_os(args::STORE_VARIABLE).unwrap_or(args::USUAL_STORE.into());
        let store_option = if is_implied {
            String::new()
        } else {
            format!(" -s {}", crate::text::quoted(&files.location()))
        };
        Ok(Self { files, context, console, json: global.json, store_option, started })
    }

    fn run(&self, command: Command) -> Result<Exit> {
        match command {
            Command::Pack(arguments) => pack::run(self, &arguments),
            Command::Get(arguments) => get::run(self, arguments),
            Command::Dump(arguments) => list::dump(self, arguments),
            Command::Ls(arguments) => list::ls(self, &arguments),
            Command::Stat(arguments) => stat::run(self, &arguments),
            Command::Inputs(arguments) => inputs::run(self, &arguments),
            Command::Verify(arguments) => verify::run(self, &arguments),
            Command::Compact(arguments) => upkeep::compact(self, &arguments.layout),
            Command::Rm(arguments) => rm::run(self, &arguments),
            Command::Merge(arguments) => upkeep::merge(self, &arguments),
            Command::Repair(arguments) => upkeep::repair(self, &arguments),
            Command::Job(step) => job::run(self, &step),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "blobpack", &mut script);
                self.print(|out| out.write_all(&script).map_err(Error::Output)).map(|()| Exit::Done)
            }
        }
    }

    fn open(&self) -> crate::Result<Store> {
        Ok(Store::of_snapshot(Snapshot::open(self.files.clone())?, self.context.clone()))
    }

    /// Lends out stdout. If its reader has gone, that ends the printing and is no error.
    fn print(&self, print: impl FnOnce(&mut BufWriter<File>) -> crate::Result<()>) -> Result<()> {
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

    fn print_text(&self, text: impl std::fmt::Display) -> Result<()> {
        self.print(|out| writeln!(out, "{text}").map_err(Error::Output))
    }

    /// Says what a command that changes the store has done. By now it is done, so this cannot fail it.
    fn conclude(&self, json: serde_json::Value, text: impl FnOnce() -> String) {
        self.console.clear();
        if !self.json {
            self.console.note_lazily(text);
        } else if let Err(error) = self.print_text(json) {
            self.console.warn(&explain(&error));
        }
    }
}
