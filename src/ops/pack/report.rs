//! Adding up a pack, and holding it to its limits.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::options::{Limit, Rules};
use super::outcome::{Outcome, Verdict};
use crate::error::{Error, Result};
use crate::format::commit::Totals;
use crate::input::{Format, Reason};
use crate::store::ledger::Status;
use crate::text::counted;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub packed: u64,
    pub unchanged: u64,
    pub skipped: u64,
    pub salvaged: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub totals: Totals,
    pub bad_records: u64,
    pub inputs: Counts,
    /// Of all inputs found.
    pub found: u64,
    /// Those that `--max-bad-inputs` counts.
    bad_inputs: u64,
    pub formats: BTreeSet<Format>,
    pub key_option: Option<String>,
    /// Whether anything was left out that no limit allows for.
    pub is_incomplete: bool,
}

impl Report {
    pub fn new(found: u64, to_read: u64, key_option: Option<String>) -> Self {
        Self {
            found,
            inputs: Counts { unchanged: found - to_read, ..Counts::default() },
            key_option,
            ..Self::default()
        }
    }

    /// Counts an input, and fails as soon as a limit is sure to be passed.
    pub fn add(&mut self, outcome: &Outcome, rules: &Rules) -> Result<()> {
        let entry = &outcome.entry;
        let mut is_bad = false;
        match &outcome.verdict {
            Verdict::Known | Verdict::Removed => self.inputs.unchanged += 1,
            Verdict::Skipped(fault) => {
                self.inputs.skipped += 1;
                // The others can be put right without touching the file, so no limit excuses them.
                is_bad = matches!(fault.reason, Reason::Corrupt | Reason::Empty | Reason::WrongFormat);
                self.is_incomplete |= !is_bad;
            }
            Verdict::New | Verdict::Grown(_) | Verdict::Replaces(_) => {
                is_bad = entry.status == Status::Salvaged;
                *(if is_bad { &mut self.inputs.salvaged } else { &mut self.inputs.packed }) += 1;
                self.totals += entry.totals;
                self.bad_records += entry.more().bad_records;
                self.formats.extend(entry.format);
            }
        }
        self.bad_inputs += u64::from(is_bad);
        self.is_incomplete |= (is_bad && rules.max_bad_inputs.is_none())
            || (self.bad_records > 0 && rules.max_bad_records.is_none());
        check(rules.max_bad_inputs, "input", self.bad_inputs, self.found)?;
        check(rules.max_bad_records, "record", self.bad_records, u64::MAX)
    }

    /// The checks that need all inputs counted.
    pub fn conclude(&self, rules: &Rules, is_new_store: bool) -> Result<()> {
        check(rules.max_bad_records, "record", self.bad_records, self.bad_records + self.totals.records)?;
        if is_new_store && self.inputs.packed + self.inputs.salvaged == 0 {
            let cause = if self.found == 0 { "no input was found" } else { "no input could be read" };
            return Err(Error::Refused(format!(
                "{cause}, so nothing was packed; check the paths and the reading options"
            )));
        }
        Ok(())
    }
}

fn check(limit: Option<Limit>, noun: &str, bad: u64, all: u64) -> Result<()> {
    if !limit.is_some_and(|limit| limit.is_passed(bad, all)) {
        return Ok(());
    }
    let bad = counted(bad, &format!("bad {noun}"));
    Err(Error::Refused(format!(
        "{bad}: more than --max-bad-{noun}s allows, so nothing was committed; mend the inputs or raise the limit"
    )))
}
