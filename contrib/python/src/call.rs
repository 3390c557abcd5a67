//! Long calls. Python handles signals only on its main thread, so that one waits while another works.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use blobpack::{Options, Progress};
use pyo3::prelude::*;

use crate::errors::raise;

pub const SIGNAL_CHECKS: Duration = Duration::from_millis(50);
/// Enough that Python has objects to make while the library reads the next group of keys.
pub const QUEUED_PARTS: usize = 16;
/// Work that waits for a lock or the network cannot stop at once. After this, it is left to end by itself.
const TIME_TO_STOP: Duration = Duration::from_secs(2);

/// What passes between a piece of work and the Python thread that waits for it.
#[derive(Default)]
pub struct Call {
    is_cancelled: AtomicBool,
    /// Guards the queued log lines, each with the name of the logger's method. The work's threads only queue
    /// them, so they need no GIL.
    messages: Mutex<Vec<(&'static str, String)>>,
}

impl Call {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    /// The callback by which the library asks whether to stop.
    pub fn is_cancelled(self: &Arc<Self>) -> impl Fn() -> bool + Send + Sync + 'static {
        let call = self.clone();
        move || call.is_cancelled.load(Relaxed)
    }

    /// Lets this call cancel the work and receive its messages.
    pub fn attach_to(self: &Arc<Self>, options: Options) -> Options {
        options.cancel_when(self.is_cancelled()).progress(self.clone())
    }

    /// Does `work` without the GIL. If a signal's handler raises, as that of Ctrl-C does, the work is cancelled.
    pub fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> blobpack::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        self.stream(py, |_| work(), |_, ()| Ok(()))
    }

    /// The same for work that sends parts of its answer, which `take` gets meanwhile on this thread.
    pub fn stream<Part: Send + 'static, T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(SyncSender<Part>) -> blobpack::Result<T> + Send + 'static,
        mut take: impl FnMut(Python<'_>, Part) -> PyResult<()> + Send,
    ) -> PyResult<T> {
        let (sender, parts) = sync_channel(QUEUED_PARTS);
        // The channel closes when the work has ended, even if it drops its own sender at once.
        let thread = std::thread::Builder::new().spawn(move || work(sender.clone()))?;
        let result = py.detach(move || {
            loop {
                let part = match parts.recv_timeout(SIGNAL_CHECKS) {
                    Err(RecvTimeoutError::Disconnected) => break,
                    part => part.ok(),
                };
                let attend = |py: Python<'_>| {
                    part.map_or(Ok(()), |part| take(py, part))?;
                    self.log(py).and_then(|()| py.check_signals())
                };
                if let Err(raised) = Python::attach(attend) {
                    self.is_cancelled.store(true, Relaxed);
                    let end = Instant::now() + TIME_TO_STOP;
                    while end
                        .checked_duration_since(Instant::now())
                        .is_some_and(|left| parts.recv_timeout(left).is_ok())
                    {}
                    return Err(raised);
                }
            }
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(raise)
        });
        self.log(py).and(result)
    }

    /// Cancels the work that `owner` stands for, and drops that on another thread, since it may not stop at once.
    pub fn abandon(&self, py: Python<'_>, owner: impl Send + 'static) -> PyResult<()> {
        self.is_cancelled.store(true, Relaxed);
        let (sender, dropped) = sync_channel::<()>(0);
        std::thread::Builder::new().spawn(move || drop((owner, sender)))?;
        py.detach(move || _ = dropped.recv_timeout(TIME_TO_STOP));
        Ok(())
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

/// Ignores poisoning: the panic has been raised in Python already, and later calls need not raise it again.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
