//! Takes an input's decompressed content to its records: settles the format and runs its parser.

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::emitter::{Emitter, Sink};
use super::fault::{Fault, Parsed, Reason, Stop};
use super::format::{self, Newlines, parquet};
use super::options::Format;
use super::reading::Reading;
use super::rules::ReadRules;
use super::source::Input;
use super::stream::{Stream, skip_while};
use super::{detect, magic};

/// Settles the format, converting text to UTF-8 if need be, and runs its parser. `progress` is told of
/// bytes that do not come through `content`.
pub(super) fn parse(
    content: &mut Stream,
    buffer: &mut Vec<u8>,
    input: &Input,
    rules: &ReadRules,
    sink: Option<&mut dyn Sink>,
    reading: &mut Reading,
    progress: &dyn Fn(u64),
) -> Parsed {
    let declared = detect::declared_format(content, input.file_name(), rules);
    let has_mark = Encoding::for_bom(content.peek(3)).is_some();
    if declared == Some(Format::Parquet) {
        parse_parquet(content, input, rules, sink, reading, progress)
    } else if declared.is_none_or(Format::is_text)
        && !rules.is_binary
        && (has_mark || rules.encoding.is_some())
    {
        let mut builder = DecodeReaderBytesBuilder::new();
        builder.encoding(rules.encoding.filter(|_| !has_mark)).utf8_passthru(true).strip_bom(true);
        parse_as(declared, &mut Stream::new(builder.build(content), buffer), input, rules, sink, reading)
    } else {
        parse_as(declared, content, input, rules, sink, reading)
    }
}

fn parse_parquet(
    content: &mut Stream,
    input: &Input,
    rules: &ReadRules,
    sink: Option<&mut dyn Sink>,
    reading: &mut Reading,
    progress: &dyn Fn(u64),
) -> Parsed {
    reading.format = Some(Format::Parquet);
    rules.check_fit(Format::Parquet)?;
    let stamp = reading.stamp;
    let mut records = sink.map(|sink| Emitter::new(sink, rules, reading));
    let digest = parquet::read(content, input, stamp, rules, records.as_mut(), progress)?;
    let finished = records.map_or(Ok(()), Emitter::finish);
    reading.digest = Some(digest);
    Ok(finished?)
}

fn parse_as(
    declared: Option<Format>,
    content: &mut Stream,
    input: &Input,
    rules: &ReadRules,
    sink: Option<&mut dyn Sink>,
    reading: &mut Reading,
) -> Parsed {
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
        let mut converted = Stream::new(Newlines(content), &mut buffer);
        let parsed = parse_as(declared, &mut converted, input, rules, sink, reading);
        // A file that grows is taken up again after a newline, and this one has none.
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
        Err(Stop::Input(error)) => {
            let fault = Fault::or_corrupt(error, |how| {
                format!("{format} data {how}, at byte {}", content.position())
            });
            // A file that is still growing can be in the wrong format too.
            records
                .finish()
                .or_else(|wrong| if fault.reason == Reason::Changed { Err(wrong) } else { Ok(()) })?;
            Err(fault.into())
        }
        Err(failure) => Err(failure),
    }
}
