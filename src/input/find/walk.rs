//! Lists the files under a folder, local or remote.

use std::fs::{self, FileType};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet};

use super::examine::{AT_ONCE, Candidate, in_parallel};
use super::list::InputCollector;
use super::options::FindOptions;
use super::order;
use crate::error::{Error, Refusal, Result};
use crate::input::remote;
use crate::input::source::{Stamp, spell};
use crate::storage::Listed;
use crate::text::{counted, printable};

pub struct Walk {
    include: GlobSet,
    exclude: GlobSet,
    takes_hidden: bool,
    has_keys: bool,
    /// The store's real path, or its URL.
    store: PathBuf,
    hidden: u64,
    special: u64,
    /// How many files `--include` has turned away.
    not_included: u64,
    /// A warning for each folder of which it has turned all away.
    pub unmatched: Vec<String>,
}

/// A file, by its path under the folder.
struct Met {
    path: PathBuf,
    is_link: bool,
}

impl Walk {
    pub fn new(options: &FindOptions, has_keys: bool, store: &str) -> Result<Self> {
        Ok(Self {
            include: globs("--include", &options.include)?,
            exclude: globs("--exclude", &options.exclude)?,
            takes_hidden: options.hidden || has_keys,
            has_keys,
            store: fs::canonicalize(store).unwrap_or_else(|_| store.into()),
            hidden: 0,
            special: 0,
            not_included: 0,
            unmatched: Vec::new(),
        })
    }

    pub fn folder(
        &mut self,
        shown: &Path,
        real: &Path,
        threads: usize,
        found: &mut InputCollector,
    ) -> Result<()> {
        if self.is_in_store(real) {
            return Err(Refusal::InputInStore { path: spell(shown) }.into());
        }
        let mut files = Vec::new();
        self.descend(real, Path::new(""), &mut files)
            .map_err(|cause| Error::io("list", shown.as_os_str().as_bytes(), cause))?;
        self.check_included(&spell(shown), files.is_empty());
        let examine = |(): &mut (), file: &Met| {
            let path = real.join(&file.path);
            let stamp = fs::metadata(&path).ok().filter(fs::Metadata::is_file).as_ref().map(Stamp::from);
            let key = self.has_keys.then(|| file.path.as_os_str().as_bytes());
            Candidate::file(path, &shown.join(&file.path), key, stamp, file.is_link)
        };
        files
            .chunks(AT_ONCE)
            .flat_map(|files| in_parallel(files, threads, examine))
            .for_each(|entry| found.add(entry));
        Ok(())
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

    /// Holds one folder open at a time, however deep the tree.
    fn descend(&mut self, root: &Path, folder: &Path, files: &mut Vec<Met>) -> io::Result<()> {
        let children = fs::read_dir(root.join(folder))?
            .map(|child| child.and_then(|child| Ok((child.file_name(), child.file_type()?))));
        let mut children = children.collect::<io::Result<Vec<(_, FileType)>>>()?;
        children.sort_unstable_by(|(a, _), (b, _)| order::natural(a.as_bytes(), b.as_bytes()));
        for (name, kind) in children {
            let path = folder.join(name);
            if kind.is_dir() {
                // A folder that cannot be listed becomes an input, which is then reported as unreadable.
                if !self.is_in_store(&root.join(&path))
                    && self.takes(&path, false)
                    && self.descend(root, &path, files).is_err()
                {
                    files.push(Met { path, is_link: false });
                }
            } else if self.takes(&path, true) {
                let leads_to_file = || fs::metadata(root.join(&path)).map_or(true, |target| target.is_file());
                if kind.is_file() || (kind.is_symlink() && leads_to_file()) {
                    files.push(Met { path, is_link: kind.is_symlink() });
                } else {
                    self.special += 1;
                }
            }
        }
        Ok(())
    }

    /// `files` are named from the root of their bucket or host.
    pub fn prefix(&mut self, url: &str, mut files: Vec<Listed>, found: &mut InputCollector) {
        let (root, folder) = remote::split(url);
        files.sort_unstable_by(|a, b| order::by_component(&a.name, &b.name));
        let mut took_none = true;
        for file in &files {
            let url = format!("{root}/{}", file.name);
            let under = file.name.strip_prefix(folder).unwrap_or(&file.name).trim_start_matches('/');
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
