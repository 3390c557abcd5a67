//! Values that are rows, as Hive and Flume write them, in which `--key`, `-d` or `--key-regex` finds the key.

use crate::input::emitter::Emitter;
use crate::input::fault::{Fault, Parsed};
use crate::input::format::multiline::LineParser;
use crate::input::format::pattern::Pattern;
use crate::input::format::{json, table};
use crate::input::options::Format;
use crate::input::rules::ReadRules;

pub struct ValueRows<'r> {
    rules: &'r ReadRules,
    /// Chosen by the first row.
    parser: Option<Box<dyn LineParser + 'r>>,
}

impl<'r> ValueRows<'r> {
    /// `None` unless the options look into the values.
    pub fn new(rules: &'r ReadRules) -> Result<Option<Self>, Fault> {
        let options = &rules.options;
        let is_text = options.from.is_some_and(Format::is_text);
        if is_text || !options.key.is_empty() || options.delimiter.is_some() || rules.pattern.is_some() {
            return Ok(Some(Self { rules, parser: None }));
        }
        if !options.value.is_empty() || options.decode.is_some() {
            let detail =
                "--value and --decode take a SequenceFile's values for rows; name their key with --key";
            return Err(Fault::wrong_format(detail));
        }
        Ok(None)
    }

    pub fn take(&mut self, value: &[u8], records: &mut Emitter) -> Parsed {
        let rules = self.rules;
        let converted = rules.encoding.map(|encoding| encoding.decode_without_bom_handling(value).0);
        let row = converted.as_deref().map_or(value, str::as_bytes);
        if row.is_empty() {
            return Ok(());
        }
        let parser = match &mut self.parser {
            Some(parser) => parser,
            None => self.parser.insert(match (&rules.pattern, rules.options.from) {
                (Some(regex), _) => Box::new(Pattern::new(regex, rules)),
                (_, Some(Format::Jsonl)) => Box::new(json::JsonParser::new(rules)),
                (_, None | Some(Format::Seq))
                    if row.starts_with(b"{") && rules.options.delimiter.is_none() =>
                {
                    rules.check_fit(Format::Jsonl)?;
                    Box::new(json::JsonParser::new(rules))
                }
                _ => Box::new(table::parser_of_rows(row, rules)?),
            }),
        };
        parser.take_joined(row, row, records)
    }
}
