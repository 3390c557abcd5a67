//! `get`: the values of the keys asked, in that order.

use std::sync::Mutex;

use super::in_order::{Out, write_in_order};
use super::naming::NameClashes;
use super::printer::Printer;
use crate::context::Context;
use crate::error::Result;
use crate::parallel::{self, lock};
use crate::store::{Keys, Pick, Prefetch, Snapshot, is_few, lookup_batch, lookup_one};

/// A key with more bytes to read than this is looked up as a batch, which uses all threads.
const LONG_KEY: usize = 256 << 10;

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
    let mut getter = Getter { snapshot, context, pick, printer, out, absent };
    let done = match is_few(snapshot, keys) && !printer.names_values {
        true => keys.iter().try_for_each(|key| getter.one(key)),
        false => getter.batch(keys),
    };
    done.map_err(|error| snapshot.explain(error))
}

struct Getter<'a> {
    snapshot: &'a Snapshot,
    context: &'a Context,
    pick: &'a Pick,
    printer: &'a Printer<'a>,
    out: Out<'a>,
    absent: &'a mut dyn FnMut(&[u8]),
}

impl Getter<'_> {
    fn one(&mut self, key: &[u8]) -> Result<()> {
        let Self { snapshot, context, pick, printer, .. } = *self;
        // The locks here and in `batch` only carry results out of closures that threads may share.
        let (prefetch, printed) = (printer.prefetch(pick), Mutex::new(None));
        write_in_order(
            self.out,
            context,
            &[key],
            || (),
            |(), key, spool| {
                lookup_one(prefetch, snapshot, key, context, |values| {
                    if prefetch != Prefetch::AllBlocks || values.unmapped_bytes() <= LONG_KEY {
                        let clashes = NameClashes::default();
                        *lock(&printed) =
                            Some(printer.with_output(|output| {
                                printer.print(values, pick, &clashes, output, spool)
                            })?);
                    }
                    Ok(())
                })
            },
        )?;
        match parallel::unlock(printed) {
            None => return self.batch(&Keys::from_iter([key])),
            Some(0) => (self.absent)(key),
            Some(_) => {}
        }
        Ok(())
    }

    fn batch(&mut self, keys: &Keys) -> Result<()> {
        let Self { snapshot, context, pick, printer, .. } = *self;
        lookup_batch(printer.prefetch(pick), snapshot, keys, context, |window| {
            let (clashes, absences) =
                (printer.clashes(snapshot, context, window, pick)?, Mutex::new(Vec::new()));
            let written = write_in_order(
                self.out,
                context,
                &window.parts(),
                || window.reader(),
                |reader, part, spool| {
                    printer.with_output(|output| {
                        for number in part.clone() {
                            if printer.print(&mut reader.values(number), pick, &clashes, output, spool)? == 0
                            {
                                lock(&absences).push(number);
                            }
                        }
                        Ok(())
                    })
                },
            );
            // Absent keys are reported even if the output has failed.
            let mut absences = parallel::unlock(absences);
            absences.sort_unstable();
            absences.into_iter().for_each(|number| (self.absent)(window.key(number)));
            written
        })
    }
}
