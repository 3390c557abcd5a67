//! Reading one input, and finding out what becomes of it.
//!
//! Which lines of an input are new is certain only once all of it has been hashed. Its first bytes nearly always
//! tell, so it is packed on that guess while it is hashed. If the guess proves wrong, the records are taken back
//! and the input is read again.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::outcome::{Effect, Outcome};
use super::parts::{InputPart, ReadMode, are_alike, other_options, parts};
use super::pending::{has_new_options, on_record};
use super::remarks::Remark;
use super::sink::{Guess, InputSink, NewStretch, SpareNumbers};
use super::stretches::{ReadResult, finish_entry};
use crate::context::Progress;
use crate::error::{Refusal, Result};
use crate::format::dead::Dead;
use crate::format::names::Txn;
use crate::input::{Fault, HEAD, Input, Prefixes, ReadOptions, Reader, Reading, Reason, Source};
use crate::ops::identity::{
    Decision, LedgerIndex, Policy, ReadInput, Sampler, Verdict, decide, likely_start,
};
use crate::store::ArenaWriter;
use crate::store::ledger::{Content, Entry, EntryReader, Hash128, Name, Status};
use crate::text::{printable, word};

/// A file that changes between so many reads is left for the next pack.
const MOST_READS: usize = 3;

pub struct Ingester<'a> {
    pub index: &'a LedgerIndex<'a>,
    pub read: &'a ReadOptions,
    pub policy: Policy,
    /// For each format, the option that chose the key when the store was last packed.
    pub key_options: &'a BTreeMap<String, String>,
    pub numbers: &'a SpareNumbers,
    /// The transaction or job that packs, and its time.
    pub txn: Txn,
    pub now: i64,
    /// How many keys of the first inputs to show.
    pub keys_shown: usize,
    pub progress: &'a dyn Progress,
}

/// What one thread reads with, and writes to.
pub struct Worker<'a, 'f> {
    pub reader: Reader,
    pub entries: EntryReader<'a>,
    pub writer: &'a mut ArenaWriter<'f>,
}

/// Which lines of an input the rules want packed.
struct ReadPlan {
    mode: ReadMode,
    /// The entry that it starts with.
    start: Option<Entry>,
    parts: Vec<InputPart>,
}

