//! What an operation may use, and whom it tells how it is going.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};

use crate::error::{Error, Result};
use crate::parallel::Threads;
use crate::route::Hash;

const MEMORY_PER_THREAD: u64 = 128 << 20;
const LEAST_MEMORY_PER_THREAD: usize = 2 << 20;
const MEMORY_PER_REQUEST: usize = 512 << 10;

/// Hears from long work, on any of its threads. Nothing below the command line prints.
pub trait Progress: Send + Sync {
    /// A stage begins, which will work through `total` bytes if that is known.
    fn stage(&self, _name: &'static str, _total: Option<u64>) {}
    /// So many more bytes of the stage are done.
    fn advance(&self, _bytes: u64) {}
    /// An input was left out.
    fn skipped(&self) {}
    /// A line for the user, on something that is as it should be.
    fn note(&self, _text: &str) {}
    /// A line for the user, on something that is not.
    fn warn(&self, _text: &str) {}
}

struct Silent;

impl Progress for Silent {}

/// The question whether to stop, which work asks between its steps.
#[derive(Clone, Default)]
pub struct Cancel(pub Option<Arc<dyn Fn() -> bool + Send + Sync>>);

impl Cancel {
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.0.as_ref().is_some_and(|is_cancelled| is_cancelled()) {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }
}

#[derive(Clone)]
pub struct Context {
    pub threads: usize,
    /// For all threads together.
    pub memory: usize,
    /// A limit on [`Self::requests`], for work that shares the open files with other work.
    pub most_requests: usize,
    /// Whether a writer waits for another to end.
    pub wait: bool,
    pub checkpoint_every: Duration,
    /// How long a remote store keeps superseded files for its readers.
    pub grace: Duration,
    /// Where a pack into a remote store keeps its shuffle files, as far as there is room.
    pub scratch: Option<PathBuf>,
    /// The hash of new stores.
    pub hash: Hash,
    pub progress: Arc<dyn Progress>,
    pub cancel: Cancel,
}

impl Context {
    /// Fits the number of threads to the memory and to the limit on open files.
    pub fn new(threads: Option<usize>, memory: Option<u64>) -> Self {
        let threads = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let usual = || (MEMORY_PER_THREAD * threads as u64).min(machine_memory() / 2);
        let memory = (memory.unwrap_or_else(usual) as usize).max(LEAST_MEMORY_PER_THREAD);
        Self {
            threads: threads.min(memory / LEAST_MEMORY_PER_THREAD).clamp(1, most_threads()),
            memory,
            most_requests: most_threads(),
            wait: false,
            checkpoint_every: Duration::from_secs(30),
            grace: Duration::from_secs(3600),
            scratch: Some(std::env::temp_dir()),
            hash: Hash::default(),
            progress: Arc::new(Silent),
            cancel: Cancel::default(),
        }
    }

    /// For work that each thread does by itself, with one in so many `parts` of its memory.
    pub fn for_one_thread(&self, parts: usize) -> Self {
        Self {
            threads: 1,
            memory: self.memory_per_thread() / parts,
            most_requests: self.requests() / self.threads,
            ..self.clone()
        }
    }

    pub fn memory_per_thread(&self) -> usize {
        self.memory / self.threads
    }

    /// How many reads or writes may be under way at once. A thread that waits needs no core, but it
    /// has a file or a socket open and a buffer to fill.
    pub fn requests(&self) -> usize {
        let wanted = (32 * self.threads).min(256);
        wanted.min(self.memory / MEMORY_PER_REQUEST).min(self.most_requests).max(self.threads)
    }

    /// For work that reads or writes files. Remote ones are certain to keep it waiting.
    pub fn overlap(&self, is_remote: bool) -> Threads {
        let at_most = self.requests();
        Threads { at_first: if is_remote { at_most } else { self.threads }, at_most }
    }
}

/// How many threads `ulimit -n` leaves room for, at four open files each.
pub fn most_threads() -> usize {
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (files.saturating_sub(12) / 4).clamp(1, 4096) as usize
}

/// The memory of the machine, or of the container if that is less.
#[cfg(target_os = "linux")]
fn machine_memory() -> u64 {
    let system = rustix::system::sysinfo();
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = cgroup_limit("/sys/fs/cgroup".as_ref(), &groups);
    (system.totalram as u64 * u64::from(system.mem_unit)).min(limit.unwrap_or(u64::MAX))
}

/// The lowest memory limit of these control groups and of those above them, in version 1 or 2.
#[cfg(target_os = "linux")]
fn cgroup_limit(mount: &std::path::Path, groups: &str) -> Option<u64> {
    let places = groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(':')? {
        ("", group) => Some(("", group, "memory.max")),
        ("memory", group) => Some(("memory", group, "memory.limit_in_bytes")),
        _ => None,
    });
    let files = places.flat_map(|(controller, group, file)| {
        let group = std::path::Path::new(group.trim_start_matches('/'));
        group.ancestors().map(move |group| mount.join(controller).join(group).join(file))
    });
    files.filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

/// The least that a Mac comes with.
#[cfg(not(target_os = "linux"))]
fn machine_memory() -> u64 {
    8 << 30
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_limit_on_any_enclosing_cgroup_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("yarn/task/memory.max", "max"),
            ("yarn/memory.max", "4096"),
            ("memory/slurm/job/memory.limit_in_bytes", "1024"),
            ("memory/memory.limit_in_bytes", "9223372036854771712"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{limit}\n")).unwrap();
        }
        assert_eq!(cgroup_limit(mount.path(), "0::/yarn/task\n"), Some(4096));
        assert_eq!(cgroup_limit(mount.path(), "5:cpu:/yarn\n4:memory:/slurm/job\n0::/\n"), Some(1024));
        assert_eq!(cgroup_limit(mount.path(), "0::/other\n"), None);
    }
}
