//! The rules for an input and the ledger. Each function is a list of rules, and the first that fits decides. The
//! words *long*, *tied* and *stays* are defined in `docs/packing-again.md`.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::index::LedgerIndex;
use super::names::{is_rotation_of, may_have_become, stems};
use super::options::same_records;
use crate::input::{Digest, Fault, Reader, Reading, Reason, Stamp};
use crate::store::ledger::{Content, Entry, Hash128, Name, Status};
use crate::text::printable;

/// The user's options for changed, equal and corrupt inputs.
#[derive(Clone, Copy, serde::Serialize)]
pub struct Policy {
    pub appends: bool,
    pub replaces: bool,
    pub allows_duplicates: bool,
    pub salvages: bool,
}

/// What is now at the paths that the ledger names. Each answer is `None` where that cannot be checked.
pub trait PathProbe {
    /// The inner `None` says that no file is there.
    fn stamp(&mut self, path: &str) -> Option<Option<Stamp>>;
    fn starts_with(&mut self, path: &str, prefix: Digest) -> Option<bool>;
}

impl PathProbe for Reader {
    fn stamp(&mut self, path: &str) -> Option<Option<Stamp>> {
        self.stamp_of(path)
    }

    fn starts_with(&mut self, path: &str, prefix: Digest) -> Option<bool> {
        Reader::starts_with(self, path, prefix)
    }
}

/// What reading an input has shown.
pub struct ReadInput<'a> {
    pub name: &'a Name,
    pub content: &'a Content,
    /// The hashes of its start, at each length at which an entry ends.
    pub prefixes: &'a [Digest],
    /// The samples of other inputs that it holds.
    pub samples: &'a HashSet<u64>,
    /// What is wrong with it, if it is corrupt and may be salvaged.
    pub fault: Option<&'a Fault>,
    /// The entries that were last seen at its path, the latest first.
    pub at_path: &'a [Entry],
}

pub enum Verdict {
    LeftOut(Fault),
    /// It is packed whole. If it starts with an entry, the records that `rm` took out of that stay out.
    New(Option<Entry>),
    /// It is this entry's file. Its tail is packed, and so is what the store has lost of it.
    Continues(Entry),
    /// It is this entry's file, and all of it takes the place of what was packed.
    Rereads(Entry),
    /// All its bytes are this entry's, and it becomes one of its names.
    Copy {
        of: Entry,
        is_reported: bool,
    },
}

pub struct Decision {
    pub verdict: Verdict,
    /// The entry at its path that it is a correction of.
    pub replaces: Option<Entry>,
}

impl From<Verdict> for Decision {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, replaces: None }
    }
}

impl LedgerIndex<'_> {
    /// Whether `entry` already accounts for the file with this path, stamp and key, so that the file need not be
    /// read.
    pub fn on_record(
        &self,
        entry: &Entry,
        path: &str,
        stamp: Stamp,
        key: Option<Hash128>,
        policy: Policy,
    ) -> bool {
        let is_this_file = |name: &&Name| name.path == path && name.stamp == Some(stamp);
        let Some(name) = entry.present_names().find(is_this_file).filter(|_| entry.more().key == key) else {
            return false;
        };
        let same_options = entry.options == self.options;
        match (entry.status, entry.more().reason) {
            (Status::Skipped, Some(Reason::Empty | Reason::WrongFormat)) => same_options,
            (Status::Skipped, Some(Reason::Corrupt)) => same_options && !policy.salvages,
            // It has content on record only if it equals an input that had no room for another name.
            (Status::Skipped, Some(Reason::Duplicate)) => {
                entry.content.is_some() && !policy.allows_duplicates
            }
            (Status::Skipped | Status::Damaged, _) => false,
            _ if name.is_duplicate => !policy.allows_duplicates,
            _ if entry.packed_content().is_none() => same_options,
            _ => !(policy.replaces && self.would_reread(entry)),
        }
    }

    /// Whether `--on-change replace` has anything to do for an entry whose bytes have not changed.
    pub fn would_reread(&self, entry: &Entry) -> bool {
        entry.status == Status::Removed
            || entry.more().has_other_options
            || !same_records(entry, &entry.options, &self.options)
    }
}

/// An entry whose whole content is the start of the input. The manual calls it P.
struct Prefix {
    entry: Entry,
    /// It was seen at the input's path, or is the very file.
    is_own: bool,
    is_tied: bool,
    /// Another path still holds it, or that cannot be checked.
    stays: bool,
    has_tail: bool,
}

