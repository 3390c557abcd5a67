//! Spreading numbered items of work over threads.

mod locks;
mod per_process;
mod pool;

use std::mem::replace;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub use locks::{lock, unlock, wait};
pub use per_process::PerProcess;

/// No disk or network answers sooner.
const SHORTEST_WAIT: Duration = Duration::from_micros(40);

/// Runs `work` on the caller's thread, and on up to `threads - 1` others. It must claim what it does, since
/// a thread that cannot be had, or that comes when the caller's has finished, never runs it.
pub fn on_threads<T: Send>(threads: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    if threads <= 1 {
        return vec![work()];
    }
    let results = Mutex::new(Vec::new());
    pool::run(threads, &|_| {
        let result = work();
        lock(&results).push(result);
    });
    unlock(results)
}

/// How many threads [`map`] uses. Each time that an item has kept its thread waiting, one more is
/// started, so reads from a cold disk overlap and reads from the page cache cost no extra threads.
#[derive(Clone, Copy, Debug)]
pub struct Threads {
    pub at_first: usize,
    pub at_most: usize,
}

impl From<usize> for Threads {
    fn from(count: usize) -> Self {
        Self { at_first: count, at_most: count }
    }
}

/// Maps `items` on several threads, each with its own `state`. Items are started in order, none is
/// started after a failure, and the error returned is that of the earliest item.
pub fn map_with<I: Sync, S, T: Send, E: Send>(
    threads: impl Into<Threads>,
    items: &[I],
    state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let threads = threads.into();
    if threads.at_most.min(items.len()) <= 1 {
        let mut own = None;
        return items.iter().map(|item| work(own.get_or_insert_with(&state), item)).collect();
    }
    let spare = AtomicUsize::new(threads.at_most.min(items.len()).saturating_sub(threads.at_first));
    let (next, all_done) = (AtomicUsize::new(0), Mutex::new(Vec::with_capacity(items.len())));
    pool::run(threads.at_first.min(items.len()), &|team| {
        let (mut own, mut done, mut sleeps) = (None, Vec::new(), Sleeps::from_now());
        loop {
            let number = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(number) else { break };
            let result = work(own.get_or_insert_with(&state), item);
            if result.is_err() {
                next.store(items.len(), Relaxed);
            }
            done.push((number, result));
            if spare.load(Relaxed) > 0
                && next.load(Relaxed) < items.len()
                && sleeps.have_grown()
                && spare.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
            {
                team.add_thread();
            }
        }
        lock(&all_done).append(&mut done);
    });
    let mut done = unlock(all_done);
    done.sort_by_key(|(number, _)| *number);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Tells whether a thread has been kept waiting since it last asked.
pub struct Sleeps {
    since: Instant,
    count: i64,
}

impl Sleeps {
    pub fn from_now() -> Self {
        Self { since: Instant::now(), count: sleeps_of_this_thread() }
    }

    pub fn have_grown(&mut self) -> bool {
        // Reading the clock is no system call, so quick items are spared one.
        replace(&mut self.since, Instant::now()).elapsed() >= SHORTEST_WAIT
            && replace(&mut self.count, sleeps_of_this_thread()) < self.count
    }
}

/// How often the calling thread has given up its core of its own accord.
#[cfg(target_os = "linux")]
fn sleeps_of_this_thread() -> i64 {
    // SAFETY: `rusage` is plain integers, for which zeros are valid, and the call writes only into it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nvcsw
    }
}

#[cfg(not(target_os = "linux"))]
fn sleeps_of_this_thread() -> i64 {
    0
}

/// [`map_with`] for work that keeps no state.
pub fn map<I: Sync, T: Send, E: Send>(
    threads: impl Into<Threads>,
    items: &[I],
    work: impl Fn(&I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    map_with(threads, items, || (), |(), item| work(item))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn work_that_sleeps_gets_more_threads_up_to_the_limit() {
        let (items, started) = (Vec::from_iter(0..200), AtomicUsize::new(0));
        let sleep = |_: &mut usize, &item: &u32| {
            std::thread::sleep(Duration::from_millis(2));
            Ok::<_, ()>(item)
        };
        let threads = Threads { at_first: 1, at_most: 6 };
        assert_eq!(map_with(threads, &items, || started.fetch_add(1, Relaxed), sleep), Ok(items));
        assert!((2..=6).contains(&started.into_inner()));
    }
}
