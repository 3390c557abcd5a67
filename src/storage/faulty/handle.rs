//! An open file of a [`Faulty`] storage.

use std::io::{self, Read, Write};

use super::{Backend, Faulty};
use crate::parallel::lock;
use crate::storage::{FileSystem, NewFile, ReadAt};

pub struct Handle {
    storage: Faulty,
    name: String,
    written: Vec<u8>,
}

impl Handle {
    pub fn new(storage: &Faulty, name: &str) -> Self {
        Self { storage: storage.clone(), name: name.into(), written: Vec::new() }
    }
}

impl ReadAt for Handle {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let bytes = self.storage.bytes(&self.name)?;
        lock(&self.storage.state).bytes_read += buffer.len();
        bytes.get(offset as usize..).unwrap_or_default().read_exact(buffer)
    }
}

impl Write for Handle {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.storage.kind == Backend::Local {
            self.storage.write_at(&self.name, self.written.len() as u64, bytes)?;
        }
        self.written.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Handle {
    fn finish(self: Box<Self>) -> io::Result<()> {
        match self.storage.kind {
            Backend::Local => Ok(()),
            Backend::Remote => self.storage.change(|disk| disk.put(&self.name, &self.written)),
        }
    }
}
