//! Adding up a pack, and holding it to its limits.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::options::{Limit, Rules};
use super::outcome::{Effect, Outcome};
use crate::error::{Refusal, Result};
use crate::format::commit::Totals;
use crate::input::{Format, Reason};

/// If at least so many inputs are of the wrong format, and most are, the wrong folder has been named.
const MANY_INPUTS: u64 = 10;

/// How many inputs had each result.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    /// Their new records were added.
    pub packed: u64,
    /// The store had them already.
    pub unchanged: u64,
    /// They were left out.
    pub skipped: u64,
    /// The records before their damage were added.
    pub salvaged: u64,
}

/// What a pack has done.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Report {
    /// The records that were added.
    pub totals: Totals,
    /// Left out because they could not be read.
    pub bad_records: u64,
    /// Left out because `rm --forever` has banned their keys.
    pub banned_records: u64,
    /// What became of the inputs.
    pub inputs: Counts,
    /// The number of inputs that were found.
    pub found: u64,
    /// The inputs that `--max-bad-inputs` counts.
    bad_inputs: u64,
    wrong_format_inputs: u64,
    /// The hash of the first header that could as well be a record, and its input.
    #[serde(skip)]
    assumed_header: Option<(u64, String)>,
    /// The inputs that were left out but are not bad, such as duplicates. No limit allows for them.
    unexcused_inputs: u64,
    /// The formats of the inputs that were packed.
    pub formats: BTreeSet<Format>,
    /// The option that chose the key, as the command spells it.
    pub key_option: Option<String>,
    /// Whether anything was left out that no limit allows for.
    pub is_incomplete: bool,
}

impl Report {
    pub(crate) fn new(found: u64, to_read: u64, key_option: Option<String>) -> Self {
        Self {
            found,
            inputs: Counts { unchanged: found - to_read, ..Counts::default() },
            key_option,
            ..Self::default()
        }
    }

    /// Counts an input, and fails as soon as a limit is sure to be passed.
    pub(crate) fn add(&mut self, outcome: &Outcome, rules: &Rules) -> Result<()> {
        self.count(outcome, 1);
        let (wrong, found) = (self.wrong_format_inputs, self.found);
        if rules.max_bad_inputs.is_none() && wrong >= MANY_INPUTS && wrong > found / 2 {
            return Err(Refusal::MostlyWrongFormat { found }.into());
        }
        self.check_header(outcome)?;
        check(rules.max_bad_inputs, "input", self.bad_inputs, self.found)?;
        check(rules.max_bad_records, "record", self.bad_records, u64::MAX)
    }

    /// The parts of one table have one header. If their first rows differ, each may be losing a record.
    fn check_header(&mut self, outcome: &Outcome) -> Result<()> {
        let Some(header) = outcome.assumed_header else { return Ok(()) };
        match self.assumed_header.get_or_insert_with(|| (header, outcome.shown.clone())) {
            (known, first) if *known != header => {
                Err(Refusal::HeadersDiffer { first: first.clone(), second: outcome.shown.clone() }.into())
            }
            _ => Ok(()),
        }
    }

    /// Corrects the counts for an input that has turned out to overlap another.
    pub(crate) fn revise(&mut self, before: &Outcome, after: &Outcome) {
        self.count(before, -1);
        self.count(after, 1);
    }

    fn count(&mut self, outcome: &Outcome, sign: i64) {
        let add = |count: &mut u64, more: u64| *count = count.saturating_add_signed(sign * more as i64);
        add(&mut self.wrong_format_inputs, (outcome.effect == Effect::Skipped(Reason::WrongFormat)).into());
        let (inputs, bad, unexcused) = (&mut self.inputs, &mut self.bad_inputs, &mut self.unexcused_inputs);
        add(unexcused, outcome.is_outdated.into());
        let (count, fault) = match outcome.effect {
            Effect::Skipped(Reason::Corrupt | Reason::Empty | Reason::WrongFormat) => {
                (&mut inputs.skipped, Some(bad))
            }
            Effect::Skipped(_) | Effect::Copy { is_reported: true, .. } => {
                (&mut inputs.skipped, Some(unexcused))
            }
            _ if outcome.written.is_empty() => (&mut inputs.unchanged, None),
            _ if outcome.is_salvaged => (&mut inputs.salvaged, Some(bad)),
            _ => (&mut inputs.packed, None),
        };
        [count].into_iter().chain(fault).for_each(|count| add(count, 1));
        add(&mut self.totals.records, outcome.totals.records);
        add(&mut self.totals.value_bytes, outcome.totals.value_bytes);
        add(&mut self.bad_records, outcome.bad_records);
        add(&mut self.banned_records, outcome.banned_records);
        self.formats.extend(outcome.format);
    }

    /// The checks that need all inputs counted.
    pub(crate) fn conclude(&mut self, rules: &Rules, is_new_store: bool) -> Result<()> {
        check(rules.max_bad_records, "record", self.bad_records, self.bad_records + self.totals.records)?;
        if is_new_store && self.inputs.packed + self.inputs.salvaged == 0 {
            return Err(Refusal::NothingToPack { found: self.found }.into());
        }
        self.is_incomplete = self.unexcused_inputs > 0
            || (self.bad_inputs > 0 && rules.max_bad_inputs.is_none())
            || (self.bad_records > 0 && rules.max_bad_records.is_none());
        Ok(())
    }
}

fn check(limit: Option<Limit>, noun: &'static str, bad: u64, all: u64) -> Result<()> {
    let is_exceeded = limit.is_some_and(|limit| limit.is_exceeded(bad, all));
    if is_exceeded { Err(Refusal::TooManyBad { noun, count: bad }.into()) } else { Ok(()) }
}
