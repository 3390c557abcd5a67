//! A folder of logs, and all that people and programs do to one.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use tempfile::TempDir;

pub const KEYS: u32 = 6;
/// A file with fewer bytes may be the start of another by chance.
const LONG: usize = 128;

#[derive(Clone)]
pub struct Log {
    pub name: String,
    pub text: String,
    /// What a writer has yet to write of its last line.
    unwritten: String,
    /// Whether a writer has it open.
    is_live: bool,
    time: u64,
    made_at: u64,
}

pub struct Logs {
    root: TempDir,
    folder: String,
    pub files: Vec<Log>,
    rng: Rng,
    /// Also numbers the lines, so that no two are alike.
    pub clock: u64,
    /// The fewest lines that a log is started with.
    least_lines: usize,
}

/// The number of a line, which even half of it has.
pub fn id_of(line: &str) -> u64 {
    line.split(['\t', ' '])
        .nth(1)
        .and_then(|id| id.parse().ok())
        .unwrap_or_else(|| panic!("{line:?} was never written"))
}

impl Logs {
    pub fn new(rng: Rng, are_long: bool) -> Self {
        let (root, least_lines) = (tempfile::tempdir().unwrap(), if are_long { 7 } else { 1 });
        let mut logs = Self { root, folder: "logs".into(), files: Vec::new(), rng, clock: 0, least_lines };
        fs::create_dir_all(logs.path("old")).unwrap();
        ["app.log", "web.log"].into_iter().for_each(|name| logs.start(name));
        logs
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(&self.folder).join(name)
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn line(&mut self) -> String {
        format!("k{}\t{:05} {}\n", self.rng.u32(..KEYS), self.tick(), "x".repeat(self.rng.usize(10..30)))
    }

    /// Writes a file in place, so that it stays the same file.
    fn save(&mut self, at: usize, is_changed: bool) {
        if is_changed {
            self.files[at].time = self.tick();
        }
        let Log { name, text, time, .. } = &self.files[at];
        let mut file = File::create(self.path(name)).unwrap();
        if name.ends_with(".gz") {
            flate2::write::GzEncoder::new(&file, flate2::Compression::fast())
                .write_all(text.as_bytes())
                .unwrap();
        } else {
            file.write_all(text.as_bytes()).unwrap();
        }
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(*time)).unwrap();
    }

    fn start(&mut self, name: &str) {
        self.files.push(Log {
            name: name.into(),
            text: String::new(),
            unwritten: String::new(),
            is_live: true,
            time: 0,
            made_at: self.clock,
        });
        self.append(self.files.len() - 1);
    }

    fn any(&mut self, fits: impl Fn(&Log) -> bool) -> Option<usize> {
        self.rng.choice(Vec::from_iter((0..self.files.len()).filter(|&at| fits(&self.files[at]))))
    }

    fn append(&mut self, at: usize) {
        let least = if self.files[at].text.is_empty() { self.least_lines } else { 1 };
        let count = least + [0, 0, 1, 2, 12][self.rng.usize(..5)];
        let lines = String::from_iter((0..count).map(|_| self.line()));
        let half = if self.rng.u8(..4) == 0 { self.line() } else { String::new() };
        let (log, (written, rest)) = (&mut self.files[at], half.split_at(half.len().min(12)));
        log.text += &(std::mem::replace(&mut log.unwritten, rest.into()) + &lines + written);
        self.save(at, true);
    }

    fn rename(&mut self, at: usize, name: String) {
        fs::rename(self.path(&self.files[at].name), self.path(&name)).unwrap();
        self.files[at].name = name;
    }

    fn copy(&mut self, at: usize, name: String, keeps_time: bool) {
        self.files.push(Log { name, is_live: false, made_at: self.clock, ..self.files[at].clone() });
        self.save(self.files.len() - 1, !keeps_time);
    }

    pub fn delete(&mut self, at: usize) {
        let log = self.files.remove(at);
        fs::remove_file(self.path(&log.name)).unwrap();
        if log.is_live && !log.name.contains(char::is_numeric) {
            self.start(&log.name);
        }
    }

