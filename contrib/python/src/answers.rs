//! Looked-up values on their way to Python: gathered without the GIL, and made into objects in batches.

use std::io;

use blobpack::Record;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyList, PyString, PyType};

/// The GIL is taken once for so many bytes. Taking it from a busy thread costs 5 ms.
pub const BATCH: usize = 1 << 20;
/// What a Python object counts for, besides its bytes.
pub const OBJECT: usize = 32;

/// What stands for a value in a list.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Bytes,
    /// A `blobpack.Value`.
    Labelled,
}

/// A list of values for each key, by the key's number.
pub struct Answers {
    shape: Shape,
    lists: Vec<Py<PyList>>,
    /// The values that are in no list yet. Each one's label, if it is wanted, comes before it in `bytes`.
    waiting: Vec<Waiting>,
    bytes: Vec<u8>,
}

struct Waiting {
    key: usize,
    label: usize,
    start: usize,
    end: usize,
}

impl Answers {
    pub fn new(shape: Shape) -> Self {
        Self { shape, lists: Vec::new(), waiting: Vec::new(), bytes: Vec::new() }
    }

    /// Takes a value or a chunk, without the GIL. Keys come in order.
    #[inline]
    pub fn take(&mut self, key: usize, record: &Record<'_>) -> io::Result<()> {
        if record.starts_value() {
            if self.bytes.len() + self.waiting.len() * OBJECT >= BATCH {
                let flushed = Python::try_attach(|py| self.flush(py).and_then(|()| py.check_signals()));
                flushed.ok_or(io::ErrorKind::Interrupted)?.map_err(io::Error::other)?;
            }
            let (label, size) = (self.bytes.len(), record.size() as usize);
            if self.shape == Shape::Labelled {
                self.bytes.extend_from_slice(record.head.label);
            }
            self.bytes.try_reserve(size)?;
            self.waiting.push(Waiting { key, label, start: self.bytes.len(), end: self.bytes.len() + size });
        }
        self.bytes.extend_from_slice(record.bytes);
        Ok(())
    }

    /// The lists of so many keys.
    pub fn finish(mut self, py: Python<'_>, keys: usize) -> PyResult<Vec<Py<PyList>>> {
        self.flush(py)?;
        self.lists.resize_with(keys, || PyList::empty(py).unbind());
        Ok(self.lists)
    }

    fn flush(&mut self, py: Python<'_>) -> PyResult<()> {
        let Self { shape, lists, waiting, bytes } = self;
        let data = |value: &Waiting| PyBytes::new(py, &bytes[value.start..value.end]);
        for values in waiting.chunk_by(|one, next| one.key == next.key) {
            let list = match shape {
                Shape::Bytes => PyList::new(py, values.iter().map(data))?,
                Shape::Labelled => {
                    let each =
                        values.iter().map(|value| labelled(&bytes[value.label..value.start], data(value)));
                    PyList::new(py, each.collect::<PyResult<Vec<_>>>()?)?
                }
            };
            if let Some(begun) = lists.get(values[0].key) {
                begun.bind(py).as_sequence().in_place_concat(list.as_sequence())?;
            } else {
                lists.resize_with(values[0].key, || PyList::empty(py).unbind());
                lists.push(list.unbind());
            }
        }
        waiting.clear();
        bytes.clear();
        Ok(())
    }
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
