//! Finding the sound blocks of a data file from its bytes alone, whatever state it is in.

use std::ops::Range;
use std::sync::Arc;

use super::scanner::Scanner;
use crate::error::Result;
use crate::format::compress::BlockDecompressor;
use crate::format::index::Extent;
use crate::format::records::RecordParser;
use crate::record::Record;
use crate::store::files::damage;
use crate::store::sealed::SealedFile;

/// Returns the extents of the sound blocks within `range`, in input order, and visits their records.
/// Past damage, it tries each offset until a block's checksum holds.
pub fn find_sound_blocks(
    file: &Arc<SealedFile>,
    range: Range<u64>,
    mut visit: impl FnMut(&Record<'_>),
) -> Result<Vec<Extent>> {
    let size = damage(file.size())?.unwrap_or(0);
    let mut scanner = Scanner::new(file.clone(), range.start..range.end.min(size), 2 << 20);
    let (mut extents, mut decompressor) = (Vec::new(), BlockDecompressor::default());
    while !scanner.rest.is_empty() {
        let offset = scanner.rest.start;
        let Ok(header) = scanner.next(&mut decompressor)? else {
            scanner.rest.start += 1;
            continue;
        };
        let mut records = RecordParser::new(scanner.records());
        while let Some(stored) = records.next().map_err(file.damaged_at(offset))? {
            visit(&stored.record);
        }
        Extent { run: header.run, largest: header.plain as u32, offset, length: header.length as u64 }
            .join(&mut extents);
    }
    extents.sort_by_key(|extent| extent.run);
    Ok(extents)
}
