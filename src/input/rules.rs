//! The reading options, checked and compiled once.

use encoding_rs::Encoding;
use regex::bytes::{Regex, RegexBuilder};

use super::format::{JsonFields, JsonPath};
use super::options::DEFAULT_MAX_RECORD_SIZE;
use super::{Format, ReadOptions};
use crate::error::{Error, Result};
use crate::text::printable;

/// What a parser needs to know besides the bytes.
pub struct Rules {
    pub options: ReadOptions,
    /// The longest record that may be held whole.
    pub limit: usize,
    pub pattern: Option<Regex>,
    pub json_fields: JsonFields,
    pub array: Option<JsonPath>,
    /// What to convert text from, where it has no byte-order mark.
    pub encoding: Option<&'static Encoding>,
    /// Whether text is taken as it is, with any bytes in its keys.
    pub is_binary: bool,
}

impl Rules {
    pub fn new(options: &ReadOptions) -> Result<Self> {
        Self::compile(options).map_err(Error::Refused)
    }

    fn compile(options: &ReadOptions) -> Result<Self, String> {
        let limit = options.max_record_size.unwrap_or(DEFAULT_MAX_RECORD_SIZE);
        if limit == 0 {
            return Err("--max-record-size 0 would reject every record; give a size such as 1G".into());
        }
        let is_binary = options.encoding.as_deref() == Some("binary");
        let encoding = options.encoding.as_deref().filter(|_| !is_binary).map(encoding).transpose()?;
        let rules = Self {
            options: options.clone(),
            limit: usize::try_from(limit).unwrap_or(usize::MAX).min(usize::MAX / 4),
            pattern: options.key_regex.as_deref().map(|text| pattern(text, is_binary)).transpose()?,
            json_fields: JsonFields::for_records(&options.key, options.value.as_deref())?,
            array: options.records.as_deref().map(JsonPath::parse),
            // UTF-8 needs no converting, which would only replace the bytes that are not valid.
            encoding: encoding.filter(|&encoding| encoding != encoding_rs::UTF_8),
            is_binary,
        };
        rules.check_together()?;
        options.from.map_or(Ok(()), |format| rules.check_fit(format))?;
        Ok(rules)
    }

    fn check_together(&self) -> Result<(), String> {
        let options = &self.options;
        let chooses_fields = !options.key.is_empty() || options.value.is_some();
        if self.pattern.is_some() && (chooses_fields || options.decode.is_some() || self.array.is_some()) {
            return Err(
                "--key-regex stores whole lines; leave out --key, --value, --decode and --records".into()
            );
        }
        if options.key.iter().chain(&options.value).any(String::is_empty) {
            return Err("--key and --value need a field's name or number, not an empty string".into());
        }
        Ok(())
    }

    /// Refuses an option that chooses records or fields and would have no effect on `format`.
    pub fn check_fit(&self, format: Format) -> Result<(), String> {
        use Format::*;
        let options = &self.options;
        let fits: [(&str, bool, &[Format]); 6] = [
            ("--key", !options.key.is_empty(), &[Tsv, Csv, Jsonl, Warc]),
            ("--value", options.value.is_some(), &[Tsv, Csv, Jsonl, Warc]),
            ("--key-regex", self.pattern.is_some(), &[Tsv, Jsonl]),
            ("--records", self.array.is_some(), &[Jsonl]),
            ("--label", !options.label.is_empty(), &[Webdataset, Warc, Dump]),
            ("--decode", options.decode.is_some(), &[Tsv, Csv, Jsonl]),
        ];
        if let Some((option, _, formats)) =
            fits.iter().find(|(_, given, formats)| *given && !formats.contains(&format))
        {
            let formats: Vec<_> = formats.iter().map(Format::to_string).collect();
            let formats = formats.join(", ");
            return Err(format!(
                "{option} does not apply to {format}; leave it out, or give --from one of: {formats}"
            ));
        }
        if options.decode.is_some() && options.value.is_none() && format != Tsv {
            return Err(format!("--decode on {format} needs --value to name the encoded field"));
        }
        Ok(())
    }
}

fn pattern(text: &str, is_binary: bool) -> Result<Regex, String> {
    let regex = RegexBuilder::new(text)
        .unicode(!is_binary)
        .build()
        .map_err(|error| format!("--key-regex is not valid: {error}"))?;
    if regex.captures_len() < 2 {
        return Err(r"--key-regex needs a group in parentheses around the key, as in '^(\S+)'".into());
    }
    Ok(regex)
}

fn encoding(label: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        let label = printable(label);
        format!(
            "--encoding {label} is not known; try windows-1252, latin1, utf-16le, shift_jis, gbk or binary"
        )
    })
}
