//! The reading options, checked and compiled once.

use encoding_rs::Encoding;
use regex::bytes::{Regex, RegexBuilder};

use super::fault::Fault;
use super::json_fields::{JsonFields, JsonPath};
use super::options::{DEFAULT_MAX_RECORD_SIZE, Escape, Format, ReadOptions};
use crate::error::{Refusal, Result};
use crate::record::MAX_LABEL;
use crate::text::printable;

/// What a parser needs to know besides the bytes.
pub struct ReadRules {
    pub options: ReadOptions,
    /// The longest record that may be held whole.
    pub limit: usize,
    pub pattern: Option<Regex>,
    pub json_fields: JsonFields,
    /// The path that `--records` gives.
    pub array: Option<JsonPath>,
    /// What to convert text from, where it has no byte-order mark.
    pub encoding: Option<&'static Encoding>,
    /// Whether text is taken as it is, with any bytes in its keys.
    pub is_binary: bool,
    /// How many threads all readers together may keep busy.
    pub threads: usize,
    /// How many bytes each reader may hold.
    pub memory: usize,
}

impl ReadRules {
    pub fn new(options: &ReadOptions) -> Result<Self> {
        check_values(options)?;
        check_together(options)?;
        let limit = options.max_record_size.unwrap_or(DEFAULT_MAX_RECORD_SIZE);
        let is_binary = options.encoding.as_deref() == Some("binary");
        let encoding = options.encoding.as_deref().filter(|_| !is_binary).map(encoding).transpose()?;
        let rules = Self {
            options: options.clone(),
            limit: usize::try_from(limit).unwrap_or(usize::MAX).min(usize::MAX / 4),
            pattern: options.key_regex.as_deref().map(|text| pattern(text, is_binary)).transpose()?,
            json_fields: JsonFields::for_records(&options.key, &options.value),
            array: options.records.as_deref().map(JsonPath::parse),
            // UTF-8 needs no converting, which would only replace the bytes that are not valid.
            encoding: encoding.filter(|&encoding| encoding != encoding_rs::UTF_8),
            is_binary,
            threads: 1,
            memory: 64 << 20,
        };
        match options.from.map(|format| rules.check_fit(format)) {
            Some(Err(misfit)) => Err(Refusal::WrongForFormat(misfit.detail).into()),
            _ => Ok(rules),
        }
    }

    /// The label of the value that the `number`th `--value` names. A single `--value` gives no label.
    #[inline]
    pub fn label(&self, number: usize) -> &[u8] {
        match &self.options.value[..] {
            [] | [_] => b"",
            fields => fields.get(number).map_or(b"", String::as_bytes),
        }
    }

    /// The reason why that value is bad. It names the field if there are several.
    pub fn about_value(&self, number: usize, reason: &str) -> String {
        match self.label(number) {
            b"" => reason.into(),
            field => format!("for --value {}, {reason}", printable(field)),
        }
    }

    pub fn escape(&self) -> Option<u8> {
        if let Some(Escape::By(escape)) = self.options.escape { Some(escape) } else { None }
    }

    /// Whether `--multiline` could be added.
    pub fn may_join_lines(&self) -> bool {
        let options = &self.options;
        !options.multiline && options.value.is_empty() && options.decode.is_none() && self.escape().is_none()
    }

    /// Refuses an option that chooses records or fields and would have no effect on `format`.
    pub fn check_fit(&self, format: Format) -> Result<(), Fault> {
        use Format::*;
        let options = &self.options;
        let fits: [(&str, bool, &[Format]); 7] = [
            ("--key", !options.key.is_empty(), &[Tsv, Csv, Jsonl, Parquet, Seq, Warc]),
            ("--value", !options.value.is_empty(), &[Tsv, Csv, Jsonl, Parquet, Seq, Warc]),
            ("--key-regex", self.pattern.is_some(), &[Tsv, Jsonl, Seq]),
            ("--multiline", options.multiline, &[Tsv, Jsonl]),
            ("--records", self.array.is_some(), &[Jsonl]),
            ("--label", !options.label.is_empty(), &[Webdataset, Warc, Dump, Parquet]),
            ("--decode", options.decode.is_some(), &[Tsv, Csv, Jsonl, Parquet, Seq]),
        ];
        let misfit = fits.iter().find(|(_, given, formats)| *given && !formats.contains(&format));
        let detail = match (misfit, format) {
            (Some((option, _, formats)), _) => {
                let formats = formats.iter().map(Format::to_string).collect::<Vec<_>>().join(", ");
                format!("{option} does not apply to {format}; leave it out, or give --from one of: {formats}")
            }
            (None, Csv | Jsonl | Parquet) if options.decode.is_some() && options.value.is_empty() => {
                format!("--decode on {format} needs --value to name the encoded field")
            }
            _ => return Ok(()),
        };
        Err(Fault::wrong_format(detail))
    }
}

fn check_values(options: &ReadOptions) -> Result<(), Refusal> {
    let ReadOptions { key, value, .. } = options;
    let is_label = |text: &String| (1..=MAX_LABEL).contains(&text.len());
    let repeats =
        || value.iter().enumerate().any(|(at, field)| value.iter().take(at).any(|other| other == field));
    let (option, needs) = if options.max_record_size == Some(0) {
        ("--max-record-size", "a size such as 1G, since 0 would reject every record")
    } else if key.iter().chain(value).any(String::is_empty) {
        ("--key or --value", "a field's name or number, not an empty string")
    } else if key.len() + value.len() > JsonFields::MOST {
        ("--key with --value", "at most 30 fields in all")
    } else if value.len() > 1 && (repeats() || !value.iter().all(is_label)) {
        ("a repeated --value", "fields that differ and have at most 255 bytes, since they become labels")
    } else if !options.set_label.iter().all(is_label) {
        ("--set-label", "a label of 1 to 255 bytes")
    } else if options.comment.iter().any(|prefix| prefix.is_empty() || prefix.contains(['\n', '\r'])) {
        ("--comment", "what comments start with, such as '#'")
    } else if options.delimiter.is_some_and(|delimiter| options.escape == Some(Escape::By(delimiter))) {
        ("--escape", "another character than the delimiter")
    } else {
        return Ok(());
    };
    Err(Refusal::OptionValue { option, needs })
}

fn check_together(options: &ReadOptions) -> Result<(), Refusal> {
    let splits_lines = !options.value.is_empty() || options.decode.is_some() || options.records.is_some();
    let (option, others) = if options.key_regex.is_some() && (splits_lines || !options.key.is_empty()) {
        ("--key-regex", "--key, --value, --decode and --records")
    } else if options.multiline && (splits_lines || matches!(options.escape, Some(Escape::By(_)))) {
        ("--multiline", "--value, --decode, --records and --escape")
    } else {
        return Ok(());
    };
    Err(Refusal::WholeLines { option, others })
}

fn pattern(text: &str, is_binary: bool) -> Result<Regex, Refusal> {
    let regex = RegexBuilder::new(text).unicode(!is_binary).build();
    let regex =
        regex.map_err(|error| Refusal::InvalidPattern { option: "--key-regex", cause: error.to_string() })?;
    if regex.captures_len() < 2 {
        let needs = r"a group in parentheses around the key, as in '^(\S+)'";
        return Err(Refusal::OptionValue { option: "--key-regex", needs });
    }
    Ok(regex)
}

fn encoding(label: &str) -> Result<&'static Encoding, Refusal> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| Refusal::UnknownEncoding(label.into()))
}
