//! The older stretches of inputs that have grown. They have files of their own, which a nightly pack adds to
//! and never reads, so that its cost does not depend on how many packs came before.

use std::io;
use std::sync::Mutex;

use foldhash::HashMap;

use super::file::{self, Change};
use super::stretch::Stretch;
use crate::error::{Error, Result};
use crate::format::commit::FileRef;
use crate::format::names;
use crate::parallel::lock;
use crate::store::files::Files;

/// An entry's id, how many of its stretches stay as they are, and those that follow them.
type Addition = (u64, u32, Vec<Stretch>);

#[derive(Default)]
pub struct Archive {
    /// Where to read it from, if it is ever needed.
    pub source: Option<(Files, Vec<FileRef>)>,
    /// By entry, once read. The lock lets the first of several threads that need it do the reading.
    loaded: Mutex<Option<HashMap<u64, Vec<Stretch>>>>,
    unsaved: Vec<Addition>,
}

impl Archive {
    pub fn add(&mut self, addition: Addition) {
        if let Some(loaded) = &mut *lock(&self.loaded) {
            apply(loaded, addition.clone());
        }
        self.unsaved.push(addition);
    }

    pub fn append(&mut self, other: Self) {
        other.unsaved.into_iter().for_each(|addition| self.add(addition));
    }

    /// All that it has of an entry, which may be more than the entry counts.
    pub fn stretches(&self, id: u64) -> Result<Vec<Stretch>> {
        let mut loaded = lock(&self.loaded);
        if loaded.is_none() {
            *loaded = Some(self.load()?);
        }
        Ok(loaded.as_ref().and_then(|all| all.get(&id)).cloned().unwrap_or_default())
    }

    fn load(&self) -> Result<HashMap<u64, Vec<Stretch>>> {
        let mut all = HashMap::default();
        if let Some((files, refs)) = &self.source {
            for &stored in refs {
                let name = names::ledger(stored.txn);
                file::read(&files.read_either(&name, stored)?, |_, body| {
                    file::decode(body).map(|addition| apply(&mut all, addition))
                })
                .map_err(|cause| Error::damaged(&name, cause))?;
            }
        }
        self.unsaved.iter().for_each(|addition| apply(&mut all, addition.clone()));
        Ok(all)
    }

    /// A file of what has been added since it was last saved, unless that is nothing.
    pub fn encode_changes(&self) -> io::Result<Option<Vec<u8>>> {
        if self.unsaved.is_empty() {
            return Ok(None);
        }
        let mut out = file::ChangeWriter::new()?;
        self.unsaved.iter().try_for_each(|addition| out.add(Change::Archive, addition))?;
        out.finish().map(Some)
    }

    pub fn mark_saved(&mut self, source: (Files, Vec<FileRef>)) {
        (self.source, self.unsaved) = (Some(source), Vec::new());
    }
}

fn apply(all: &mut HashMap<u64, Vec<Stretch>>, (id, kept, added): Addition) {
    let stretches = all.entry(id).or_default();
    stretches.truncate(kept as usize);
    stretches.extend(added);
}
