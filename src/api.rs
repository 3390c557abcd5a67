//! What programs can call.

use std::ffi::OsStr;
use std::io::{self, Read};

use crate::context::Context;
use crate::error::{Error, Refusal, Result};
use crate::input::Sink;
use crate::ops::add::add;
use crate::ops::pack::LayoutOptions;
use crate::ops::select::Selection;
use crate::record::{Head, MAX_KEY, MAX_LABEL, Record};
use crate::store::{Files, Keys, Purpose, Snapshot, Transaction, lookup};

/// One generation of a store. It stays as it is while writers go on, and may be shared by threads.
pub struct Store {
    pub(crate) snapshot: Snapshot,
    pub(crate) context: Context,
}

impl Store {
    /// Opens the newest generation of the store in a folder, or at an `s3://` or `hdfs://` URL.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// let missing = blobpack::Store::open(folder.path().join("none"));
    /// assert!(matches!(missing, Err(blobpack::Error::NoStore(_))));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        Self::open_with(Files::connect(location.as_ref())?, Context::new(None, None))
    }

    pub(crate) fn open_with(files: Files, context: Context) -> Result<Self> {
        Ok(Self { snapshot: Snapshot::open(files)?, context })
    }

    /// Streams the values of a key to `visit`, in input order, and returns how many they were.
    /// A long value comes in several [`Record`]s. An error from `visit` comes back as [`Error::Output`].
    ///
    /// ```
    /// # use blobpack::{Head, Store};
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path();
    /// # blobpack::write(path, |writer| writer.add(Head::blob(b"photo"), &vec![7; 1 << 20]))?;
    /// use std::io::Write;
    ///
    /// let mut copy = Vec::new();
    /// let values = Store::open(path)?.get(b"photo", |record| copy.write_all(record.bytes))?;
    /// assert_eq!((values, copy.len()), (1, 1 << 20));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn get(&self, key: &[u8], mut visit: impl FnMut(&Record<'_>) -> io::Result<()>) -> Result<u64> {
        let (mut keys, mut values) = (Keys::default(), 0);
        keys.push(key);
        lookup(&self.snapshot, &keys, &self.context, |window| {
            window.reader().each(0, |record, _| {
                values += u64::from(record.starts_value());
                visit(record).map_err(Error::Output)
            })
        })?;
        Ok(values)
    }

    /// Streams every record to `visit`: keys in no useful order, each key's values together and in input order.
    ///
    /// ```
    /// # use blobpack::{Head, Store};
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path();
    /// # blobpack::write(path, |writer| writer.add(Head::text(b"a"), b"one").and(writer.add(Head::text(b"b"), b"two")))?;
    /// let mut bytes = 0;
    /// Store::open(path)?.scan(|record| {
    ///     bytes += record.bytes.len();
    ///     Ok(())
    /// })?;
    /// assert_eq!(bytes, 6);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn scan(&self, mut visit: impl FnMut(&Record<'_>) -> io::Result<()>) -> Result<()> {
        let (Self { snapshot, context }, all) = (self, Selection::default());
        let mut buckets = all.buckets(snapshot, context, "reading")?.into_iter();
        buckets.try_for_each(|(bucket, _)| {
            all.scan(snapshot, context, bucket, |record| visit(record).map_err(Error::Output))
        })
    }
}

/// Takes the records of one [`write()`].
pub struct Writer<'a>(&'a mut dyn Sink);

impl Writer<'_> {
    /// Adds a record. See [`write()`] for an example.
    pub fn add(&mut self, head: Head<'_>, value: &[u8]) -> Result<()> {
        self.0.record(checked(head)?, value)
    }

    /// Adds a record whose value is the next `size` bytes of `from`, without holding it in memory.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// let head = blobpack::Head { label: b"bin", ..blobpack::Head::blob(b"zeros") };
    /// blobpack::write(folder.path(), |writer| writer.add_from(head, 10 << 20, std::io::repeat(0)))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn add_from(&mut self, head: Head<'_>, size: u64, mut from: impl Read) -> Result<()> {
        self.0
            .stream(checked(head)?, size, &mut from)?
            .map_err(|cause| Error::io("read the value of", head.key, cause))
    }
}

fn checked(head: Head<'_>) -> Result<Head<'_>> {
    if !(1..=MAX_KEY).contains(&head.key.len()) || head.label.len() > MAX_LABEL {
        return Err(Refusal::HeadSize { key: head.key.len(), label: head.label.len() }.into());
    }
    Ok(head)
}

/// Adds all records that `fill` gives to a store, which is made if need be, in one commit.
/// If `fill` fails, none is added. In the ledger they are one input with no name.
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
pub fn write(
    location: impl AsRef<OsStr>,
    fill: impl FnOnce(&mut Writer<'_>) -> Result<()> + Send,
) -> Result<()> {
    let context = Context::new(None, None);
    let transaction = Transaction::begin(&Files::connect(location.as_ref())?, &context, Purpose::Add)?;
    add(transaction, &LayoutOptions::default(), |sink| fill(&mut Writer(sink)))
}
