//! Choosing inputs by path, id and age, for `inputs`, `rm`, `get` and `dump`.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use foldhash::HashMap;
use globset::GlobSet;

use super::identity::copy_fault;
use crate::error::{Refusal, Result};
use crate::input::{Fault, glob, spell};
use crate::store::ledger::{Entry, Ledger, Name, Status, Stretch};
use crate::store::{InputSet, Snapshot};

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct InputChoice {
    /// Only inputs with such a path or name, or in such a folder; * stops at a slash; may repeat
    #[cfg_attr(feature = "cli", arg(long = "input", value_name = "GLOB"))]
    pub input: Vec<OsString>,

    /// Only the input with this id, as `blobpack inputs` shows it; may repeat
    #[cfg_attr(feature = "cli", arg(long = "input-id", value_name = "N"))]
    pub input_id: Vec<u64>,
}

impl InputChoice {
    pub fn is_everything(&self) -> bool {
        self.input.is_empty() && self.input_id.is_empty()
    }

    /// The input numbers that the chosen inputs' records carry, unless all are chosen.
    pub fn numbers(&self, snapshot: &Snapshot) -> Result<Option<InputSet>> {
        if self.is_everything() {
            return Ok(None);
        }
        let (ledger, mut matcher, mut numbers) =
            (Ledger::read(snapshot)?, InputMatcher::new(self)?, Vec::new());
        for entry in ledger.entries().filter(|entry| matcher.matches(entry)) {
            numbers.extend(ledger.whole(entry)?.stretches.iter().map(|stretch| stretch.number));
        }
        // A mistyped pattern is an error. Otherwise it would look as if the input lacked the key.
        match matcher.unmatched().into_iter().next() {
            Some(term) => Err(Refusal::NoSuchInput { term }.into()),
            None => Ok(Some(numbers.into_iter().collect())),
        }
    }
}

/// Whether a stretch is older than `before`, if that is given. One with no time at all never is.
pub fn is_before(stretch: &Stretch, before: Option<i64>) -> bool {
    before.is_none_or(|before| stretch.time().is_some_and(|time| time < before))
}

/// The rows that `inputs` lists for an entry: its replaced versions, the input as it stands, and each copy
/// of it that was left out.
pub fn rows(mut entry: Entry) -> Vec<Entry> {
    let row = |status, name: Option<&Name>| Entry {
        id: entry.id,
        status,
        names: Vec::from_iter(name.cloned()),
        format: entry.format.clone(),
        ..Entry::default()
    };
    let copy = |name| {
        let mut copy = row(Status::Skipped, Some(name));
        let Fault { reason, detail, .. } = copy_fault(&entry, name.is_partial);
        (copy.more_mut().reason, copy.more_mut().detail) = (Some(reason), Some(detail));
        copy
    };
    let copies = Vec::from_iter(entry.duplicate_names().map(copy));
    let mut replaced = row(Status::Replaced, entry.names.first());
    if entry.status != Status::Replaced {
        replaced.stretches.extend(entry.stretches.drain(..entry.first_current()));
    }
    (!replaced.stretches.is_empty()).then_some(replaced).into_iter().chain([entry]).chain(copies).collect()
}

/// Whether `inputs --before` lists the row.
pub fn has_part_before(row: &Entry, before: i64) -> bool {
    let counts = |stretch: &&Stretch| stretch.status.is_live() == row.status.is_live();
    match row.stretches.is_empty() {
        true => modified(row).is_some_and(|time| time < before),
        false => row.stretches.iter().filter(counts).any(|stretch| is_before(stretch, Some(before))),
    }
}

/// The file's modification time when it was last read.
pub fn modified(row: &Entry) -> Option<i64> {
    row.stretches.last().map_or_else(|| Some(row.names.first()?.stamp?.modified), |last| last.modified)
}

/// Matches entries against a choice, and keeps track of which terms have matched. A term is a pattern or an id.
pub struct InputMatcher<'a> {
    choice: &'a InputChoice,
    /// The numbers of the terms, by literal path and by id. The ids are numbered after the patterns.
    by_path: HashMap<String, Vec<usize>>,
    by_id: HashMap<u64, usize>,
    globs: GlobSet,
    /// For each glob, its term and whether it is matched against file names instead of paths.
    glob_terms: Vec<(usize, bool)>,
    /// The current folder, with a slash at its end.
    folder: String,
    matched: Vec<bool>,
}

