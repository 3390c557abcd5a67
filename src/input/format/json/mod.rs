//! JSON: an object on each line, the elements of an array in a document, or blobpack's own dump.

mod document;
mod dump;
mod fields;

pub use document::read as read_documents;
pub use dump::read as read_dump;
pub use fields::{Fields, Path};

use self::fields::{Flaw, Spans, text_of};
use super::decode::ValueDecoder;
use super::lines::{Lines, is_blank};
use crate::input::Fault;
use crate::input::reading::Parsed;
use crate::input::records::{Records, unlabelled};
use crate::input::rules::Rules;
use crate::input::stream::Stream;

pub fn read_lines(from: &mut Stream, rules: &Rules, records: &mut Records) -> Parsed {
    let mut lines = Lines::new(from, rules)?;
    let mut taker = Taker::new(rules);
    let mut is_first = true;
    while let Some(line) = lines.next(records)? {
        if is_blank(line, b' ') {
            continue;
        }
        // Some lines of a document can be whole objects, which must not pass for all its records.
        if std::mem::take(&mut is_first) && opens_document(line) {
            let detail = "it is a JSON document spread over lines; add --records . if it is an array or one \
                          object, or --records PATH to name the array in it";
            return Err(Fault::wrong_format(detail).showing(line).into());
        }
        taker.take(line, records)?;
    }
    Ok(())
}

fn opens_document(line: &[u8]) -> bool {
    matches!(line.trim_ascii(), [b'{' | b'['] | [b'{' | b'[', .., b'{' | b'['] | [b'[', .., b','])
}

/// Makes records of JSON values.
struct Taker<'r> {
    rules: &'r Rules,
    spans: Spans,
    key_buffer: Vec<u8>,
    value_buffer: Vec<u8>,
    decoder: ValueDecoder,
}

impl<'r> Taker<'r> {
    fn new(rules: &'r Rules) -> Self {
        let decoder = ValueDecoder::new(rules.options.decode);
        Self { rules, spans: Spans::new(), key_buffer: Vec::new(), value_buffer: Vec::new(), decoder }
    }

    #[inline]
    fn take(&mut self, json: &[u8], records: &mut Records) -> Parsed {
        let Self { rules, spans, key_buffer, value_buffer, decoder } = self;
        let fields = &rules.json_fields;
        let record = fields.find(json, spans).and_then(|()| {
            let key = match fields.key(json, spans) {
                None if rules.options.key.is_empty() => Err("it has no field key or id"),
                None => Err("it has no field that --key names"),
                Some([b'n' | b'[' | b'{', ..]) => Err("the key is null, an array or an object"),
                Some(key) => text_of(key, key_buffer),
            }?;
            records.check_text_key(key)?;
            let value = match rules.options.value.as_ref().map(|_| fields.value(json, spans)) {
                None => Ok(json),
                Some(None) => Err("it has no field that --value names"),
                // `null` and `true` are valid base64.
                Some(Some(field)) if rules.options.decode.is_some() && !field.starts_with(b"\"") => {
                    Err("the value to decode is not a string")
                }
                Some(Some(field)) => text_of(field, value_buffer),
            }?;
            Ok((key, decoder.value(value)?))
        });
        match record {
            Ok((key, (kind, value))) => return records.put(unlabelled(key, kind), value),
            Err(flaw @ Flaw::Field(_)) => records.reject_text(flaw, json, advise_on_fields),
            Err(flaw) => records.reject_text(flaw, json, advise_on_syntax),
        }
        Ok(())
    }
}

fn advise_on_fields(json: &[u8]) -> Option<&'static str> {
    Some(match json.trim_ascii() {
        [b'[', ..] => "if the array's elements are the records, add --records .",
        text if text.starts_with(b"{\"Records\"") => "for CloudTrail, add --records Records --key eventID",
        _ => "name the key's field with --key, or an array of records with --records",
    })
}

fn advise_on_syntax(json: &[u8]) -> Option<&'static str> {
    Some(match json.trim_ascii() {
        [b'{' | b'[', ..] => "if values are not one to a line, add --records .",
        _ => "name its format with --from",
    })
}
