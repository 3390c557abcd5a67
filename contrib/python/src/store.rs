//! `blobpack.Store`.

use std::ffi::OsString;
use std::io;
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};

use blobpack::{Generation, Pick, Record, Shard};
use pyo3::exceptions::{PyKeyError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::arguments::{self, Given};
use crate::call::{Call, lock};
use crate::errors::raise;
use crate::keys::{self, Keys};
use crate::scan::{Scan, Scanned};
use crate::values::{ValueBatch, ValueForm, ValueLists};

/// A local batch of up to so many keys ends too soon to be worth a thread that watches for Ctrl-C.
const FEW_KEYS: usize = 256;

/// One commit of a store, in a folder or at an s3:// or hdfs:// URL.
///
/// Threads may share it. A forked or unpickled copy reads the same commit.
#[pyclass(module = "blobpack", frozen, mapping, subclass, weakref)]
pub struct Store {
    /// `None` once it is closed. It is locked only under the GIL, so never during a fork.
    open: Mutex<Option<Arc<blobpack::Store>>>,
    /// The keyword arguments that a copy is opened with.
    settings: Py<PyDict>,
}

#[pymethods]
impl Store {
    #[new]
    #[pyo3(signature = (location, *, generation=None, threads=None, memory=None, map_files=true))]
    fn new(
        location: &Bound<'_, PyAny>,
        generation: Option<(u64, u32)>,
        threads: Given<'_, '_>,
        memory: Given<'_, '_>,
        map_files: bool,
    ) -> PyResult<Self> {
        let (py, location) = (location.py(), arguments::path(location)?);
        let settings = PyDict::new(py);
        settings.set_item("threads", threads)?;
        settings.set_item("memory", memory)?;
        let (options, ()) = arguments::parse(arguments::words(Some(&settings))?)?;
        settings.set_item("map_files", map_files)?;
        let options = options.map_files(map_files);
        let store = Call::new().run(py, move || match generation {
            Some((store_id, number)) => options.open_at(location, Generation { store_id, number }),
            None => options.open(location),
        })?;
        Ok(Self { open: Mutex::new(Some(Arc::new(store))), settings: settings.unbind() })
    }

    fn __getnewargs_ex__<'py>(&self, py: Python<'py>) -> PyResult<((OsString,), Bound<'py, PyDict>)> {
        let (store, settings) = (self.store()?, self.settings.bind(py).copy()?);
        settings.set_item("generation", self.generation()?)?;
        Ok(((store.location().into(),), settings))
    }

    /// Its URL, or its folder as an absolute path.
    #[getter]
    fn location(&self) -> PyResult<OsString> {
        Ok(self.store()?.location().into())
    }

    /// The store's id and the commit's number. `Store(location, generation=...)` opens the same commit.
    #[getter]
    fn generation(&self) -> PyResult<(u64, u32)> {
        let Generation { store_id, number } = self.store()?.generation();
        Ok((store_id, number))
    }

    /// How many values it holds. Nothing is read.
    #[getter]
    fn record_count(&self) -> PyResult<u64> {
        Ok(self.store()?.record_count())
    }

    /// How many buckets it has, which is the most shards that can all hold keys.
    #[getter]
    fn bucket_count(&self) -> PyResult<u32> {
        Ok(self.store()?.bucket_count())
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(self.run(py, |store| store.key_count())? as usize)
    }

    /// Without this, `if store` would count the keys.
    fn __bool__(&self) -> PyResult<bool> {
        Ok(self.record_count()? > 0)
    }

    fn __contains__(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, key, store) = (key.py(), arguments::key(key)?, self.store()?);
        let key = key.as_bytes();
        if store.is_remote() {
            let key = key.to_vec();
            return self.run(py, move |store| store.contains(&key));
        }
        py.detach(|| store.contains(key)).map_err(raise)
    }

    fn __getitem__(&self, key: &Bound<'_, PyAny>) -> PyResult<Py<PyList>> {
        let values = self.one(key, &Pick::ALL, ValueForm::Bytes)?;
        if values.bind(key.py()).is_empty() {
            Err(PyKeyError::new_err(key.clone().unbind()))
        } else {
            Ok(values)
        }
    }

    /// The key's values in input order, or some of them; an empty list if there is none.
    #[pyo3(signature = (key, *, nth=None, label=None, range=None))]
    fn get(
        &self,
        key: &Bound<'_, PyAny>,
        nth: Given<'_, '_>,
        label: Given<'_, '_>,
        range: Given<'_, '_>,
    ) -> PyResult<Py<PyList>> {
        self.one(key, &arguments::pick(nth, label, range)?, ValueForm::Bytes)
    }

    /// As `get`, but each value is a `Value(label, data)`.
    #[pyo3(signature = (key, *, nth=None, label=None, range=None))]
    fn lookup(
        &self,
        key: &Bound<'_, PyAny>,
        nth: Given<'_, '_>,
        label: Given<'_, '_>,
        range: Given<'_, '_>,
    ) -> PyResult<Py<PyList>> {
        self.one(key, &arguments::pick(nth, label, range)?, ValueForm::Labelled)
    }

    /// `get` for each key, in order. It uses all threads, and overlaps its reads.
    #[pyo3(signature = (keys, *, nth=None, label=None, range=None))]
    fn get_many(
        &self,
        keys: &Bound<'_, PyAny>,
        nth: Given<'_, '_>,
        label: Given<'_, '_>,
        range: Given<'_, '_>,
    ) -> PyResult<Vec<Py<PyList>>> {
        self.many(keys.py(), keys::collect(keys)?, arguments::pick(nth, label, range)?, ValueForm::Bytes)
    }

    /// All keys, or those of shard `(index, count)`, in an order that each reader of the commit shares.
    #[pyo3(signature = (*, shard=None))]
    fn keys(&self, py: Python<'_>, shard: Option<(u32, u32)>) -> PyResult<Keys> {
        let shard = arguments::shard(shard)?;
        Ok(Keys(Arc::new(self.run(py, move |store| store.key_list(shard))?)))
    }

    fn __iter__(&self) -> PyResult<Scan> {
        Ok(Scan::new(&*self.store()?, |store| store.keys(Shard::ALL), Scanned::Key))
    }

    /// `(key, values)` for each key, in the order of `keys`.
    #[pyo3(signature = (*, shard=None))]
    fn items(&self, shard: Option<(u32, u32)>) -> PyResult<Scan> {
        let shard = arguments::shard(shard)?;
        Ok(Scan::new(&*self.store()?, |store| store.items(shard), Scanned::Item))
    }

    /// `(key, label, value)` for each value, with each key's together and in input order.
    #[pyo3(signature = (*, shard=None))]
    fn records(&self, shard: Option<(u32, u32)>) -> PyResult<Scan> {
        let shard = arguments::shard(shard)?;
        Ok(Scan::new(&*self.store()?, |store| store.records(shard), Scanned::Record))
    }

    /// Moves on to the newest commit, and says whether that is another. Copies and iterators stay where they are.
    fn refresh(&self, py: Python<'_>) -> PyResult<bool> {
        let mut store = blobpack::Store::clone(&*self.store()?);
        let (is_new, store) = Call::new().run(py, move || Ok((store.refresh()?, store)))?;
        if let Some(open) = lock(&self.open).as_mut().filter(|_| is_new) {
            *open = Arc::new(store);
        }
        Ok(is_new)
    }

    /// Lets go of the commit, so that writers can clear its files away.
    fn close(&self) {
        lock(&self.open).take();
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        self.close();
    }

    fn __repr__(&self) -> String {
        self.store().map_or("<blobpack.Store, closed>".into(), |store| {
            format!("<blobpack.Store {:?} at commit {}>", store.location(), store.generation().number)
        })
    }
}