impl Ingester<'_> {
    pub fn ingest(
        &self,
        input: &Input,
        (position, number): (u32, u64),
        worker: &mut Worker<'_, '_>,
        dead: &mut Dead,
    ) -> Result<Outcome> {
        let at_path =
            input.path.as_ref().map(|path| self.index.at(path, &mut worker.entries)).unwrap_or_default();
        let mut outcome = Outcome {
            position,
            number,
            shown: input.shown.clone(),
            name: input.path.clone().map(|path| Name { path, stamp: input.stamp, ..Name::default() }),
            displaced: at_path.iter().map(|entry| entry.id).collect(),
            ..Outcome::default()
        };
        let taken = Cell::new(0);
        let advance = |bytes: u64| {
            let fresh = if input.stamp.is_some() { bytes.min(input.size() - taken.get()) } else { bytes };
            taken.set(taken.get() + fresh);
            self.progress.advance(fresh);
        };
        if input.key.as_ref().is_some_and(|key| self.index.ledger.banned().holds(key)) {
            outcome = Outcome { position, number, banned_records: 1, ..Outcome::default() };
        } else if let Some(entry) = on_record(input, at_path.iter().cloned(), self.index, self.policy) {
            (outcome.effect, outcome.name, outcome.entry) = (Effect::Continued, None, entry);
            outcome.displaced.clear();
            self.note_options(&mut outcome);
        } else {
            self.read(input, &at_path, &mut outcome, worker, dead, &advance)?;
        }
        self.progress.advance(input.size().saturating_sub(taken.get()));
        Ok(outcome)
    }

    fn read(
        &self,
        input: &Input,
        at_path: &[Entry],
        outcome: &mut Outcome,
        Worker { reader, writer, .. }: &mut Worker<'_, '_>,
        dead: &mut Dead,
        advance: &dyn Fn(u64),
    ) -> Result<()> {
        let is_known_by_bytes = input.path.is_some() && !self.index.ledger.is_empty();
        let own_lengths = || at_path.iter().filter_map(|entry| Some(entry.content.as_ref()?.end.length));
        let after_marks =
            |marks: &[u32]| self.index.lengths_after(marks).into_iter().chain(own_lengths()).collect();
        let prefixes = match is_known_by_bytes {
            true => Prefixes { after_marks: &after_marks, at_line_ends: self.index.unmarked_lengths() },
            false => Prefixes::NONE,
        };
        let is_sample = |sample| {
            let of_entry =
                |entry: &Entry| entry.content.as_ref().is_some_and(|old| old.samples.contains(&sample));
            self.index.has_sample(sample) || at_path.iter().any(of_entry)
        };
        let watched =
            (is_known_by_bytes && self.policy.appends).then_some(&is_sample as &dyn Fn(u64) -> bool);
        let guess = |head: &Reading| match is_known_by_bytes {
            true => self.guess(input, head, at_path, watched),
            false => Ok(Guess { parts: vec![InputPart::whole()], ..Guess::default() }),
        };

        let mut planned: Option<ReadPlan> = None;
        for reads in 1..=MOST_READS {
            let own_number = (reads == 1).then_some(outcome.number);
            let mut sink = InputSink::new(writer, self.index.ledger, dead, own_number, self.numbers);
            sink.keys_wanted = if outcome.position <= 3 { self.keys_shown } else { 0 };
            match planned.take() {
                Some(plan) => sink.want(plan.into_guess(watched))?,
                None => sink.guess_by(&guess),
            }
            let reading = reader.read(input, prefixes, &mut sink, advance)?;
            let taken = sink.finish()?;
            self.check(input, &reading)?;
            let Guess { parts, sampler, .. } = std::mem::take(&mut sink.guess);
            let records = taken.iter().map(|taken| taken.read).sum();
            self.describe(outcome, input, &reading, records, sampler.samples);

            let is_salvaged = |fault: &Fault| {
                self.policy.salvages
                    && fault.reason == Reason::Corrupt
                    && (records > 0 || !are_alike(&parts, &[InputPart::whole()]))
            };
            let Decision { verdict, replaces } = match (&reading.fault, &outcome.name, &outcome.entry.content)
            {
                (Some(fault), ..) if !is_salvaged(fault) => Verdict::LeftOut(fault.clone()).into(),
                (fault, Some(name), Some(content)) if is_known_by_bytes => {
                    let (prefixes, samples, fault) = (&*reading.prefixes, &sampler.found, fault.as_ref());
                    decide(
                        &ReadInput { name, content, prefixes, samples, fault, at_path },
                        self.index,
                        self.policy,
                        reader,
                    )
                }
                _ => Verdict::New(None).into(),
            };
            let plan = match self.plan(verdict, outcome)? {
                Some(plan) if plan.parts.iter().all(|part| !part.is_wanted) => {
                    sink.discard(&taken);
                    outcome.replaces = replaces.map(|old| old.id);
                    self.conclude(outcome, plan, ReadResult { reading, taken: Vec::new(), now: self.now });
                    return Ok(());
                }
                Some(plan) if !are_alike(&plan.parts, &parts) => {
                    sink.discard(&taken);
                    planned = Some(plan);
                    continue;
                }
                Some(_) if self.would_shrink(input, records, replaces.as_ref()) => {
                    outcome.leave_out(&Fault::new(Reason::Changed, SHRINKING_PIPE));
                    None
                }
                plan => plan,
            };
            let Some(plan) = plan else {
                sink.discard(&taken);
                return Ok(());
            };
            outcome.banned_records = sink.banned_records;
            if !sink.first_keys.is_empty() {
                let keys = Vec::from_iter(sink.first_keys.iter().map(printable)).join(", ");
                outcome
                    .remarks
                    .push(Remark::Note(format!("first keys of {}: {keys}", printable(&input.shown))));
            }
            outcome.replaces = replaces.map(|old| old.id);
            // The guess and the plan want the same parts, but may differ in the others, and so in the parts'
            // indexes.
            let wanted = Vec::from_iter((0..plan.parts.len()).filter(|&at| plan.parts[at].is_wanted));
            let renumber = |mut taken: NewStretch| {
                taken.part = wanted[parts[..taken.part].iter().filter(|part| part.is_wanted).count()];
                taken
            };
            let taken = taken.into_iter().map(renumber).collect();
            self.conclude(outcome, plan, ReadResult { reading, taken, now: self.now });
            return Ok(());
        }
        outcome.leave_out(&Fault::changed());
        Ok(())
    }

    /// Guesses from an input's first bytes which of its lines are to be packed.
    fn guess<'g>(
        &self,
        input: &Input,
        head: &Reading,
        at_path: &[Entry],
        watched: Option<&'g dyn Fn(u64) -> bool>,
    ) -> Result<Guess<'g>> {
        let name = Name {
            path: input.path.clone().unwrap_or_default(),
            stamp: head.stamp,
            file: head.file,
            ..Name::default()
        };
        let whole = ReadPlan { mode: ReadMode::Share, start: None, parts: vec![InputPart::whole()] };
        let only_hash = Guess { is_unsure: true, ..Guess::default() };
        let Some(start) = likely_start(&name, head, at_path, self.index) else {
            let is_held = at_path.iter().any(|entry| entry.packed_content().is_some());
            let is_refused = is_held && !self.policy.appends && !self.policy.replaces;
            return Ok(match head.digest {
                None if is_refused => only_hash,
                // An input that is this short may be a copy of an entry with no marks. If it is a pipe, keeping
                // it for a second read costs little.
                all => Guess { is_unsure: all.is_some(), ..whole.into_guess(watched) },
            });
        };
        let has_grown = start.content.as_ref().is_some_and(|old| old.is_text && Some(old.end) != head.digest);
        let mode = if self.policy.replaces && self.index.would_reread(&start) {
            ReadMode::Reread
        } else {
            ReadMode::Continue
        };
        Ok(match parts(start, mode, has_grown, self.index)? {
            Ok((start, parts)) => {
                Guess { is_unsure: true, ..ReadPlan { mode, start: Some(start), parts }.into_guess(None) }
            }
            Err(_) => only_hash,
        })
    }

    /// Fails for the faults of one input that stop the whole command.
    fn check(&self, input: &Input, reading: &Reading) -> Result<()> {
        if let (Source::Command(_), Some(Fault { reason: Reason::Unreadable, detail, .. })) =
            (&input.source, &reading.fault)
        {
            return Err(Refusal::CommandFailed { cause: detail.clone() }.into());
        }
        // Falling back to the default key would quietly mix two kinds of keys in one store.
        let format =
            reading.format.filter(|_| !self.key_options.is_empty() && self.read.key_option().is_none());
        match format.map(word).and_then(|format| self.key_options.get_key_value(&format)) {
            Some((format, option)) => {
                Err(Refusal::NoKey { format: format.clone(), option: option.clone() }.into())
            }
            None => Ok(()),
        }
    }

    /// Gives the outcome the entry that the input would have if the ledger knew nothing of it.
    fn describe(
        &self,
        outcome: &mut Outcome,
        input: &Input,
        reading: &Reading,
        records: u64,
        samples: Vec<u64>,
    ) {
        if let Some(name) = &mut outcome.name {
            (name.stamp, name.file) = (reading.stamp.or(input.stamp), reading.file);
        }
        let end = reading.digest.unwrap_or(reading.digest_so_far);
        // Marks serve to find the entry that a text starts with, and to recognise a large file early. Samples
        // serve to find edited logs.
        let marks =
            if reading.is_text || end.length > HEAD as u64 { reading.marks.clone() } else { Vec::new() };
        let keeps_samples =
            reading.is_text && (!reading.is_compressed || self.policy.appends || reading.fault.is_some());
        let samples = if keeps_samples { samples } else { Vec::new() };
        outcome.entry = Entry {
            id: outcome.number,
            origin: self.txn.random.wrapping_add(outcome.number),
            names: Vec::from_iter(outcome.name.clone()),
            format: reading.format.map(|format| format.to_string()),
            options: self.index.options.clone(),
            content: Some(Content {
                end,
                marks,
                is_text: reading.is_text,
                preamble: reading.preamble,
                records,
                samples,
            }),
            ..Entry::default()
        };
        if let Some(key) = &input.key {
            outcome.entry.more_mut().key = Some(Hash128::of(key));
        }
    }

    /// The lines to pack under this verdict. `None` means that nothing is packed and that `outcome` is final.
    fn plan(&self, verdict: Verdict, outcome: &mut Outcome) -> Result<Option<ReadPlan>> {
        let (mode, start) = match verdict {
            Verdict::New(None) => {
                return Ok(Some(ReadPlan {
                    mode: ReadMode::Share,
                    start: None,
                    parts: vec![InputPart::whole()],
                }));
            }
            Verdict::LeftOut(fault) => return Ok(None).inspect(|_| outcome.leave_out(&fault)),
            // Its path spells out a key that was removed, and must not come back into the ledger.
            Verdict::Continues(of) | Verdict::Copy { of, .. }
                if of.names.is_empty() && outcome.entry.more().key.is_some() =>
            {
                *outcome =
                    Outcome { position: outcome.position, number: outcome.number, ..Outcome::default() };
                return Ok(None);
            }
            Verdict::Copy { of, is_reported } => {
                return Ok(None).inspect(|_| outcome.become_copy(&of, is_reported));
            }
            Verdict::New(Some(start)) => (ReadMode::Share, start),
            Verdict::Continues(start) => (ReadMode::Continue, start),
            Verdict::Rereads(start) => (ReadMode::Reread, start),
        };
        let has_grown = start.content_end() != outcome.entry.content_end();
        Ok(match parts(start, mode, has_grown, self.index)? {
            Ok((start, parts)) => Some(ReadPlan { mode, start: Some(start), parts }),
            Err(fault) => {
                outcome.leave_out(&fault);
                None
            }
        })
    }

    /// Whether a pipe would replace an input that had more records. The program that feeds it may have died
    /// unnoticed.
    fn would_shrink(&self, input: &Input, records: u64, replaced: Option<&Entry>) -> bool {
        let had = replaced.filter(|old| old.status != Status::Removed).and_then(|old| old.content.as_ref());
        matches!(input.source, Source::Stdin | Source::Pipe(_))
            && had.is_some_and(|had| records < had.records)
    }

    fn conclude(&self, outcome: &mut Outcome, ReadPlan { mode, start, parts }: ReadPlan, read: ReadResult) {
        let is_own = |start: &Entry| Some(start.id) == outcome.replaces || start.status == Status::Salvaged;
        if let Some(start) = start.as_ref().filter(|start| mode == ReadMode::Share && !is_own(start))
            && start.content.as_ref().is_some_and(Content::is_long)
            && !self.policy.allows_duplicates
        {
            outcome.remarks.push(Remark::starts_with(&outcome.shown, start.path().unwrap_or("-")));
        }
        let old_options = start.as_ref().filter(|_| mode == ReadMode::Continue).map(|start| {
            let is_new = has_new_options(start, &self.index.options);
            (is_new || start.status == Status::Damaged).then(|| (is_new, start.packed_options().to_owned()))
        });
        finish_entry(outcome, start, mode, &parts, read);
        match old_options.flatten() {
            Some((true, options)) => self.report_options(outcome, &options),
            Some((false, _)) if outcome.entry.status == Status::Damaged => {
                let damaged =
                    outcome.entry.stretches.iter().find(|stretch| stretch.status == Status::Damaged);
                self.report_options(
                    outcome,
                    &damaged.map(|stretch| stretch.options.clone()).unwrap_or_default(),
                );
            }
            _ => {}
        }
    }

    /// Reports an unchanged input, which is not read, if it was packed with other reading options.
    fn note_options(&self, outcome: &mut Outcome) {
        let options = outcome.entry.packed_options().to_owned();
        if has_new_options(&outcome.entry, &self.index.options) {
            self.report_options(outcome, &options);
            outcome.entry.options.clone_from(&self.index.options);
        } else {
            // Another command has dealt with it since the job was planned.
            outcome.effect = Effect::None;
        }
    }

    fn report_options(&self, outcome: &mut Outcome, old: &str) {
        let Fault { reason, detail, .. } = other_options(old);
        outcome.remarks.push(Remark::OtherOptions(format!(
            "{}: {}: {detail}",
            printable(&outcome.shown),
            word(reason)
        )));
        (outcome.is_outdated, outcome.entry.more_mut().has_other_options) = (true, true);
    }
}

const SHRINKING_PIPE: &str = "it has fewer records than the input that it would replace, as it would if the program \
    before the pipe had failed; have blobpack run that program with --exec, or pack a file";

impl ReadPlan {
    fn into_guess<'g>(self, watched: Option<&'g dyn Fn(u64) -> bool>) -> Guess<'g> {
        let old = self.start.filter(|_| self.mode == ReadMode::Continue).and_then(|start| start.content);
        let sampler = match old {
            Some(old) => Sampler::new(old.samples, old.records, None),
            None => Sampler::new(Vec::new(), 0, watched),
        };
        Guess { parts: self.parts, sampler, is_unsure: false }
    }
}
