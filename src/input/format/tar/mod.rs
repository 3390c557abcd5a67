//! tar archives, and WebDataset shards, which differ only in how a member's path becomes its key.

mod sparse;

use std::cell::Cell;
use std::io::{self, Read};

use tar::{Archive, Entry, EntryType};

use self::sparse::SparseFields;
use crate::input::emitter::{Emitter, unlabelled};
use crate::input::fault::{Fault, ParseResult, ends_early, invalid};
use crate::input::magic::{NAME_THE_FORMAT, is_tar, mismatch};
use crate::input::stream::Stream;
use crate::record::{Head, Kind};
use crate::text::counted;

const BLOCK: usize = 512;

/// The most that long names and other extensions may take up before a member. The library holds them whole.
const LONGEST_HEADERS: u64 = 16 << 20;

/// Where a header says what kind of member follows.
const KIND_AT: usize = 156;

/// Archives are padded to a whole number of records, which have 10 KiB by default. More zeros than this
/// count as padding only if they fill a record whose size is a power of two.
const LONGEST_PADDING: u64 = 1 << 20;
const LARGEST_RECORD: u64 = 64 << 20;

/// A name of this length may have been cut to fit a header.
const SHORT_NAME: usize = 99;

type HeadOfPath = fn(&[u8]) -> Head<'_>;

pub fn by_path(mut path: &[u8]) -> Head<'_> {
    while let Some(rest) = path.strip_prefix(b"./") {
        path = rest;
    }
    unlabelled(path, Kind::Blob)
}

/// `a/b.c/1.seg.jpg` has the key `a/b.c/1` and the label `seg.jpg`.
pub fn by_sample(path: &[u8]) -> Head<'_> {
    let name = file_name(path);
    let stem = name.iter().take_while(|&&byte| byte != b'.').count();
    let (key, extension) = path.split_at(path.len() - name.len() + stem);
    Head { key, label: extension.get(1..).unwrap_or_default(), kind: Kind::Blob }
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

pub fn read(from: &mut Stream, head_of: HeadOfPath, records: &mut Emitter) -> ParseResult {
    let head = from.peek(BLOCK);
    if !is_tar(head) && !is_zeros(head) {
        if head.len() < BLOCK && head.contains(&0) {
            return Err(ends_early().into());
        }
        return Err(mismatch("not a tar archive", head, NAME_THE_FORMAT).into());
    }
    let mut skipped = SkippedMembers::default();
    while !from.at_end()? {
        let (start, head) = (from.position(), from.peek(BLOCK));
        if start > 0 && !is_tar(head) {
            return Err(Fault::corrupt(format!(
                "other bytes follow the end of the tar archive, at byte {start}; --salvage keeps the members before them"
            ))
            .into());
        }
        // The header of a volume's label has no size, which the library takes for damage.
        if head.get(KIND_AT) == Some(&b'V') {
            from.advance(BLOCK);
        }
        read_archive(from, head_of, &mut skipped, records)?;
        // Another archive may follow the zeros that end this one.
        let end = from.position();
        while let padding @ [_, ..] = from.peek(BLOCK)
            && is_zeros(padding)
        {
            from.advance(BLOCK);
        }
        let (zeros, size) = (from.position() - end, from.position() - start);
        if zeros > LONGEST_PADDING && !size.is_multiple_of(zeros.next_power_of_two().min(LARGEST_RECORD))
            || zeros > LARGEST_RECORD
        {
            return Err(invalid("more zeros than any padding, as in a download that stopped").into());
        }
    }
    for (count, what) in [
        (skipped.without_data, "with no data (symbolic links, devices or FIFOs)"),
        (skipped.from_macos, "named ._*, in which macOS keeps a file's attributes"),
    ] {
        if count > 0 {
            records.note(format!("passed over {} {what}", counted(count, "member")));
        }
    }
    Ok(())
}

/// How many members give no record, and are not bad.
#[derive(Default)]
struct SkippedMembers {
    without_data: u64,
    from_macos: u64,
}

fn is_zeros(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}

