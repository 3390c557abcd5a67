//! Comparing reading options, in the spelling that the ledger keeps.

use crate::store::ledger::Entry;

/// Options that choose records or values, and leave each record's key as it is.
const BESIDE_THE_KEY: [&str; 9] = [
    "max-record-size",
    "value",
    "decode",
    "label",
    "set-label",
    "multiline",
    "skip-lines",
    "comment",
    "no-header",
];

/// Each option's name and value.
fn split(options: &str) -> impl Iterator<Item = (&str, &str)> {
    let each = options.strip_prefix("--").into_iter().flat_map(|rest| rest.split(" --"));
    each.map(|option| option.split_once(' ').unwrap_or((option, "")))
}

fn agree(entry: &Entry, one: &str, other: &str, ignored: &[&str]) -> bool {
    let matters = |&(name, value): &(&str, &str)| {
        let names_own_format = name == "from" && entry.format.as_deref() == Some(value);
        !ignored.contains(&name) && !names_own_format
    };
    one == other || split(one).filter(matters).eq(split(other).filter(matters))
}

/// Whether the input gives the same records under both sets of options.
pub fn same_records(entry: &Entry, one: &str, other: &str) -> bool {
    let ignored: &[&str] = if entry.more().bad_records == 0 { &["max-record-size"] } else { &[] };
    agree(entry, one, other, ignored)
}

/// Whether each record of the input has the same key under both sets of options.
pub fn same_keys(entry: &Entry, one: &str, other: &str) -> bool {
    agree(entry, one, other, &BESIDE_THE_KEY)
}

/// False if the two sets of options choose labels and have none in common. Such passes over one file count as
/// different inputs.
pub fn may_share_records(one: &str, other: &str) -> bool {
    fn labels(options: &str) -> impl Iterator<Item = &str> {
        // Where `--value` repeats, each is a label.
        let has_many_values = split(options).filter(|&(name, _)| name == "value").nth(1).is_some();
        let is_label =
            move |name| matches!(name, "label" | "set-label") || (name == "value" && has_many_values);
        split(options).filter(move |&(name, _)| is_label(name)).map(|(_, label)| label)
    }
    one == other
        || labels(one).next().is_none()
        || labels(other).next().is_none()
        || labels(one).any(|label| labels(other).any(|same| same == label))
}
