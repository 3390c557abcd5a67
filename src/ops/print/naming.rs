//! Looking up what is needed to name values as files. A name depends only on the store, and not on what else
//! a command asks for, so several commands can fill one folder.

use foldhash::HashSet;

use crate::context::Context;
use crate::error::Result;
use crate::output::{MAX_PATH, NUMBER_WIDTH};
use crate::store::{KeyValues, Keys, Pick, Prefetch, Snapshot, Which, lookup_each};

/// The number of the first picked value, unless labels alone tell the key's values apart.
pub fn first_number(values: &mut KeyValues<'_>, pick: &Pick) -> Result<Option<u64>> {
    let first = match &pick.which {
        Which::All => 1,
        Which::Nth(numbers) => *numbers.start(),
        Which::Last | Which::LastOfEachLabel => return Ok(None),
    };
    let (mut count, mut labels, mut labels_differ) = (0, HashSet::default(), true);
    values.count_labels(pick, |label, values| {
        count += values;
        labels_differ = labels_differ && values == 1 && !label.is_empty() && labels.insert(label.to_vec());
        labels_differ || count < 2
    })?;
    Ok((count > 1 && !labels_differ).then_some(first))
}

/// The files and folders of other keys that are in the way of a key's folders, as the file `a` is for the key
/// `a/b`.
#[derive(Default)]
pub struct NameClashes {
    files: HashSet<Vec<u8>>,
    /// Folders of numbered values.
    numbered: HashSet<Vec<u8>>,
}

impl NameClashes {
    pub fn find<'k>(
        snapshot: &Snapshot,
        context: &Context,
        keys: impl Iterator<Item = &'k [u8]>,
        pick: &Pick,
    ) -> Result<Self> {
        let context = Context { memory: (context.memory / 4).max(1 << 20), ..context.clone() };
        let (mut found, mut asked, mut suspects) = (Self::default(), HashSet::default(), Keys::default());
        for folder in keys.flat_map(|key| slashes(key).map(|slash| &key[..slash])) {
            // A file is named for its key, or for its key, a dot and its label.
            let name = memchr::memrchr(b'/', folder).map_or(0, |slash| slash + 1);
            let stems = memchr::memchr_iter(b'.', &folder[name..]).map(|dot| &folder[..name + dot]);
            suspects.extend(stems.chain([folder]).filter(|&key| asked.insert(key)));
            if suspects.is_full(context.memory) {
                found.add(snapshot, &context, &std::mem::take(&mut suspects), pick)?;
                asked.clear();
            }
        }
        found.add(snapshot, &context, &suspects, pick)?;
        Ok(found)
    }

    fn add(&mut self, snapshot: &Snapshot, context: &Context, keys: &Keys, pick: &Pick) -> Result<()> {
        lookup_each(Prefetch::OutsideSpans, snapshot, keys, context, |_, values| {
            let key = values.key();
            if first_number(values, pick)?.is_some() {
                self.numbered.insert(key.to_vec());
                return Ok(());
            }
            values.count_labels(pick, |label, _| {
                self.files.insert(if label.is_empty() { key.to_vec() } else { [key, label].join(&b'.') });
                true
            })
        })
    }

    /// `None` if all of a key's slashes can make folders; else the length of the part in which they can.
    pub fn folders_of(&self, key: &[u8]) -> Option<usize> {
        let starts_with_number =
            |rest: &[u8]| rest.get(..NUMBER_WIDTH).is_some_and(|start| start.iter().all(u8::is_ascii_digit));
        slashes(key).find(|&slash| {
            let (folder, rest) = (&key[..slash], &key[slash + 1..]);
            self.files.contains(folder) || (starts_with_number(rest) && self.numbered.contains(folder))
        })
    }
}

/// The positions of the slashes that may make folders. A key that is too long for a path has none.
fn slashes(key: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(b'/', if key.len() <= MAX_PATH { key } else { &[] })
}
