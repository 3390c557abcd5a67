//! Shuffle files: runs cut by reducer, on their way to a reduce.

use std::io;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::run_writer::RunWriter;
use crate::error::{Error, Result};
use crate::format::index::Extent;
use crate::format::names::Txn;
use crate::format::seal::Seal;
use crate::parallel::lock;
use crate::store::files::{Files, Writing};
use crate::store::read::run::Run;

/// A shuffle file and its index.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shuffle {
    pub name: String,
    txn: Txn,
    /// Each with its reducer, and sorted by that.
    extents: Vec<(u32, Extent)>,
}

impl Shuffle {
    pub fn bytes(&self) -> u64 {
        self.extents.iter().map(|(_, extent)| extent.length).sum()
    }

    /// Forgets all but one reducer's share.
    pub fn narrow(&mut self, reducer: u32) {
        self.extents = self.share(reducer).to_vec();
    }

    fn share(&self, reducer: u32) -> &[(u32, Extent)] {
        let start = self.extents.partition_point(|&(owner, _)| owner < reducer);
        let end = self.extents.partition_point(|&(owner, _)| owner <= reducer);
        &self.extents[start..end]
    }

    /// One reducer's runs, in input order.
    pub fn runs(shuffles: &[Self], files: &Files, reducer: u32) -> Vec<Run> {
        let mut runs = Vec::new();
        for shuffle in shuffles {
            let extents: Vec<Extent> = shuffle.share(reducer).iter().map(|&(_, extent)| extent).collect();
            let file = Arc::new(files.sealed((shuffle.name.clone(), Seal::scratch(shuffle.txn))).read_once());
            runs.extend(Run::all_of(&file, &extents));
        }
        // The sort is stable, so a run that goes on in the next file stays in order.
        runs.sort_by_key(Run::id);
        runs
    }
}

pub struct Shuffler {
    files: Files,
    folder: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: Option<(Shuffle, Writing)>,
    finished: Vec<Shuffle>,
    /// How many of them are synced.
    synced: usize,
    /// After a failed write, the open file is of no use. Every thread gives the cause, since any may be heard first.
    failure: Option<Error>,
}

impl Shuffler {
    pub fn new(files: &Files, folder: String, finished: Vec<Shuffle>) -> Self {
        let state = State { synced: finished.len(), finished, ..State::default() };
        Self { files: files.clone(), folder, state: Mutex::new(state) }
    }

    /// Runs `work` on the open file, unless an earlier write to it has failed.
    fn with_state<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let mut state = lock(&self.state);
        if let Some(failure) = &state.failure {
            return Err(echo(failure));
        }
        work(&mut state).inspect_err(|failure| state.failure = Some(echo(failure)))
    }

    pub(super) fn append(&self, reducer: u32, writer: &mut RunWriter) -> Result<()> {
        writer.close_block();
        self.with_state(|state| {
            let (shuffle, file) = match &mut state.open {
                Some(open) => open,
                none => {
                    let txn = Txn::new(0);
                    let name = format!("{}/{:016x}.shuffle", self.folder, txn.random);
                    let file = self.files.create(&name)?;
                    none.insert((Shuffle { name, txn, extents: Vec::new() }, file))
                }
            };
            writer.take(&Seal::scratch(shuffle.txn), file.length, |piece| {
                let last = shuffle.extents.last_mut().filter(|(owner, _)| *owner == reducer);
                if !last.is_some_and(|(_, last)| last.take_in(piece.extent)) {
                    shuffle.extents.push((reducer, piece.extent));
                }
                file.write(piece.bytes)
            })
        })
    }

    /// Closes the open file, if any, and returns all that are written.
    pub(super) fn finish(&self) -> Result<Vec<Shuffle>> {
        self.with_state(|state| {
            if let Some((mut shuffle, file)) = state.open.take() {
                file.finish()?;
                shuffle.extents.sort_by_key(|&(reducer, extent)| (reducer, extent.run));
                state.finished.push(shuffle);
            }
            Ok(state.finished.clone())
        })
    }

    pub(super) fn save(&self) -> Result<Vec<Shuffle>> {
        let shuffles = self.finish()?;
        let first = std::mem::replace(&mut lock(&self.state).synced, shuffles.len());
        self.files.sync(&shuffles[first..].iter().map(|shuffle| shuffle.name.clone()).collect::<Vec<_>>())?;
        Ok(shuffles)
    }
}

fn echo(error: &Error) -> Error {
    match error {
        Error::Io { action, path, cause } => {
            Error::Io { action, path: path.clone(), cause: io::Error::new(cause.kind(), cause.to_string()) }
        }
        other => Error::Refused(other.to_string()),
    }
}
