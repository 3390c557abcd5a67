//! `blobpack.Keys`.

use std::sync::Arc;

use pyo3::exceptions::{PyIndexError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PySlice};

use crate::arguments;

/// A sequence of keys that holds no Python objects, so that forked workers go on sharing its memory.
#[pyclass(module = "blobpack", frozen, sequence)]
pub struct Keys(pub Arc<blobpack::Keys>);

#[pymethods]
impl Keys {
    /// For pickle: each key after its length, in two bytes.
    #[new]
    fn new(mut packed: &[u8]) -> PyResult<Self> {
        let mut keys = blobpack::Keys::default();
        while !packed.is_empty() {
            let (key, rest) = packed
                .split_first_chunk()
                .and_then(|(length, rest)| rest.split_at_checked(u16::from_le_bytes(*length).into()))
                .ok_or_else(|| PyValueError::new_err("these are no pickled keys; call Store.keys"))?;
            keys.push(key);
            packed = rest;
        }
        Ok(Self(Arc::new(keys)))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>,) {
        let mut packed = Vec::new();
        for key in self.0.iter() {
            packed.extend((key.len() as u16).to_le_bytes());
            packed.extend_from_slice(key);
        }
        (PyBytes::new(py, &packed),)
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __getitem__<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, length) = (index.py(), self.0.len() as isize);
        if let Ok(slice) = index.cast::<PySlice>() {
            let slice = slice.indices(length)?;
            let numbers = (0..slice.slicelength as isize).map(|step| slice.start + step * slice.step);
            let keys = numbers.map(|number| self.0.get(number as usize)).collect();
            return Ok(Bound::new(py, Self(Arc::new(keys)))?.into_any());
        }
        let index: isize = index.extract()?;
        if !(-length..length).contains(&index) {
            return Err(PyIndexError::new_err(format!("index {index} is out of range for {length} keys")));
        }
        Ok(PyBytes::new(py, self.0.get(index.rem_euclid(length) as usize)).into_any())
    }

    fn __contains__(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        Ok(self.count(key)? > 0)
    }

    /// The position of a key, found by going through all.
    #[pyo3(signature = (key, /))]
    fn index(&self, key: &Bound<'_, PyAny>) -> PyResult<usize> {
        let wanted = arguments::key(key)?;
        let position = self.0.iter().position(|each| each == wanted.as_bytes());
        position.ok_or_else(|| PyValueError::new_err(format!("{key:?} is not among the keys")))
    }

    /// 1 if the key is here, else 0.
    #[pyo3(signature = (key, /))]
    fn count(&self, key: &Bound<'_, PyAny>) -> PyResult<usize> {
        let wanted = arguments::key(key)?;
        Ok(self.0.iter().any(|each| each == wanted.as_bytes()).into())
    }

    fn __repr__(&self) -> String {
        format!("<blobpack.Keys of {}>", self.0.len())
    }
}

/// Any iterable of keys, as the library takes them.
pub fn collect(keys: &Bound<'_, PyAny>) -> PyResult<Arc<blobpack::Keys>> {
    if let Ok(keys) = keys.cast::<Keys>() {
        return Ok(keys.get().0.clone());
    }
    if arguments::key(keys).is_ok() {
        return Err(PyTypeError::new_err("this is one key; give a list of keys"));
    }
    let mut all = blobpack::Keys::default();
    for key in keys.try_iter()? {
        all.push(arguments::key(&key?)?.as_bytes());
    }
    Ok(Arc::new(all))
}
