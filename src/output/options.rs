//! Choosing an output format.

use std::io::Write;
use std::path::PathBuf;

use super::encode::Encoding;
use super::terminal::TextOnly;
use super::{Output, batch, cdb, files, jsonl, parquet, tar, tsv, values};
use crate::error::{Refusal, Result};

/// The shape in which records are written out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum OutputFormat {
    /// Values alone: text with a newline after it, a blob as its exact bytes
    Values,
    /// A line for each record: key, tab, value
    Tsv,
    /// A JSON object for each record, which `pack --from dump` reads back
    Jsonl,
    /// For programs: each key's count of values, then each value after a line with its size
    Batch,
    /// The length-prefixed text that `cdb -c` and `cdbmake` read
    Cdb,
    /// A tar archive with a member for each value
    Tar,
    /// A Parquet table of key, label and value, which `pack` reads back
    Parquet,
    /// A file for each value, in the folder named by -C
    Files,
}

// How `get` and `dump` print.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct OutputOptions {
    /// How to write the records [default: values for get, tsv for dump]
    #[cfg_attr(feature = "cli", arg(long, value_name = "FORMAT"))]
    pub to: Option<OutputFormat>,

    /// Encode each value of --to tsv, so that any bytes fit on a line
    #[cfg_attr(feature = "cli", arg(long, value_name = "ENCODING"))]
    pub encode: Option<Encoding>,

    /// The folder for --to files, made if need be; no file in it is overwritten
    #[cfg_attr(feature = "cli", arg(short = 'C', long, value_name = "DIR"))]
    pub directory: Option<PathBuf>,

    /// Whether `--to values` must give each value exactly one line.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub one_line_each: bool,
}

impl OutputOptions {
    /// Refuses options that contradict each other, and binary formats for a terminal. It is cheap:
    /// `dump` opens one for each bucket and joins their bytes, with `finish` called only on the last.
    pub fn open(&self, default: OutputFormat, to_terminal: bool) -> Result<Box<dyn Output>> {
        let format = self.to.unwrap_or(default);
        if self.encode.is_some() && format != OutputFormat::Tsv {
            return Err(Refusal::OptionNeeds { option: "--encode", needs: "--to tsv" }.into());
        }
        if self.directory.is_some() && format != OutputFormat::Files {
            return Err(Refusal::OptionNeeds { option: "-C", needs: "--to files" }.into());
        }
        let raw = |output: Box<dyn Output>| if to_terminal { Box::new(TextOnly(output)) } else { output };
        Ok(match format {
            OutputFormat::Values if self.one_line_each => raw(Box::new(values::ValueLines)),
            OutputFormat::Values => raw(Box::<values::Values>::default()),
            OutputFormat::Tsv if self.encode.is_some() => Box::new(tsv::Tsv::new(self.encode)),
            OutputFormat::Tsv => raw(Box::new(tsv::Tsv::new(None))),
            OutputFormat::Jsonl => Box::new(jsonl::Jsonl::new()),
            OutputFormat::Batch => raw(Box::new(batch::Batch)),
            OutputFormat::Cdb => raw(Box::new(cdb::Cdb)),
            OutputFormat::Tar | OutputFormat::Parquet if to_terminal => {
                let format = if format == OutputFormat::Tar { "tar" } else { "parquet" };
                return Err(Refusal::ArchiveToTerminal { format }.into());
            }
            OutputFormat::Tar => Box::<tar::Tar>::default(),
            OutputFormat::Parquet => Box::new(parquet::FrameEncoder),
            OutputFormat::Files => match &self.directory {
                Some(folder) => Box::new(files::FileTree::new(folder.clone())),
                None => return Err(Refusal::NoFolder.into()),
            },
        })
    }

    /// Wraps the destination of the bytes that the outputs from `open` make. For Parquet, the wrapper turns
    /// them into the file.
    pub fn wrap<'a>(&self, out: impl Write + Send + 'a, memory: usize) -> Box<dyn Write + Send + 'a> {
        match self.to {
            Some(OutputFormat::Parquet) => Box::new(parquet::ParquetWriter::new(out, memory)),
            _ => Box::new(out),
        }
    }
}
