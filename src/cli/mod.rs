//! The command line: arguments, messages, progress bars and exit statuses.

mod advice;
mod args;
mod compact;
mod console;
mod dump;
pub mod embed;
mod fatal;
mod get;
mod inputs;
mod job;
mod key_reader;
mod ls;
#[cfg(test)]
mod man;
mod merge;
mod pack;
mod pick;
mod printing;
mod repair;
mod rm;
mod session;
mod stat;
mod verify;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use advice::explain;
use anyhow::{Context as _, Result};
use args::{Arguments, Command, Global};
use clap::{CommandFactory, Parser};
use console::Console;
pub use fatal::Allocator;
use session::{Exit, Session};

use crate::Error;
use crate::store::Files;

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    run(std::env::args_os()).into()
}

/// Runs a command line, whose first word is the program's name, and returns its status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Arguments { global, command } = Arguments::parse_from(arguments);
    let console = Console::new(global.quiet, command.prints_data());
    let result = start(global, console.clone(), &command).and_then(|session| dispatch(&session, command));
    console.clear();
    match result {
        Ok(exit) => exit as u8,
        Err(error) => {
            console.say(&format!("error: {}", explain(&error)));
            2
        }
    }
}

fn start(global: Global, console: Arc<Console>, command: &Command) -> Result<Session> {
    let started = Instant::now();
    if command.writes() {
        console.explain_interruptions().context("cannot set up signal handling")?;
    }
    fatal::report_failed_maps().context("cannot set up signal handling")?;
    let context = global.limits.options().progress(console.clone()).context()?;
    let files = Files::connect(&global.store)?;
    let is_implied =
        global.store == std::env::var_os(args::STORE_VARIABLE).unwrap_or(args::USUAL_STORE.into());
    let store_option =
        if is_implied { String::new() } else { format!(" -s {}", crate::text::quoted(&files.location())) };
    Ok(Session { files, context, console, json: global.json, store_option, started })
}

fn dispatch(session: &Session, command: Command) -> Result<Exit> {
    match command {
        Command::Pack(arguments) => pack::run(session, &arguments),
        Command::Get(arguments) => get::run(session, arguments),
        Command::Dump(arguments) => dump::run(session, arguments),
        Command::Ls(arguments) => ls::run(session, &arguments),
        Command::Stat(arguments) => stat::run(session, &arguments),
        Command::Inputs(arguments) => inputs::run(session, &arguments),
        Command::Verify(arguments) => verify::run(session, &arguments),
        Command::Compact(arguments) => compact::run(session, &arguments),
        Command::Rm(arguments) => rm::run(session, &arguments),
        Command::Merge(arguments) => merge::run(session, &arguments),
        Command::Repair(arguments) => repair::run(session, &arguments),
        Command::Job(step) => job::run(session, &step),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "blobpack", &mut script);
            session.print(|out| out.write_all(&script).map_err(Error::Output)).map(|()| Exit::Done)
        }
    }
}