/// Reads up to an end marker.
fn read_archive(
    from: &mut Stream,
    head_of: HeadOfPath,
    skipped: &mut SkippedMembers,
    records: &mut Emitter,
) -> ParseResult {
    let (allowance, hit_end) = (Cell::new(LONGEST_HEADERS), Cell::new(false));
    let mut archive = Archive::new(LimitedHeaders { from, allowance: &allowance, hit_end: &hit_end });
    let mut path = Vec::new();
    for entry in archive.entries()? {
        // The tar crate's messages quote the header, which must stay out of the ledger.
        let mut entry =
            entry.map_err(|_| if hit_end.get() { ends_early() } else { invalid("invalid header") })?;
        allowance.set(u64::MAX);
        records.line += 1;
        path.clear();
        path.extend_from_slice(&entry.path_bytes());
        match entry.header().entry_type() {
            _ if path.ends_with(b"/") => {}
            _ if file_name(&path).starts_with(b"._") => skipped.from_macos += 1,
            EntryType::Directory | EntryType::XGlobalHeader => {}
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                take(&mut entry, &path, head_of, records)?
            }
            // A hard link's bytes were stored earlier under another name, and cannot be read again.
            EntryType::Link if records.admits(head_of(&path)) => {
                records.reject("the member is a hard link; archive it with tar --hard-dereference");
            }
            EntryType::Link => {}
            _ if entry.size() == 0 => skipped.without_data += 1,
            _ => records.reject("the member is of a kind that is not known"),
        }
        let unread = if entry.header().entry_type().is_gnu_sparse() {
            entry.header().entry_size()?
        } else {
            entry.size()
        };
        allowance.set(unread.saturating_add(LONGEST_HEADERS));
    }
    if hit_end.get() {
        return Err(invalid("no end marker, so it was cut between members").into());
    }
    Ok(())
}

fn take(
    entry: &mut Entry<impl Read>,
    path: &[u8],
    head_of: HeadOfPath,
    records: &mut Emitter,
) -> ParseResult {
    let (mut sparse, mut has_path, mut has_unreadable) = (None, false, false);
    for extension in entry.pax_extensions()?.into_iter().flatten() {
        let Ok(extension) = extension else {
            has_unreadable = true;
            continue;
        };
        if let Some(field) = extension.key_bytes().strip_prefix(b"GNU.sparse.") {
            sparse.get_or_insert_with(SparseFields::default).add(field, extension.value_bytes());
        }
        has_path |= matches!(extension.key_bytes(), b"path" | b"GNU.sparse.name");
    }
    // The library cannot read an extension with a newline in it, and falls back on the plain header's name.
    let name = entry.header().path_bytes();
    if has_unreadable && !has_path && (sparse.is_some() || name.len() >= SHORT_NAME || name.contains(&b'?')) {
        records.reject(
            "the member's full name cannot be read from its pax header; archive it with --format=gnu",
        );
        return Ok(());
    }
    let head = head_of(sparse.as_ref().and_then(|sparse| sparse.name.as_deref()).unwrap_or(path));
    let stored = entry.size();
    if !records.admits(head) {
        return Ok(());
    }
    let Some(sparse) = &sparse else { return records.stream(head, stored, entry) };
    match sparse.expand(entry, stored) {
        Some((size, mut content)) => records.stream(head, size, &mut content)?,
        None => records.reject("the member is a sparse file whose list of regions is wrong"),
    }
    Ok(())
}

/// Limits how much the tar crate may read, so that a false length in a header cannot draw all of the input
/// into memory.
struct LimitedHeaders<'r, 's> {
    from: &'r mut Stream<'s>,
    allowance: &'r Cell<u64>,
    hit_end: &'r Cell<bool>,
}

impl Read for LimitedHeaders<'_, '_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.from.read(into)?;
        self.hit_end.set(self.hit_end.get() || (count == 0 && !into.is_empty()));
        self.allowance.set(self.allowance.get().checked_sub(count as u64).ok_or(io::ErrorKind::InvalidData)?);
        Ok(count)
    }
}
