//! The ledger's entries, by all that an input may be known again by.

use foldhash::{HashMap, HashSet};

use super::lineage::split;
use crate::store::ledger::{Content, Entry, Ledger, Status};

pub type Group<'a, K> = HashMap<K, Vec<&'a Entry>>;

pub fn group<'a, K: std::hash::Hash + Eq>(pairs: impl Iterator<Item = (K, &'a Entry)>) -> Group<'a, K> {
    let mut groups = Group::default();
    pairs.for_each(|(key, entry)| groups.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(entry));
    groups
}

/// Of the entries with this pack's reading options.
pub struct Lookups<'a> {
    /// The first entry of each content that has records, or else had them removed or has grown.
    pub by_content: HashMap<Content, &'a Entry>,
    pub by_time: HashMap<(Content, i64), &'a Entry>,
    pub times: HashSet<i64>,
    pub by_former_path: Group<'a, &'a str>,
    /// Text files that are not empty, by file name, oldest first.
    pub by_name: Group<'a, &'a str>,
    /// Whether a damaged input, which may come back under any name, has had records erased.
    pub awaits_thinned_input: bool,
}

impl<'a> Lookups<'a> {
    pub fn new(ledger: &'a Ledger, options: &str) -> Self {
        let mut entries: Vec<&Entry> = ledger
            .entries()
            .filter(|entry| entry.options == options && entry.status != Status::Skipped)
            .collect();
        let is_text_file = |entry: &&Entry| {
            entry.text && entry.had_records() && entry.names().any(|name| name.stamp.is_some())
        };
        let by_name = group(
            entries
                .iter()
                .copied()
                .filter(is_text_file)
                .filter_map(|entry| Some((split(entry.path()?).1, entry))),
        );
        // Later ones win in a map, so the most telling come last.
        entries.sort_by_key(|entry| {
            (entry.status.is_live(), entry.status != Status::Replaced, entry.status != Status::Damaged)
        });
        let times =
            |entry: &'a Entry| entry.names().filter_map(|name| name.stamp).map(|stamp| stamp.modified);
        let with_records = entries
            .iter()
            .filter(|entry| entry.had_records() || entry.status == Status::Removed || entry.more().outgrown);
        Self {
            by_name,
            awaits_thinned_input: entries.iter().any(|entry| entry.awaits_repacking() && entry.is_thinned()),
            by_content: with_records.filter_map(|&entry| Some((entry.content?, entry))).collect(),
            by_time: entries
                .iter()
                .flat_map(|&entry| times(entry).filter_map(move |time| Some(((entry.content?, time), entry))))
                .collect(),
            times: entries.iter().flat_map(|&entry| times(entry)).collect(),
            by_former_path: group(
                entries
                    .iter()
                    .flat_map(|&entry| entry.more().former.iter().map(move |path| (path.as_str(), entry))),
            ),
        }
    }
}