impl Prefix {
    fn has_moved(&self, policy: Policy) -> bool {
        // With `--allow-duplicates`, equal bytes alone do not show that a file has moved.
        let is_long = self.entry.content.as_ref().is_some_and(Content::is_long);
        !self.stays && (self.is_tied || (is_long && (self.has_tail || !policy.allows_duplicates)))
    }
}

/// Decides what becomes of a named input, given the entries of the ledger.
pub fn decide(
    input: &ReadInput<'_>,
    index: &LedgerIndex<'_>,
    policy: Policy,
    probe: &mut dyn PathProbe,
) -> Decision {
    let start = find_prefix(input, index, policy, probe);
    let holder = input.holder().filter(|holder| !input.starts_with(holder));
    if let Some(holder) = holder.filter(|holder| is_correction(input, holder, policy)) {
        let verdict = match start {
            Some(start) if start.has_moved(policy) => Verdict::Continues(start.entry),
            Some(start) => Verdict::New(Some(start.entry)),
            None => Verdict::New(Some(holder.clone()).filter(|holder| may_be_sound_copy(input, holder))),
        };
        // The old records stay if a copy at another path still holds them.
        let has_twin = !standing_names(holder, input, probe).is_empty();
        return Decision { verdict, replaces: (!has_twin).then(|| holder.clone()) };
    }
    // New content at a packed path is left out, unless `--on-change append` lets it in.
    let verdict = match verdict_on(input, start, index, policy, probe) {
        Verdict::New(_) if holder.is_some() && !policy.appends => Verdict::LeftOut(
            input.fault.map_or_else(|| Fault::new(Reason::Changed, OTHER_CONTENT), not_salvaged),
        ),
        verdict => verdict,
    };
    Decision { verdict, replaces: None }
}

const OTHER_CONTENT: &str = "it was packed before with other content; use --on-change append if this is new data, \
    or --on-change replace if it is a correction";

/// Whether the input takes the place of `holder`, the entry at its path: under `--on-change replace`, or as a
/// better copy of a salvaged file.
fn is_correction(input: &ReadInput<'_>, holder: &Entry, policy: Policy) -> bool {
    if holder.status != Status::Salvaged {
        return policy.replaces && input.fault.is_none();
    }
    let is_longer = holder.content.as_ref().is_none_or(|old| old.end.length <= input.content.end.length);
    let may_be_rotated = policy.appends && holder.content.as_ref().is_some_and(Content::is_long);
    (input.fault.is_none() || is_longer) && (!may_be_rotated || may_be_sound_copy(input, holder))
}

/// Damage garbles the end of what is salvaged, so a sound copy may share no more than the first mark.
fn may_be_sound_copy(input: &ReadInput<'_>, salvaged: &Entry) -> bool {
    let agrees = |old: &Content| {
        old.marks.first().map_or(old.samples.is_empty(), |first| input.content.marks.first() == Some(first))
    };
    salvaged.status == Status::Salvaged && salvaged.content.as_ref().is_some_and(agrees)
}

