//! Lists the files under a folder, local or remote.

use std::cmp::Ordering;
use std::ffi::OsString;
use std::fs::{self, FileType};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet};

use super::examine::{Candidate, in_parallel};
use super::list::InputCollector;
use super::options::FindOptions;
use crate::error::{Error, Refusal, Result};
use crate::input::remote;
use crate::input::source::{SMALL_INPUT, Stamp, spell};
use crate::parallel::Threads;
use crate::storage::Listed;
use crate::text::{counted, printable};

/// How many files a thread examines at a time.
const FILES_AT_ONCE: usize = 1024;
/// How many folders are listed in parallel.
const FOLDERS_AT_ONCE: usize = 256;
/// In a folder with many files, one in this many is examined to estimate their size.
const SAMPLE_EVERY: usize = 32;

pub struct Walk {
    include: GlobSet,
    exclude: GlobSet,
    takes_hidden: bool,
    paths_are_keys: bool,
    /// The store's real path, or its URL.
    store: PathBuf,
    threads: Threads,
    needs_stamps: bool,
    /// The estimated size of the files that have no stamp.
    pub estimated_bytes: u64,
    hidden: u64,
    special: u64,
    /// How many files of the current folder `--include` has left out.
    not_included: u64,
    /// A warning for each folder in which `--include` matches no file.
    pub unmatched: Vec<String>,
}

/// A file, by its path under the folder.
struct WalkedFile {
    path: PathBuf,
    is_link: bool,
}

impl Walk {
    pub fn new(
        options: &FindOptions,
        paths_are_keys: bool,
        store: &str,
        threads: Threads,
        needs_stamps: bool,
    ) -> Result<Self> {
        Ok(Self {
            include: globs("--include", &options.include)?,
            exclude: globs("--exclude", &options.exclude)?,
            takes_hidden: options.hidden || paths_are_keys,
            paths_are_keys,
            store: fs::canonicalize(store).unwrap_or_else(|_| store.into()),
            threads,
            needs_stamps,
            estimated_bytes: 0,
            hidden: 0,
            special: 0,
            not_included: 0,
            unmatched: Vec::new(),
        })
    }

    pub fn folder(&mut self, shown: &Path, real: &Path, found: &mut InputCollector) -> Result<()> {
        if self.is_in_store(real) {
            return Err(Refusal::InputInStore { path: spell(shown) }.into());
        }
        let mut files = Vec::new();
        let children = list(real).map_err(|cause| Error::io("list", shown.as_os_str().as_bytes(), cause))?;
        self.descend(real, Path::new(""), children, &mut files);
        self.check_included(&spell(shown), files.is_empty());

        let estimate = self.estimate_size(real, &files);
        let examine = |(): &mut (), files: &&[WalkedFile]| {
            let mut found = InputCollector::new(self.paths_are_keys);
            for file in *files {
                let path = real.join(&file.path);
                let stamp = if estimate.is_none() { stamp_of(&path) } else { None };
                let key = self.paths_are_keys.then(|| file.path.as_os_str().as_bytes());
                found.add(Candidate::file(path, &shown.join(&file.path), key, stamp, file.is_link));
            }
            found
        };
        let shares =
            Vec::from_iter(files.chunks((files.len() / self.threads.at_most).clamp(1, FILES_AT_ONCE)));
        in_parallel(&shares, self.threads, examine).into_iter().for_each(|share| found.append(share));
        self.estimated_bytes += estimate.unwrap_or(0);
        Ok(())
    }

    /// Estimates the total size of many small files from a sample, if their stamps are not needed. Examining
    /// each file would add a tenth to the time of the pack.
    fn estimate_size(&self, root: &Path, files: &[WalkedFile]) -> Option<u64> {
        if self.needs_stamps || files.len() < 256 * SAMPLE_EVERY {
            return None;
        }
        let sample = Vec::from_iter(files.iter().step_by(SAMPLE_EVERY));
        let size =
            |(): &mut (), file: &&WalkedFile| stamp_of(&root.join(&file.path)).map_or(0, |stamp| stamp.size);
        let sizes = in_parallel(&sample, self.threads, size);
        sizes.iter().all(|&size| size <= SMALL_INPUT).then(|| sizes.iter().sum::<u64>() * SAMPLE_EVERY as u64)
    }

    fn check_included(&mut self, folder: &str, took_none: bool) {
        let (folder, count) = (printable(folder), std::mem::take(&mut self.not_included));
        if took_none && count > 0 {
            let files = counted(count, "file");
            self.unmatched.push(format!(
                "--include matches none of the {files} in {folder}; it is held against a name, or a path under that folder"
            ));
        }
    }

    fn descend(&mut self, root: &Path, folder: &Path, children: Children, files: &mut Vec<WalkedFile>) {
        let folders = children.iter().filter(|(_, kind)| kind.is_dir()).map(|(name, _)| folder.join(name));
        let folders = Vec::from_iter(
            folders.filter(|path| !self.is_in_store(&root.join(path)) && self.takes(path, false)),
        );
        let threads = self.threads;
        let list_all =
            |paths| in_parallel(paths, threads, |(): &mut (), path: &PathBuf| list(&root.join(path)));
        let mut listed = folders.iter().zip(folders.chunks(FOLDERS_AT_ONCE).flat_map(list_all)).peekable();
        for (name, kind) in children {
            let path = folder.join(name);
            if kind.is_dir() {
                match listed.next_if(|(next, _)| **next == path) {
                    Some((_, Ok(children))) => self.descend(root, &path, children, files),
                    // A folder that cannot be listed becomes an input, which is then reported as unreadable.
                    Some((_, Err(_))) => files.push(WalkedFile { path, is_link: false }),
                    None => {}
                }
            } else if self.takes(&path, true) {
                let leads_to_file = || fs::metadata(root.join(&path)).map_or(true, |target| target.is_file());
                if kind.is_file() || (kind.is_symlink() && leads_to_file()) {
                    files.push(WalkedFile { path, is_link: kind.is_symlink() });
                } else {
                    self.special += 1;
                }
            }
        }
    }

