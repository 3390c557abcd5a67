//! Reading the inputs of a pack in one process, with its report and its checkpoints kept up.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::checkpoint::{Remaining, Saver};
use crate::context::Context;
use crate::error::Result;
use crate::format::commit::Commit;
use crate::format::names::Txn;
use crate::input::Reader;
use crate::ops::identity::LedgerIndex;
use crate::ops::ingest::{
    Announcer, Done, Examiner, Numbers, Outcome, PackOptions, PendingInputs, Report, Tracker, Work,
    read_inputs,
};
use crate::parallel::{self, lock};
use crate::store::Destination;
use crate::time;

pub struct Packer<'a> {
    pub options: &'a PackOptions,
    pub context: &'a Context,
    pub destination: &'a Destination,
    pub index: LedgerIndex<'a>,
    /// The commit that the pack builds on, and the name of its own.
    pub commit: &'a Commit,
    pub txn: Txn,
    pub first_number: u64,
    pub numbers: &'a Numbers,
}

impl Packer<'_> {
    /// Reads the inputs that are not done yet, and holds the whole pack to its limits.
    pub fn read(
        self,
        PendingInputs { inputs, report, remarks }: PendingInputs,
        Remaining { done, todo, positions }: Remaining,
        saver: Option<Saver<'_>>,
    ) -> Result<(Report, Done)> {
        let PackOptions { read, rules, .. } = self.options;
        let (announcer, progress) = (Announcer::new(&*self.context.progress), &*self.context.progress);
        announcer.announce(&remarks);
        let examiner = Examiner {
            index: &self.index,
            read,
            policy: rules.policy(),
            key_options: &self.commit.key_options,
            numbers: self.numbers,
            txn: self.txn,
            now: time::now(),
            keys_shown: if self.destination.is_nowhere() { 5 } else { 0 },
            progress,
        };
        let longest_task = if saver.is_some() { self.context.checkpoint_every } else { Duration::MAX };
        let log = Log { saved: Done::default(), unsaved: Done::default(), saved_at: Instant::now(), saver };
        let tracking = Tracking {
            packer: &self,
            announcer: &announcer,
            report: Mutex::new(report),
            log: Mutex::new(log),
        };
        let mut bytes_left = inputs.bytes;
        for outcome in done.outcomes.iter() {
            let stamp = outcome.name.as_ref().and_then(|name| name.stamp);
            bytes_left = bytes_left.saturating_sub(stamp.map_or(0, |stamp| stamp.size));
            tracking.input_read(&outcome)?;
        }
        lock(&tracking.log).saved = done;
        progress.stage("packing", (!inputs.has_pipe).then_some(bytes_left));
        let work = Work {
            inputs: &inputs,
            first_number: self.first_number,
            todo,
            position: &|at| positions[at],
            longest_task,
        };
        read_inputs(work, &examiner, self.destination, self.context, &tracking)?;

        let (mut report, Log { saved: mut done, unsaved, .. }) =
            (parallel::unlock(tracking.report), parallel::unlock(tracking.log));
        done.add(unsaved);
        done.remove_overlaps(rules.allow_duplicates, &mut Reader::new(read)?, |before, after| {
            report.revise(before, after);
            announcer.announce(&after.remarks);
        });
        report.conclude(rules, self.commit.number == 0)?;
        Ok((report, done))
    }
}

struct Tracking<'a> {
    packer: &'a Packer<'a>,
    announcer: &'a Announcer<'a>,
    /// Guards the counts. It is held only to count one input.
    report: Mutex<Report>,
    /// Guards the outcomes and the checkpoint. It is held while a checkpoint is saved, so only one thread saves.
    log: Mutex<Log<'a>>,
}

struct Log<'a> {
    /// The outcomes that are in the checkpoint, and the others.
    saved: Done,
    unsaved: Done,
    saved_at: Instant,
    saver: Option<Saver<'a>>,
}

impl Tracker for Tracking<'_> {
    fn input_read(&self, outcome: &Outcome) -> Result<()> {
        self.announcer.announce(&outcome.remarks);
        lock(&self.report).add(outcome, &self.packer.options.rules)
    }

    fn task_done(&self, done: Done, timed_out: bool) -> Result<()> {
        let (log, every) = (&mut *lock(&self.log), self.packer.context.checkpoint_every);
        log.unsaved.add(done);
        // Many tasks end at about the same time, and one save in a few seconds is enough.
        let is_due = log.saved_at.elapsed() >= if timed_out { every / 10 } else { every };
        // After a failure nothing more is saved: a failed sync must not be retried.
        if let Some(mut saver) = log.saver.take_if(|_| is_due && !log.unsaved.outcomes.is_empty()) {
            saver.save(&log.unsaved, self.packer.destination, self.packer.numbers)?;
            log.saved.add(std::mem::take(&mut log.unsaved));
            (log.saver, log.saved_at) = (Some(saver), Instant::now());
        }
        Ok(())
    }
}