/// The verdict on an input that is no correction.
fn verdict_on(
    input: &ReadInput<'_>,
    start: Option<Prefix>,
    index: &LedgerIndex<'_>,
    policy: Policy,
    probe: &mut dyn PathProbe,
) -> Verdict {
    // A corrupt file is salvaged only if the store cannot have its records already.
    if let Some(fault) = input.fault
        && start.as_ref().is_none_or(|start| start.has_tail && start.entry.status != Status::Salvaged)
    {
        let is_rotated = stems(&input.name.path).flat_map(|stem| index.at(stem, &mut index.ledger.reader()));
        let may_be_stored = start.is_some()
            || is_rotated.into_iter().any(|entry| entry.packed_content().is_some_and(|old| old.is_text))
            || !index.starting_with(&input.content.marks).is_empty();
        return if may_be_stored { Verdict::LeftOut(not_salvaged(fault)) } else { Verdict::New(None) };
    }
    // It is the start of a longer input.
    if start.as_ref().is_none_or(|start| start.has_tail && !start.is_own)
        && let Some(verdict) = verdict_on_older_copy(input, index, policy, probe)
    {
        return verdict;
    }
    // It has no P.
    let Some(start) = start else {
        return verdict_on_edited(input, index, policy, probe).unwrap_or(Verdict::New(None));
    };

    // A file that was left out as a duplicate can be packed after all.
    let was_reported = start.entry.names.iter().any(|name| name.path == input.name.path && name.is_duplicate);
    if was_reported && policy.allows_duplicates {
        return Verdict::New(Some(start.entry));
    }
    // It is P's file: at P's path, moved, or a rotated copy that has gone further.
    let is_its_file = start.is_own || start.has_moved(policy) || (start.is_tied && start.has_tail);
    if policy.replaces
        && index.would_reread(&start.entry)
        && (is_its_file || start.entry.status == Status::Removed)
    {
        return Verdict::Rereads(start.entry);
    }
    if is_its_file {
        return Verdict::Continues(start.entry);
    }
    // P stays, so these are two files.
    if policy.allows_duplicates || (start.has_tail && start.stays) {
        return Verdict::New(Some(start.entry));
    }
    if start.has_tail {
        let what =
            format!("it starts with all of {}, which is gone and too short to tell by", shown(&start.entry));
        return Verdict::LeftOut(duplicate(&what));
    }
    // It has no tail. A sound copy mends a damaged P, and any other copy becomes one of P's names.
    if start.entry.status.needs_mending() && input.fault.is_none() {
        return Verdict::Continues(start.entry);
    }
    let is_compressed_copy = start.is_tied && input.has_time_of(&start.entry);
    let is_reported = !is_compressed_copy && start.entry.status != Status::Removed;
    Verdict::Copy { of: start.entry, is_reported }
}

/// The longest entry that the input is the file of, or else the longest that it starts with.
fn find_prefix(
    input: &ReadInput<'_>,
    index: &LedgerIndex<'_>,
    policy: Policy,
    probe: &mut dyn PathProbe,
) -> Option<Prefix> {
    let mut longest = None;
    for &end in [&input.content.end].into_iter().chain(input.prefixes.iter().rev()) {
        let mut entries =
            Vec::from_iter(input.at_path.iter().cloned().chain(index.ending_at(end, Some(input.name))));
        entries.retain(|entry| {
            entry.packed_content().is_some_and(|old| old.end == end) && input.starts_with(entry)
        });
        entries.sort_by_key(|entry| Reverse((is_own(input.name, entry), entry.status.is_live())));
        for entry in entries {
            let start = examine_prefix(input, entry, probe);
            if start.is_own || start.has_moved(policy) || (start.is_tied && start.has_tail) {
                return Some(start);
            }
            longest.get_or_insert(start);
        }
        // A shorter entry must not take for its tail what is all in the store.
        if longest.as_ref().is_some_and(|start| !start.has_tail) && input.holder().is_none() {
            break;
        }
    }
    longest
}

/// Works out how the input is related to an entry that it starts with, and marks the entry's names that no
/// longer hold it.
fn examine_prefix(input: &ReadInput<'_>, mut entry: Entry, probe: &mut dyn PathProbe) -> Prefix {
    let (is_own, path) = (is_own(input.name, &entry), &input.name.path);
    let has_tail = entry.content.as_ref().is_some_and(|old| old.end != input.content.end);
    let standing = standing_names(&entry, input, probe);
    let stays = !standing.is_empty() || (entry.names.is_empty() && entry.status.is_live());
    let is_tied = is_own
        || standing.iter().any(|name| is_rotation_of(&name.path, path))
        || entry
            .names
            .iter()
            .any(|name| !standing.contains(name) && !name.is_partial && may_have_become(&name.path, path))
        || (!stays && !has_tail && input.has_time_of(&entry));
    for name in entry.names.iter_mut().filter(|name| name.path != *path && !name.is_partial) {
        name.is_gone = !standing.contains(name);
    }
    Prefix { entry, is_own, is_tied, stays, has_tail }
}

/// The entry's names, other than the input's, that still start with its bytes or cannot be checked.
fn standing_names(entry: &Entry, input: &ReadInput<'_>, probe: &mut dyn PathProbe) -> Vec<Name> {
    let Some(content) = &entry.content else { return Vec::new() };
    let mut stands = |name: &&Name| match probe.stamp(&name.path) {
        None => true,
        Some(None) => false,
        Some(now) if now == name.stamp => true,
        Some(now) if !content.is_text => now.map(|now| now.size) == name.stamp.map(|then| then.size),
        Some(_) => probe.starts_with(&name.path, content.end) != Some(false),
    };
    let others = entry.present_names().filter(|name| name.path != input.name.path && !name.is_partial);
    others.filter(&mut stands).cloned().collect()
}

