//! Passing records from a `Writer` to the thread that owns its transaction.

use std::io::{self, ErrorKind, Read};
use std::sync::mpsc::{Receiver, RecvError, Sender};

use crate::error::{Error, Result};
use crate::format::records::RecordParser;
use crate::input::Sink;
use crate::record::{Head, Kind};

pub enum Message {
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
pub struct Inbox {
    pub messages: Receiver<Message>,
    /// Tells the writer of each message that is taken, so that it can keep the queue short.
    pub taken: Sender<()>,
}

impl Inbox {
    fn recv(&self) -> Result<Message, RecvError> {
        self.messages.recv().inspect(|_| _ = self.taken.send(()))
    }
}

/// Passes each record to the sink. It fails if the writer is dropped without a commit.
pub fn receive(messages: &Inbox, sink: &mut dyn Sink) -> Result<()> {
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
