//! Matching each input of a source with what the store has of it.

use foldhash::{HashMap, HashSet};

use crate::error::Result;
use crate::ops::identity::{Alignment, LedgerIndex, align, may_share_records, same_records};
use crate::store::ledger::{Entry, Ledger, Status};

pub enum EntryMatch {
    /// The store lacks it. It takes the place of the entries with these ids, which only note skipped inputs.
    New(Vec<u64>),
    /// It is the store's entry with this id.
    Known(u64, Alignment),
    /// The source skipped it, and the store has its own entry for the path.
    Needless,
    /// The store has it, read with other options.
    OtherOptions,
}

/// A match for each of the source's entries, in their order.
pub fn match_entries(own: &Ledger, source: &Ledger) -> Result<Vec<EntryMatch>> {
    let by_origin: HashMap<u64, u64> = own.entries().map(|entry| (entry.origin, entry.id)).collect();
    // Each entry of the store stands for at most one of the source, which may have equal inputs on purpose.
    let mut claimed: HashSet<u64> =
        source.entries().filter_map(|entry| by_origin.get(&entry.origin).copied()).collect();
    let (index, mut reader) = (LedgerIndex::new(own, String::new()), own.reader());
    let mut matched = |theirs: Entry| -> Result<EntryMatch> {
        let theirs = source.whole(theirs)?;
        if let Some(ours) = by_origin.get(&theirs.origin).and_then(|&id| reader.get(id)) {
            return Ok(EntryMatch::Known(ours.id, align(&own.whole(ours)?, &theirs)));
        }
        let mut at_paths =
            Vec::from_iter(theirs.present_names().flat_map(|name| index.at(&name.path, &mut reader)));
        if theirs.status == Status::Skipped {
            return Ok(if at_paths.is_empty() { EntryMatch::New(Vec::new()) } else { EntryMatch::Needless });
        }
        let notes =
            at_paths.extract_if(.., |ours| ours.status == Status::Skipped).map(|ours| ours.id).collect();
        let mut diverged = None;
        for ours in at_paths.into_iter().chain(index.alike(&theirs)) {
            if claimed.contains(&ours.id)
                || !may_share_records(ours.packed_options(), theirs.packed_options())
            {
                continue;
            }
            let ours = own.whole(ours)?;
            match align(&ours, &theirs) {
                Alignment::Apart => {}
                Alignment::Diverged => diverged = Some(EntryMatch::Known(ours.id, Alignment::Diverged)),
                _ if theirs.status.is_live()
                    && !same_records(&theirs, ours.packed_options(), theirs.packed_options()) =>
                {
                    return Ok(EntryMatch::OtherOptions);
                }
                alignment => {
                    claimed.insert(ours.id);
                    return Ok(EntryMatch::Known(ours.id, alignment));
                }
            }
        }
        Ok(diverged.unwrap_or(EntryMatch::New(notes)))
    };
    source.entries().map(&mut matched).collect()
}
