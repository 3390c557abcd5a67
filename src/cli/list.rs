//! `blobpack dump` and `blobpack ls`.

use std::io::{self, IsTerminal};

use anyhow::Result;

use super::get;
use super::pick::PickArguments;
use super::session::{Exit, Session};
use crate::ops::inputs::InputChoice;
use crate::ops::printer::Printer;
use crate::ops::select::Selection;
use crate::output::{Field, KeyList, KeyStyle, Output, OutputFormat, OutputOptions};
use crate::store::Prefetch;
use crate::store::ledger::{Ledger, Paths};
use crate::{Location, Record, Store, ops};

#[derive(clap::Args)]
pub struct DumpArguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    pick: PickArguments,
    #[command(flatten)]
    output: OutputOptions,
}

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

pub fn dump(session: &Session, DumpArguments { selection, pick, output }: DumpArguments) -> Result<Exit> {
    let (output, to_terminal) = (get::with_json(session, output), io::stdout().is_terminal());
    let selection = Selection { pick: pick.pick(&output), ..selection };
    print_all(session, selection, &pick.inputs, &output, &|| output.open(OutputFormat::Tsv, to_terminal))
}

pub fn ls(session: &Session, arguments: &LsArguments) -> Result<Exit> {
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
    let store = session.open()?;
    let paths = Ledger::read(&store.snapshot)?.paths()?;
    session.print(|out| {
        ops::dump::by_lookup(
            Prefetch::OutsideSpans,
            &store.snapshot,
            &store.context,
            &arguments.selection,
            out,
            |_, window, spool| {
                let mut reader = window.reader();
                window.keys.clone().try_for_each(|number| {
                    reader.values(number).locate(|nth, record, location| {
                        push_location(&store, &paths, (nth, record, location), style, &mut spool.bytes)?;
                        spool.drain()
                    })
                })
            },
        )
    })?;
    Ok(Exit::Done)
}

fn print_all(
    session: &Session,
    mut selection: Selection,
    inputs: &InputChoice,
    output: &OutputOptions,
    open: &(dyn Fn() -> crate::Result<Box<dyn Output>> + Sync),
) -> Result<Exit> {
    let printer = Printer::new(open)?;
    let store = session.open()?;
    selection.pick.inputs = inputs.numbers(&store.snapshot)?;
    session.print(|out| {
        let out = &mut output.wrap(out, session.context.memory);
        ops::dump::dump(&store.snapshot, &store.context, &selection, &printer, out)?;
        get::finish(session, printer, output, out)
    })?;
    Ok(Exit::Done)
}

pub fn key_style(session: &Session, null: bool) -> KeyStyle {
    if session.json {
        KeyStyle::Json
    } else if null {
        KeyStyle::NulEnded
    } else if io::stdout().is_terminal() {
        KeyStyle::Terminal
    } else {
        KeyStyle::Line
    }
}

/// Adds the line that says where a value lies.
pub fn push_location(
    store: &Store,
    paths: &Paths,
    (nth, record, location): (u64, &Record<'_>, Location<'_>),
    style: KeyStyle,
    out: &mut Vec<u8>,
) -> crate::Result<()> {
    let label = String::from_utf8_lossy(record.head.label);
    let fields = [
        ("nth", Field::Number(nth)),
        ("label", Field::Text(Some(&*label).filter(|label| !label.is_empty()))),
        ("size", Field::Number(record.size())),
        ("data_file", Field::Text(Some(location.data_file))),
        ("block_offset", Field::Number(location.block_offset)),
        ("offset_in_block", Field::Number(location.offset_in_block as u64)),
        ("codec", Field::Text(Some(location.codec.name()))),
        ("bucket", Field::Number(store.snapshot.layout().place(record.head.key).bucket.into())),
        ("input", Field::Text(paths.get(record.input))),
        ("offset", location.offset.map_or(Field::Text(None), Field::Number)),
    ];
    style.push_line(record.head.key, &fields, out)
}
