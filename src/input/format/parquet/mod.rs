//! Parquet tables. Only the footer and the wanted columns are read, so they alone make the digest.
//!
//! ```text
//! file      reads the bytes of column chunks, and hashes them
//! pages     decompresses them
//! scan      decodes them to values and levels
//! rows      puts rows together by the `schema`, writing each value as `scalar` says, on several `threads`
//! fields    chooses the key and the values, and gives records to the `Emitter`
//! ```

mod fields;
mod file;
mod pages;
mod panics;
mod rows;
mod scalar;
mod scan;
mod schema;
mod threads;

use std::sync::Arc;

use self::fields::ChosenFields;
use self::file::{MAGIC, ParquetFile};
use self::scan::ColumnScan;
use self::schema::Node;
use self::threads::RowAssembly;
use super::decode::ValueDecoder;
use crate::input::digest::Digest;
use crate::input::emitter::Emitter;
use crate::input::fault::{Fault, ParseError, ParseResult};
use crate::input::magic::{MAGIC_LENGTH, mismatch};
use crate::input::rules::ReadRules;
use crate::input::source::{Input, Stamp};
use crate::input::stream::Stream;

/// With no `records`, the columns are hashed and not decoded.
pub fn read(
    content: &mut Stream,
    input: &Input,
    stamp: Option<Stamp>,
    rules: &ReadRules,
    records: Option<&mut Emitter>,
    progress: &dyn Fn(u64),
) -> ParseResult<Digest> {
    check_start(content)?;
    let counted = content.position() + content.buffered().len() as u64;
    let file = Arc::new(ParquetFile::open(&input.source, stamp, content)?);
    // The bytes that came through `content` have been reported to `progress` already. If the file was copied
    // to a temporary one, that is all of them.
    let uncounted = if content.position() > 0 { 0 } else { file.size.saturating_sub(counted) };
    let partition =
        schema::partition(input.path.as_deref().filter(|_| !input.source.is_pipe()).unwrap_or(""));
    let (mut group, mut reported) = (0, 0);
    let hash = read_file(&file, &partition, rules, records, &mut group, &mut |share| {
        let reached = (share * uncounted as f64) as u64;
        progress(reached.saturating_sub(std::mem::replace(&mut reported, reached)));
    });
    progress(uncounted.saturating_sub(reported));
    let describe = |how: &str| match group {
        0 => format!("Parquet data {how}"),
        _ => format!("Parquet data {how}, in row group {group}"),
    };
    match hash {
        Ok(hash) => Ok(file.check().map(|()| Digest { length: file.size, hash: hash.into() })?),
        Err(ParseError::Input(error)) => {
            Err(file.check().err().unwrap_or_else(|| Fault::or_corrupt(error, describe)).into())
        }
        Err(failure) => Err(failure),
    }
}

fn check_start(content: &mut Stream) -> Result<(), Fault> {
    let fault = match content.peek(MAGIC_LENGTH) {
        [] => Fault::empty("Parquet"),
        head if head.starts_with(MAGIC) || MAGIC.starts_with(head) => return Ok(()),
        [b'P', b'A', b'R', b'E', ..] => Fault::wrong_format("it is encrypted Parquet; decrypt it first"),
        head => mismatch("not Parquet", head, "fetch it again, or name its format with --from"),
    };
    content.check().and(Err(fault))
}

/// Gives the hash. `group` is set to the last row group opened, from 1, and `progress` is told the share done.
fn read_file(
    file: &Arc<ParquetFile>,
    partition: &[&str],
    rules: &ReadRules,
    records: Option<&mut Emitter>,
    group: &mut usize,
    progress: &mut dyn FnMut(f64),
) -> ParseResult<u128> {
    let footer = file.footer()?;
    let metadata = panics::catch(|| file::metadata(&footer))?;
    let row = Node::row(metadata.file_metadata().schema(), partition)?;
    let chosen = ChosenFields::of(&row, rules)?;
    let wanted = chosen.columns();
    let kinds = chosen.kinds(metadata.file_metadata());
    let mut scan = ColumnScan::new(file, &metadata, &wanted, kinds, (rules.memory / 8).min(32 << 20) as u64);
    scan.hasher.write(partition.join("/").as_bytes());
    scan.hasher.write(&footer);
    drop(footer);

    let scanned = match records {
        Some(records) => {
            let mut decoder = ValueDecoder::new(rules.options.decode);
            let work = RowAssembly { fields: &chosen.fields, wanted: &wanted, threads: rules.threads };
            work.run(&mut scan, &mut |batch| {
                progress(batch.progress / metadata.num_row_groups() as f64);
                chosen.take(batch, rules, &mut decoder, records)
            })
        }
        None => Ok(panics::catch(|| {
            while scan.open_next()? {}
            Ok(())
        })?),
    };
    *group = scan.opened;
    scanned.map(|()| scan.hasher.finish_128())
}
