//! `dump` and `ls`: all records, a bucket after another.

use super::get::{Pick, Printer, answer};
use super::in_order::{Out, Spool, write_in_order};
use super::select::Selection;
use crate::context::Context;
use crate::error::Result;
use crate::store::{Snapshot, Window, lookup};

pub fn dump(
    snapshot: &Snapshot,
    context: &Context,
    selection: &Selection,
    printer: &Printer<'_>,
    out: Out<'_>,
) -> Result<()> {
    // A scan passes each record only once, so it cannot count a key's values before it writes them.
    if printer.with_output(|output| Ok(output.needs_outline()))? {
        return by_lookup(snapshot, context, selection, out, |window, spool| {
            let (mut reader, all) = (window.reader(), Pick::default());
            printer.with_output(|output| {
                window.keys.clone().try_for_each(|number| {
                    answer(&mut reader, number, window.key(number), &all, output, spool).map(drop)
                })
            })
        });
    }
    each_bucket(snapshot, context, selection, out, |bucket, spool| {
        printer.with_output(|output| {
            selection.scan(snapshot, context, bucket, |record| {
                output.record(record, &mut spool.bytes)?;
                spool.drain()
            })?;
            output.end_bucket(&mut spool.bytes)
        })
    })
}

/// Looks up every selected key, a bucket to a thread, and writes what `print` makes of them.
pub fn by_lookup(
    snapshot: &Snapshot,
    context: &Context,
    selection: &Selection,
    out: Out<'_>,
    print: impl Fn(&Window<'_>, &mut Spool<'_, '_>) -> Result<()> + Sync,
) -> Result<()> {
    let alone = Context { threads: 1, memory: context.memory_per_thread() / 2, ..context.clone() };
    each_bucket(snapshot, context, selection, out, |bucket, spool| {
        selection.keys(snapshot, &alone, bucket, |keys| {
            lookup(snapshot, keys, &alone, |window| print(window, spool))
        })
    })
}

/// Runs `print` on the selected buckets side by side, and writes their output in order.
fn each_bucket(
    snapshot: &Snapshot,
    context: &Context,
    selection: &Selection,
    out: Out<'_>,
    print: impl Fn(u32, &mut Spool<'_, '_>) -> Result<()> + Sync,
) -> Result<()> {
    let buckets = selection.buckets(snapshot, context, "reading")?;
    write_in_order(out, context, &buckets, || (), |(), &(bucket, _), spool| print(bucket, spool))
}
