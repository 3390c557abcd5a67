//! `blobpack.Writer`.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use blobpack::{Head, Kind, Refusal, embed};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyRuntimeWarning, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::arguments::{self, Given};
use crate::call::{Call, SIGNAL_CHECKS, lock};
use crate::errors::raise;

thread_local! {
    /// The writer whose lock this thread holds while it runs signal handlers.
    static INTERRUPTED: Cell<*const Writer> = const { Cell::new(std::ptr::null()) };
}

/// Adds records to a store, which is made if need be, in one commit.
///
/// A `with` block commits at its end, and leaves nothing if it raises. Threads may share a writer.
#[pyclass(module = "blobpack", frozen)]
pub struct Writer {
    call: Arc<Call>,
    /// `None` once it has ended. The GIL is released before this is locked, since `add` holds the lock while it waits for the storage.
    open: Mutex<Option<blobpack::Writer<'static>>>,
    process: u32,
}

#[pymethods]
impl Writer {
    #[new]
    #[pyo3(signature = (location, **options))]
    fn new(location: &Bound<'_, PyAny>, options: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let (py, location, call) = (location.py(), arguments::path(location)?, Call::new());
        let (options, layout) = arguments::parse(arguments::words(options)?)?;
        let options = call.attach_to(options.layout(layout));
        let writer = call.run(py, move || options.writer(location))?;
        Ok(Self { call, open: Mutex::new(Some(writer)), process: std::process::id() })
    }

    /// Adds a record. The value is any buffer, or a `str`, which is stored as text in UTF-8.
    #[pyo3(signature = (key, value, label=None))]
    fn add(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>, label: Given<'_, '_>) -> PyResult<()> {
        self.check_caller()?;
        let (py, key, label) = (key.py(), arguments::key(key)?, label.map(arguments::label).transpose()?);
        let (kind, value) = match value.cast::<PyString>() {
            Ok(text) => (Kind::Text, text.encode_utf8()?),
            Err(_) => (Kind::Blob, arguments::buffer(value)?),
        };
        let label = label.as_ref().map_or(&[][..], |label| label.as_bytes());
        let (head, value) = (Head { key: key.as_bytes(), label, kind }, value.as_bytes());
        py.detach(|| {
            let (mut checked_at, mut handled) = (None, Ok(()));
            let mut go_on = || {
                if checked_at.get_or_insert_with(Instant::now).elapsed() >= SIGNAL_CHECKS {
                    (handled, checked_at) = (self.handle_signals(), None);
                }
                handled.is_ok()
            };
            let added =
                embed::add_while(lock(&self.open).as_mut().ok_or_else(ended)?, head, value, &mut go_on);
            handled.and(added.map_err(raise))
        })
    }

    /// Makes all the records part of the store, durably, and ends the writer.
    fn commit(&self, py: Python<'_>) -> PyResult<()> {
        let writer = self.take(py)?.ok_or_else(ended)?;
        self.call.run(py, move || writer.commit())
    }

    /// Ends the writer with nothing added, unless it has ended.
    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        let writer = self.take(py)?;
        self.call.run(py, move || {
            drop(writer);
            Ok(())
        })
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (kind, _error, _traceback, /))]
    fn __exit__(
        &self,
        py: Python<'_>,
        kind: Given<'_, '_>,
        _error: Given<'_, '_>,
        _traceback: Given<'_, '_>,
    ) -> PyResult<()> {
        match kind {
            // A forked child that exits inside the block leaves the writer to its parent.
            _ if self.check_process().is_err() => Ok(()),
            Some(kind) if kind.is(py.get_type::<PyKeyboardInterrupt>()) => {
                self.call.abandon(py, self.take(py)?)
            }
            Some(_) => self.abort(py),
            None => self.take(py)?.map_or(Ok(()), |writer| self.call.run(py, move || writer.commit())),
        }
    }
}

impl Writer {
    /// Nobody would commit a forked child's records, and its copy of the lock may be held by a thread that it lacks.
    fn check_process(&self) -> PyResult<()> {
        if self.process == std::process::id() { Ok(()) } else { Err(raise(Refusal::Forked.into())) }
    }

    /// A signal handler that used the writer in the middle of `add` would wait for its lock for ever.
    fn check_caller(&self) -> PyResult<()> {
        if std::ptr::eq(INTERRUPTED.get(), self) {
            return Err(PyRuntimeError::new_err(
                "a signal handler cannot use the writer that it has interrupted",
            ));
        }
        self.check_process()
    }

    fn handle_signals(&self) -> PyResult<()> {
        let outer = INTERRUPTED.replace(self);
        let handled = Python::attach(|py| py.check_signals());
        INTERRUPTED.set(outer);
        handled
    }

    fn take(&self, py: Python<'_>) -> PyResult<Option<blobpack::Writer<'static>>> {
        self.check_caller()?;
        Ok(py.detach(|| lock(&self.open).take()))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.check_process().is_ok() && lock(&self.open).is_some() {
            let text = c"a blobpack.Writer was never committed, so its records are lost; use `with`, or call commit()";
            Python::try_attach(|py| {
                // An exception may be on its way out of the frame that held the writer.
                let raised = PyErr::take(py);
                let _ = PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), text, 1);
                raised.map(|raised| raised.restore(py))
            });
        }
    }
}

fn ended() -> PyErr {
    PyValueError::new_err("the writer has ended; open another")
}
