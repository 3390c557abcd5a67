//! Bundles: files that the small segments of one reducer share, so that a small append to an object
//! store makes few objects.
//!
//! A list names all of a bundle or none of it. So no bytes stay behind where `rm` would not find them.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;

use super::Transaction;
use crate::error::Result;
use crate::format::commit::{InBundle, List, Segment};
use crate::format::names::{self, Txn};
use crate::format::seal::FileKind;
use crate::parallel;
use crate::store::held::Held;

/// The segments of one bundle, each with its bucket.
type Bundled = Vec<(u32, Segment)>;

impl Transaction {
    /// Has the small segments that an append to a remote store writes from now on go into bundles.
    pub(in crate::store) fn bundle_small_segments(&mut self) {
        if self.files().is_remote() && !self.next.lists.is_empty() {
            // Offsets in a bundle have 32 bits.
            let room = (self.context.memory / 8).min(256 << 20);
            self.base.files.held = Some(Arc::new(Held::new(room)));
        }
    }

    /// Writes a bundle of the list's held segments, and one for the rest of each bundle that has lost a
    /// segment. Returns the list as it then stands, and the names of the new files.
    pub(super) fn write_bundles(&self, reducer: u32, list: &List) -> Result<(List, Vec<String>)> {
        let mut groups = BTreeMap::<Option<Txn>, Bundled>::new();
        for (&bucket, segments) in list {
            for segment in
                segments.iter().filter(|one| one.bundle.is_some() || self.held(bucket, one).is_some())
            {
                groups.entry(segment.bundle.map(|old| old.txn)).or_default().push((bucket, *segment));
            }
        }
        groups.retain(|_, members| members[0].1.bundle.is_none_or(|old| size(members) != old.size));
        let groups = Vec::from_iter(groups.into_values());
        let txns =
            parallel::map(self.files().together(), &groups, |members| self.write_bundle(reducer, members))?;

        let mut list = list.clone();
        for (members, &txn) in groups.iter().zip(&txns) {
            let (mut offset, size) = (0, size(members));
            for (bucket, member) in members {
                for segment in list.get_mut(bucket).into_iter().flatten().filter(|one| *one == member) {
                    segment.bundle = Some(InBundle { txn, offset, size });
                }
                offset += member.bundled_bytes() as u32;
            }
        }
        Ok((list, txns.into_iter().map(|txn| names::bundle(reducer, txn)).collect()))
    }

    /// The data file and the index of a segment that waits in memory.
    pub(super) fn held(&self, bucket: u32, segment: &Segment) -> Option<[Arc<Vec<u8>>; 2]> {
        self.files().held.as_ref()?;
        let file = |kind, txn| self.files().held(&self.next.shape.file(kind, bucket, txn).0);
        Some([file(FileKind::Data, segment.data)?, file(FileKind::Index, segment.index)?])
    }

    fn write_bundle(&self, reducer: u32, members: &Bundled) -> Result<Txn> {
        let (files, mut bytes) = (self.files(), Vec::new());
        if let Some(old) = members[0].1.bundle {
            let name = names::bundle(reducer, old.txn);
            let old = files.storage.read(&name).map_err(files.read_failed(&name))?;
            for (_, member) in members {
                let start = member.bundle.map_or(0, |at| at.offset as usize);
                let own = old.get(start..start + member.bundled_bytes() as usize);
                bytes.extend(own.ok_or_else(|| files.read_failed(&name)(ErrorKind::UnexpectedEof.into()))?);
            }
        } else {
            let held = members.iter().filter_map(|(bucket, member)| self.held(*bucket, member));
            held.flatten().for_each(|file| bytes.extend_from_slice(&file));
        }
        let txn = Txn::new(self.next.number);
        files.write(&names::bundle(reducer, txn), &bytes).map(|()| txn)
    }
}

fn size(members: &Bundled) -> u32 {
    members.iter().map(|(_, member)| member.bundled_bytes()).sum::<u64>() as u32
}
