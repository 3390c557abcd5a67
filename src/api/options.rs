//! What a reader, a writer or a pack may use, and the calls that start one.

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::Duration;

use super::store::{Generation, Store};
use super::writer::Writer;
use crate::context::{Cancel, Context, Progress};
use crate::error::{Refusal, Result};
use crate::ops::pack::{LayoutOptions, PackOptions, Report};
use crate::store::Files;

/// How to open a store. A location is a folder, or an `s3://` or `hdfs://` URL.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path();
/// let options = blobpack::Options::new().threads(2).memory(64 << 20);
/// let mut writer = options.writer(path)?;
/// writer.add(blobpack::Head::text(b"a"), b"one")?;
/// writer.commit()?;
/// assert!(options.open(path)?.contains(b"a")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    threads: Option<usize>,
    memory: Option<u64>,
    wait: bool,
    never_maps: bool,
    layout: LayoutOptions,
    cancel: Cancel,
    progress: Option<Arc<dyn Progress>>,
}

impl Options {
    /// The defaults, which are those of the command line.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many threads one call may keep busy. The default is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// How many bytes of buffers one call may use. The default is 128 MiB a thread, and at most half of the machine's.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Whether a writer waits for another to end, or fails with [`Error::Busy`](crate::Error::Busy), which is the default.
    pub fn wait(self, wait: bool) -> Self {
        Self { wait, ..self }
    }

    /// Whether lookups map the local files that they keep coming back to, which is the default and
    /// several times faster. If the disk fails under a mapped file, or another program cuts the
    /// file short, the process gets `SIGBUS` and not an error.
    pub fn map_files(self, may_map: bool) -> Self {
        Self { never_maps: !may_map, ..self }
    }

    /// The buckets, codec and block size for [`Self::writer`].
    pub fn layout(self, layout: LayoutOptions) -> Self {
        Self { layout, ..self }
    }

    /// Makes work end with [`Error::Cancelled`](crate::Error::Cancelled) soon after this returns true, and
    /// commit nothing. Any thread may ask, as often as once a block, so it should be quick.
    pub fn cancel_when(self, is_cancelled: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { cancel: Cancel(Some(Arc::new(is_cancelled))), ..self }
    }

    /// Receives the stages, notes and warnings. The library prints nothing.
    pub fn progress(self, progress: Arc<dyn Progress>) -> Self {
        Self { progress: Some(progress), ..self }
    }

    /// Opens the newest generation.
    pub fn open(&self, location: impl AsRef<OsStr>) -> Result<Store> {
        Store::connect(location.as_ref(), None, self.context()?, !self.never_maps)
    }

    /// Opens the generation that another [`Store`] has, as a worker does with its parent's. It is there
    /// for as long as that is open, or on a remote store for the grace period; after that the error is
    /// [`Error::Expired`](crate::Error::Expired).
    pub fn open_at(&self, location: impl AsRef<OsStr>, generation: Generation) -> Result<Store> {
        Store::connect(location.as_ref(), Some(generation), self.context()?, !self.never_maps)
    }

    /// Starts a commit to a store, which is made if need be.
    pub fn writer(&self, location: impl AsRef<OsStr>) -> Result<Writer<'static>> {
        Writer::start(&Files::connect(location.as_ref())?, &self.context()?, self.layout.clone())
    }

    /// Does what `blobpack pack` does.
    pub fn pack(&self, location: impl AsRef<OsStr>, what: &PackOptions) -> Result<Report> {
        crate::ops::pack::pack(&Files::connect(location.as_ref())?, &self.context()?, what)
    }

    pub(crate) fn context(&self) -> Result<Context> {
        let usual = Context::new(self.threads, self.memory);
        Ok(Context {
            wait: self.wait,
            checkpoint_every: seconds("BLOBPACK_CHECKPOINT_SECONDS")?.unwrap_or(usual.checkpoint_every),
            grace: seconds("BLOBPACK_GRACE_SECONDS")?.unwrap_or(usual.grace),
            progress: self.progress.clone().unwrap_or_else(|| usual.progress.clone()),
            cancel: self.cancel.clone(),
            ..usual
        })
    }
}

fn seconds(variable: &'static str) -> Result<Option<Duration>> {
    let Some(text) = std::env::var_os(variable) else { return Ok(None) };
    let duration = text.to_str().and_then(|text| Duration::try_from_secs_f64(text.parse().ok()?).ok());
    Ok(Some(duration.ok_or(Refusal::NotSeconds { variable })?))
}

impl Store {
    /// Opens the newest generation, with the default [`Options`].
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// let missing = blobpack::Store::open(folder.path().join("none"));
    /// assert!(matches!(missing, Err(blobpack::Error::NoStore(_))));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        Options::new().open(location)
    }
}

impl Writer<'static> {
    /// Starts a commit to a store, which is made if need be, with the default [`Options`].
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        Options::new().writer(location)
    }
}

/// Adds all records that `fill` gives to a store, which is made if need be, in one commit.
/// If `fill` fails, none is added.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// use blobpack::Head;
///
/// blobpack::write(folder.path(), |writer| {
///     writer.add(Head::text(b"user-1"), b"signed in")?;
///     writer.add(Head::text(b"user-1"), b"signed out")
/// })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn write(location: impl AsRef<OsStr>, fill: impl FnOnce(&mut Writer<'_>) -> Result<()>) -> Result<()> {
    let mut writer = Writer::open(location)?;
    fill(&mut writer)?;
    writer.commit()
}

/// Does what `blobpack pack` does, with the default [`Options`]. Inputs and records that were left
/// out are no error: the report counts them.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let (logs, store) = (folder.path().join("a.jsonl"), folder.path().join("store"));
/// # std::fs::write(&logs, r#"{"user": {"id": "u-1"}}"#)?;
/// let mut what = blobpack::PackOptions::default();
/// what.find.inputs.push(logs.into());
/// what.read.key.push("user.id".into());
/// let report = blobpack::pack(&store, &what)?;
/// assert_eq!((report.totals.records, report.is_incomplete), (1, false));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn pack(location: impl AsRef<OsStr>, what: &PackOptions) -> Result<Report> {
    Options::new().pack(location, what)
}
