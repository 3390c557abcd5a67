//! `dump` and `ls`: all records, a bucket after another.

use super::get::{Pick, Printer, get};
use super::in_order::{Out, write_in_order};
use super::select::Selection;
use crate::context::Context;
use crate::error::Result;
use crate::store::Snapshot;

pub fn dump(
    snapshot: &Snapshot,
    context: &Context,
    selection: &Selection,
    printer: &Printer<'_>,
    out: Out<'_>,
) -> Result<()> {
    // A scan passes each record only once, so it cannot count a key's values before it writes them.
    if printer.with_output(|output| Ok(output.needs_outline()))? {
        return selection.keys(snapshot, context, |keys| {
            get(snapshot, context, keys, &Pick::default(), printer, out, &mut |_| ())
        });
    }
    let buckets = selection.buckets(snapshot, context, "reading")?;
    write_in_order(
        out,
        context,
        &buckets,
        || (),
        |(), &(bucket, _), spool| {
            printer.with_output(|output| {
                selection.scan(snapshot, context, bucket, |record| {
                    output.record(record, &mut spool.bytes)?;
                    spool.drain()
                })?;
                output.end_bucket(&mut spool.bytes)
            })
        },
    )
}
