//! Adding records that are in no file.

use std::io::{self, Read};
use std::marker::PhantomData;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use super::relay::{Message, receive};
use crate::context::{Cancel, Context};
use crate::error::{Error, Refusal, Result};
use crate::format::records::{self, LARGEST_RECORD};
use crate::ops::add::add;
use crate::ops::pack::LayoutOptions;
use crate::record::{CHUNK, Head, MAX_KEY, MAX_LABEL, Record};
use crate::store::{Files, Purpose, Transaction};

/// Records go to the loader when they take this much.
const BATCH: usize = 256 << 10;

/// One commit in the making. It holds the store's lock, and if it is dropped it leaves nothing.
///
/// In the ledger its records are one input with no name. It borrows nothing: the lifetime is only
/// there because programs spell it `Writer<'_>`.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// use blobpack::{Head, Writer};
///
/// let mut writer = Writer::open(folder.path())?;
/// writer.add(Head { label: b"cls", ..Head::text(b"photo-17") }, b"3")?;
/// writer.add_from(Head { label: b"bin", ..Head::blob(b"photo-17") }, 10 << 20, std::io::repeat(0))?;
/// writer.commit()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Writer<'a> {
    /// Once it has failed, the text of that error.
    loader: Result<Loader, String>,
    batch: Vec<u8>,
    batch_length: usize,
    cancel: Cancel,
    lifetime: PhantomData<&'a ()>,
}

/// The thread that owns the transaction.
struct Loader {
    link: Option<(SyncSender<Message>, JoinHandle<Result<()>>)>,
    process: u32,
}

impl Writer<'_> {
    pub(super) fn start(files: &Files, context: &Context, layout: LayoutOptions) -> Result<Self> {
        let mut transaction = Transaction::begin(files, context, Purpose::Add)?;
        // A layout that does not fit is refused here, and not at some later call.
        layout.apply(&mut transaction, 0)?;
        let (sender, messages) = sync_channel(2);
        let thread = std::thread::Builder::new()
            .spawn(move || add(transaction, &layout, move |sink| receive(&messages, sink)))
            .map_err(|cause| Error::io("start a thread for", files.location(), cause))?;
        Ok(Self {
            loader: Ok(Loader { link: Some((sender, thread)), process: std::process::id() }),
            batch: vec![0; BATCH + LARGEST_RECORD],
            batch_length: 0,
            cancel: context.cancel.clone(),
            lifetime: PhantomData,
        })
    }

    /// Adds a record. If its key or label is refused, the writer can go on. After any other error,
    /// which may be that of an earlier record, each call fails.
    pub fn add(&mut self, head: Head<'_>, value: &[u8]) -> Result<()> {
        if value.len() > CHUNK {
            return self.add_from(head, value.len() as u64, value);
        }
        self.check(head)?;
        let record = Record { head, input: 0, chunk: None, bytes: value };
        self.batch_length += records::encode(&record, &mut self.batch[self.batch_length..]);
        if self.batch_length >= BATCH { self.flush() } else { Ok(()) }
    }

    /// Adds a record whose value is the next `size` bytes of `from`, without holding it in memory.
    /// If `from` fails or ends early, nothing of the record is kept, and the writer can go on.
    pub fn add_from(&mut self, head: Head<'_>, size: u64, mut from: impl Read) -> Result<()> {
        self.check(head)?;
        let mut read = |length: u64| -> io::Result<_> {
            let mut bytes = vec![0; length.min(CHUNK as u64) as usize];
            from.read_exact(&mut bytes).map(|()| bytes)
        };
        let failed = |cause| Error::io("read the value of", head.key, cause);
        if size <= CHUNK as u64 {
            return self.add(head, &read(size).map_err(failed)?);
        }
        self.flush()?;
        self.send(Message::Begin { key: head.key.into(), label: head.label.into(), kind: head.kind, size })?;
        for offset in (0..size).step_by(CHUNK) {
            match read(size - offset) {
                Ok(bytes) => self.send(Message::Bytes(bytes))?,
                Err(cause) => return self.send(Message::Cut).and(Err(failed(cause))),
            }
        }
        Ok(())
    }

    /// Makes all the records part of the store, durably.
    pub fn commit(mut self) -> Result<()> {
        self.flush()?;
        self.send(Message::Commit)?;
        self.loader()?.join()
    }

    fn check(&mut self, head: Head<'_>) -> Result<()> {
        if !(1..=MAX_KEY).contains(&head.key.len()) || head.label.len() > MAX_LABEL {
            return Err(Refusal::HeadSize { key: head.key.len(), label: head.label.len() }.into());
        }
        self.loader().map(drop)
    }

    fn loader(&mut self) -> Result<&mut Loader> {
        self.loader.as_mut().map_err(|cause| Error::Aborted(format!("the writer has failed: {cause}")))
    }

    fn flush(&mut self) -> Result<()> {
        match std::mem::take(&mut self.batch_length) {
            0 => Ok(()),
            length => self.send(Message::Records(self.batch[..length].to_vec())),
        }
    }

    fn send(&mut self, message: Message) -> Result<()> {
        let cancelled = self.cancel.check();
        let loader = self.loader()?;
        cancelled
            .and_then(|()| loader.send(message))
            .inspect_err(|error| self.loader = Err(error.to_string()))
    }
}

impl Loader {
    fn send(&mut self, message: Message) -> Result<()> {
        if self.process != std::process::id() {
            return Err(Refusal::Forked.into());
        }
        match &self.link {
            Some((sender, _)) if sender.send(message).is_ok() => Ok(()),
            _ => self.join(),
        }
    }

    /// Hangs up, and returns how the thread has ended.
    fn join(&mut self) -> Result<()> {
        let (sender, thread) = self.link.take().ok_or(Error::Cancelled)?;
        drop(sender);
        thread.join().unwrap_or_else(|_| Err(Error::Aborted("a thread panicked".into())))
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            let _ = self.join();
        } else {
            // A forked child has no such thread, and the files are its parent's to clear away.
            std::mem::forget(self.link.take());
        }
    }
}
