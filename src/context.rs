//! What an operation may use, and whom it tells how it is going.

use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};

use crate::route::Hash;

const MEMORY_PER_THREAD: u64 = 128 << 20;
const LEAST_MEMORY_PER_THREAD: usize = 2 << 20;

/// Hears from long work. Nothing below the command line prints.
pub trait Progress: Send + Sync {
    /// A stage begins, which will work through `total` bytes if that is known.
    fn stage(&self, _name: &'static str, _total: Option<u64>) {}
    fn advance(&self, _bytes: u64) {}
    /// An input was left out.
    fn skipped(&self) {}
    fn note(&self, _text: &str) {}
    fn warn(&self, _text: &str) {}
}

struct Silent;

impl Progress for Silent {}

#[derive(Clone)]
pub struct Context {
    pub threads: usize,
    /// For all threads together.
    pub memory: usize,
    /// Whether a writer waits for another to end.
    pub wait: bool,
    pub checkpoint_every: Duration,
    /// How long a remote store keeps superseded files for its readers.
    pub grace: Duration,
    /// The hash of new stores.
    pub hash: Hash,
    pub progress: Arc<dyn Progress>,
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
            wait: false,
            checkpoint_every: Duration::from_secs(30),
            grace: Duration::from_secs(3600),
            hash: Hash::default(),
            progress: Arc::new(Silent),
        }
    }

    pub fn memory_per_thread(&self) -> usize {
        self.memory / self.threads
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
    ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
        .iter()
        .filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok())
        .fold(system.totalram as u64 * u64::from(system.mem_unit), u64::min)
}

/// The least that a Mac comes with.
#[cfg(not(target_os = "linux"))]
fn machine_memory() -> u64 {
    8 << 30
}
