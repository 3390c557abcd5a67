//! Adding records that are in no file. A `Writer` sends them in batches to a thread that owns the transaction.

use std::io::{self, ErrorKind, Read};
use std::marker::PhantomData;
use std::sync::mpsc::{Receiver, RecvError, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::context::{Cancel, Context};
use crate::error::{Error, Refusal, Result};
use crate::format::records::{self, LARGEST_RECORD, RecordParser};
use crate::input::Sink;
use crate::ops::add::add;
use crate::ops::pack::LayoutOptions;
use crate::record::{CHUNK, Head, Kind, MAX_KEY, MAX_LABEL, Record};
use crate::store::{Files, Purpose, Transaction};

/// Records go to the writer's thread when they take this much.
const BATCH: usize = 256 << 10;
/// The writer waits while its thread has so many messages left to take.
const MOST_QUEUED: usize = 2;
/// How often a writer that waits asks whether to go on.
const POLL: Duration = Duration::from_millis(50);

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
    /// After a failure, the text of that error takes its place.
    background: Result<Background, String>,
    batch: Vec<u8>,
    batch_length: usize,
    cancel: Cancel,
    lifetime: PhantomData<&'a ()>,
}

impl std::fmt::Debug for Writer<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Writer").finish_non_exhaustive()
    }
}

/// The thread that owns the transaction.
struct Background {
    /// `None` once the thread has been joined.
    link: Option<Link>,
    /// The process that the thread runs in.
    process: u32,
}

struct Link {
    sender: Sender<Message>,
    /// The number of messages sent, less the number of receipts read from `taken`.
    queued: usize,
    taken: Receiver<()>,
    thread: JoinHandle<Result<()>>,
}

impl Writer<'_> {
    pub(super) fn start(files: &Files, context: &Context, layout: LayoutOptions) -> Result<Self> {
        let mut transaction = Transaction::begin(files, context, Purpose::Add)?;
        // A layout that does not fit is refused here, and not at some later call.
        layout.apply(&mut transaction, 0)?;
        let ((sender, messages), (tell, taken)) = (channel(), channel());
        let inbox = Inbox { messages, taken: tell };
        let thread = std::thread::Builder::new()
            .spawn(move || add(transaction, &layout, move |sink| receive(&inbox, sink)))
            .map_err(|cause| Error::io("start a thread for", files.location(), cause))?;
        Ok(Self {
            background: Ok(Background {
                link: Some(Link { sender, queued: 0, taken, thread }),
                process: std::process::id(),
            }),
            batch: vec![0; BATCH + LARGEST_RECORD],
            batch_length: 0,
            cancel: context.cancel.clone(),
            lifetime: PhantomData,
        })
    }

    /// Adds a record. If its key or label is refused, the writer can go on. After any other error,
    /// which may be that of an earlier record, each call fails.
    pub fn add(&mut self, head: Head<'_>, value: &[u8]) -> Result<()> {
        self.add_while(head, value, &mut || true)
    }

    /// [`Self::add`], which asks `go_on` now and then while it waits for the storage. If the answer is no,
    /// it fails with [`Error::Cancelled`], nothing of the record is kept, and the writer can go on.
    pub(crate) fn add_while(
        &mut self,
        head: Head<'_>,
        value: &[u8],
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        if value.len() > CHUNK {
            return self.stream(head, value.len() as u64, value, go_on);
        }
        self.check(head)?;
        if self.batch_length >= BATCH {
            self.background()?.wait_for_room(go_on)?;
            self.flush()?;
        }
        let record = Record { head, input: 0, chunk: None, bytes: value };
        self.batch_length += records::encode(&record, &mut self.batch[self.batch_length..]);
        Ok(())
    }

    /// Adds a record whose value is the next `size` bytes of `from`, without holding it in memory.
    /// If `from` fails or ends early, nothing of the record is kept, and the writer can go on.
    pub fn add_from(&mut self, head: Head<'_>, size: u64, from: impl Read) -> Result<()> {
        self.stream(head, size, from, &mut || true)
    }

    fn stream(
        &mut self,
        head: Head<'_>,
        size: u64,
        mut from: impl Read,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        self.check(head)?;
        let mut read = |length: u64| -> io::Result<_> {
            let mut bytes = vec![0; length.min(CHUNK as u64) as usize];
            from.read_exact(&mut bytes).map(|()| bytes)
        };
        let failed = |cause| Error::io("read the value of", head.key, cause);
        if size <= CHUNK as u64 {
            return self.add(head, &read(size).map_err(failed)?);
        }
        self.background()?.wait_for_room(go_on)?;
        self.flush()?;
        self.send(Message::Begin { key: head.key.into(), label: head.label.into(), kind: head.kind, size })?;
        for offset in (0..size).step_by(CHUNK) {
            match self.background()?.wait_for_room(go_on).and_then(|()| read(size - offset).map_err(failed)) {
                Ok(bytes) => self.send(Message::Bytes(bytes))?,
                Err(error) => return self.send(Message::Cut).and(Err(error)),
            }
        }
        Ok(())
    }

    /// Makes all the records part of the store, durably.
    pub fn commit(mut self) -> Result<()> {
        self.flush()?;
        self.send(Message::Commit)?;
        self.background()?.join()
    }

    fn check(&mut self, head: Head<'_>) -> Result<()> {
        if !(1..=MAX_KEY).contains(&head.key.len()) || head.label.len() > MAX_LABEL {
            return Err(Refusal::HeadSize { key: head.key.len(), label: head.label.len() }.into());
        }
        self.background().map(drop)
    }

    fn background(&mut self) -> Result<&mut Background> {
        self.background.as_mut().map_err(|cause| Error::Aborted(format!("the writer has failed: {cause}")))
    }

    fn flush(&mut self) -> Result<()> {
        match std::mem::take(&mut self.batch_length) {
            0 => Ok(()),
            length => self.send(Message::Records(self.batch[..length].to_vec())),
        }
    }

    fn send(&mut self, message: Message) -> Result<()> {
        let cancelled = self.cancel.check();
        let background = self.background()?;
        cancelled
            .and_then(|()| background.send(message))
            .inspect_err(|error| self.background = Err(error.to_string()))
    }
}

