//! What became of one input, and what the user is told of it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use crate::context::Progress;
use crate::format::dead::Dead;
use crate::input::{Fault, Reason};
use crate::store::ledger::Entry;

/// So many remarks of each lesser kind are shown in one run.
const MOST_SHOWN: u64 = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    New,
    /// It holds all of this earlier input, and more.
    Grown(u64),
    Replaces(u64),
    /// Its content is on record under this path or with this time.
    Known,
    /// Its content was removed, and stays out.
    Removed,
    Skipped(Box<Fault>),
}

impl Verdict {
    pub fn skipped(reason: Reason, detail: String) -> Self {
        Self::Skipped(Box::new(Fault { reason, detail, excerpt: None }))
    }

    pub fn keeps_records(&self) -> bool {
        matches!(self, Self::New | Self::Grown(_) | Self::Replaces(_))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    /// In the list of inputs that are read.
    pub position: u32,
    pub verdict: Verdict,
    pub entry: Entry,
    pub remarks: Vec<Remark>,
}

impl Outcome {
    pub fn is_unreadable(&self) -> bool {
        self.entry.more().reason == Some(Reason::Unreadable)
    }
}

/// What a task has done.
#[derive(Default, Serialize, Deserialize)]
pub struct Done {
    pub outcomes: Vec<Outcome>,
    /// Records that were written before their input proved bad.
    pub dead: Dead,
}

impl Done {
    pub fn add(&mut self, mut other: Self) {
        self.outcomes.append(&mut other.outcomes);
        self.dead.add(&other.dead);
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Remark {
    LeftOut(String),
    /// Left out too, but one wrong option does that to every input, so naming them all tells nothing.
    WrongFormat(String),
    BadRecord(String),
    Note(String),
}

/// Passes remarks on: every [`Remark::LeftOut`], and the first few of each other kind.
pub struct Announcer<'a> {
    progress: &'a dyn Progress,
    wrong_formats: AtomicU64,
    bad_records: AtomicU64,
    notes: AtomicU64,
}

impl<'a> Announcer<'a> {
    pub fn new(progress: &'a dyn Progress) -> Self {
        Self { progress, wrong_formats: 0.into(), bad_records: 0.into(), notes: 0.into() }
    }

    /// Those of `remarks` that are needed to announce them all.
    pub fn shown<'r>(remarks: impl Iterator<Item = &'r Remark>) -> Vec<Remark> {
        let (mut bad_records, mut notes) = (0..MOST_SHOWN, 0..=MOST_SHOWN);
        let mut wrong_formats = 0..=MOST_SHOWN;
        let is_shown = |remark: &&Remark| match remark {
            Remark::LeftOut(_) => true,
            Remark::WrongFormat(_) => wrong_formats.next().is_some(),
            Remark::BadRecord(_) => bad_records.next().is_some(),
            Remark::Note(_) => notes.next().is_some(),
        };
        remarks.filter(is_shown).cloned().collect()
    }

    pub fn announce<'r>(&self, remarks: impl IntoIterator<Item = &'r Remark>) {
        for remark in remarks {
            match remark {
                Remark::LeftOut(text) => {
                    self.progress.skipped();
                    self.progress.warn(text);
                }
                Remark::WrongFormat(text) => {
                    self.progress.skipped();
                    match self.wrong_formats.fetch_add(1, Relaxed) {
                        ..MOST_SHOWN => self.progress.warn(text),
                        MOST_SHOWN => self.progress.warn("further inputs in the wrong format are not shown"),
                        _ => {}
                    }
                }
                Remark::BadRecord(text) if self.bad_records.fetch_add(1, Relaxed) < MOST_SHOWN => {
                    self.progress.warn(text)
                }
                Remark::BadRecord(_) => {}
                Remark::Note(text) => match self.notes.fetch_add(1, Relaxed) {
                    ..MOST_SHOWN => self.progress.note(text),
                    MOST_SHOWN => self.progress.note("further notes on inputs are not shown"),
                    _ => {}
                },
            }
        }
    }
}
