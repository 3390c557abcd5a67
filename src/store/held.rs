//! Small new files that wait in memory for the commit, which writes them into bundles.

use std::io::{self, Write};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::memory::take;
use crate::parallel::lock;
use crate::storage::NewFile;

/// A larger segment is worth two requests of its own.
const LARGEST_HELD: usize = 128 << 10;

pub struct Held {
    /// The finished files, by name. The lock is held only to add or look up one.
    files: Mutex<HashMap<String, Arc<Vec<u8>>>>,
    room: AtomicU64,
}

impl Held {
    pub fn new(memory: usize) -> Self {
        Self { files: Mutex::default(), room: (memory as u64).into() }
    }

    /// Takes room for a segment with so many bytes of blocks, if it is to be held.
    pub fn admits(&self, length: usize) -> bool {
        // An index is seldom larger than its data.
        length <= LARGEST_HELD && take(&self.room, 2 * length as u64)
    }

    pub fn create(self: &Arc<Self>, name: &str) -> Box<dyn NewFile> {
        Box::new(HeldFile { held: self.clone(), name: name.into(), bytes: Vec::new() })
    }

    pub fn get(&self, name: &str) -> Option<Arc<Vec<u8>>> {
        lock(&self.files).get(name).cloned()
    }
}

struct HeldFile {
    held: Arc<Held>,
    name: String,
    bytes: Vec<u8>,
}

impl Write for HeldFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for HeldFile {
    fn finish(self: Box<Self>) -> io::Result<()> {
        lock(&self.held.files).insert(self.name, Arc::new(self.bytes));
        Ok(())
    }
}
