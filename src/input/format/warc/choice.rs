//! What `--key`, `--value` and `--label` make of a record's header.

use super::header;
use crate::input::records::Records;
use crate::input::rules::Rules;
use crate::record::{Head, Kind};

pub struct Choice<'r> {
    rules: &'r Rules,
    key: Option<Vec<u8>>,
    warc_type: Vec<u8>,
    /// One for each `--value`; `None` where the header is missing.
    parts: Vec<Option<Part>>,
}

/// What is stored of a record.
pub enum Part {
    Whole,
    Block,
    Field(Vec<u8>),
}

impl<'r> Choice<'r> {
    pub fn of(header: &[u8], rules: &'r Rules) -> Self {
        let key = match rules.options.key.as_slice() {
            [] => header::key(header, ["WARC-Target-URI", "WARC-Record-ID"]),
            names => header::key(header, names.iter().map(String::as_str)),
        };
        let part = |name: &String| match name.eq_ignore_ascii_case("body") {
            true => Some(Part::Block),
            false => header::field(header, name).map(Part::Field),
        };
        let mut parts: Vec<_> = rules.options.value.iter().map(part).collect();
        if parts.is_empty() {
            parts.push(Some(Part::Whole));
        }
        Self { rules, key, warc_type: header::field(header, "WARC-Type").unwrap_or_default(), parts }
    }

    /// What to take. What is not taken has been counted.
    pub fn admit(&self, records: &mut Records) -> Vec<(Head<'_>, &Part)> {
        let head =
            Head { key: self.key.as_deref().unwrap_or_default(), label: &self.warc_type, kind: Kind::Blob };
        let mut taken = Vec::new();
        if self.key.is_none() && records.wants(head.label) {
            records.reject("it has no header to take the key from");
        } else if records.admits(head) {
            for (number, part) in self.parts.iter().enumerate() {
                let label = if self.parts.len() > 1 { self.rules.label(number) } else { head.label };
                match part {
                    Some(part @ Part::Field(_)) => {
                        taken.push((Head { label, kind: Kind::Text, ..head }, part))
                    }
                    Some(part) => taken.push((Head { label, ..head }, part)),
                    None => {
                        records.reject(self.rules.about_value(number, "it has no header that --value names"))
                    }
                }
            }
        }
        taken
    }
}