impl<'a> InputMatcher<'a> {
    pub fn new(choice: &'a InputChoice) -> Result<Self> {
        let (mut by_path, mut globs, mut glob_terms) =
            (HashMap::<_, Vec<_>>::default(), GlobSet::builder(), Vec::new());
        let invalid = |pattern: &str, cause: globset::Error| Refusal::InvalidGlob {
            pattern: pattern.into(),
            cause: cause.kind().to_string(),
        };
        for (term, pattern) in choice.input.iter().map(Path::new).enumerate() {
            let text = spell(pattern);
            // An unset variable in a script must not stand for the current folder.
            if text.is_empty() {
                continue;
            }
            // A link that was packed is known by its own name.
            let link = pattern
                .parent()
                .zip(pattern.file_name())
                .map(|(folder, name)| spell(&real_path(folder).join(name)));
            for path in
                link.into_iter().chain([text.trim_end_matches('/').to_owned(), spell(&real_path(pattern))])
            {
                by_path.entry(path).or_default().push(term);
            }
            let is_name = !text.contains('/');
            if is_name || has_wildcard(&text) {
                let plain =
                    pattern.ancestors().find(|start| !has_wildcard(&spell(start))).unwrap_or(Path::new(""));
                let rest = spell(pattern.trim_prefix(plain));
                let absolute =
                    format!("{}/{rest}", globset::escape(spell(&real_path(plain)).trim_end_matches('/')));
                for one in [text.clone()].into_iter().chain((!is_name).then_some(absolute)) {
                    globs.add(glob(&one).map_err(|cause| invalid(&text, cause))?);
                    glob_terms.push((term, is_name));
                }
            }
        }
        Ok(Self {
            choice,
            by_path,
            by_id: choice.input_id.iter().copied().zip(choice.input.len()..).collect(),
            globs: globs.build().map_err(|cause| invalid("", cause))?,
            glob_terms,
            folder: format!("{}/", spell(&real_path(Path::new(""))).trim_end_matches('/')),
            matched: vec![false; choice.input.len() + choice.input_id.len()],
        })
    }

    /// Whether its id or any of its paths is chosen.
    pub fn matches(&mut self, entry: &Entry) -> bool {
        let by_path = entry.names.iter().filter(|name| self.matches_path(&name.path)).count() > 0;
        self.matches_id(entry.id) || by_path
    }

    /// Whether it is chosen whatever its paths are.
    pub fn matches_id(&mut self, id: u64) -> bool {
        self.by_id.get(&id).inspect(|&&term| self.matched[term] = true).is_some()
            || self.choice.is_everything()
    }

    /// A pattern matches a path, or a folder above it. One with no slash matches a file's name, or that
    /// of a folder under the current one.
    pub fn matches_path(&mut self, path: &str) -> bool {
        let (mut terms, own_from) = (Vec::new(), path.starts_with(&self.folder).then_some(self.folder.len()));
        for end in path.match_indices('/').map(|(at, _)| at).chain([path.len()]).filter(|&end| end > 0) {
            let start = &path[..end];
            terms.extend(self.by_path.get(start).into_iter().flatten());
            if self.globs.is_empty() {
                continue;
            }
            let has_name = end == path.len() || own_from.is_some_and(|from| end > from);
            for (text, is_name) in [(start, false)]
                .into_iter()
                .chain(start.rsplit('/').next().filter(|_| has_name).map(|name| (name, true)))
            {
                let found = self.globs.matches(text).into_iter().map(|at| self.glob_terms[at]);
                terms
                    .extend(found.filter(|&(_, is_for_names)| is_for_names == is_name).map(|(term, _)| term));
            }
        }
        terms.iter().for_each(|&term| self.matched[term] = true);
        !terms.is_empty()
    }

    /// The patterns and ids that have matched nothing so far.
    pub fn unmatched(&self) -> Vec<String> {
        let patterns = self.choice.input.iter().map(|pattern| spell(Path::new(pattern)));
        let patterns =
            patterns.zip(&self.matched).filter(|(_, matched)| !**matched).map(|(pattern, _)| pattern);
        let ids = self.choice.input_id.iter().filter(|id| !self.matched[self.by_id[id]]);
        patterns.chain(ids.map(|id| format!("id {id}"))).collect()
    }
}

fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?', '[', '{'])
}

/// The path as the ledger spells it: absolute, with links resolved. A part that no longer exists stays as it is
/// written.
fn real_path(path: &Path) -> PathBuf {
    let path = std::env::current_dir().unwrap_or_default().join(path);
    let real =
        path.ancestors().find_map(|start| Some((start.canonicalize().ok()?, path.strip_prefix(start).ok()?)));
    let (mut real, rest) = real.unwrap_or((PathBuf::new(), &path));
    for part in rest.components() {
        if part == Component::ParentDir { _ = real.pop() } else { real.push(part) }
    }
    real
}