/// The verdict on an input that is the start of a longer entry, or `None` if it is not.
fn verdict_on_older_copy(
    input: &ReadInput<'_>,
    index: &LedgerIndex<'_>,
    policy: Policy,
    probe: &mut dyn PathProbe,
) -> Option<Verdict> {
    let (content, path) = (input.content, &input.name.path);
    let was_version = |entry: &Entry| entry.more().earlier.contains(&content.end);
    let is_longer = |entry: &Entry| {
        entry.packed_content().is_some_and(|old| {
            old.is_text
                && old.end.length > content.end.length.max(old.preamble)
                && content.end.length > old.preamble
        })
    };
    let mut reader = index.ledger.reader();
    let by_name = stems(path).flat_map(|stem| index.at(stem, &mut reader)).collect::<Vec<_>>();
    let longer = by_name.into_iter().chain(index.starting_with(&content.marks)).filter(is_longer);
    let versions = index.ending_at(content.end, None).into_iter().filter(was_version);

    for entry in versions.chain(longer.filter(|_| content.is_text)) {
        let is_here = entry.names.iter().any(|name| name.path == *path && !name.is_partial && !name.is_gone);
        let is_tied =
            input.has_time_of(&entry) || entry.names.iter().any(|name| may_have_become(&name.path, path));
        let is_start =
            if was_version(&entry) { Some(true) } else { holds_start(&entry, content, path, probe) };
        let by_marks = entry.content.as_ref().is_some_and(|old| agree_by_marks(content, old));
        match is_start {
            // At the entry's own path, it may just as well be that file cut short or edited.
            _ if is_here => {}
            Some(false) => {}
            None if !by_marks => {}
            _ if policy.allows_duplicates => return Some(Verdict::New(Some(entry))),
            Some(true) => return Some(Verdict::Copy { is_reported: !is_tied, of: entry }),
            None if is_tied => return Some(Verdict::Copy { is_reported: true, of: entry }),
            None => {
                let what =
                    format!("it starts as {} does, and is shorter, so it seems an older copy", shown(&entry));
                return Some(Verdict::LeftOut(duplicate(&what)));
            }
        }
    }
    None
}

/// Whether all marks of `short` are those of `long`, and they are too many to agree by chance.
pub(super) fn agree_by_marks(short: &Content, long: &Content) -> bool {
    long.marks.starts_with(&short.marks)
        && long.telling_marks().is_some_and(|count| count <= short.marks.len())
}

/// Whether an entry starts with all of `short`. It reads a file of the entry other than that at `path`, and
/// gives `None` if there is no such file.
pub(super) fn holds_start(
    entry: &Entry,
    short: &Content,
    path: &str,
    probe: &mut dyn PathProbe,
) -> Option<bool> {
    let long = entry.content.as_ref()?;
    if !long.lacks_marks() && !long.marks.starts_with(&short.marks) {
        return Some(false);
    }
    entry.present_names().filter(|name| name.path != path && !name.is_partial).find_map(|name| {
        let is_entry = probe.stamp(&name.path)? == name.stamp || probe.starts_with(&name.path, long.end)?;
        if is_entry { probe.starts_with(&name.path, short.end) } else { None }
    })
}

