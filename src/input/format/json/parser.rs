//! Makes records of JSON values.

use crate::input::emitter::{Emitter, unlabelled};
use crate::input::fault::{Fault, ParseResult};
use crate::input::format::decode::ValueDecoder;
use crate::input::format::multiline;
use crate::input::json_fields::{BadJson, FieldRanges, paths_in, text_of};
use crate::input::rules::ReadRules;
use crate::record::{Head, Kind};

const NO_DEFAULT_KEY: &str = "it has no field key or id";
const NO_KEY: &str = "it has no field that --key names";
const NO_VALUE: &str = "it has no field that --value names";

pub struct JsonParser<'r> {
    rules: &'r ReadRules,
    ranges: FieldRanges,
    key_buffer: Vec<u8>,
    value_buffer: Vec<u8>,
    decoder: ValueDecoder,
}

impl<'r> JsonParser<'r> {
    pub fn new(rules: &'r ReadRules) -> Self {
        let decoder = ValueDecoder::new(rules.options.decode);
        Self { rules, ranges: FieldRanges::new(), key_buffer: Vec::new(), value_buffer: Vec::new(), decoder }
    }

    pub fn is_valid(&mut self, json: &[u8]) -> bool {
        self.rules.json_fields.find(json, &mut self.ranges).is_ok()
    }

    /// Takes the records of one JSON value. With no `--value`, `whole` is the value to store. Returns false
    /// if `json` is not valid JSON.
    #[inline]
    pub fn take(&mut self, json: &[u8], whole: &[u8], records: &mut Emitter) -> ParseResult<bool> {
        let Self { rules, ranges, key_buffer, value_buffer, decoder } = self;
        let fields = &rules.json_fields;
        let key = fields.find(json, ranges).and_then(|()| {
            let key = match fields.key(json, ranges) {
                None if rules.options.key.is_empty() => Err(NO_DEFAULT_KEY),
                None => Err(NO_KEY),
                Some([b'n' | b'[' | b'{', ..]) => Err("the key is null, an array or an object"),
                Some(b"NaN" | b"Infinity" | b"-Infinity") => Err("the key is NaN or infinite"),
                Some(key) => text_of(key, key_buffer),
            }?;
            records.check_text_key(key)?;
            Ok(key)
        });
        let key = match key {
            Ok(key) => key,
            Err(problem) => return Ok(reject(problem, json, records)),
        };
        if rules.options.value.is_empty() {
            return records.put(unlabelled(key, Kind::Text), whole).map(|()| true);
        }
        for number in 0..rules.options.value.len() {
            let text = match fields.value(number, json, ranges) {
                None => Err(NO_VALUE),
                // `null` and `true` are valid base64.
                Some(field) if rules.options.decode.is_some() && !field.starts_with(b"\"") => {
                    Err("the value to decode is not a string")
                }
                Some(field) => text_of(field, value_buffer),
            };
            match text.and_then(|text| decoder.value(text)) {
                Ok((kind, value)) => records.put(Head { key, label: rules.label(number), kind }, value)?,
                Err(reason) => reject_value(rules.about_value(number, reason), json, records),
            }
        }
        Ok(true)
    }
}

impl multiline::LineParser for JsonParser<'_> {
    fn has_key(&mut self, line: &[u8]) -> bool {
        line.trim_ascii_start().starts_with(b"{")
    }

    #[inline]
    fn take_joined(&mut self, first: &[u8], text: &[u8], records: &mut Emitter) -> ParseResult {
        self.take(first, text, records).map(drop)
    }
}

/// Rejects a value with the fitting advice, and returns whether it is valid JSON.
#[cold]
fn reject(problem: BadJson, json: &[u8], records: &mut Emitter) -> bool {
    match (&problem, json.trim_ascii()) {
        (BadJson::Syntax(_), [b'{' | b'[', ..]) => {
            records.reject_text(&problem, json, |_| Some("if values are not one to a line, add --records ."));
        }
        (BadJson::Syntax(_), _) => {
            records.reject_keyless(&problem, json, |_| Some("name its format with --from"))
        }
        (BadJson::Field(NO_DEFAULT_KEY | NO_KEY), text) => records.reject_with(&problem, |fault| {
            let advice = match text {
                [b'[', ..] => "if the array's elements are the records, add --records .",
                _ if text.starts_with(b"{\"Records\"") => {
                    "for CloudTrail, add --records Records --key eventID"
                }
                _ => "name the key's field with --key, or an array of records with --records",
            };
            Fault::wrong_format(format!("{fault}; {advice}")).listing("fields", paths_in(json))
        }),
        (BadJson::Field(_), _) => records.reject_text(&problem, json, |_| None),
    }
    matches!(problem, BadJson::Field(_))
}

#[cold]
fn reject_value(reason: String, json: &[u8], records: &mut Emitter) {
    if reason.ends_with(NO_VALUE) {
        records.reject_with(reason, |fault| fault.listing("fields", paths_in(json)));
    } else if reason.contains("surrogate") {
        records.reject_text(
            format_args!("{reason}; leave out --value to store the JSON as written"),
            json,
            |_| None,
        );
    } else {
        records.reject_text(reason, json, |_| None);
    }
}
