//! What the user is told of single inputs.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use crate::context::Progress;
use crate::input::{Fault, Reason};
use crate::parallel::lock;
use crate::text::{printable, word};

/// Of each kind of remark but `LeftOut`, only so many are shown in one run.
const MOST_SHOWN: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Remark {
    LeftOut(String),
    /// Left out for its format. One wrong option does that to every input, so not all of them are named.
    /// The second part gives the cause, which may quote the input.
    WrongFormat(String, Option<String>),
    OtherOptions(String),
    BadRecord(String),
    Note(String),
}

impl Remark {
    pub fn of_fault(how: &str, path: &str, Fault { reason, detail, excerpt }: &Fault) -> Self {
        let what = format!("{how} {}: {}", printable(path), word(reason));
        match (reason, excerpt) {
            (Reason::WrongFormat, Some(line)) => Self::WrongFormat(what, Some(format!("{detail}\n  {line}"))),
            (Reason::WrongFormat, None) => Self::WrongFormat(what, Some(detail.clone())),
            _ => Self::LeftOut(format!("{what}: {detail}")),
        }
    }

    pub fn starts_with(path: &str, other: &str) -> Self {
        let (path, other) = (printable(path), printable(other));
        Self::Note(format!(
            "{path} starts with all of {other}, which is still there, so both are packed whole"
        ))
    }

    /// The remark without anything that quotes an input. This may be kept in a job's result, which `rm` does not
    /// erase.
    pub fn without_content(&self) -> Option<Self> {
        match self {
            Self::WrongFormat(what, _) => Some(Self::WrongFormat(what.clone(), None)),
            Self::Note(_) => None,
            other => Some(other.clone()),
        }
    }

    /// For a kind of which only the first few are shown: its counter's index, and the line that stands for the
    /// rest.
    fn limited_kind(&self) -> Option<(usize, &'static str)> {
        match self {
            Self::LeftOut(_) => None,
            Self::WrongFormat(..) => Some((0, "further inputs in the wrong format are not shown")),
            Self::OtherOptions(_) => Some((1, "further inputs with other reading options are not shown")),
            Self::BadRecord(_) => Some((2, "")),
            Self::Note(_) => Some((3, "further notes on inputs are not shown")),
        }
    }
}

/// Passes remarks on: every [`Remark::LeftOut`], and the first few of each other kind.
pub struct Announcer<'a> {
    progress: &'a dyn Progress,
    seen: [AtomicUsize; 4],
    /// Guards the last cause of a wrong format that was shown. It is held while the line is printed, so that
    /// "likewise" follows the line that it refers to.
    last_cause: Mutex<String>,
}

impl<'a> Announcer<'a> {
    /// Remarks of one kind beyond this number change nothing in what is shown.
    pub const ENOUGH: usize = MOST_SHOWN + 1;

    pub fn new(progress: &'a dyn Progress) -> Self {
        Self { progress, seen: Default::default(), last_cause: Mutex::default() }
    }

    /// Drops the remarks that would not be shown.
    pub fn shown(remarks: impl Iterator<Item = Remark>) -> Vec<Remark> {
        let mut left = [(); 4].map(|()| 0..Self::ENOUGH);
        remarks
            .filter(|remark| remark.limited_kind().is_none_or(|(kind, _)| left[kind].next().is_some()))
            .collect()
    }

    pub fn announce<'r>(&self, remarks: impl IntoIterator<Item = &'r Remark>) {
        for remark in remarks {
            if matches!(remark, Remark::LeftOut(_) | Remark::WrongFormat(..)) {
                self.progress.skipped();
            }
            let (before, rest) = remark
                .limited_kind()
                .map_or((0, ""), |(kind, rest)| (self.seen[kind].fetch_add(1, Relaxed), rest));
            let text = match remark {
                _ if before > MOST_SHOWN || (before == MOST_SHOWN && rest.is_empty()) => continue,
                _ if before == MOST_SHOWN => rest,
                Remark::WrongFormat(text, Some(cause)) => {
                    self.warn_once(text, cause);
                    continue;
                }
                Remark::LeftOut(text)
                | Remark::WrongFormat(text, None)
                | Remark::OtherOptions(text)
                | Remark::BadRecord(text)
                | Remark::Note(text) => text,
            };
            if matches!(remark, Remark::Note(_)) {
                self.progress.note(text)
            } else {
                self.progress.warn(text)
            }
        }
    }

    /// Gives a cause only if it differs from the last. A folder of images would otherwise repeat the same
    /// advice.
    fn warn_once(&self, what: &str, cause: &str) {
        let (mut last, detail) = (lock(&self.last_cause), cause.lines().next().unwrap_or_default());
        let is_same = std::mem::replace(&mut *last, detail.into()) == detail;
        self.progress.warn(&if is_same { format!("{what}, likewise") } else { format!("{what}: {cause}") });
    }
}
