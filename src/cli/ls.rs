//! `blobpack ls`.

use anyhow::Result;

use super::printing::{key_style, print_all, push_location};
use super::session::{Exit, Session};
use crate::ops::inputs::InputChoice;
use crate::ops::print::by_lookup;
use crate::ops::select::Selection;
use crate::output::{KeyList, OutputOptions};
use crate::store::Prefetch;
use crate::store::ledger::Ledger;

#[derive(clap::Args)]
pub struct LsArguments {
    /// Add each key's number of values and their bytes
    #[arg(short, long)]
    long: bool,

    /// List each value: key, nth, label, size, data file, block offset, offset in block, codec, bucket, input, offset
    #[arg(long, conflicts_with = "long")]
    values: bool,

    /// End each line with NUL, not with a newline
    #[arg(short = '0', long)]
    null: bool,

    #[command(flatten)]
    selection: Selection,
}

pub fn run(session: &Session, arguments: &LsArguments) -> Result<Exit> {
    let style = key_style(session, arguments.null);
    if !arguments.values {
        return print_all(
            session,
            arguments.selection.clone(),
            &InputChoice::default(),
            &OutputOptions::default(),
            &|| Ok(Box::new(KeyList::new(style, arguments.long))),
        );
    }
    let snapshot = session.open()?;
    let paths = Ledger::read(&snapshot)?.paths()?;
    session.print(|out| {
        by_lookup(
            Prefetch::OutsideSpans,
            &snapshot,
            &session.context,
            &arguments.selection,
            out,
            |_, window, spool| {
                let mut reader = window.reader();
                window.keys.clone().try_for_each(|number| {
                    reader.values(number).locate(|nth, record, location| {
                        push_location(&snapshot, &paths, (nth, record, location), style, &mut spool.bytes)?;
                        spool.drain()
                    })
                })
            },
        )
    })?;
    Ok(Exit::Done)
}
