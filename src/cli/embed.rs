//! What the Python package borrows from the command line. It is no part of the library's contract.

use std::ffi::OsString;

pub use clap::Args;
use clap::Parser;
use clap::error::{ContextKind, ErrorKind};

use super::args::Limits;
pub use super::pack::report_json;
pub use super::run;
pub use crate::api::Staging;
use crate::{Error, Head, Options, Writer};

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct EmbeddedArguments<T: Args> {
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    own: T,
}

/// What is wrong with some options.
pub enum Misuse {
    /// There is no option of this name.
    Unknown(String),
    /// The text says what is wrong with a value, or with two options together.
    Invalid(String),
}

/// Reads the options of `T`, and `--threads`, `--memory` and `--wait`.
pub fn parse<T: Args>(words: Vec<OsString>) -> Result<(Options, T), Misuse> {
    let EmbeddedArguments { limits, own } = EmbeddedArguments::try_parse_from(words).map_err(|error| {
        if let (ErrorKind::UnknownArgument, Some(name)) = (error.kind(), error.get(ContextKind::InvalidArg)) {
            return Misuse::Unknown(name.to_string());
        }
        // Only the first paragraph of clap's message is about the mistake. The usage follows it.
        let text = error.to_string();
        Misuse::Invalid(
            text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().trim().into(),
        )
    })?;
    Ok((limits.options(), own))
}

/// An error's causes, and the remedy if there is one.
pub fn explain(error: Error) -> String {
    super::advice::explain(&error.into())
}

/// [`Writer::add`], which asks `go_on` now and then while it waits for the storage. If the answer is no,
/// it fails with [`Error::Cancelled`], nothing of the record is kept, and the writer can go on.
pub fn add_while(
    writer: &mut Writer<'_>,
    head: Head<'_>,
    value: &[u8],
    go_on: &mut dyn FnMut() -> bool,
) -> Result<(), Error> {
    writer.add_while(head, value, go_on)
}
