//! Processes that a test talks to, holds up or kills.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::common::{BINARY, Ran, Sandbox};

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "what was waited for never happened");
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Killed when dropped, so that a failed test leaves nothing running.
pub struct Running {
    child: Option<Child>,
    stdout: BufReader<ChildStdout>,
    /// The other end of a stderr that is full.
    _gag: Option<UnixStream>,
}

impl Sandbox {
    pub fn start(&self, line: &str) -> Running {
        Running::spawn(self.command(line.split_whitespace()).stderr(Stdio::piped()), None)
    }

    /// Starts a `pack` that has the lock and has read `tsv`, and goes on until its stdin is closed.
    pub fn start_writer(&self, tsv: &str) -> Running {
        let mut writer = self.start("pack -j 1 --memory 2M");
        // More blank lines than a pipe holds, so that this returns only once they are being read.
        writer.send(&(tsv.to_owned() + &"\n".repeat(200_000)));
        writer
    }

    /// Starts a `get` that has the store open, and goes on until its stdin is closed.
    pub fn start_reader(&self) -> Running {
        let mut reader = self.start("get --keys-from - --to batch");
        assert!(reader.ask("no such key").is_empty());
        reader
    }
}

impl Running {
    fn spawn(command: &mut Command, gag: Option<UnixStream>) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child: Some(child), _gag: gag }
    }

    /// Starts a process that will hang at its first message, a point in its work that a test can choose.
    pub fn gagged(command: &mut Command) -> Self {
        let (gag, mut stderr) = UnixStream::pair().unwrap();
        stderr.set_nonblocking(true).unwrap();
        while stderr.write(b" ").is_ok() {}
        stderr.set_nonblocking(false).unwrap();
        Self::spawn(command.stderr(OwnedFd::from(stderr)), Some(gag))
    }

    fn child(&mut self) -> &mut Child {
        self.child.as_mut().unwrap()
    }

    pub fn send(&mut self, text: &str) {
        self.child().stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn read_line(&mut self) -> String {
        if self.stdout.buffer().is_empty() {
            let mut stdout =
                [rustix::event::PollFd::new(self.stdout.get_ref(), rustix::event::PollFlags::IN)];
            let ready = rustix::event::poll(&mut stdout, Some(&PATIENCE.try_into().unwrap()));
            assert_ne!(ready, Ok(0), "no answer came");
        }
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line
    }

    pub fn read_message(&mut self) -> String {
        let mut line = String::new();
        BufReader::with_capacity(1, self.child().stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        line
    }

    /// Asks `get --to batch` for a key whose values are single lines.
    pub fn ask(&mut self, key: &str) -> Vec<String> {
        self.send(&format!("{key}\n"));
        let count: usize = self.read_line().trim_end().parse().unwrap();
        let value = |_| {
            let (size, value) = (self.read_line(), self.read_line());
            assert_eq!(size, format!("{}\n", value.len() - 1));
            value.trim_end().to_owned()
        };
        (0..count).map(value).collect()
    }

    pub fn signal(&mut self, signal: Signal) {
        kill_process(Pid::from_child(self.child()), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child().try_wait().unwrap().is_some()
    }

    pub fn kill(mut self) -> Ran {
        self.child().kill().unwrap();
        self.finish()
    }

    /// Closes its stdin and waits for it.
    pub fn finish(mut self) -> Ran {
        let (mut child, mut stdout) = (self.child.take().unwrap(), Vec::new());
        drop(child.stdin.take());
        self.stdout.read_to_end(&mut stdout).unwrap();
        Ran { stdout, ..child.wait_with_output().unwrap().into() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

impl Sandbox {
    /// As [`Sandbox::run`], by a user whom permissions bind and who may write in the sandbox's top folder.
    pub fn run_unprivileged(&self, line: &str) -> Ran {
        const NOBODY: u32 = 65534;
        if !rustix::process::geteuid().is_root() {
            return self.run(line);
        }
        // The build folder may be closed to other users.
        let copy = format!("[ -e unprivileged ] || ln '{BINARY}' unprivileged || cp '{BINARY}' unprivileged");
        self.shell(&format!("chmod 777 .; {copy}")).exits(0);
        Ran::of(self.program("./unprivileged").args(line.split_whitespace()).uid(NOBODY).gid(NOBODY))
    }
}
