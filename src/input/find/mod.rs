//! Turns the paths that the user gave into a list of inputs.

mod examine;
mod hadoop;
mod list;
mod options;
mod walk;

use std::ffi::OsStr;
use std::fs;
use std::io::{self, IsTerminal, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use foldhash::HashMap;

use self::examine::{Candidate, NamedPath, PATHS_AT_ONCE, examine, in_parallel};
use self::list::InputCollector;
pub use self::list::Inputs;
pub use self::options::FindOptions;
use self::walk::Walk;
pub use self::walk::glob;
use super::options::{Format, ReadOptions};
use super::source::{Input, Source};
use crate::error::{Error, Refusal, Result};
use crate::format::hash::Hash128;
use crate::parallel::Threads;

pub struct FoundInputs {
    pub inputs: Inputs,
    /// Lines for the user, such as how many hidden files were left out.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// Lists the inputs, and never enters the folder or URL `store`. If `needs_stamps` is false, the files of a
/// large folder may have no `stamp`.
pub fn find(
    options: &FindOptions,
    read: &ReadOptions,
    store: &str,
    threads: Threads,
    needs_stamps: bool,
) -> Result<FoundInputs> {
    let paths_are_keys = read.from == Some(Format::Files);
    let mut walk = Walk::new(options, paths_are_keys, store, threads, needs_stamps)?;
    let list = read_list(options)?;
    let paths = named_paths(options, &list)?;
    let mut found = InputCollector::new(paths_are_keys);
    for paths in paths.chunks(PATHS_AT_ONCE) {
        let named =
            in_parallel(paths, threads, |folders, &(path, must_exist)| examine(path, must_exist, folders));
        for ((path, _), named) in paths.iter().zip(named) {
            match named? {
                NamedPath::One(candidate) => found.add(candidate),
                NamedPath::Folder(real) => walk.folder(Path::new(path), &real, &mut found)?,
                NamedPath::Prefix(url, files) => walk.prefix(&url, files, &mut found),
            }
        }
    }
    if let Some(command) = &options.exec {
        found.add(Candidate::pipe(Source::Command(command.clone()), "the command's output".into()));
    }
    let may_have_side_files = found.may_have_side_files;
    let mut inputs = found.finish(paths.len() <= 1);
    if inputs.has_pipe || options.name.is_some() {
        inputs = name_pipe(&inputs, options.name.as_deref(), paths_are_keys)?;
    }
    let mut notes = walk.notes();
    if may_have_side_files && !options.hidden {
        notes.append(&mut hadoop::drop_side_files(&mut inputs, paths_are_keys, threads));
    }
    if paths_are_keys && paths.len() > 1 {
        check_keys_differ(&inputs)?;
    }
    inputs.bytes += walk.estimated_bytes;
    Ok(FoundInputs { inputs, notes, warnings: walk.unmatched })
}

/// Under `--from files` a key stands for one file, and paths under different folders may be equal.
fn check_keys_differ(inputs: &Inputs) -> Result<()> {
    let mut by_key = HashMap::default();
    for (place, Input { key, shown, .. }) in inputs.list.iter().enumerate() {
        let key = key.unwrap_or_default();
        if let Some(earlier) = by_key.insert(Hash128::of(&key), place) {
            return Err(Refusal::SameKey { first: inputs.list.get(earlier).shown, second: shown, key }.into());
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
        return Err(Refusal::StdinTwice.into());
    } else {
        io::stdin().read_to_end(&mut list).map_err(|cause| Error::io("read the list on", "stdin", cause))?;
    }
    if !options.null && list.contains(&0) {
        return Err(Refusal::NulInList.into());
    }
    Ok(list)
}

/// Each path, and whether it must exist. A path from `--files-from` need not: it is reported as unreadable,
/// and the others are packed.
fn named_paths<'a>(options: &'a FindOptions, list: &'a [u8]) -> Result<Vec<(&'a OsStr, bool)>> {
    if options.inputs.is_empty() && options.files_from.is_none() && options.exec.is_none() {
        if io::stdin().is_terminal() {
            return Err(Refusal::NoInputs.into());
        }
        return Ok(vec![(OsStr::new("-"), true)]);
    }
    let end = if options.null { 0 } else { b'\n' };
    let listed = list.trim_prefix("\u{feff}".as_bytes()).split(|&byte| byte == end);
    let listed = listed.map(|path| path.strip_suffix(b"\r").filter(|_| !options.null).unwrap_or(path));
    let listed = listed.filter(|path| !path.is_empty()).map(|path| (OsStr::from_bytes(path), false));
    Ok(options.inputs.iter().map(|path| (path.as_os_str(), true)).chain(listed).collect())
}

fn name_pipe(inputs: &Inputs, name: Option<&str>, paths_are_keys: bool) -> Result<Inputs> {
    let mut pipes = inputs.list.iter().filter(|input| input.source.is_pipe());
    let named = |input: Input| match name.filter(|_| input.source.is_pipe()) {
        Some(name) => Input { path: Some(name.into()), key: paths_are_keys.then(|| name.into()), ..input },
        None => input,
    };
    let refusal = match (name, pipes.next(), pipes.next()) {
        (Some(""), ..) => Refusal::OptionValue { option: "--name", needs: "a name that is not empty" },
        (Some(_), None, _) => Refusal::NameWithoutPipe,
        (Some(_), _, Some(_)) => Refusal::NameForTwoPipes,
        (None, Some(_), _) if paths_are_keys => Refusal::PipeWithoutKey,
        _ => return Ok(inputs.list.iter().map(named).collect()),
    };
    Err(refusal.into())
}
