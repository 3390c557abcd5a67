//! Turns an input's decompressed content into records: detects the format, converts text to UTF-8 and runs
//! the format's parser.

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::emitter::Emitter;
use super::fault::{Fault, ParseError, ParseResult, Reason};
use super::format::{self, ReturnsToNewlines, parquet};
use super::options::Format;
use super::rules::ReadRules;
use super::sink::{Reading, Sink};
use super::source::Input;
use super::stream::{Stream, skip_while};
use super::{detect, magic};

/// Parses one input.
pub(super) struct InputParser<'a, 's> {
    pub input: &'a Input,
    pub rules: &'a ReadRules,
    /// `None` if no records are wanted. The format is detected all the same.
    pub sink: Option<&'a mut (dyn Sink + 's)>,
    pub reading: &'a mut Reading,
}

impl InputParser<'_, '_> {
    /// `buffer` holds text that is converted to UTF-8. `progress` is told of bytes that are read from the file
    /// directly and not through `content`.
    pub fn parse(self, content: &mut Stream, buffer: &mut Vec<u8>, progress: &dyn Fn(u64)) -> ParseResult {
        let rules = self.rules;
        let declared = detect::declared_format(content, self.input.file_name(), rules);
        let has_bom = Encoding::for_bom(content.peek(3)).is_some();
        if declared == Some(Format::Parquet) {
            self.parse_parquet(content, progress)
        } else if declared.is_none_or(Format::is_text)
            && !rules.is_binary
            && (has_bom || rules.encoding.is_some())
        {
            let mut builder = DecodeReaderBytesBuilder::new();
            builder.encoding(rules.encoding.filter(|_| !has_bom)).utf8_passthru(true).strip_bom(true);
            self.parse_stream(declared, &mut Stream::new(builder.build(content), buffer))
        } else {
            self.parse_stream(declared, content)
        }
    }

    fn parse_parquet(self, content: &mut Stream, progress: &dyn Fn(u64)) -> ParseResult {
        let Self { input, rules, sink, reading } = self;
        reading.format = Some(Format::Parquet);
        rules.check_fit(Format::Parquet)?;
        let stamp = reading.stamp;
        let mut records = sink.map(|sink| Emitter::new(sink, rules, reading));
        let digest = parquet::read(content, input, stamp, rules, records.as_mut(), progress)?;
        let finished = records.map_or(Ok(()), Emitter::finish);
        reading.digest = Some(digest);
        Ok(finished?)
    }

    fn parse_stream(self, declared: Option<Format>, content: &mut Stream) -> ParseResult {
        let Self { input, rules, sink, reading } = self;
        // A log that was truncated under its writer starts with as many NULs as it had bytes.
        let may_be_log = declared.is_none_or(Format::is_text) && !rules.is_binary;
        let nuls = match content.peek(4) {
            head @ [0, ..] if may_be_log && magic::utf16_order(head).is_none() => {
                skip_while(content, |byte| byte == 0)?
            }
            _ => 0,
        };
        let has_lines = may_be_log && rules.array.is_none();
        if has_lines && format::has_only_returns(content) && detect::check_is_text(content, rules).is_ok() {
            let mut buffer = Vec::new();
            let mut converted = Stream::new(ReturnsToNewlines(content), &mut buffer);
            let parsed = InputParser { input, rules, sink, reading }.parse_stream(declared, &mut converted);
            // A grown file is resumed after its last newline. This one has none, so it cannot be resumed.
            reading.is_text = false;
            return parsed;
        }
        let format = declared.unwrap_or_else(|| detect::text_format(content, rules));
        reading.format = Some(format);
        reading.is_text = format.is_text() && rules.array.is_none();
        let Some(sink) = sink else { return Ok(()) };
        if format != Format::Files && content.at_end()? {
            let only_nuls = Fault::wrong_format("it holds only NUL bytes; fetch or write it again");
            return if nuls == 0 { Ok(()) } else { Err(only_nuls.into()) };
        }
        if format.is_text() {
            detect::check_is_text(content, rules)?;
        }
        rules.check_fit(format)?;
        let size = reading.stamp.map(|stamp| stamp.size);
        let mut records = Emitter::new(sink, rules, reading);
        records.nuls = nuls;
        let key = input.key.as_deref().unwrap_or_default();
        match format::read(format, content, key, size, rules, &mut records) {
            Ok(()) => Ok(records.finish()?),
            Err(ParseError::Input(error)) => {
                let fault = Fault::or_corrupt(error, |how| {
                    format!("{format} data {how}, at byte {}", content.position())
                });
                let finished = records.finish();
                // If a growing file has only bad records, its wrong format is the fault to report.
                if fault.reason == Reason::Changed {
                    finished?;
                }
                Err(fault.into())
            }
            Err(failure) => Err(failure),
        }
    }
}
