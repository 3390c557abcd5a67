//! Records, and input files that hold them.

use std::cell::Cell;
use std::fs::{self, File};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use tempfile::TempDir;

/// A record as `--from dump` reads it and `--to jsonl` writes it.
pub type Line = Rc<str>;

pub fn key_of(line: &str) -> &str {
    line.split('"').nth(3).expect("a key")
}

/// A record whose value has at least `size` bytes and is like no other. Some are labelled, and some are blobs.
pub fn line(rng: &mut Rng, key: &str, size: usize) -> Line {
    let label = ["", "", r#","label":"png""#, r#","label":"txt""#][rng.usize(..4)];
    let field = if size < 1000 && rng.u8(..4) == 0 { "value_base64" } else { "value" };
    // Groups of four such letters are base64 too.
    let word = format!("{:016x}", rng.u64(..));
    format!(r#"{{"key":"{key}"{label},"{field}":"{}"}}"#, word.repeat(size / 16 + 1)).into()
}

/// Small records on the keys `k0` and up.
pub fn lines(rng: &mut Rng, count: usize, keys: usize) -> Vec<Line> {
    let one = |_| {
        let (key, size) = (format!("k{}", rng.usize(..keys)), rng.usize(..64));
        line(rng, &key, size)
    };
    (0..count).map(one).collect()
}

pub struct Folder {
    folder: TempDir,
    /// Gives each version of a file its own time.
    clock: Cell<u64>,
}

impl Folder {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), clock: Cell::new(0) }
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}.gz", self.folder.path().canonicalize().unwrap().display())
    }

    /// Writes a gzip file, and returns its path.
    pub fn write(&self, name: &str, lines: &[Line]) -> String {
        self.write_gzip(name, lines, 0)
    }

    /// Writes a gzip file of which nothing but the checksum, at its very end, is wrong.
    pub fn write_corrupt(&self, name: &str, lines: &[Line]) -> String {
        self.write_gzip(name, lines, 1)
    }

    fn write_gzip(&self, name: &str, lines: &[Line], checksum_error: u32) -> String {
        let text = lines.join("\n") + "\n";
        let header = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
        let body = miniz_oxide::deflate::compress_to_vec(text.as_bytes(), 1);
        let trailer =
            [crc32fast::hash(text.as_bytes()) ^ checksum_error, text.len() as u32].map(u32::to_le_bytes);
        let path = self.path(name);
        fs::write(&path, [&header, &body[..], trailer.as_flattened()].concat()).unwrap();
        self.clock.set(self.clock.get() + 1);
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(self.clock.get());
        File::options().write(true).open(&path).unwrap().set_modified(time).unwrap();
        path
    }
}
