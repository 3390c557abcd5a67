//! Takes an input's decompressed content to its records: settles the format and runs its parser.

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::reading::{Parsed, Stop};
use super::records::Records;
use super::rules::Rules;
use super::stream::Stream;
use super::{Fault, Format, Input, Reading, Reason, Sink, detect, format};

/// Settles the format, converting text to UTF-8 if need be, and runs its parser.
pub(super) fn parse(
    content: &mut Stream,
    buffer: &mut Vec<u8>,
    input: &Input,
    rules: &Rules,
    sink: Option<&mut dyn Sink>,
    reading: &mut Reading,
) -> Parsed {
    let declared = detect::declared_format(content, input.file_name(), rules);
    let has_mark = Encoding::for_bom(content.peek(3)).is_some();
    if declared.is_none_or(Format::is_text) && !rules.is_binary && (has_mark || rules.encoding.is_some()) {
        let mut builder = DecodeReaderBytesBuilder::new();
        builder.encoding(rules.encoding.filter(|_| !has_mark)).utf8_passthru(true).strip_bom(true);
        parse_as(declared, &mut Stream::new(builder.build(content), buffer), input, rules, sink, reading)
    } else {
        parse_as(declared, content, input, rules, sink, reading)
    }
}

fn parse_as(
    declared: Option<Format>,
    content: &mut Stream,
    input: &Input,
    rules: &Rules,
    sink: Option<&mut dyn Sink>,
    reading: &mut Reading,
) -> Parsed {
    let format = declared.unwrap_or_else(|| detect::text_format(content, rules));
    reading.format = Some(format);
    reading.is_text = format.is_text() && rules.array.is_none();
    let Some(sink) = sink else { return Ok(()) };
    if format != Format::Files && content.at_end()? {
        return Ok(());
    }
    if format.is_text() {
        detect::check_is_text(content, rules)?;
    }
    rules.check_fit(format).map_err(Fault::wrong_format)?;
    let size = reading.stamp.map(|stamp| stamp.size);
    let mut records = Records::new(sink, rules, reading);
    let key = input.key.as_deref().unwrap_or_default();
    match format::read(format, content, key, size, rules, &mut records) {
        Ok(()) => Ok(records.finish()?),
        Err(Stop::Input(error)) => {
            let fault = Fault::or_corrupt(error, |how| {
                format!("{format} data {how}, at byte {}", content.position())
            });
            // A file that is still growing can be in the wrong format too.
            if fault.reason == Reason::Changed {
                records.finish()?;
            }
            Err(fault.into())
        }
        Err(failure) => Err(failure),
    }
}
