//! Looked-up values on their way to Python: gathered without the GIL, and made into objects in batches.

use std::sync::Mutex;
use std::{io, mem};

use blobpack::Record;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyList, PyString, PyType};

use crate::call::QUEUED_PARTS;

/// The GIL is taken once for so many bytes. Taking it from a busy thread costs 5 ms.
pub const BATCH: usize = 1 << 20;
/// What a Python object counts for, besides its bytes.
pub const OBJECT: usize = 32;

/// Which Python object a value becomes.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueForm {
    Bytes,
    /// A `blobpack.Value`.
    Labelled,
}

/// Whole values, with each key's together.
pub struct ValueBatch {
    form: ValueForm,
    values: Vec<BatchedValue>,
    /// Each value, after its label if that is wanted.
    bytes: Vec<u8>,
}

struct BatchedValue {
    key: usize,
    label: usize,
    start: usize,
    end: usize,
}

/// The buffers of batches that are done with, since fresh memory costs more than filling it. Nobody
/// waits for the lock, so a fork that leaves it held only makes the child do without.
static SPARE_BUFFERS: Mutex<Vec<(Vec<BatchedValue>, Vec<u8>)>> = Mutex::new(Vec::new());
const MOST_SPARE: usize = QUEUED_PARTS + 2;

impl Drop for ValueBatch {
    fn drop(&mut self) {
        if self.bytes.capacity() <= 2 * BATCH
            && let Ok(mut spare) = SPARE_BUFFERS.try_lock()
            && spare.len() < MOST_SPARE
        {
            self.values.clear();
            self.bytes.clear();
            spare.push((mem::take(&mut self.values), mem::take(&mut self.bytes)));
        }
    }
}

impl ValueBatch {
    pub fn new(form: ValueForm) -> Self {
        let (values, bytes) =
            SPARE_BUFFERS.try_lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_default();
        Self { form, values, bytes }
    }

    fn list<'py>(&self, py: Python<'py>, values: &[BatchedValue]) -> PyResult<Bound<'py, PyList>> {
        let data = |value: &BatchedValue| PyBytes::new(py, &self.bytes[value.start..value.end]);
        match self.form {
            ValueForm::Bytes => PyList::new(py, values.iter().map(data)),
            ValueForm::Labelled => {
                let each =
                    values.iter().map(|value| labelled(&self.bytes[value.label..value.start], data(value)));
                PyList::new(py, each.collect::<PyResult<Vec<_>>>()?)
            }
        }
    }

    /// Adds a value or a chunk of the key with this number. If it is full, `empty` gets it first.
    #[inline]
    pub fn push(
        &mut self,
        key: usize,
        record: &Record<'_>,
        empty: impl FnOnce(Self) -> io::Result<()>,
    ) -> io::Result<()> {
        if record.starts_value() {
            if self.bytes.len() + self.values.len() * OBJECT >= BATCH {
                empty(mem::replace(self, Self::new(self.form)))?;
            }
            let (label, size) = (self.bytes.len(), record.size() as usize);
            if self.form == ValueForm::Labelled {
                self.bytes.extend_from_slice(record.head.label);
            }
            self.bytes.try_reserve(size)?;
            self.values.push(BatchedValue {
                key,
                label,
                start: self.bytes.len(),
                end: self.bytes.len() + size,
            });
        }
        self.bytes.extend_from_slice(record.bytes);
        Ok(())
    }
}

/// A list of values for each key that has any, with the key's number.
///
/// Until `finish`, the lists are hidden from Python's cycle collector. It would go through them again and
/// again as their number grows, which takes as long as making them.
#[derive(Default)]
pub struct ValueLists(Vec<(usize, Py<PyList>)>);

impl ValueLists {
    pub fn add(&mut self, py: Python<'_>, batch: ValueBatch) -> PyResult<()> {
        for values in batch.values.chunk_by(|one, next| one.key == next.key) {
            let list = batch.list(py, values)?;
            if let Some((_, begun)) = self.0.last().filter(|(key, _)| *key == values[0].key) {
                begun.bind(py).as_sequence().in_place_concat(list.as_sequence())?;
            } else {
                self.0.push((values[0].key, untracked(list)));
            }
        }
        Ok(())
    }

    /// For a lookup on Python's own thread, which has let go of the GIL.
    pub fn attach_and_add(&mut self, batch: ValueBatch) -> io::Result<()> {
        Python::attach(|py| self.add(py, batch).and_then(|()| py.check_signals())).map_err(io::Error::other)
    }

    /// The list of the only key.
    pub fn finish_one(self, py: Python<'_>, last: ValueBatch) -> PyResult<Py<PyList>> {
        if self.0.is_empty() {
            return last.list(py, &last.values).map(Bound::unbind);
        }
        Ok(self.finish(py, last, 1)?.swap_remove(0))
    }

    /// The lists of so many keys.
    pub fn finish(mut self, py: Python<'_>, last: ValueBatch, keys: usize) -> PyResult<Vec<Py<PyList>>> {
        self.add(py, last)?;
        let mut by_key = Vec::from_iter(std::iter::repeat_with(|| None).take(keys));
        for (key, list) in self.0 {
            // SAFETY: this thread has the GIL. Each list came from `untracked`, and nobody else has seen it.
            unsafe { ffi::PyObject_GC_Track(list.as_ptr().cast()) };
            by_key[key] = Some(list);
        }
        Ok(by_key.into_iter().map(|list| list.unwrap_or_else(|| PyList::empty(py).unbind())).collect())
    }
}

fn untracked(list: Bound<'_, PyList>) -> Py<PyList> {
    // SAFETY: this thread has the GIL. A list may be changed and freed while it is not tracked.
    unsafe { ffi::PyObject_GC_UnTrack(list.as_ptr().cast()) };
    list.unbind()
}

fn labelled<'py>(label: &[u8], data: Bound<'py, PyBytes>) -> PyResult<Bound<'py, PyAny>> {
    static VALUE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = data.py();
    VALUE.import(py, "blobpack._results", "Value")?.call1((label_text(py, label)?, data))
}

/// `None` for no label.
pub fn label_text<'py>(py: Python<'py>, label: &[u8]) -> PyResult<Option<Bound<'py, PyString>>> {
    match str::from_utf8(label) {
        Ok("") => Ok(None),
        Ok(text) => Ok(Some(PyString::new(py, text))),
        Err(_) => {
            PyString::from_encoded_object(&PyBytes::new(py, label), Some(c"utf-8"), Some(c"surrogateescape"))
                .map(Some)
        }
    }
}
