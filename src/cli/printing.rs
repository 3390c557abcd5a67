//! What `get`, `dump`, `ls` and `stat KEY` share to print records and keys.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;

use super::session::{Exit, Session};
use crate::context::Progress;
use crate::ops::inputs::InputChoice;
use crate::ops::print::{self, Printer, Warnings};
use crate::ops::select::Selection;
use crate::output::{Field, KeyStyle, Output, OutputFormat, OutputOptions};
use crate::store::Snapshot;
use crate::store::ledger::Paths;
use crate::text::{counted, shortened};
use crate::{Location, Record};

/// `--json` stands for `--to jsonl`.
pub fn with_json(session: &Session, output: OutputOptions) -> OutputOptions {
    OutputOptions { to: output.to.or(session.json.then_some(OutputFormat::Jsonl)), ..output }
}

/// Ends the output, and warns of what may surprise its reader.
pub fn finish(
    session: &Session,
    printer: Printer<'_>,
    output: &OutputOptions,
    out: &mut (impl Write + Send),
) -> crate::Result<()> {
    let Warnings { bare_blobs, split_samples, split_sample } = printer.finish(out)?;
    if let Some(key) = split_sample.filter(|_| output.to == Some(OutputFormat::Tar)) {
        session.console.warn(&format!(
            "the values of {} (such as {}) are numbered, since a label repeats or is missing, and WebDataset \
             will read each as a sample of its own; add --last to keep only the last value of each label",
            counted(split_samples, "key"),
            shortened(&key)
        ));
    }
    if bare_blobs > 1 {
        session.console.note("several blobs were written end to end; keep them apart with --nth N, --to tar, --to files or --to batch");
    }
    Ok(())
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
    snapshot: &Snapshot,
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
        ("bucket", Field::Number(snapshot.layout().place(record.head.key).bucket.into())),
        ("input", Field::Text(paths.get(record.input))),
        ("offset", location.offset.map_or(Field::Text(None), Field::Number)),
    ];
    style.push_line(record.head.key, &fields, out)
}

/// Prints the selected records, or their keys.
pub fn print_all(
    session: &Session,
    mut selection: Selection,
    inputs: &InputChoice,
    output: &OutputOptions,
    open: &(dyn Fn() -> crate::Result<Box<dyn Output>> + Sync),
) -> Result<Exit> {
    let printer = Printer::new(open)?;
    let snapshot = session.open()?;
    selection.pick.inputs = inputs.numbers(&snapshot)?;
    session.print(|out| {
        let out = &mut output.wrap(out, session.context.memory);
        print::dump(&snapshot, &session.context, &selection, &printer, out)?;
        finish(session, printer, output, out)
    })?;
    Ok(Exit::Done)
}
