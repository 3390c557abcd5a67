//! The library's iterators as Python's. They read ahead, a batch at a time.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use blobpack::{Result, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use crate::call::{Call, lock};
use crate::errors::{Error, raise};
use crate::values::{BATCH, OBJECT, label_text};

pub enum Scanned {
    Key(Vec<u8>),
    Record((Vec<u8>, Value)),
    Item((Vec<u8>, Vec<Value>)),
}

impl Scanned {
    fn size(&self) -> usize {
        let (key, values) = match self {
            Self::Key(key) => (key, &[][..]),
            Self::Record((key, value)) => (key, std::slice::from_ref(value)),
            Self::Item((key, values)) => (key, &values[..]),
        };
        OBJECT + key.len() + values.iter().map(|value| OBJECT + value.bytes.len()).sum::<usize>()
    }

    fn to_python(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let bytes = |bytes: &[u8]| PyBytes::new(py, bytes);
        match self {
            Self::Key(key) => bytes(key).into_py_any(py),
            Self::Record((key, value)) => {
                (bytes(key), label_text(py, &value.label)?, bytes(&value.bytes)).into_py_any(py)
            }
            Self::Item((key, values)) => {
                (bytes(key), PyList::new(py, values.iter().map(|value| bytes(&value.bytes)))?).into_py_any(py)
            }
        }
    }
}

type BoxedScan = Box<dyn Iterator<Item = Result<Scanned>> + Send>;

#[pyclass(module = "blobpack._native")]
pub struct Scan {
    call: Arc<Call>,
    /// `None` after a failure. The lock only makes it `Sync`, as Python's classes must be.
    rows: Mutex<Option<BoxedScan>>,
    ready: VecDeque<Result<Scanned>>,
}

impl Scan {
    pub fn new<T: 'static, I: Iterator<Item = Result<T>> + Send + 'static>(
        store: &blobpack::Store,
        start: impl FnOnce(&blobpack::Store) -> I,
        row: fn(T) -> Scanned,
    ) -> Self {
        let call = Call::new();
        let rows = start(&store.cancel_when(call.is_cancelled())).map(move |each| each.map(row));
        Self { call, rows: Mutex::new(Some(Box::new(rows))), ready: VecDeque::new() }
    }
}

#[pymethods]
impl Scan {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        if self.ready.is_empty() {
            // After a failure this raises again, since `StopIteration` would look like the end of the store.
            let rows = lock(&self.rows).take();
            let rows =
                rows.ok_or_else(|| Error::new_err("the iterator has failed before; make a new one"))?;
            let (ready, rest) = self.call.run(py, move || Ok(read_ahead(rows)))?;
            (self.ready, self.rows) = (ready, Mutex::new(rest));
        }
        self.ready.pop_front().map(|row| row.map_err(raise)?.to_python(py)).transpose()
    }
}

/// The next rows, and the iterator unless the last of them is an error.
fn read_ahead(mut rows: BoxedScan) -> (VecDeque<Result<Scanned>>, Option<BoxedScan>) {
    let (mut ready, mut size) = (VecDeque::new(), 0);
    while size < BATCH
        && let Some(row) = rows.next()
    {
        size += row.as_ref().map_or(BATCH, Scanned::size);
        ready.push_back(row);
    }
    let is_sound = ready.back().is_none_or(Result::is_ok);
    (ready, is_sound.then_some(rows))
}
