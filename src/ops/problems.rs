//! The damage that `verify` and `repair` find, and the checks of the files that belong to no bucket.

use serde::Serialize;

use crate::error::{Error, Result};
use crate::format::commit::FileRef;
use crate::format::names::{self, MANIFEST};
use crate::store::{Snapshot, read_commit};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    pub file: String,
    pub detail: String,
}

#[derive(Default)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub fn add(&mut self, file: &str, detail: impl Into<String>) {
        let problem = Problem { file: file.into(), detail: detail.into() };
        if !self.0.iter().rev().take(8).any(|known| *known == problem) {
            self.0.push(problem);
        }
    }

    /// Notes damage, and passes on any other error.
    pub fn note<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(Error::Damaged { file, detail }) => self.add(&file, detail),
            other => return other.map(Some),
        }
        Ok(None)
    }

    /// Checks a list or a ledger file and its spare, and says how many of the two are sound.
    pub fn check_copies(&mut self, snapshot: &Snapshot, name: String, file: FileRef) -> Result<usize> {
        let mut sound = 0;
        for name in [name.clone(), names::spare(&name)] {
            if self.note(snapshot.files.read_copy(&name, file))?.is_some() {
                sound += 1;
            }
        }
        Ok(sound)
    }

    pub fn check_commit(&mut self, snapshot: &Snapshot) -> Result<()> {
        let own = &snapshot.commit;
        for name in [MANIFEST.into(), names::commit(own.number)] {
            let Some(found) = self.note(read_commit(&snapshot.files, &name))? else { continue };
            let Some(found) = found else {
                self.add(&name, "the file is missing");
                continue;
            };
            // The manifest may lag after a crash, or be ahead while a writer is at work.
            if found.shape.store_id != own.shape.store_id || (found.number == own.number && found != *own) {
                self.add(&name, "it belongs to another store");
            }
        }
        Ok(())
    }

    /// Returns the jobs whose result cannot be read.
    pub fn check_job_results(&mut self, snapshot: &Snapshot) -> Result<Vec<names::Txn>> {
        let mut lost = Vec::new();
        for job in &snapshot.commit.jobs {
            let Some(result) = job.result else { continue };
            let read = super::job::check_result(&snapshot.files, job.id, result);
            if self.note(read)?.is_none() {
                lost.push(job.id);
            }
        }
        Ok(lost)
    }
}
