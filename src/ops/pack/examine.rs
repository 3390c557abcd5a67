//! Reading one input, and deciding what becomes of it.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::history::History;
use super::intake::Intake;
use super::options::{Rules, size};
use super::outcome::{Outcome, Remark, Verdict};
use crate::context::Progress;
use crate::error::{Error, Result};
use crate::format::dead::Dead;
use crate::input::{Fault, Input, ReadOptions, Reader, Reading, Reason};
use crate::store::Feed;
use crate::store::ledger::{Content, Entry, Hash128, More, Name, Status};
use crate::text::{printable, word};

/// So many of each input's bad records are shown.
const BAD_RECORDS_SHOWN: usize = 5;

const ERASED_TOO_LATE: &str = "it has keys that rm took out, and only its end showed whether they are the same \
    records; pack it from a file that is at rest, or under another --name if it is new data";

pub struct Examiner<'a> {
    pub history: &'a History<'a>,
    pub read: &'a ReadOptions,
    pub rules: &'a Rules,
    /// From the store's last commit.
    pub key_options: &'a BTreeMap<String, String>,
    /// An input's number is this plus its position.
    pub first_number: u64,
    /// How many keys of the first inputs to show.
    pub keys_shown: usize,
    pub progress: &'a dyn Progress,
}

impl Examiner<'_> {
    pub fn examine(
        &self,
        input: &Input,
        position: u32,
        reader: &mut Reader,
        feed: &mut Feed<'_>,
        dead: &mut Dead,
    ) -> Result<Outcome> {
        let ancestors = self.history.ancestors(input);
        let mut prefixes: Vec<u64> =
            ancestors.iter().filter_map(|entry| Some(entry.content?.length)).collect();
        prefixes.sort_unstable();
        prefixes.dedup();
        let mut entry = Entry { number: self.first_number + u64::from(position), ..Entry::default() };

        // Passing over a large input after packing it would leave its records behind as dead bytes.
        // And which of its records were erased has to be known before they are written.
        let mut predecessor = self.history.likely_predecessor(input);
        if self.history.is_familiar(input, &ancestors) {
            let reading = reader.read(input, &prefixes, None, &|_| ())?;
            self.check_key_option(&reading)?;
            if reading.fault.is_none() {
                entry.content = reading.digest.map(Content::from);
                let verdict = self.judge(input, &reading, &entry, reader);
                if !verdict.keeps_records() {
                    self.progress.advance(size(input));
                    return Ok(self.outcome(input, position, reading, entry, verdict));
                }
                predecessor = self.history.predecessor(&verdict, &entry);
            }
        }

        let taken = Cell::new(0);
        let advance = |bytes| {
            taken.set(taken.get() + bytes);
            self.progress.advance(bytes);
        };
        let keys_shown = if position < 3 { self.keys_shown } else { 0 };
        let mut intake = Intake::new(feed, self.history.ledger, dead, entry.number)
            .keeping(self.rules.salvage, keys_shown)
            .succeeding(predecessor);
        let reading = reader.read(input, &prefixes, Some(&mut intake), &advance)?;
        self.progress.advance(size(input).saturating_sub(taken.get()));
        self.check_key_option(&reading)?;

        (entry.read, entry.totals) = (intake.read, intake.totals);
        entry.content = match &reading.fault {
            None => reading.digest,
            Some(fault) if fault.reason == Reason::Corrupt && entry.totals.records > 0 => intake.digest(),
            Some(_) => None,
        }
        .map(Content::from);
        let verdict = self.judge(input, &reading, &entry, reader);
        let verdict = self.pass_on_thinnings(verdict, &mut entry, &intake, reading.fault.is_some());
        let first_keys: Vec<String> = intake.first_keys.iter().map(printable).collect();
        if !verdict.keeps_records() {
            intake.discard();
        }
        let mut outcome = self.outcome(input, position, reading, entry, verdict);
        if !first_keys.is_empty() {
            outcome.remarks.push(Remark::Note(format!(
                "first keys of {}: {}",
                printable(&input.shown),
                first_keys.join(", ")
            )));
        }
        Ok(outcome)
    }

    /// Hands `entry` the thinnings of the input that it succeeds, or skips it if it was read under others.
    fn pass_on_thinnings(
        &self,
        verdict: Verdict,
        entry: &mut Entry,
        intake: &Intake,
        is_salvaged: bool,
    ) -> Verdict {
        if !verdict.keeps_records() || intake.read == 0 {
            return verdict;
        }
        let predecessor = self.history.predecessor(&verdict, entry);
        let due = predecessor.map_or(&[][..], |old| old.thinnings_for(intake.first_record));
        if due != intake.thinnings && (intake.is_thinned || !due.is_empty()) {
            return Verdict::skipped(Reason::Changed, ERASED_TOO_LATE.into());
        }
        if is_salvaged || !due.is_empty() {
            let more = entry.more_mut();
            (more.thinnings, more.first_record) = (due.into(), intake.first_record.filter(|_| is_salvaged));
        }
        verdict
    }

    fn judge(&self, input: &Input, reading: &Reading, entry: &Entry, reader: &mut Reader) -> Verdict {
        match (entry.content, &reading.fault) {
            (Some(content), _) => self.history.judge(input, reading, content, entry.totals.records, reader),
            (None, Some(fault)) => Verdict::Skipped(Box::new(fault.clone())),
            (None, None) => Verdict::New,
        }
    }

    /// Falling back to the default key would quietly mix two kinds of keys in one store.
    fn check_key_option(&self, reading: &Reading) -> Result<()> {
        let Some(format) = reading.format.filter(|_| !self.key_options.is_empty()).map(word) else {
            return Ok(());
        };
        match self.key_options.get(&format).filter(|_| self.read.key_option().is_none()) {
            None => Ok(()),
            Some(option) => Err(Error::Refused(format!(
                "this store's last {format} inputs were packed with {}, and this command names no key; give that option again, or another",
                printable(option)
            ))),
        }
    }

    fn outcome(
        &self,
        input: &Input,
        position: u32,
        reading: Reading,
        mut entry: Entry,
        verdict: Verdict,
    ) -> Outcome {
        let shown = || printable(&input.shown);
        let mut more = More { key: input.key.as_deref().map(Hash128::of), ..entry.more().clone() };
        let mut remarks = Vec::new();
        let mut left_out = |how: &str, Fault { reason, detail, excerpt }: &Fault| {
            let excerpt =
                excerpt.as_ref().map_or(String::new(), |excerpt| format!("\n  it starts: {excerpt}"));
            let remark = if *reason == Reason::WrongFormat { Remark::WrongFormat } else { Remark::LeftOut };
            remarks.push(remark(format!("{how} {}: {}: {detail}{excerpt}", shown(), word(reason))));
            (more.reason, more.detail) = (Some(*reason), Some(detail.clone()));
        };
        match (&verdict, &reading.fault) {
            (Verdict::Skipped(fault), _) => {
                left_out("skipped", fault);
                entry.retire(Status::Skipped);
            }
            (Verdict::Known | Verdict::Removed, _) | (_, None) => {}
            (_, Some(fault)) => {
                left_out("salvaged part of", fault);
                entry.status = Status::Salvaged;
            }
        }
        if verdict.keeps_records() {
            let bad = reading.rejected.iter().take(BAD_RECORDS_SHOWN);
            remarks.extend(bad.map(|bad| {
                Remark::BadRecord(format!("{}:{}: bad record: {}", shown(), bad.line, bad.reason))
            }));
            remarks.extend(reading.notes.iter().map(|note| Remark::Note(format!("{}: {note}", shown()))));
            (more.bad_records, more.rejected, more.header) =
                (reading.bad_records, reading.rejected, reading.header);
        }
        entry.name = input.path.clone().map(|path| Name { path, stamp: reading.stamp.or(input.stamp) });
        (entry.format, entry.text, entry.options) =
            (reading.format, reading.is_text, self.history.options().into());
        entry.more = (more != More::default()).then(|| Box::new(more));
        if input.key.as_ref().is_some_and(|key| self.history.ledger.banned().holds(key)) {
            entry.erase_names();
            return Outcome { position, verdict: Verdict::Removed, entry, remarks: Vec::new() };
        }
        Outcome { position, verdict, entry, remarks }
    }
}