impl Store {
    fn store(&self) -> PyResult<Arc<blobpack::Store>> {
        lock(&self.open).clone().ok_or_else(|| PyValueError::new_err("the store is closed"))
    }

    /// Runs work that may take long, so that Ctrl-C can cancel it.
    fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&blobpack::Store) -> blobpack::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let call = Call::new();
        let store = self.store()?.cancel_when(call.is_cancelled());
        call.run(py, move || work(&store))
    }

    fn one(&self, key: &Bound<'_, PyAny>, pick: &Pick, form: ValueForm) -> PyResult<Py<PyList>> {
        let (py, key, store) = (key.py(), arguments::key(key)?, self.store()?);
        let key = key.as_bytes();
        if store.is_remote() {
            return Ok(self
                .many(py, Arc::new([key].into_iter().collect()), pick.clone(), form)?
                .swap_remove(0));
        }
        let (mut batch, mut answers) = (ValueBatch::new(form), ValueLists::default());
        let take = |record: &Record<'_>| batch.push(0, record, |full| answers.attach_and_add(full));
        py.detach(|| store.read(key, pick, take)).map_err(raise)?;
        answers.finish_one(py, batch)
    }

    fn many(
        &self,
        py: Python<'_>,
        keys: Arc<blobpack::Keys>,
        pick: Pick,
        form: ValueForm,
    ) -> PyResult<Vec<Py<PyList>>> {
        let (store, count, mut answers) = (self.store()?, keys.len(), ValueLists::default());
        let read = move |store: &blobpack::Store, empty: &mut dyn FnMut(ValueBatch) -> io::Result<()>| {
            let mut batch = ValueBatch::new(form);
            store
                .get_many_unordered(&keys, &pick, |key, record| batch.push(key, record, &mut *empty))
                .map(|()| batch)
        };
        let last = if count <= FEW_KEYS && !store.is_remote() {
            py.detach(|| read(&store, &mut |full| answers.attach_and_add(full))).map_err(raise)?
        } else {
            let call = Call::new();
            let store = store.cancel_when(call.is_cancelled());
            let work = move |batches: SyncSender<ValueBatch>| {
                read(&store, &mut |full| batches.send(full).or(Err(io::ErrorKind::Interrupted.into())))
            };
            call.stream(py, work, |py, full| answers.add(py, full))?
        };
        answers.finish(py, last, count)
    }
}
