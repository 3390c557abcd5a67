//! One generation of a store, which stays as it is whatever writers do.

use std::io::ErrorKind;
use std::sync::{Arc, OnceLock};

use super::files::Files;
use super::head;
use super::read::cursor::Run;
use super::read::index_reader::Index;
use super::sealed::SealedFile;
use crate::error::{Error, Result};
use crate::format::commit::{Commit, List, Segment};
use crate::format::names;
use crate::format::seal::FileKind;
use crate::parallel;
use crate::route::Layout;
use crate::storage::Lock;

pub struct Snapshot {
    pub files: Files,
    pub commit: Commit,
    /// By reducer, read on first use.
    lists: Vec<OnceLock<List>>,
    /// Keeps clean-up away from this generation's files.
    _pin: Option<Lock>,
}

impl Snapshot {
    /// Opens the newest generation.
    pub fn open(files: Files) -> Result<Self> {
        let mut missing = None;
        loop {
            let commit = match head::newest(&files)? {
                Some(head) if head.commit.number > 0 => head.commit,
                Some(_) => return Err(Error::NoStore(files.location())),
                None => return Err(head::missing(&files)?),
            };
            let name = names::commit(commit.number);
            let pin = match files.file_system().map(|local| local.pin(&name)).transpose() {
                Ok(pin) => pin,
                Err(cause) if cause.kind() != ErrorKind::NotFound => {
                    return Err(files.failed("lock", &name)(cause));
                }
                // Missing twice, it is lost and the manifest stands in; once, a writer has moved on.
                Err(_) if missing.replace(commit.number) == Some(commit.number) => None,
                Err(_) => continue,
            };
            return Ok(Self { _pin: pin, ..Self::of(files, commit) });
        }
    }

    /// For a writer, whose lock keeps the generation there.
    pub fn of(files: Files, commit: Commit) -> Self {
        let lists = (0..commit.shape.layout.reducers).map(|_| OnceLock::new()).collect();
        Self { files, commit, lists, _pin: None }
    }

    pub fn layout(&self) -> Layout {
        self.commit.shape.layout
    }

    pub fn list(&self, reducer: u32) -> Result<&List> {
        let slot = &self.lists[reducer as usize];
        if let Some(list) = slot.get() {
            return Ok(list);
        }
        let mut list: List = match self.commit.lists.get(&reducer) {
            Some(&file) => {
                let name = names::list(reducer, file.txn);
                self.commit
                    .decode_list(reducer, &self.files.read_either(&name, file)?)
                    .map_err(|fault| Error::damaged(&name, fault))?
            }
            None => List::new(),
        };
        // Parsing leaves room for four segments in each bucket, and most have one.
        list.values_mut().for_each(Vec::shrink_to_fit);
        Ok(slot.get_or_init(|| list))
    }

    pub fn segments(&self, bucket: u32) -> Result<&[Segment]> {
        Ok(self.list(self.layout().reducer(bucket))?.get(&bucket).map_or(&[], Vec::as_slice))
    }

    /// The wanted buckets that are not empty, in order.
    pub fn buckets(&self, threads: usize, wanted: impl Fn(u32) -> bool) -> Result<Vec<(u32, &[Segment])>> {
        let Layout { buckets, reducers, .. } = self.layout();
        let concerned = |&reducer: &u32| (reducer..buckets).step_by(reducers as usize).any(&wanted);
        let reducers: Vec<u32> = self.commit.lists.keys().copied().filter(concerned).collect();
        let lists = parallel::map(threads, &reducers, |&reducer| self.list(reducer))?;
        let all = lists.into_iter().flatten().map(|(&bucket, segments)| (bucket, segments.as_slice()));
        let mut found: Vec<_> = all.filter(|&(bucket, _)| wanted(bucket)).collect();
        found.sort_by_key(|&(bucket, _)| bucket);
        Ok(found)
    }

    pub fn data(&self, bucket: u32, segment: &Segment) -> SealedFile {
        self.files.sealed(self.commit.shape.file(FileKind::Data, bucket, segment.data))
    }

    pub fn index(&self, bucket: u32, segment: &Segment) -> Index {
        Index::new(self.files.sealed(self.commit.shape.file(FileKind::Index, bucket, segment.index)), segment)
    }

    /// The runs of some of a bucket's segments, in input order.
    pub fn runs(&self, bucket: u32, segments: &[Segment]) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        for segment in segments {
            runs.extend(Run::all_of(
                &Arc::new(self.data(bucket, segment)),
                &self.index(bucket, segment).extents()?,
            ));
        }
        Ok(runs)
    }
}
