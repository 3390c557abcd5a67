//! `blobpack get`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};

use anyhow::{Result, bail};

use super::key_reader::{KeyArguments, KeyReader};
use super::pick::PickArguments;
use super::printing::{finish, with_json};
use super::session::{Exit, Session};
use crate::context::Progress;
use crate::ops::print::{Printer, get};
use crate::output::{Count, KeyStyle, Output, OutputFormat, OutputOptions};
use crate::text::{counted, shortened};
use crate::{Error, Which};

/// With `--to batch` only so many absent keys are named, since the calling program may never read stderr.
const ABSENT_NAMED_IN_BATCH: u64 = 20;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("wanted").required(true).multiple(true))]
pub struct GetArguments {
    #[command(flatten)]
    keys: KeyArguments,
    #[command(flatten)]
    pick: PickArguments,

    /// Print how many values each key has; with --to tsv or --json, after the key
    #[arg(long)]
    count: bool,

    /// With --last or --nth N, print this for a key that has no such value, and exit with 0
    #[arg(long, value_name = "TEXT", conflicts_with = "count", allow_hyphen_values = true)]
    default: Option<OsString>,

    #[command(flatten)]
    output: OutputOptions,
}

pub fn run(
    session: &Session,
    GetArguments { keys, pick, count, default, output }: GetArguments,
) -> Result<Exit> {
    let output = OutputOptions { one_line_each: default.is_some(), ..with_json(session, output) };
    let (mut pick, inputs) = (pick.pick(&output), pick.inputs);
    if default.is_some() {
        use OutputFormat::{Batch, Jsonl, Tsv, Values};
        if !matches!(output.to, None | Some(Values | Tsv | Jsonl | Batch)) {
            bail!("--default works only with --to values, tsv, jsonl or batch");
        } else if !(pick.which == Which::Last
            || matches!(&pick.which, Which::Nth(nth) if nth.start() == nth.end()))
        {
            bail!("--default stands in for one value; choose that with --last or --nth N");
        }
    }
    let count_style = match output.to.filter(|_| count) {
        None | Some(OutputFormat::Values) => None,
        Some(OutputFormat::Tsv) => Some(KeyStyle::Line),
        Some(OutputFormat::Jsonl) => Some(KeyStyle::Json),
        Some(_) => bail!("--count prints numbers, and works only with --to tsv or --to jsonl"),
    };
    let to_terminal = io::stdout().is_terminal();
    let open = || {
        if count {
            Ok(Box::new(Count(count_style)) as Box<dyn Output>)
        } else {
            output.open(OutputFormat::Values, to_terminal)
        }
    };
    let printer = Printer::new(&open)?.with_default(default.as_ref().map(|text| text.as_encoded_bytes()));
    let is_batch = output.to == Some(OutputFormat::Batch);
    let snapshot = session.open_with_maps(is_batch)?;
    pick.inputs = inputs.numbers(&snapshot)?;
    // Empty lines count as keys here, since the caller expects one answer for each line.
    let mut reader = KeyReader::new(&keys, is_batch || default.is_some())?;
    if keys.keys_from.is_some() && !is_batch {
        session.console.stage("getting", None);
    }

    let (mut absent, most_named) = (0, if is_batch { ABSENT_NAMED_IN_BATCH } else { u64::MAX });
    let what = if pick.which == Which::All && pick.labels.is_empty() && pick.inputs.is_none() {
        "no such key"
    } else {
        "no such value for key"
    };
    let mut report_absent = |key: &[u8]| {
        absent += 1;
        if absent <= most_named {
            session.console.say(&format!("{what}: {}", shortened(key)));
        }
    };
    session.print(|out| {
        let out = &mut output.wrap(out, session.context.memory);
        loop {
            let batch = reader.batch(session.context.memory, false)?;
            if batch.is_empty() {
                return finish(session, printer, &output, out);
            }
            get(&snapshot, &session.context, &batch, &pick, &printer, out, &mut report_absent)?;
            out.flush().map_err(Error::Output)?;
        }
    })?;
    if absent > most_named {
        session.console.say(&format!("{} absent in all", counted(absent, "key")));
    }
    Ok(Exit::No.when(absent > 0))
}
