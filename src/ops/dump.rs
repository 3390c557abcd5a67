//! `dump` and `ls`: all records, a bucket after another.

use super::in_order::{Out, Spool, write_in_order};
use super::printer::Printer;
use super::select::{Selection, for_scans};
use crate::context::Context;
use crate::error::Result;
use crate::store::{Depth, Gathering, Snapshot, Which, Window, lookup_for};

pub fn dump(
    snapshot: &Snapshot,
    context: &Context,
    selection: &Selection,
    printer: &Printer<'_>,
    out: Out<'_>,
) -> Result<()> {
    let pick = &selection.pick;
    // A scan passes each record only once, so it cannot count a key's values before it writes them.
    if printer.needs_outline || pick.which != Which::All || pick.range.is_some() {
        return by_lookup(
            printer.gathering(pick),
            snapshot,
            context,
            selection,
            out,
            |context, window, spool| {
                let (mut reader, obstacles) =
                    (window.reader(), printer.obstacles(snapshot, context, window, pick)?);
                printer.with_output(|output| {
                    for number in window.keys.clone() {
                        let mut values = reader.values(number);
                        // Each selected key has a value, but not each has an nth.
                        if !matches!(pick.which, Which::Nth(_)) || values.count(pick)? > 0 {
                            printer.print(&mut values, pick, &obstacles, output, spool)?;
                        }
                    }
                    Ok(())
                })
            },
        );
    }
    let depth = if printer.needs_bytes() { Depth::Values } else { Depth::Heads };
    each_bucket(snapshot, context, selection, out, |context, bucket, spool| {
        printer.with_output(|output| {
            selection.scan_to(depth, snapshot, context, bucket, |record| {
                output.record(record, &mut spool.bytes)?;
                spool.drain()
            })?;
            output.end_bucket(&mut spool.bytes)
        })
    })
}

/// Looks up every selected key, a bucket to a thread, and writes what `print` makes of them.
pub fn by_lookup(
    gathering: Gathering,
    snapshot: &Snapshot,
    context: &Context,
    selection: &Selection,
    out: Out<'_>,
    print: impl Fn(&Context, &Window<'_>, &mut Spool<'_, '_>) -> Result<()> + Sync,
) -> Result<()> {
    each_bucket(snapshot, context, selection, out, |context, bucket, spool| {
        let alone = context.for_one_thread(2);
        selection.keys(snapshot, &alone, bucket, |keys| {
            lookup_for(gathering, snapshot, keys, &alone, |window| print(&alone, window, spool))
        })
    })
}

/// Runs `print` on the selected buckets side by side, and writes their output in order.
fn each_bucket(
    snapshot: &Snapshot,
    context: &Context,
    selection: &Selection,
    out: Out<'_>,
    print: impl Fn(&Context, u32, &mut Spool<'_, '_>) -> Result<()> + Sync,
) -> Result<()> {
    let written = selection.buckets(snapshot, context, "reading").and_then(|buckets| {
        let context = for_scans(snapshot, context, &buckets);
        write_in_order(
            out,
            &context,
            &buckets,
            || (),
            |(), &(bucket, _), spool| print(&context, bucket, spool),
        )
    });
    written.map_err(|error| snapshot.explain(error))
}
