//! Cleaning up: deleting the files, and cutting off the tails, that no reader or writer can still need.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use foldhash::HashMap;

use crate::context::Context;
use crate::error::Result;
use crate::format::commit::Commit;
use crate::format::names::{self, CHECKPOINT, Role, Txn};
use crate::format::seal::FileKind;
use crate::parallel;
use crate::storage::Listed;
use crate::store::files::damage;
use crate::store::head;
use crate::store::sealed::SealedFile;
use crate::store::snapshot::Snapshot;

pub struct Sweep<'a> {
    pub newest: &'a Snapshot,
    /// The commit that the writer started from, which is the newest unless it has made one.
    pub before: &'a Commit,
    pub own: Txn,
    pub context: &'a Context,
}

/// The files that a commit names, each data file with its committed length.
type Named = HashMap<Role, u64>;

/// The files that the newest commit does not name, but that a sweep had to leave.
pub enum Lingering {
    Files(Vec<String>),
    /// The sweep has failed or was not run, so any file may be left.
    Unknown,
}

impl Default for Lingering {
    fn default() -> Self {
        Self::Files(Vec::new())
    }
}

impl Sweep<'_> {
    pub fn run(&self) -> Result<Lingering> {
        let (files, commit) = (&self.newest.files, &self.newest.commit);
        let listed = files.list("")?;
        if files.is_remote()
            && listed.iter().any(|file| Role::commit_number(&file.name) > Some(commit.number))
        {
            return Ok(Lingering::Unknown); // The writer that came after this one cleans up.
        }
        let named = self.named(self.newest)?;
        let oldest = self.oldest_in_use(&listed)?;
        let oldest =
            oldest.map(|oldest| self.named(&oldest).map(|named| (oldest.commit, named))).transpose()?;
        // A checkpoint holds until some commit is made.
        let resumable =
            commit.number == self.before.number && listed.iter().any(|file| file.name == CHECKPOINT);
        let could_commit = |txn: Txn| txn.commit > commit.number && (resumable || files.is_remote());

        let (mut garbage, mut lingering) = (Vec::new(), Vec::new());
        for file in &listed {
            let stays = match Role::of(&file.name) {
                None if file.name == CHECKPOINT => resumable,
                None if file.name.starts_with(names::SET_ASIDE) => true,
                None | Some(Role::Commit(_)) => continue,
                Some(role) if named.contains_key(&role) => {
                    if !resumable {
                        self.cut_tail(role, file, named[&role])?;
                    }
                    continue;
                }
                Some(Role::Job(id)) => match commit.job(id).map(|job| job.result) {
                    Some(Some(result)) if file.name == names::job_result(id, result) => continue,
                    Some(result) => result.is_none(),
                    None => could_commit(id),
                },
                Some(Role::Work(txn)) => could_commit(txn) && (resumable || txn != self.own),
                Some(Role::Aside) => files.is_remote() && !self.is_past_grace(file),
                Some(
                    role @ (Role::Ledger(txn)
                    | Role::List { txn, .. }
                    | Role::Data { txn, .. }
                    | Role::Index { txn, .. }
                    | Role::Bundle { txn, .. }),
                ) => {
                    let may_be_read = |(oldest, named): &(Commit, Named)| {
                        named.contains_key(&role) || self.came_between(oldest, txn)
                    };
                    could_commit(txn)
                        || commit.has_open_job_for(txn)
                        || oldest.as_ref().is_some_and(may_be_read)
                }
            };
            if stays { lingering.push(file.name.clone()) } else { garbage.push(file.name.as_str()) }
        }
        parallel::map(files.request_threads(self.context), &garbage, |name| files.delete(name))?;
        let folders: BTreeSet<&str> =
            garbage.iter().flat_map(|name| name.match_indices('/').map(|(at, _)| &name[..at])).collect();
        folders.iter().rev().for_each(|folder| files.storage.prune(folder));
        Ok(Lingering::Files(lingering))
    }

    /// Whether a commit after `oldest` and before the newest may name this file. Telling that from the
    /// name spares reading the lists of all those commits.
    fn came_between(&self, oldest: &Commit, txn: Txn) -> bool {
        let made_since = txn.commit > oldest.number || oldest.has_open_job_for(txn);
        made_since && self.before.may_name(txn) && txn.commit < self.newest.commit.number
    }

    /// Makes all deletions and cuts so far durable, those of earlier writers too, by syncing what is left.
    pub fn sync(&self) -> Result<()> {
        let (files, commit) = (&self.newest.files, &self.newest.commit);
        if files.is_remote() {
            return Ok(());
        }
        let named = self.named(self.newest)?;
        let is_left = |name: &String| match Role::of(name) {
            Some(Role::Job(id)) => commit.open_jobs().all(|open| open != id),
            Some(Role::Index { .. }) => false,
            Some(role) => named.contains_key(&role),
            None => name == names::MANIFEST,
        };
        files.sync(&Vec::from_iter(files.list("")?.into_iter().map(|file| file.name).filter(is_left)))
    }

    fn named(&self, snapshot: &Snapshot) -> Result<Named> {
        let mut named = Named::default();
        named.extend(snapshot.commit.ledger_files().map(|(_, file)| (Role::Ledger(file.txn), 0)));
        named.extend(
            snapshot.commit.lists.iter().map(|(&reducer, file)| (Role::List { reducer, txn: file.txn }, 0)),
        );
        for (bucket, segments) in snapshot.buckets(snapshot.files.request_threads(self.context), |_| true)? {
            for segment in segments {
                if let Some(bundle) = segment.bundle {
                    named.insert(
                        Role::Bundle { reducer: snapshot.layout().reducer(bucket), txn: bundle.txn },
                        0,
                    );
                } else {
                    named.insert(Role::Data { bucket, txn: segment.data }, segment.end);
                    named.insert(Role::Index { bucket, txn: segment.index }, 0);
                }
            }
        }
        Ok(named)
    }

    /// The oldest superseded generation that a reader may be using. Local readers pin their commit,
    /// and unpinned ones are deleted here. Remote readers have the grace period, and remote commits
    /// stay, because nothing else keeps a slow writer from taking their numbers.
    fn oldest_in_use(&self, listed: &[Listed]) -> Result<Option<Snapshot>> {
        let commits: BTreeMap<u32, &Listed> =
            listed.iter().filter_map(|file| Some((Role::commit_number(&file.name)?, file))).collect();
        let (files, newest) = (&self.newest.files, &self.newest.commit);
        let mut oldest = newest.number;
        if let Some(local) = files.file_system() {
            for (&number, file) in commits.range(..newest.number) {
                if !local.delete_unpinned(&file.name).map_err(files.failed("delete", &file.name))? {
                    oldest = oldest.min(number);
                }
            }
        } else {
            oldest =
                commits.iter().rfind(|(_, file)| self.is_past_grace(file)).map_or(0, |(&number, _)| number);
        }
        let commit = match oldest {
            _ if oldest >= newest.number => return Ok(None),
            0 => None,
            _ => damage(head::read_commit(files, &names::commit(oldest)))?.ok().flatten(),
        };
        // Going by an empty commit 0 keeps everything.
        Ok(Some(Snapshot::of(files.clone(), commit.unwrap_or_else(|| Commit::empty(newest.shape.layout)))))
    }

    fn is_past_grace(&self, file: &Listed) -> bool {
        SystemTime::now().duration_since(file.modified).unwrap_or_default() >= self.context.grace
    }

    /// Cuts off what a writer appended to a data file and never committed.
    fn cut_tail(&self, role: Role, file: &Listed, length: u64) -> Result<()> {
        let files = &self.newest.files;
        let (Role::Data { bucket, txn }, Some(local)) = (role, files.file_system()) else { return Ok(()) };
        if file.size <= length || local.is_shared(&file.name).map_err(files.failed("examine", &file.name))? {
            return Ok(());
        }
        // Under this name there may be another file, every byte of which is needed.
        let data = SealedFile::new(files, self.newest.commit.shape.file(FileKind::Data, bucket, txn));
        if data.name == file.name && damage(data.check_header())?.is_ok() {
            local.truncate(&file.name, length).map_err(files.failed("truncate", &file.name))?;
        }
        Ok(())
    }
}
