//! What `--to jsonl` writes: `key` or `key_base64`, `value` or `value_base64`, `label`, and `text`.

use crate::input::emitter::Emitter;
use crate::input::fault::ParseResult;
use crate::input::format::decode::ValueDecoder;
use crate::input::format::lines::{Lines, is_blank};
use crate::input::json_fields::{BadJson, FieldRanges, JsonFields, field, text_of};
use crate::input::rules::ReadRules;
use crate::input::stream::Stream;
use crate::record::{Head, Kind};

const NAMES: [&str; 7] = ["key", "key_base64", "label", "label_base64", "value", "value_base64", "text"];

pub fn read(from: &mut Stream, rules: &ReadRules, records: &mut Emitter) -> ParseResult {
    let fields = JsonFields::named(&NAMES);
    let mut lines = Lines::new(from, rules, records)?;
    lines.begin(records)?;
    let mut ranges = FieldRanges::new();
    let mut parts = std::array::from_fn(|_| DumpField { text: Vec::new(), decoder: ValueDecoder::new(None) });
    while let Some(line) = lines.next(records)? {
        match fields.find(line, &mut ranges).and_then(|()| record(line, &ranges, &mut parts)) {
            Ok((head, value)) if records.admits(head) => records.put(head, value)?,
            Ok(_) => {}
            Err(_) if is_blank(line, b' ') => {}
            Err(problem) => records.reject_text(problem, line, |_| {
                Some("for JSON that blobpack did not write, use --from jsonl")
            }),
        }
    }
    Ok(())
}

fn record<'j>(
    line: &'j [u8],
    ranges: &FieldRanges,
    parts: &'j mut [DumpField; 3],
) -> Result<(Head<'j>, &'j [u8]), BadJson> {
    let [key, key_base64, label, label_base64, value, value_base64, text] =
        std::array::from_fn(|number| field(line, ranges.get(number)?));
    let [key_part, label_part, value_part] = parts;
    let head = Head {
        key: key_part.bytes(key, key_base64)?.ok_or("it has no field key or key_base64")?,
        label: label_part.bytes(label, label_base64)?.unwrap_or_default(),
        kind: if value.is_some() || text == Some(b"true") { Kind::Text } else { Kind::Blob },
    };
    Ok((head, value_part.bytes(value, value_base64)?.ok_or("it has no field value or value_base64")?))
}

/// The buffers for a key, a label or a value.
struct DumpField {
    text: Vec<u8>,
    decoder: ValueDecoder,
}

impl DumpField {
    fn bytes<'j>(
        &'j mut self,
        plain: Option<&'j [u8]>,
        base64: Option<&'j [u8]>,
    ) -> Result<Option<&'j [u8]>, &'static str> {
        match (plain, base64) {
            (None, None) => Ok(None),
            (Some(string @ [b'"', ..]), None) => text_of(string, &mut self.text).map(Some),
            (None, Some(string @ [b'"', ..])) => {
                self.decoder.base64(text_of(string, &mut self.text)?).map(Some)
            }
            _ => Err("a field is not a string, or is there both plain and as base64"),
        }
    }
}