    /// A name for a rotated log. Making room for `NAME.1` renumbers the others.
    fn rotated_name(&mut self, name: &str, is_related: bool) -> String {
        match self.rng.u8(..if is_related { 3 } else { 6 }) {
            0 | 1 => {
                for number in (1..60).rev() {
                    for ending in ["", ".gz"] {
                        if let Some(at) =
                            self.files.iter().position(|log| log.name == format!("{name}.{number}{ending}"))
                        {
                            self.rename(at, format!("{name}.{}{ending}", number + 1));
                        }
                    }
                }
                format!("{name}.1")
            }
            2 => format!("{name}-2027{:04}", self.tick()),
            3 => name.replace(".log", &format!(".2027-{}.log", self.tick())),
            4 => format!("old/{name}.{}", self.tick()),
            _ => format!("part{}", self.tick()),
        }
    }

    /// One step of the kind that needs no remedy, and says which.
    pub fn rotate(&mut self) -> &'static str {
        let live = self.any(|log| log.is_live && !log.name.contains(char::is_numeric)).unwrap();
        let name = self.files[live].name.clone();
        match self.rng.u8(..12) {
            0 | 1 => {
                let rotated = self.rotated_name(&name, false);
                self.rename(live, rotated);
                // Its writer may go on for a moment.
                self.files[live].is_live = self.rng.bool();
                self.start(&name);
                "rename"
            }
            2 => {
                let rotated = self.rotated_name(&name, true);
                self.copy(live, rotated, false);
                (self.files[live].text, self.files[live].unwritten) = Default::default();
                if self.rng.bool() {
                    self.append(live)
                } else {
                    self.save(live, true)
                }
                "copytruncate"
            }
            3 if let Some(at) = self.any(|log| !log.is_live && !log.name.ends_with(".gz")) => {
                self.copy(at, format!("{}.gz", self.files[at].name), true);
                self.delete(at);
                "gzip"
            }
            4 if let Some(at) = self.any(|log| !log.is_live && !log.name.starts_with("old/")) => {
                let archived = format!("old/{}-{}", self.tick(), self.files[at].name);
                self.rename(at, archived);
                "archive"
            }
            5 if let Some(at) = self.any(|log| !log.is_live) => {
                self.delete(at);
                "expire"
            }
            6 => {
                let (old, tick) = (self.path(""), self.tick());
                self.folder = format!("logs{tick}");
                fs::rename(old, self.path("")).unwrap();
                "move the folder"
            }
            _ => {
                let at = self.any(|log| log.is_live).unwrap();
                self.append(at);
                "append"
            }
        }
    }

    /// One step of the kind that may leave room for doubt.
    pub fn meddle(&mut self, packed_at: u64) -> &'static str {
        let at = self.any(|_| true).unwrap();
        let (log, tick) = (self.files[at].clone(), self.tick());
        let ending = if log.name.ends_with(".gz") { ".gz" } else { "" };
        match self.rng.u8(..6) {
            // Equal short files with unrelated names are two inputs.
            0 if log.text.len() >= LONG => {
                self.copy(at, format!("copy{tick}{ending}"), tick % 2 == 0);
                "copy"
            }
            0 | 1
                if log.text.len() >= LONG
                    && self.files.iter().all(|other| other.name != format!("{}.bak", log.name)) =>
            {
                self.copy(at, format!("{}.bak", log.name), tick % 2 == 0);
                "back up"
            }
            2 if log.is_live => {
                (self.files[at].text, self.files[at].unwritten) = Default::default();
                self.save(at, true);
                "truncate"
            }
            // Only what has been packed can be known again, and of an older copy the ledger has few samples.
            3 if self
                .files
                .iter()
                .all(|other| other.text == log.text || !other.text.starts_with(&log.text))
                && log.made_at < packed_at
                && log.text.lines().count() >= 8
                && log.text.lines().all(|line| id_of(line) < packed_at) =>
            {
                let key = format!("k{}\t", self.rng.u32(..KEYS));
                let kept = log
                    .text
                    .split_inclusive('\n')
                    .filter(|line| !line.starts_with(&key) || !line.ends_with('\n'));
                self.files[at].text = kept.collect();
                self.save(at, true);
                "edit"
            }
            4 => {
                self.delete(at);
                "delete"
            }
            _ => {
                self.save(at, true);
                "touch"
            }
        }
    }
}
