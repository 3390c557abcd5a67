//! Python's arguments as the library's.

use std::ffi::OsString;

use blobpack::embed::{Args, Misuse};
use blobpack::{ByteRange, Options, Pick, Shard, Which};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyDict, PyList, PyMemoryView, PyString, PyTuple};

use crate::errors::raise;

/// An argument that may be left out.
pub type Given<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

fn wrong_type(wanted: &str, given: &Bound<'_, PyAny>) -> PyErr {
    match given.get_type().name() {
        Ok(name) => PyTypeError::new_err(format!("{wanted}, not {name}")),
        Err(error) => error,
    }
}

/// A key as `bytes`. Not every buffer is accepted, since NumPy's integers are buffers too.
#[inline]
pub fn key<'py>(key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    if let Ok(bytes) = key.cast::<PyBytes>() {
        Ok(bytes.clone())
    } else if let Ok(text) = key.cast::<PyString>() {
        text.encode_utf8()
    } else if key.is_instance_of::<PyByteArray>() || key.is_instance_of::<PyMemoryView>() {
        buffer(key)
    } else {
        Err(wrong_type("a key is str or bytes", key))
    }
}

/// The stable ABI of Python 3.9 lends out no buffers, so all but `bytes` are copied.
pub fn buffer<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    if let Ok(bytes) = value.cast::<PyBytes>() {
        return Ok(bytes.clone());
    }
    let py = value.py();
    let view = PyMemoryView::from(value).map_err(|error| match error.is_instance_of::<PyTypeError>(py) {
        true => wrong_type("a value is str, bytes or another buffer, such as a NumPy array", value),
        false => error,
    })?;
    // In a buffer's format, `O` is a Python object, except between colons, where the names of fields are.
    let format: String = view.getattr(intern!(py, "format"))?.extract()?;
    if format.split(':').step_by(2).any(|types| types.contains('O')) {
        return Err(PyTypeError::new_err("the buffer holds Python objects, not data; serialise them first"));
    }
    Ok(view.call_method0(intern!(py, "tobytes"))?.cast_into()?)
}

/// Bytes that are not UTF-8 are in the string as surrogates, as in file names.
pub fn label<'py>(label: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    let text = label.cast::<PyString>().map_err(|_| wrong_type("a label is str", label))?;
    text.encode_utf8()
        .or_else(|_| Ok(text.call_method1("encode", ("utf-8", "surrogateescape"))?.cast_into()?))
}

/// A list's or a tuple's items, or else the one object.
fn one_or_many<'py>(given: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let is_many = given.is_instance_of::<PyList>() || given.is_instance_of::<PyTuple>();
    if is_many { given.extract() } else { Ok(vec![given.clone()]) }
}

pub fn pick(nth: Given<'_, '_>, labels: Given<'_, '_>, range: Given<'_, '_>) -> PyResult<Pick> {
    let mut pick = Pick::default();
    if let Some(nth) = nth {
        pick.which = match (nth.extract::<i64>(), ends(nth)) {
            (Ok(-1), _) => Which::Last,
            (Ok(number @ 1..), _) => Which::Nth(number as u64..=number as u64),
            (_, Some((first @ 1.., last))) => Which::Nth(first..=last),
            _ => {
                let wanted =
                    "nth counts from 1: give N, (first, last), (first, None), or -1 for the last value";
                return Err(PyValueError::new_err(wanted));
            }
        };
    }
    if let Some(labels) = labels {
        let bytes = |each| Ok(label(each)?.as_bytes().to_vec());
        pick.labels = one_or_many(labels)?.iter().map(bytes).collect::<PyResult<_>>()?;
        if pick.labels.is_empty() {
            return Err(PyValueError::new_err("label is an empty list; give None for all labels"));
        }
    }
    if let Some(range) = range {
        pick.range = Some(match (range.extract::<i64>(), ends(range)) {
            (Ok(length @ ..0), _) => ByteRange::Last(length.unsigned_abs()),
            (_, Some((first, last))) => ByteRange::Between(first, last),
            _ => {
                let wanted =
                    "range counts bytes from 0: give (first, last), (first, None), or -N for the last N";
                return Err(PyValueError::new_err(wanted));
            }
        });
    }
    Ok(pick)
}

/// `(first, last)` in rising order, or `(first, None)`.
fn ends(pair: &Bound<'_, PyAny>) -> Option<(u64, u64)> {
    let (first, last): (u64, Option<u64>) = pair.extract().ok()?;
    Some((first, last.unwrap_or(u64::MAX))).filter(|(first, last)| first <= last)
}

pub fn shard(shard: Option<(u32, u32)>) -> PyResult<Shard> {
    shard.map_or(Ok(Shard::ALL), |(index, count)| Shard::new(index, count).map_err(raise))
}

pub fn path(path: &Bound<'_, PyAny>) -> PyResult<OsString> {
    path.py().import("os")?.call_method1("fsdecode", (path,))?.extract()
}

/// Keyword arguments as the command's options: `max_bad_inputs=3` is `--max-bad-inputs=3`.
#[pyfunction]
#[pyo3(signature = (options))]
pub fn words(options: Option<&Bound<'_, PyDict>>) -> PyResult<Vec<OsString>> {
    let mut words = Vec::new();
    for (name, given) in options.into_iter().flatten() {
        let name = name.extract::<String>()?.trim_end_matches('_').replace('_', "-");
        for value in one_or_many(&given)?.iter().filter(|value| !value.is_none()) {
            match value.extract::<bool>() {
                Ok(true) => words.push(format!("--{name}").into()),
                // The one switch that may be on by default.
                Ok(false) if name == "header" => words.push("--no-header".into()),
                Ok(false) => {}
                Err(_) => {
                    let mut word = OsString::from(format!("--{name}="));
                    let is_path = value.is_instance_of::<PyBytes>() || value.hasattr("__fspath__")?;
                    word.push(if is_path { path(value)? } else { value.str()?.extract()? });
                    words.push(word);
                }
            }
        }
    }
    Ok(words)
}

/// Has the command's parser check the words, which may also set the threads, the memory and waiting.
pub fn parse<T: Args>(words: Vec<OsString>) -> PyResult<(Options, T)> {
    blobpack::embed::parse(words).map_err(|misuse| match misuse {
        Misuse::Unknown(option) => {
            let name = option.trim_start_matches('-').replace('-', "_");
            PyTypeError::new_err(format!("unexpected keyword argument '{name}'"))
        }
        Misuse::Invalid(text) => PyValueError::new_err(text),
    })
}