/// Under `--on-change append`, leaves out an input that starts with no entry but holds the records of one.
fn verdict_on_edited(
    input: &ReadInput<'_>,
    index: &LedgerIndex<'_>,
    policy: Policy,
    probe: &mut dyn PathProbe,
) -> Option<Verdict> {
    if !policy.appends || policy.allows_duplicates {
        return None;
    }
    fn samples(entry: &Entry) -> &[u64] {
        entry.content.as_ref().map_or(&[], |old| &old.samples)
    }
    let found = |entry: &Entry| samples(entry).iter().filter(|sample| input.samples.contains(sample)).count();
    let holds_much_of = |entry: &Entry| 10 * found(entry) > 3 * samples(entry).len();
    let was_cut = |holder: &Entry| {
        holder.more().earlier.contains(&input.content.end)
            || holder.content.as_ref().is_some_and(|old| agree_by_marks(input.content, old))
    };
    if input.holder().is_some_and(|holder| holds_much_of(holder) || was_cut(holder)) {
        return Some(Verdict::LeftOut(Fault::new(
            Reason::Changed,
            "it holds records that were packed under this name, so it seems to have been edited; \
             use --on-change replace to keep only this version, or --allow-duplicates to keep both",
        )));
    }
    let mut others = index.with_samples(input.samples.iter().copied()).into_iter();
    let edited = others.find(|entry| {
        let is_tied = entry.names.iter().any(|name| may_have_become(&name.path, &input.name.path));
        let is_long = entry.content.as_ref().is_some_and(Content::is_long);
        let whole_names = entry.present_names().filter(|name| !name.is_partial).count().max(1);
        // An older copy lacks most of the samples even before it is edited, so two are enough.
        let was_older_copy = found(entry) >= 2 && input.at_path.iter().any(|here| here.id == entry.id);
        was_older_copy
            || ((is_tied || is_long)
                && holds_much_of(entry)
                && standing_names(entry, input, probe).len() < whole_names)
    })?;
    Some(Verdict::LeftOut(Fault::new(
        Reason::Changed,
        format!(
            "it holds records of {}, so it seems to be an edited version; use --allow-duplicates to keep both, \
             and `rm --input-id {}` after that to keep only this one",
            shown(&edited),
            edited.id
        ),
    )))
}

impl ReadInput<'_> {
    /// The entry that was packed from this path, and that other content here would conflict with.
    pub fn holder(&self) -> Option<&Entry> {
        let is_whole_here = |name: &Name| name.path == self.name.path && !name.is_partial;
        self.at_path
            .iter()
            .find(|entry| entry.packed_content().is_some() && entry.names.iter().any(is_whole_here))
    }

    fn starts_with(&self, entry: &Entry) -> bool {
        entry.content.as_ref().is_some_and(|old| {
            let can_grow = (old.is_text && self.content.is_text) || entry.status == Status::Salvaged;
            old.end == self.content.end || (can_grow && self.prefixes.contains(&old.end))
        })
    }

    fn has_time_of(&self, entry: &Entry) -> bool {
        let time = |name: &Name| name.stamp.map(|stamp| stamp.modified);
        time(self.name).is_some() && entry.names.iter().any(|name| time(name) == time(self.name))
    }
}

/// Whether the entry was seen at this path, or is this very file.
fn is_own(name: &Name, entry: &Entry) -> bool {
    let is_same_file = |old: &Name| old.file.is_some() && old.file == name.file;
    entry.names.iter().any(|old| (old.path == name.path && !old.is_gone) || is_same_file(old))
}

/// The entry that an input will most likely prove to start with, going by its first bytes.
pub fn likely_start(
    name: &Name,
    head: &Reading,
    at_path: &[Entry],
    index: &LedgerIndex<'_>,
) -> Option<Entry> {
    let mut entries = at_path.to_vec();
    entries
        .extend(head.digest.iter().chain(&head.prefixes).flat_map(|&end| index.ending_at(end, Some(name))));
    if head.digest.is_none() {
        entries.extend(index.starting_with(&head.marks));
        entries.extend(name.stamp.into_iter().flat_map(|stamp| index.unmarked_with_time(stamp.modified)));
    }
    let fits = |old: &Content| match head.digest {
        None if old.end.length >= head.digest_so_far.length => {
            old.lacks_marks() || old.marks.starts_with(&head.marks)
        }
        all => all == Some(old.end) || (old.is_text && head.prefixes.contains(&old.end)),
    };
    entries.retain(|entry| entry.packed_content().is_some_and(fits));
    let length = |entry: &Entry| entry.content.as_ref().map(|old| old.end.length);
    entries.into_iter().max_by_key(|entry| (is_own(name, entry), length(entry), entry.status.is_live()))
}

fn shown(entry: &Entry) -> String {
    printable(entry.path().unwrap_or("a pipe that was packed"))
}

/// Why a copy of `original`, or with `is_partial` a copy of its start, is left out.
pub fn copy_fault(original: &Entry, is_partial: bool) -> Fault {
    let what = if is_partial { "it is an earlier version of" } else { "it has the same content as" };
    duplicate(&format!("{what} {}", shown(original)))
}

fn duplicate(what: &str) -> Fault {
    Fault::new(Reason::Duplicate, format!("{what}; pack it anyway with --allow-duplicates"))
}

fn not_salvaged(fault: &Fault) -> Fault {
    let why = "it was not salvaged, since the store may hold these records already";
    Fault::new(fault.reason, format!("{}; {why}", fault.detail))
}
