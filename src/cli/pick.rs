//! The options of `get` and `dump` that choose among a key's values.

use std::ops::RangeInclusive;

use crate::ops::inputs::InputChoice;
use crate::output::{OutputFormat, OutputOptions};
use crate::{ByteRange, Pick, Which};

#[derive(clap::Args)]
pub struct PickArguments {
    /// Only each key's Nth value, from 1; or those from A to B, or from A on
    #[arg(long, value_name = "N|A-B|A-", value_parser = parse_numbers, conflicts_with = "last", allow_negative_numbers = true)]
    nth: Option<RangeInclusive<u64>>,

    /// Only each key's last value; with --to tar or files, the last of each label
    #[arg(long)]
    last: bool,

    /// Only values with this label; may repeat, and applies before --nth and --last
    #[arg(long, value_name = "L")]
    label: Vec<String>,

    /// Only these bytes of each value, from 0 and inclusive as in HTTP; -N is the last N
    #[arg(long, value_name = "A-B|A-|-N", value_parser = parse_range, allow_hyphen_values = true)]
    range: Option<ByteRange>,

    #[command(flatten)]
    pub inputs: InputChoice,
}

impl PickArguments {
    pub fn pick(&self, output: &OutputOptions) -> Pick {
        // In these formats a key is a sample with one file for each label, so `--last` applies to each label.
        let is_by_label = matches!(output.to, Some(OutputFormat::Tar | OutputFormat::Files));
        let which = match &self.nth {
            Some(numbers) => Which::Nth(numbers.clone()),
            None if self.last && is_by_label => Which::LastOfEachLabel,
            None if self.last => Which::Last,
            None => Which::All,
        };
        let labels = self.label.iter().map(|label| label.as_bytes().to_vec()).collect();
        Pick { which, labels, inputs: None, range: self.range }
    }
}

/// `A-B`, or `A-` with no end.
fn parse_ends(text: &str) -> Option<(u64, u64)> {
    let (first, last) = text.split_once('-')?;
    let ends = (first.parse().ok()?, if last.is_empty() { u64::MAX } else { last.parse().ok()? });
    (ends.0 <= ends.1).then_some(ends)
}

fn parse_numbers(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    match text.parse().ok().map(|number| (number, number)).or_else(|| parse_ends(text)) {
        Some((first @ 1.., last)) => Ok(first..=last),
        _ => Err(
            "give a whole number, from 1, or two in rising order, such as 3-5; for the last value use --last",
        ),
    }
}

fn parse_range(text: &str) -> Result<ByteRange, &'static str> {
    let range = match text.strip_prefix('-') {
        Some(length) => length.parse().ok().map(ByteRange::Last),
        None => parse_ends(text).map(|(first, last)| ByteRange::Between(first, last)),
    };
    range.ok_or("give the first and the last byte, from 0, such as 0-1023; or 1024- for the rest, or -16 for the last 16")
}
