//! `dump` and `ls`: all records, a bucket after another.

use super::in_order::{Out, Spool, most_ahead, write_in_order};
use super::printer::Printer;
use crate::context::Context;
use crate::error::Result;
use crate::format::commit::{Segment, Totals};
use crate::ops::select::{Selection, for_scans};
use crate::store::{Depth, Prefetch, Slice, Snapshot, Which, Window, lookup_batch};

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
            printer.prefetch(pick),
            snapshot,
            context,
            selection,
            out,
            |context, window, spool| {
                let (mut reader, clashes) =
                    (window.reader(), printer.clashes(snapshot, context, window, pick)?);
                printer.with_output(|output| {
                    for number in window.keys.clone() {
                        let mut values = reader.values(number);
                        // Each selected key has a value, but not each has an nth.
                        if !matches!(pick.which, Which::Nth(_)) || values.count(pick)? > 0 {
                            printer.print(&mut values, pick, &clashes, output, spool)?;
                        }
                    }
                    Ok(())
                })
            },
        );
    }
    let depth = if printer.needs_bytes { Depth::Values } else { Depth::Heads };
    each_slice(snapshot, context, selection, out, |context, slice, spool| {
        printer.with_output(|output| {
            selection.scan_to(depth, snapshot, context, slice, |record| {
                output.record(record, &mut spool.bytes)?;
                spool.drain()
            })?;
            output.end_bucket(&mut spool.bytes)
        })
    })
}

/// Looks up every selected key, a slice to a thread, and writes what `print` makes of them.
pub fn by_lookup(
    prefetch: Prefetch,
    snapshot: &Snapshot,
    context: &Context,
    selection: &Selection,
    out: Out<'_>,
    print: impl Fn(&Context, &Window<'_>, &mut Spool<'_, '_>) -> Result<()> + Sync,
) -> Result<()> {
    each_slice(snapshot, context, selection, out, |context, slice, spool| {
        let alone = context.for_one_thread(2);
        selection.keys(snapshot, &alone, slice, |keys| {
            lookup_batch(prefetch, snapshot, keys, &alone, |window| print(&alone, window, spool))
        })
    })
}

/// Runs `print` on slices of the selected buckets side by side, and writes their output in order.
fn each_slice(
    snapshot: &Snapshot,
    context: &Context,
    selection: &Selection,
    out: Out<'_>,
    print: impl Fn(&Context, &Slice, &mut Spool<'_, '_>) -> Result<()> + Sync,
) -> Result<()> {
    let written = selection.buckets(snapshot, context, "reading").and_then(|buckets| {
        let context = for_scans(snapshot, context, &buckets);
        let slices = buckets
            .iter()
            .flat_map(|&(bucket, segments)| Slice::all_of(bucket, slice_count(snapshot, &context, segments)));
        let work = |(): &mut (), slice: &Slice, spool: &mut Spool<'_, '_>| print(&context, slice, spool);
        write_in_order(out, &context, &Vec::from_iter(slices), || (), work)
    });
    written.map_err(|error| snapshot.explain(error))
}

/// A thread can hold only so much output while it waits for its turn, so a large bucket is cut into
/// slices that fit. Each cut costs a block of each run, and on a remote store several requests.
fn slice_count(snapshot: &Snapshot, context: &Context, segments: &[Segment]) -> u32 {
    if context.threads == 1 || snapshot.files.is_remote() {
        return 1;
    }
    let Totals { records, value_bytes } = segments.iter().map(|segment| segment.totals).sum();
    // A guess at the output, with room for keys and for base64.
    let size = (value_bytes / 2 * 3).saturating_add(records.saturating_mul(32));
    let extents: u64 = segments.iter().map(|segment| u64::from(segment.extents)).sum();
    let cost_of_cut = extents * snapshot.commit.block_size() as u64;
    size.div_ceil((most_ahead(context) as u64).max(16 * cost_of_cut)).clamp(1, 4096) as u32
}
