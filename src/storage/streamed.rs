//! Writing a local file from start to end, one part on its way to the disk while the next fills.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use memmap2::MmapMut;

use super::{NewFile, direct, linux};

const PART: usize = 1 << 20;

pub struct Streamed {
    file: Arc<File>,
    length: u64,
    /// The first part needs none, so a small file costs no buffer and no thread.
    filling: Option<MmapMut>,
    /// Gives its buffer back.
    writing: Option<JoinHandle<io::Result<MmapMut>>>,
}

impl Streamed {
    pub fn new(file: File) -> Self {
        Self { file: Arc::new(file), length: 0, filling: None, writing: None }
    }

    fn filled(&self) -> usize {
        (self.length % PART as u64) as usize
    }

    fn await_part(&mut self) -> io::Result<Option<MmapMut>> {
        let joined = self.writing.take().map(JoinHandle::join);
        joined.map(|ended| ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).transpose()
    }

    fn next_part(&mut self) -> io::Result<()> {
        let empty = self.await_part()?.map_or_else(|| MmapMut::map_anon(PART), Ok)?;
        if let Some(full) = self.filling.replace(empty) {
            let (file, offset) = (self.file.clone(), self.length - PART as u64);
            let write = move || direct::write(&file, offset, &full).map(|()| full);
            self.writing = Some(thread::Builder::new().spawn(write)?);
        }
        Ok(())
    }
}

impl Write for Streamed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let filled = self.filled();
        let bytes = &bytes[..bytes.len().min(PART - filled)];
        match &mut self.filling {
            Some(part) => part[filled..][..bytes.len()].copy_from_slice(bytes),
            None => self.file.write_all_at(bytes, self.length)?,
        }
        self.length += bytes.len() as u64;
        if filled + bytes.len() == PART {
            self.next_part()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Streamed {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.await_part()?;
        if let Some(part) = &self.filling {
            self.file.write_all_at(&part[..self.filled()], self.length - self.filled() as u64)?;
        }
        linux::start_write_back(&self.file);
        Arc::into_inner(self.file).map_or(Ok(()), direct::close)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_any_length_is_written_whole() {
        let rng = &mut fastrand::Rng::with_seed(0);
        let folder = tempfile::tempdir().unwrap();
        for length in [0, 1, PART - 1, PART, PART + 1, 2 * PART, 4 * PART + 4097] {
            let (path, mut bytes) = (folder.path().join("file"), vec![0; length]);
            rng.fill(&mut bytes);
            let mut file = Box::new(Streamed::new(File::create(&path).unwrap()));
            bytes.chunks(rng.usize(1000..3 * PART)).for_each(|piece| file.write_all(piece).unwrap());
            file.finish().unwrap();
            assert!(std::fs::read(path).unwrap() == bytes, "{length} bytes");
        }
    }

    #[test]
    fn a_part_that_fails_on_its_way_fails_the_file() {
        let mut file = Box::new(Streamed::new(tempfile::tempfile().unwrap()));
        file.write_all(&vec![1; 2 * PART - 1]).unwrap();
        let read_only = tempfile::NamedTempFile::new().unwrap();
        file.file = Arc::new(File::open(&read_only).unwrap());
        file.write_all(&[1]).unwrap();
        assert!(file.finish().is_err());
    }
}
