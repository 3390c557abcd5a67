//! Finds out what a path is.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::{fs, io};

use crate::error::{Error, Result};
use crate::input::remote;
use crate::input::source::{Input, Source, Stamp, spell};
use crate::parallel::{self, Threads};
use crate::storage::{Listed, is_remote};

/// How many paths are examined at a time, before they are added to the compressed list of inputs.
pub const PATHS_AT_ONCE: usize = 16 << 10;

/// An input, with what is needed to tell whether it was named before.
pub struct Candidate {
    pub input: Input,
    /// Where it leads, if it is a link.
    pub target: Option<PathBuf>,
}

impl Candidate {
    /// `real` is absolute, and its folders are not links.
    pub fn file(
        real: PathBuf,
        shown: &Path,
        key: Option<&[u8]>,
        stamp: Option<Stamp>,
        is_link: bool,
    ) -> Self {
        let target = is_link.then(|| fs::canonicalize(&real).ok()).flatten();
        let (path, shown, key) = (Some(spell(&real)), spell(shown), key.map(Vec::from));
        Self { input: Input { source: Source::File(real), path, shown, key, stamp }, target }
    }

    pub fn remote(url: &str, key: &str, stamp: Option<Stamp>) -> Self {
        let source = Source::Remote(url.into());
        let input = Input { source, path: Some(url.into()), shown: url.into(), key: Some(key.into()), stamp };
        Self { input, target: None }
    }

    pub fn pipe(source: Source, shown: String) -> Self {
        Self { input: Input { source, path: None, shown, key: None, stamp: None }, target: None }
    }
}

/// What a path that was named outright stands for.
pub enum NamedPath {
    One(Candidate),
    /// A folder, by its real path.
    Folder(PathBuf),
    /// A remote folder's URL, with all files under it.
    Prefix(String, Vec<Listed>),
}

/// The real paths of folders, since a long list names the same few again and again.
pub type RealFolders = HashMap<PathBuf, PathBuf>;

/// A path that cannot be examined is an input all the same: reading it will report why.
pub fn examine(name: &OsStr, must_exist: bool, folders: &mut RealFolders) -> Result<NamedPath> {
    if name == "-" && must_exist {
        return Ok(NamedPath::One(Candidate::pipe(Source::Stdin, "stdin".into())));
    }
    if is_remote(name) {
        return examine_url(&name.to_string_lossy(), must_exist);
    }
    let path = Path::new(name);
    let failed = |cause| Error::io("read", name.as_bytes(), cause);
    let own = fs::symlink_metadata(path);
    let is_link = own.as_ref().is_ok_and(fs::Metadata::is_symlink);
    let is_descriptor =
        ["/dev/stdin", "/dev/fd", "/proc/self/fd"].iter().any(|folder| path.starts_with(folder));
    let stamp = match if is_link { fs::metadata(path) } else { own } {
        Ok(found) if found.is_dir() => return fs::canonicalize(path).map(NamedPath::Folder).map_err(failed),
        Ok(found) if found.is_file() && !is_descriptor => Some(Stamp::from(&found)),
        Ok(_) => return Ok(NamedPath::One(Candidate::pipe(Source::Pipe(path.into()), spell(path)))),
        Err(cause) if must_exist && cause.kind() != io::ErrorKind::PermissionDenied => {
            return Err(failed(cause));
        }
        Err(_) => None,
    };
    let real = in_real_folder(path, folders).map_or_else(|| path::absolute(path), Ok).map_err(failed)?;
    let key = path.strip_prefix(".").unwrap_or(path).as_os_str().as_bytes();
    Ok(NamedPath::One(Candidate::file(real, path, Some(key), stamp, is_link)))
}

fn in_real_folder(path: &Path, folders: &mut RealFolders) -> Option<PathBuf> {
    let folder = path.parent()?;
    if !folders.contains_key(folder) {
        folders.insert(folder.into(), fs::canonicalize(Path::new(".").join(folder)).ok()?);
    }
    Some(folders.get(folder)?.join(path.file_name()?))
}

fn examine_url(url: &str, must_exist: bool) -> Result<NamedPath> {
    let (storage, name) = remote::connect(url)?;
    let one = |stamp| Ok(NamedPath::One(Candidate::remote(url, name, stamp)));
    if !name.is_empty() && !name.ends_with('/') {
        match storage.stat(name) {
            Ok(listed) => return one(Some(Stamp::from(&listed))),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(cause) if must_exist => return Err(Error::io("read", url, cause)),
            Err(_) => return one(None),
        }
    }
    let files = storage.list(name.trim_end_matches('/')).map_err(|cause| Error::io("list", url, cause))?;
    match (files.is_empty(), must_exist) {
        (false, _) => Ok(NamedPath::Prefix(url.trim_end_matches('/').into(), files)),
        (true, true) => {
            Err(Error::io("read", url, io::Error::new(io::ErrorKind::NotFound, "no file is there")))
        }
        (true, false) => one(None),
    }
}

/// Maps `items` in order on several threads. Each thread has a state `S` of its own.
pub fn in_parallel<T: Sync, S: Default, U: Send>(
    items: &[T],
    threads: Threads,
    map: impl Fn(&mut S, &T) -> U + Sync,
) -> Vec<U> {
    let shares: Vec<&[T]> = items.chunks((items.len() / threads.at_most).clamp(1, 256)).collect();
    let Ok(mapped) = parallel::map_with(threads, &shares, S::default, |state, share| {
        Ok::<Vec<U>, !>(share.iter().map(|item| map(state, item)).collect())
    });
    let mut all = Vec::with_capacity(items.len());
    mapped.into_iter().for_each(|share| all.extend(share));
    all
}
