//! `get`: the values of the keys asked, in that order.

use std::num::NonZeroU64;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashSet;

use super::in_order::{Out, Spool, write_in_order};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::output::{Outline, Output};
use crate::parallel::{self, lock};
use crate::record::Record;
use crate::store::{Keys, Snapshot, ValueReader, lookup};
use crate::text::parse_positive;

// Which of a key's values are wanted.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Pick {
    /// Only each key's Nth value, from 1
    #[arg(long, value_name = "N", value_parser = parse_positive::<NonZeroU64>, conflicts_with = "last")]
    pub nth: Option<NonZeroU64>,

    /// Only each key's last value
    #[arg(long)]
    pub last: bool,

    /// Only values with this label; may repeat, and applies before --nth and --last
    #[arg(long, value_name = "L")]
    pub label: Vec<String>,
}

impl Pick {
    pub fn is_everything(&self) -> bool {
        self.nth.is_none() && !self.last && self.label.is_empty()
    }

    /// Visits the `nth` of the values that have a wanted label, or all of them, and says how many that were.
    #[inline]
    fn each(
        &self,
        reader: &mut ValueReader<'_>,
        key: usize,
        nth: Option<u64>,
        mut visit: impl FnMut(&Record<'_>) -> Result<()>,
    ) -> Result<u64> {
        let mut seen = 0;
        reader.each(key, |record, _| {
            if !self.label.is_empty() && !self.label.iter().any(|label| label.as_bytes() == record.head.label)
            {
                return Ok(());
            }
            seen += u64::from(record.starts_value());
            if nth.is_none_or(|nth| nth == seen) { visit(record) } else { Ok(()) }
        })?;
        Ok(nth.map_or(seen, |nth| u64::from((1..=seen).contains(&nth))))
    }

    fn outline(&self, reader: &mut ValueReader<'_>, key: usize, nth: Option<u64>) -> Result<Outline> {
        let (mut labels, mut labels_differ) = (HashSet::default(), true);
        let values = self.each(reader, key, nth, |record| {
            let label = record.head.label;
            labels_differ = labels_differ
                && (!record.starts_value() || (!label.is_empty() && labels.insert(label.to_vec())));
            Ok(())
        })?;
        Ok(Outline { values, labels_differ })
    }
}

/// Writes records in one output format, through as many instances of it as there are parts to the work.
pub struct Printer<'a> {
    open: &'a (dyn Fn() -> Result<Box<dyn Output>> + Sync),
    bare_blobs: AtomicU64,
}

impl<'a> Printer<'a> {
    pub fn new(open: &'a (dyn Fn() -> Result<Box<dyn Output>> + Sync)) -> Result<Self> {
        open().map(|_| Self { open, bare_blobs: 0.into() })
    }

    pub(super) fn with_output<T>(&self, work: impl FnOnce(&mut dyn Output) -> Result<T>) -> Result<T> {
        let mut output = (self.open)()?;
        let result = work(&mut *output);
        self.bare_blobs.fetch_add(output.bare_blobs(), Relaxed);
        result
    }

    /// Ends the output, and says whether several blobs went out with nothing between them.
    pub fn finish(self, out: Out<'_>) -> Result<bool> {
        let mut bytes = Vec::new();
        self.with_output(|output| output.finish(&mut bytes))?;
        out.write_all(&bytes).map_err(Error::Output)?;
        Ok(self.bare_blobs.into_inner() > 1)
    }
}

/// Writes the picked values of `keys`, and tells `absent` of each key that has none.
pub fn get(
    snapshot: &Snapshot,
    context: &Context,
    keys: &Keys,
    pick: &Pick,
    printer: &Printer<'_>,
    out: Out<'_>,
    absent: &mut dyn FnMut(&[u8]),
) -> Result<()> {
    lookup(snapshot, keys, context, |window| {
        let absences = Mutex::new(Vec::new());
        let written = write_in_order(
            out,
            context,
            &window.parts(),
            || window.reader(),
            |reader, part, spool| {
                printer.with_output(|output| {
                    for number in part.clone() {
                        if answer(reader, number, window.key(number), pick, output, spool)? == 0 {
                            lock(&absences).push(number);
                        }
                    }
                    Ok(())
                })
            },
        );
        // These count even if the output has been cut short.
        let mut absences = parallel::unlock(absences);
        absences.sort_unstable();
        absences.into_iter().for_each(|number| absent(window.key(number)));
        written
    })
}

#[inline]
pub(super) fn answer(
    reader: &mut ValueReader<'_>,
    number: usize,
    key: &[u8],
    pick: &Pick,
    output: &mut dyn Output,
    spool: &mut Spool<'_, '_>,
) -> Result<u64> {
    let nth =
        if pick.last { Some(pick.each(reader, number, None, |_| Ok(()))?) } else { pick.nth.map(u64::from) };
    if output.needs_outline() {
        let outline = pick.outline(reader, number, nth)?;
        output.begin_key(key, outline, &mut spool.bytes)?;
        if !output.needs_records() {
            return Ok(outline.values);
        }
    }
    pick.each(reader, number, nth, |record| {
        output.record(record, &mut spool.bytes)?;
        spool.drain()
    })
}
