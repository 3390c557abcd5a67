//! `blobpack dump` and `blobpack ls`.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use serde_json::json;

use super::{Exit, Session, get};
use crate::ops::get::Printer;
use crate::ops::select::Selection;
use crate::ops::stat::{Location, locate};
use crate::output::{KeyList, KeyStyle, Output, OutputFormat, OutputOptions};
use crate::store::Keys;
use crate::store::ledger::Ledger;
use crate::{Error, Store, ops};

#[derive(clap::Args)]
pub struct DumpArguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    output: OutputOptions,
}

#[derive(clap::Args)]
pub struct LsArguments {
    /// Add each key's number of values and their bytes
    #[arg(short, long)]
    long: bool,

    /// List each value: key, nth, label, size, data file, block offset, offset in block, codec, bucket, input
    #[arg(long, conflicts_with = "long")]
    values: bool,

    /// End each line with NUL, not with a newline
    #[arg(short = '0', long)]
    null: bool,

    #[command(flatten)]
    selection: Selection,
}

pub fn dump(session: &Session, DumpArguments { selection, output }: DumpArguments) -> Result<Exit> {
    let (output, to_terminal) = (get::with_json(session, output), io::stdout().is_terminal());
    print_all(session, &selection, &|| output.open(OutputFormat::Tsv, to_terminal))
}

pub fn ls(session: &Session, arguments: &LsArguments) -> Result<Exit> {
    let style = key_style(session, arguments.null);
    if !arguments.values {
        return print_all(session, &arguments.selection, &|| {
            Ok(Box::new(KeyList::new(style, arguments.long)))
        });
    }
    let store = session.open()?;
    let ledger = Ledger::read(&store.snapshot)?;
    session.print(|out| {
        arguments.selection.keys(&store.snapshot, &store.context, |keys| {
            print_values(&store, &ledger, keys, style, out).map(drop)
        })
    })?;
    Ok(Exit::Done)
}

fn print_all(
    session: &Session,
    selection: &Selection,
    open: &(dyn Fn() -> crate::Result<Box<dyn Output>> + Sync),
) -> Result<Exit> {
    let printer = Printer::new(open)?;
    let store = session.open()?;
    session.print(|out| {
        ops::dump::dump(&store.snapshot, &store.context, selection, &printer, out)?;
        get::finish(session, printer, out)
    })?;
    Ok(Exit::Done)
}

pub fn key_style(session: &Session, null: bool) -> KeyStyle {
    match () {
        () if session.json => KeyStyle::Json,
        () if null => KeyStyle::NulEnded,
        () if io::stdout().is_terminal() => KeyStyle::Terminal,
        () => KeyStyle::Line,
    }
}

/// Prints a line for each value of `keys`, and returns how many.
pub fn print_values(
    store: &Store,
    ledger: &Ledger,
    keys: &Keys,
    style: KeyStyle,
    out: &mut impl Write,
) -> crate::Result<u64> {
    let (mut line, mut count) = (Vec::new(), 0);
    locate(&store.snapshot, &store.context, keys, |Location { nth, record, origin }| {
        let label = Some(record.head.label).filter(|label| !label.is_empty()).map(String::from_utf8_lossy);
        let fields = [
            ("nth", json!(nth)),
            ("label", json!(label)),
            ("size", json!(record.size())),
            ("data_file", json!(origin.data_file)),
            ("block_offset", json!(origin.block_offset)),
            ("offset_in_block", json!(origin.offset_in_block)),
            ("codec", json!(origin.codec)),
            ("bucket", json!(store.snapshot.layout().place(record.head.key).bucket)),
            ("input", json!(ledger.get(record.input).and_then(|entry| entry.path()))),
        ];
        line.clear();
        style.push_line(record.head.key, &fields, &mut line)?;
        count += 1;
        out.write_all(&line).map_err(Error::Output)
    })?;
    Ok(count)
}
