//! Spreading numbered items of work over threads.

use std::mem::replace;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// No disk or network answers sooner.
const SHORTEST_WAIT: Duration = Duration::from_micros(40);

/// Locks a mutex. If a thread has panicked, its scope passes that on; the others need not join in.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn unlock<T>(mutex: Mutex<T>) -> T {
    mutex.into_inner().unwrap_or_else(PoisonError::into_inner)
}

pub fn wait<'a, T>(signal: &Condvar, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    signal.wait(guard).unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` once on each of `threads` threads, the caller's being one of them.
pub fn on_threads<T: Send>(threads: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        // Work is claimed, not assigned, so a thread that cannot be started is not missed.
        let others: Vec<_> =
            (1..threads).map_while(|_| std::thread::Builder::new().spawn_scoped(scope, &work).ok()).collect();
        let own = work();
        let joined = others
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        joined.chain([own]).collect()
    })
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
    let (next, all_done) = (AtomicUsize::new(0), Mutex::new(Vec::with_capacity(items.len())));
    let run = |after_item: &mut dyn FnMut()| {
        let (mut own, mut done) = (None, Vec::new());
        loop {
            let number = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(number) else { break };
            let result = work(own.get_or_insert_with(&state), item);
            if result.is_err() {
                next.store(items.len(), Relaxed);
            }
            done.push((number, result));
            if next.load(Relaxed) < items.len() {
                after_item();
            }
        }
        lock(&all_done).append(&mut done);
    };
    let spare = AtomicUsize::new(threads.at_most.min(items.len()).saturating_sub(threads.at_first));
    on_threads(threads.at_first.min(items.len()), || run_growing(&spare, &run));
    let mut done = unlock(all_done);
    done.sort_by_key(|(number, _)| *number);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Calls `run` here, and on one of the `spare` threads whenever this one has slept during an item.
fn run_growing(spare: &AtomicUsize, run: &(dyn Fn(&mut dyn FnMut()) + Sync)) {
    if spare.load(Relaxed) == 0 {
        return run(&mut || ());
    }
    std::thread::scope(|scope| {
        let (mut began, mut sleeps) = (Instant::now(), sleeps_of_this_thread());
        run(&mut || {
            // Reading the clock is no system call, so quick items are spared one.
            if spare.load(Relaxed) > 0
                && replace(&mut began, Instant::now()).elapsed() >= SHORTEST_WAIT
                && replace(&mut sleeps, sleeps_of_this_thread()) < sleeps
                && spare.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
            {
                let _ = std::thread::Builder::new().spawn_scoped(scope, || run_growing(spare, run));
            }
        });
    });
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
