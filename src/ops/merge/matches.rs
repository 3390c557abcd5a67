//! Which of a source's inputs a store has already, as they are or in another version.

use foldhash::{HashMap, HashSet};

use crate::store::ledger::{Content, Entry, Ledger, Status};

/// The store that packed an input, its number there, and its content, since copied stores share the first two.
type Identity = ((u64, u64), Option<Content>);

/// A store's ledger and its id.
#[derive(Clone, Copy)]
pub struct Side<'a>(pub &'a Ledger, pub u64);

impl Side<'_> {
    pub fn identity(self, entry: &Entry) -> Identity {
        (entry.more().origin.unwrap_or((self.1, entry.number)), entry.content)
    }
}

/// What is to become of one of the source's entries.
pub enum Fate {
    Copy,
    /// The store's own copy of it is damaged.
    Mend(u64),
    /// The source has a later version, which takes the place of this entry of the store.
    Supersede(u64),
    Present,
    /// The store keeps its own version, for this reason.
    LeftOut(&'static str),
}

const DAMAGED: &str = "it has lost records there, and this store has a sound earlier version; \
    pack it into the source again";
const DIVERGED: &str = "it has grown or been replaced in both stores, each time into other content; \
    pack it as it is now into both";

/// A fate for each of the source's entries, in their order.
pub fn fates(own: Side<'_>, source: Side<'_>) -> Vec<Fate> {
    let mut known = Known::new(own, source);
    let returned = packed_again(source.0);
    let held_back = held_back(&known, &returned);
    let fate = |entry: &Entry| {
        let found = known.find(entry);
        if let Some(&reason) = entry.more().family.and_then(|family| held_back.get(&family)) {
            return reason
                .filter(|_| entry.status.is_live() && found.is_none())
                .map_or(Fate::Present, Fate::LeftOut);
        }
        let Some(found) = found else { return Fate::Copy };
        let has_successor = entry.status == Status::Replaced
            || (returned.contains(&entry.number) && own.identity(found) == source.identity(entry));
        if (found.status, entry.status) == (Status::Damaged, Status::Packed) {
            Fate::Mend(found.number)
        } else if found.status.is_live() && has_successor {
            // The successor may have the same content, as it does after a repair.
            if let Some(content) = entry.content {
                known.by_content.remove(&(content, &found.options));
            }
            Fate::Supersede(found.number)
        } else {
            Fate::Present
        }
    };
    source.0.entries().map(fate).collect()
}

/// The store's own entries, by what a source's may have in common with them.
struct Known<'a> {
    own: Side<'a>,
    source: Side<'a>,
    by_identity: HashMap<Identity, &'a Entry>,
    by_content: HashMap<(Content, &'a str), &'a Entry>,
}

impl<'a> Known<'a> {
    fn new(own: Side<'a>, source: Side<'a>) -> Self {
        let in_source: HashSet<Identity> = source.0.entries().map(|entry| source.identity(entry)).collect();
        let is_stored = |entry: &&Entry| match entry.status {
            Status::Skipped => false,
            Status::Replaced => entry.more().outgrown,
            _ => true,
        };
        // Two equal inputs of one source are both meant, so only other stores' count as the same.
        let others =
            own.0.entries().filter(is_stored).filter(|entry| !in_source.contains(&own.identity(entry)));
        Self {
            own,
            source,
            by_identity: own.0.entries().map(|entry| (own.identity(entry), entry)).collect(),
            by_content: others.filter_map(|entry| Some(((entry.content?, &*entry.options), entry))).collect(),
        }
    }

    fn find(&self, entry: &Entry) -> Option<&'a Entry> {
        let same_content = || {
            let content = entry.content.filter(|_| entry.name.is_some())?;
            self.by_content.get(&(content, &*entry.options)).copied()
        };
        self.by_identity.get(&self.source.identity(entry)).copied().or_else(same_content)
    }
}

/// The source's families whose latest version must not take the place of the store's own, each with
/// a reason if the user has to hear of it. A removal on either side is nobody's loss.
fn held_back(known: &Known<'_>, returned: &HashSet<u64>) -> HashMap<u64, Option<&'static str>> {
    let (own_latest, latest) = (latest_versions(known.own.0), latest_versions(known.source.0));
    let kin =
        || known.source.0.entries().filter_map(|entry| Some((entry.more().family?, known.find(entry)?)));
    let shared: HashSet<(u64, u64)> = kin().map(|(family, own)| (family, own.number)).collect();
    let judge = |(family, own): (u64, &Entry)| {
        let ours = if own.status == Status::Replaced { *own_latest.get(&own.more().family?)? } else { own };
        let theirs = latest.get(&family)?;
        let reason = if ours.status == Status::Removed
            || (theirs.status == Status::Removed && !returned.contains(&theirs.number))
        {
            None
        } else if theirs.awaits_repacking() {
            Some(DAMAGED)
        } else if !shared.contains(&(family, ours.number)) {
            Some(DIVERGED)
        } else {
            return None;
        };
        Some((family, reason))
    };
    kin().filter_map(judge).collect()
}

fn latest_versions(ledger: &Ledger) -> HashMap<u64, &Entry> {
    let current = ledger.entries().filter(|entry| entry.status != Status::Replaced);
    current.filter_map(|entry| Some((entry.more().family?, entry))).collect()
}

/// The removed inputs whose path or content has been packed again.
fn packed_again(ledger: &Ledger) -> HashSet<u64> {
    let with_status = |wanted: fn(Status) -> bool| ledger.entries().filter(move |entry| wanted(entry.status));
    let former = with_status(Status::is_live).flat_map(|entry| &entry.more().former).map(String::as_str);
    let paths: HashSet<&str> = with_status(Status::is_live).filter_map(Entry::path).chain(former).collect();
    let contents: HashSet<_> = with_status(Status::is_live).map(|entry| entry.content).collect();
    with_status(|status| status == Status::Removed)
        .filter(|entry| {
            contents.contains(&entry.content) || entry.path().is_some_and(|path| paths.contains(path))
        })
        .map(|entry| entry.number)
        .collect()
}
