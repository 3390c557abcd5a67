//! The output of `--exec`, which ends well only if the command does.

use std::io::{self, Read};
use std::process::{Child, ChildStdout, Command, Stdio};

pub struct CommandOutput {
    child: Child,
    stdout: Option<ChildStdout>,
}

impl CommandOutput {
    /// Runs it in bash where there is one, since only there does a failure early in a pipeline surely count.
    pub fn start(command: &str) -> io::Result<Self> {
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
        // Both fail only if it has ended already.
        self.stdout = None;
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
