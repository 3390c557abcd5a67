//! Turns the paths that the user gave into a list of inputs.

mod examine;
mod hadoop;
mod options;
mod order;
mod walk;

use std::ffi::OsStr;
use std::fs;
use std::io::{self, IsTerminal, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use self::examine::{Entry, Named, examine, in_parallel};
pub use self::options::FindOptions;
use self::walk::Walk;
use super::options::{Format, ReadOptions};
use super::source::{Input, Source};
use crate::error::{Error, Refusal, Result};

pub struct Found {
    /// In input order.
    pub inputs: Vec<Input>,
    /// Lines for the user, such as how many hidden files were left out.
    pub notes: Vec<String>,
}

/// Lists the inputs, never entering the folder or URL `store`.
pub fn find(options: &FindOptions, read: &ReadOptions, store: &str, threads: usize) -> Result<Found> {
    let has_keys = read.from == Some(Format::Files);
    let mut walk = Walk::new(options, has_keys, store)?;
    let list = read_list(options)?;
    let paths = named_paths(options, &list)?;
    let named =
        in_parallel(&paths, threads, |folders, &(path, must_exist)| examine(path, must_exist, folders));

    let mut entries = Vec::new();
    for ((path, _), named) in paths.iter().zip(named) {
        match named? {
            Named::One(entry) => entries.push(entry),
            Named::Folder(real) => entries.append(&mut walk.folder(Path::new(path), &real, threads)?),
            Named::Prefix(url, files) => entries.append(&mut walk.prefix(&url, files)),
        }
    }
    let mut inputs = without_repeats(entries, has_keys);
    name_pipe(&mut inputs, options.name.as_deref(), has_keys)?;
    let mut notes = walk.notes();
    if !options.hidden {
        notes.append(&mut hadoop::drop_side_files(&mut inputs, has_keys, threads));
    }
    if has_keys && paths.len() > 1 {
        check_keys_differ(&inputs)?;
    }
    Ok(Found { inputs, notes })
}

/// Under `--from files` a key stands for one file, and paths under different folders may be equal.
fn check_keys_differ(inputs: &[Input]) -> Result<()> {
    let mut by_key = HashMap::with_capacity(inputs.len());
    for input in inputs {
        let key = input.key.as_deref().unwrap_or_default();
        if let Some(earlier) = by_key.insert(key, input) {
            let (first, second) = (earlier.shown.clone(), input.shown.clone());
            return Err(Refusal::SameKey { first, second, key: key.into() }.into());
        }
    }
    Ok(())
}

fn read_list(options: &FindOptions) -> Result<Vec<u8>> {
    let Some(path) = &options.files_from else { return Ok(Vec::new()) };
    let mut list = Vec::new();
    if path != Path::new("-") {
        list =
            fs::read(path).map_err(|cause| Error::io("read the list", path.as_os_str().as_bytes(), cause))?;
    } else if options.inputs.iter().any(|input| input == "-") {
        return Err(Error::Refused("stdin cannot be both an input and the --files-from list".into()));
    } else {
        io::stdin().read_to_end(&mut list).map_err(|cause| Error::io("read the list on", "stdin", cause))?;
    }
    if !options.null && list.contains(&0) {
        return Err(Error::Refused(
            "the --files-from list holds NUL bytes; if they end its paths, add -0".into(),
        ));
    }
    Ok(list)
}

/// Each path, and whether it must exist. One that is missing from a long list costs only itself.
fn named_paths<'a>(options: &'a FindOptions, list: &'a [u8]) -> Result<Vec<(&'a OsStr, bool)>> {
    if options.inputs.is_empty() && options.files_from.is_none() {
        if io::stdin().is_terminal() {
            return Err(Error::Refused("nothing to pack; name files or folders, or pipe records in".into()));
        }
        return Ok(vec![(OsStr::new("-"), true)]);
    }
    let end = if options.null { 0 } else { b'\n' };
    let listed = list.strip_prefix("\u{feff}".as_bytes()).unwrap_or(list).split(|&byte| byte == end);
    let listed = listed.map(|path| path.strip_suffix(b"\r").filter(|_| !options.null).unwrap_or(path));
    let listed = listed.filter(|path| !path.is_empty()).map(|path| (OsStr::from_bytes(path), false));
    Ok(options.inputs.iter().map(|path| (path.as_os_str(), true)).chain(listed).collect())
}

/// Keeps the first mention of each file. A link gives way to its target, whose name outlasts it, except
/// where names are keys.
fn without_repeats(entries: Vec<Entry>, has_keys: bool) -> Vec<Input> {
    fn identity(entry: &Entry) -> &OsStr {
        match &entry.input.source {
            Source::File(path) | Source::Pipe(path) => path.as_os_str(),
            Source::Remote(url) => url.as_ref(),
            Source::Stdin => "-".as_ref(),
        }
    }
    let mut seen = HashSet::with_capacity(entries.len());
    let mut kept: Vec<_> = entries.iter().map(|entry| seen.insert(identity(entry))).collect();
    for (entry, kept) in entries.iter().zip(&mut kept) {
        if let Some(target) = entry.target.as_ref().filter(|_| !has_keys) {
            *kept &= seen.insert(target.as_os_str());
        }
    }
    let inputs = entries.into_iter().zip(kept).filter_map(|(entry, kept)| kept.then_some(entry.input));
    inputs.map(|input| Input { key: input.key.filter(|_| has_keys), ..input }).collect()
}

fn name_pipe(inputs: &mut [Input], name: Option<&str>, has_keys: bool) -> Result<()> {
    let mut pipes = inputs.iter_mut().filter(|input| input.source.is_pipe());
    let refusal = match (name, pipes.next(), pipes.next()) {
        (Some(""), ..) => "--name cannot be empty",
        (Some(name), Some(pipe), None) => {
            pipe.path = Some(name.into());
            pipe.key = has_keys.then(|| name.into());
            return Ok(());
        }
        (Some(_), None, _) => "--name is for stdin or a pipe, and files have names already; leave it out",
        (Some(_), ..) => "--name can name only one pipe; pack each in a command of its own",
        (None, Some(_), _) if has_keys => {
            "--from files takes a file's path as its key; give a pipe one with --name"
        }
        (None, ..) => return Ok(()),
    };
    Err(Error::Refused(refusal.into()))
}
