//! Threads that wait a moment for more work, so that batch after batch does not start its own.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::locks::lock;
use super::per_process::PerProcess;

/// An idle thread ends after this long.
const PATIENCE: Duration = Duration::from_millis(500);

type Work<'a> = &'a (dyn Fn(&Team) + Sync);

/// The threads of one call of [`run`].
pub struct Team {
    work: *const Work<'static>,
    /// Each thread holds one, so the channel closes when the last has finished.
    panics: Sender<Box<dyn Any + Send>>,
}

// SAFETY: `work` points to a function that is `Sync`.
unsafe impl Send for Team {}

/// Calls `work` here, and on up to `threads - 1` other threads. It must claim what it does, since a
/// thread that cannot be had, or that comes when this one has finished, never calls it.
pub fn run(threads: usize, work: Work<'_>) {
    let (panics, finished) = channel();
    let team = Team { work: std::ptr::from_ref(&work).cast(), panics };
    let own = catch_unwind(AssertUnwindSafe(|| {
        (1..threads).all(|_| team.add_thread());
        work(&team)
    }));
    lock(&pool().state).offered.retain(|other| other.work != team.work);
    drop(team);
    let others = Vec::from_iter(finished);
    if let Some(panic) = own.err().into_iter().chain(others).next() {
        resume_unwind(panic)
    }
}

impl Team {
    /// Has one more thread call the work. False if the system has none to give.
    pub fn add_thread(&self) -> bool {
        let (pool, team) = (pool(), Self { work: self.work, panics: self.panics.clone() });
        let mut state = lock(&pool.state);
        if state.idle > state.offered.len() {
            state.offered.push_back(team);
            pool.offer_made.notify_one();
            return true;
        }
        drop(state);
        std::thread::Builder::new().spawn(move || pool.serve(team)).is_ok()
    }
}

#[derive(Default)]
struct Pool {
    /// Guards the handing over of work: each offer has an idle thread to take it.
    state: Mutex<Offers>,
    offer_made: Condvar,
}

#[derive(Default)]
struct Offers {
    idle: usize,
    offered: VecDeque<Team>,
}

fn pool() -> &'static Pool {
    static POOL: PerProcess<Pool> = PerProcess::new();
    let Ok(pool) = POOL.get_or_make(|| Ok::<_, !>(Pool::default()));
    pool
}

impl Pool {
    fn serve(&self, mut team: Team) {
        loop {
            // SAFETY: `run` keeps the work alive until every `Team` has been dropped.
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| unsafe { (*team.work)(&team) })) {
                let _ = team.panics.send(panic);
            }
            let mut state = lock(&self.state);
            // It counts as idle before its caller goes on, so that the next batch finds it.
            state.idle += 1;
            drop(team);
            let waited =
                self.offer_made.wait_timeout_while(state, PATIENCE, |state| state.offered.is_empty());
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            state.idle -= 1;
            let Some(next) = state.offered.pop_front() else { return };
            team = next;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn a_panic_on_another_thread_comes_back_after_all_have_finished() {
        let (all_started, caller, finished) = (Barrier::new(3), std::thread::current().id(), Mutex::new(0));
        let work = |_: &Team| {
            all_started.wait();
            *lock(&finished) += 1;
            assert!(std::thread::current().id() == caller, "as planned");
        };
        for round in 1..=3 {
            assert!(catch_unwind(AssertUnwindSafe(|| run(3, &work))).is_err());
            assert_eq!(*lock(&finished), 3 * round);
        }
    }
}