impl Background {
    /// It does not wait if there is no thread to wait for. [`Self::send`] then says why.
    fn wait_for_room(&mut self, go_on: &mut dyn FnMut() -> bool) -> Result<()> {
        let Some(link) = self.link.as_mut().filter(|_| self.process == std::process::id()) else {
            return Ok(());
        };
        link.queued -= link.taken.try_iter().count();
        while link.queued >= MOST_QUEUED {
            if !go_on() {
                return Err(Error::Cancelled);
            }
            match link.taken.recv_timeout(POLL) {
                Ok(()) => link.queued -= 1,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        Ok(())
    }

    fn send(&mut self, message: Message) -> Result<()> {
        if self.process != std::process::id() {
            return Err(Refusal::Forked.into());
        }
        let link = self.link.as_mut().ok_or(Error::Cancelled)?;
        link.queued += 1;
        link.sender.send(message).or_else(|_| self.join())
    }

    /// Closes the queue, and returns how the thread has ended.
    fn join(&mut self) -> Result<()> {
        let Link { sender, thread, .. } = self.link.take().ok_or(Error::Cancelled)?;
        drop(sender);
        thread.join().unwrap_or_else(|_| Err(Error::Aborted("a thread panicked".into())))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            let _ = self.join();
        } else {
            // A forked child has no such thread, and the files are its parent's to clear away.
            std::mem::forget(self.link.take());
        }
    }
}

enum Message {
    /// Whole records, encoded as in a block.
    Records(Vec<u8>),
    /// A long value, whose bytes come next.
    Begin {
        key: Vec<u8>,
        label: Vec<u8>,
        kind: Kind,
        size: u64,
    },
    Bytes(Vec<u8>),
    /// The long value is given up, and the rest of its bytes will not come.
    Cut,
    Commit,
}

/// The thread's end of the queue.
struct Inbox {
    messages: Receiver<Message>,
    /// Tells the writer of each message that is taken, so that it can keep the queue short.
    taken: Sender<()>,
}

impl Inbox {
    fn recv(&self) -> Result<Message, RecvError> {
        self.messages.recv().inspect(|_| _ = self.taken.send(()))
    }
}

/// Passes each record to the sink. It fails if the writer is dropped without a commit.
fn receive(messages: &Inbox, sink: &mut dyn Sink) -> Result<()> {
    loop {
        match messages.recv() {
            Ok(Message::Records(bytes)) => {
                let mut records = RecordParser::new(&bytes);
                while let Some(stored) = records.next().map_err(|fault| Error::damaged("memory", fault))? {
                    sink.record(stored.record.head, stored.record.bytes)?;
                }
            }
            Ok(Message::Begin { key, label, kind, size }) => {
                let mut value = ValueBytes { messages, bytes: io::Cursor::default() };
                // If the value was cut, the sink has taken it back and the writer has reported why.
                drop(sink.stream(Head { key: &key, label: &label, kind }, size, &mut value)?);
            }
            Ok(Message::Commit) => return Ok(()),
            Ok(Message::Bytes(_) | Message::Cut) | Err(_) => return Err(Error::Cancelled),
        }
    }
}

struct ValueBytes<'a> {
    messages: &'a Inbox,
    bytes: io::Cursor<Vec<u8>>,
}

impl Read for ValueBytes<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes.position() == self.bytes.get_ref().len() as u64 {
            let Ok(Message::Bytes(bytes)) = self.messages.recv() else {
                return Err(ErrorKind::UnexpectedEof.into());
            };
            self.bytes = io::Cursor::new(bytes);
        }
        self.bytes.read(buffer)
    }
}
