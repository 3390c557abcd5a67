//! Reading the inputs of a pack in one process, with its report and its checkpoints kept up.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::checkpoint::Saver;
use super::examine::Examiner;
use super::history::History;
use super::options::PackOptions;
use super::outcome::{Announcer, Done, Outcome};
use super::report::Report;
use super::tasks::{Tracker, Work, read_inputs};
use crate::context::Context;
use crate::error::Result;
use crate::format::commit::Commit;
use crate::input::Input;
use crate::ops::gaps::gaps;
use crate::parallel::{self, lock};
use crate::store::Destination;
use crate::store::ledger::Ledger;

pub struct Packer<'a> {
    pub options: &'a PackOptions,
    pub context: &'a Context,
    pub announcer: Announcer<'a>,
    pub destination: &'a Destination,
    pub ledger: &'a Ledger,
    /// The commit that the pack builds on.
    pub commit: &'a Commit,
    /// An input's number is this plus its position.
    pub first_number: u64,
}

impl Packer<'_> {
    /// Reads the inputs that are not `done` yet, and holds the whole pack to its limits.
    pub fn read(
        &self,
        inputs: &[Input],
        report: Report,
        done: Done,
        saver: Option<Saver<'_>>,
    ) -> Result<(Report, Done)> {
        let PackOptions { read, rules, .. } = self.options;
        let examiner = Examiner {
            history: &History::new(self.ledger, rules, read.signature()),
            read,
            rules,
            key_options: &self.commit.key_options,
            first_number: self.first_number,
            keys_shown: if self.destination.is_nowhere() { 5 } else { 0 },
            progress: &*self.context.progress,
        };
        let positions = done.outcomes.iter().map(|outcome| u64::from(outcome.position));
        let todo = gaps(0..inputs.len() as u64, positions.map(|position| position..position + 1))
            .into_iter()
            .map(|gap| gap.start as usize..gap.end as usize);
        let longest_task = if saver.is_some() { self.context.checkpoint_every } else { Duration::MAX };
        let log = Log { saved: done.outcomes.len(), saved_at: Instant::now(), done, saver };
        let tracking = Tracking { packer: self, report: Mutex::new(report), log: Mutex::new(log) };
        lock(&tracking.log).done.outcomes.iter().try_for_each(|outcome| tracking.input_read(outcome))?;
        let work = Work { inputs, first_position: 0, todo: todo.collect(), longest_task };
        read_inputs(work, &examiner, self.destination, self.context, &tracking)?;
        let report = parallel::unlock(tracking.report);
        report.conclude(rules, self.commit.number == 0)?;
        Ok((report, parallel::unlock(tracking.log).done))
    }
}

struct Tracking<'a> {
    packer: &'a Packer<'a>,
    report: Mutex<Report>,
    log: Mutex<Log<'a>>,
}

struct Log<'a> {
    done: Done,
    saver: Option<Saver<'a>>,
    /// How many of the outcomes are in the checkpoint.
    saved: usize,
    saved_at: Instant,
}

impl Tracker for Tracking<'_> {
    fn input_read(&self, outcome: &Outcome) -> Result<()> {
        self.packer.announcer.announce(&outcome.remarks);
        lock(&self.report).add(outcome, &self.packer.options.rules)
    }

    fn task_done(&self, done: Done, timed_out: bool) -> Result<()> {
        let (log, every) = (&mut *lock(&self.log), self.packer.context.checkpoint_every);
        log.done.add(done);
        // Many tasks end at about the same time, and one save in a few seconds is enough.
        let is_due = log.saved_at.elapsed() >= if timed_out { every / 10 } else { every };
        // After a failure nothing more is saved: a failed sync must not be retried.
        if let Some(mut saver) = log.saver.take_if(|_| is_due && log.saved < log.done.outcomes.len()) {
            saver.save(&log.done.outcomes[log.saved..], &log.done.dead, self.packer.destination)?;
            (log.saver, log.saved, log.saved_at) = (Some(saver), log.done.outcomes.len(), Instant::now());
        }
        Ok(())
    }
}
