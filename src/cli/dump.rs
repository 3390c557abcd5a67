//! `blobpack dump`.

use std::io::{self, IsTerminal};

use anyhow::Result;

use super::pick::PickArguments;
use super::printing::{print_all, with_json};
use super::session::{Exit, Session};
use crate::ops::select::Selection;
use crate::output::{OutputFormat, OutputOptions};

#[derive(clap::Args)]
pub struct DumpArguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    pick: PickArguments,
    #[command(flatten)]
    output: OutputOptions,
}

pub fn run(session: &Session, DumpArguments { selection, pick, output }: DumpArguments) -> Result<Exit> {
    let (output, to_terminal) = (with_json(session, output), io::stdout().is_terminal());
    let selection = Selection { pick: pick.pick(&output), ..selection };
    print_all(session, selection, &pick.inputs, &output, &|| output.open(OutputFormat::Tsv, to_terminal))
}