    /// Adds the files under a remote folder. `files` are named from the root of their bucket or host.
    pub fn prefix(&mut self, url: &str, mut files: Vec<Listed>, found: &mut InputCollector) {
        let (root, folder) = remote::split(url);
        files.sort_unstable_by(|a, b| walk_order(&a.name, &b.name));
        let mut took_none = true;
        for file in &files {
            let url = format!("{root}/{}", file.name);
            let under = file.name.trim_prefix(folder).trim_start_matches('/');
            let is_folder_marker = under.is_empty() || under.ends_with('/') || under.ends_with("_$folder$");
            let mut folders = under.match_indices('/').map(|(slash, _)| under.split_at(slash).0);
            if !is_folder_marker
                && !self.is_in_store(url.as_ref())
                && folders.all(|folder| self.takes(folder.as_ref(), false))
                && self.takes(under.as_ref(), true)
            {
                found.add(Candidate::remote(&url, under, Some(Stamp::from(file))));
                took_none = false;
            }
        }
        self.check_included(url, took_none);
    }

    fn is_in_store(&self, path: &Path) -> bool {
        !self.store.as_os_str().is_empty() && path.starts_with(&self.store)
    }

    fn takes(&mut self, path: &Path, is_file: bool) -> bool {
        let name = path.file_name().unwrap_or_default();
        let matches = |globs: &GlobSet| !globs.is_empty() && (globs.is_match(name) || globs.is_match(path));
        if matches(&self.exclude) {
            return false;
        }
        if is_file && !self.include.is_empty() && !matches(&self.include) {
            self.not_included += 1;
            return false;
        }
        let is_hidden = !self.takes_hidden && matches!(name.as_bytes(), [b'.' | b'_', ..]);
        self.hidden += u64::from(is_hidden);
        !is_hidden
    }

    pub fn notes(&self) -> Vec<String> {
        let hidden =
            format!("left out {} starting with . or _; --hidden takes them", counted(self.hidden, "name"));
        let special = format!(
            "left out {} (links to folders, FIFOs, sockets or devices); name one outright to read it",
            counted(self.special, "special file")
        );
        [(self.hidden, hidden), (self.special, special)]
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(_, note)| note)
            .collect()
    }
}

type Children = Vec<(OsString, FileType)>;

/// A folder's children, in natural order.
fn list(folder: &Path) -> io::Result<Children> {
    let children = fs::read_dir(folder)?
        .map(|child| child.and_then(|child| Ok((child.file_name(), child.file_type()?))));
    let mut children = children.collect::<io::Result<Children>>()?;
    children.sort_unstable_by(|(a, _), (b, _)| natural_order(a.as_bytes(), b.as_bytes()));
    Ok(children)
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).as_ref().map(Stamp::from)
}

fn globs(option: &'static str, patterns: &[String]) -> Result<GlobSet> {
    let refuse =
        |error: globset::Error| Error::from(Refusal::InvalidPattern { option, cause: error.to_string() });
    let mut set = GlobSet::builder();
    for pattern in patterns {
        set.add(glob(pattern).map_err(refuse)?);
    }
    set.build().map_err(refuse)
}

/// A pattern for paths, in which `*` stops at a slash.
pub fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern.trim_start_matches("./").trim_end_matches('/')).literal_separator(true).build()
}

/// Puts `hour-9` before `hour-10`. Names that differ only in leading zeros go by their bytes.
fn natural_order(left: &[u8], right: &[u8]) -> Ordering {
    let (mut a, mut b) = (left, right);
    while let ([x, after_x @ ..], [y, after_y @ ..]) = (a, b) {
        let order;
        if x.is_ascii_digit() && y.is_ascii_digit() {
            let (m, n);
            ((m, a), (n, b)) = (split_number(a), split_number(b));
            order = m.len().cmp(&n.len()).then_with(|| m.cmp(n));
        } else {
            (order, a, b) = (x.cmp(y), after_x, after_y);
        }
        if order.is_ne() {
            return order;
        }
    }
    a.len().cmp(&b.len()).then_with(|| left.cmp(right))
}

/// The order in which a walk would meet two paths.
fn walk_order(left: &str, right: &str) -> Ordering {
    let pairs = left.split('/').zip(right.split('/'));
    let first_difference =
        pairs.map(|(a, b)| natural_order(a.as_bytes(), b.as_bytes())).find(|order| order.is_ne());
    first_difference.unwrap_or_else(|| left.len().cmp(&right.len()))
}

/// The leading digits without their leading zeros, and the rest.
fn split_number(mut name: &[u8]) -> (&[u8], &[u8]) {
    while let [b'0', rest @ ..] = name {
        name = rest;
    }
    name.split_at(name.iter().take_while(|byte| byte.is_ascii_digit()).count())
}
