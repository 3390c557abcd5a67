//! Long calls. Python handles signals only on its main thread, so that one waits while another works.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use blobpack::{Options, Progress};
use pyo3::prelude::*;

use crate::errors::raise;

const SIGNAL_CHECKS: Duration = Duration::from_millis(50);
/// Work that waits for a lock or the network cannot stop at once. After this, it is left to end by itself.
const TIME_TO_STOP: Duration = Duration::from_secs(2);

/// What passes between a piece of work and the Python thread that waits for it.
#[derive(Default)]
pub struct Call {
    is_cancelled: AtomicBool,
    /// Each a method of a logger, and a line. The work's threads queue them, so that they need no GIL.
    messages: Mutex<Vec<(&'static str, String)>>,
}

impl Call {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    /// The library's question whether to stop.
    pub fn is_cancelled(self: &Arc<Self>) -> impl Fn() -> bool + Send + Sync + 'static {
        let call = self.clone();
        move || call.is_cancelled.load(Relaxed)
    }

    /// Options for work that this call can cancel, and hears from.
    pub fn steer(self: &Arc<Self>, options: Options) -> Options {
        options.cancel_when(self.is_cancelled()).progress(self.clone())
    }

    /// Does `work` without the GIL. If a signal's handler raises, as that of Ctrl-C does, the work is cancelled.
    pub fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> blobpack::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let (sender, results) = sync_channel(1);
        let thread = std::thread::Builder::new().spawn(move || drop(sender.send(work())))?;
        let result = py.detach(move || {
            let result = loop {
                match results.recv_timeout(SIGNAL_CHECKS) {
                    Err(RecvTimeoutError::Timeout) => {}
                    ended => break ended,
                }
                if let Err(raised) = Python::attach(|py| self.log(py).and_then(|()| py.check_signals())) {
                    self.is_cancelled.store(true, Relaxed);
                    let _ = results.recv_timeout(TIME_TO_STOP);
                    return Err(raised);
                }
            };
            // Joined, so that a fork right after the call finds no other thread.
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            result.expect("the thread has sent a result or panicked").map_err(raise)
        });
        self.log(py).and(result)
    }

    fn log(&self, py: Python<'_>) -> PyResult<()> {
        let messages = std::mem::take(&mut *lock(&self.messages));
        for (level, line) in messages {
            py.import("logging")?.call_method1("getLogger", ("blobpack",))?.call_method1(level, (line,))?;
        }
        Ok(())
    }
}

impl Progress for Call {
    fn note(&self, text: &str) {
        lock(&self.messages).push(("info", text.into()));
    }

    fn warn(&self, text: &str) {
        lock(&self.messages).push(("warning", text.into()));
    }
}

/// A panic has been raised in Python already, and need not be raised again by each later call.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
