//! What `--key`, `--value` and `--label` make of a record's header.

use super::header;
use crate::input::ReadOptions;
use crate::input::records::Records;
use crate::record::{Head, Kind};

pub struct Choice {
    key: Option<Vec<u8>>,
    label: Vec<u8>,
    part: Option<Part>,
}

/// What is stored of a record.
pub enum Part {
    Whole,
    Block,
    Field(Vec<u8>),
}

impl Choice {
    pub fn of(header: &[u8], options: &ReadOptions) -> Self {
        let key = match options.key.as_slice() {
            [] => header::key(header, ["WARC-Target-URI", "WARC-Record-ID"]),
            names => header::key(header, names.iter().map(String::as_str)),
        };
        let part = match options.value.as_deref() {
            None => Some(Part::Whole),
            Some(name) if name.eq_ignore_ascii_case("body") => Some(Part::Block),
            Some(name) => header::field(header, name).map(Part::Field),
        };
        Self { key, label: header::field(header, "WARC-Type").unwrap_or_default(), part }
    }

    /// What to take, if anything. A record that is not taken has been counted.
    pub fn admit(&self, records: &mut Records) -> Option<(Head<'_>, &Part)> {
        let kind = if matches!(self.part, Some(Part::Field(_))) { Kind::Text } else { Kind::Blob };
        let head = Head { key: self.key.as_deref().unwrap_or_default(), label: &self.label, kind };
        match (&self.key, &self.part) {
            (None, _) if records.wants(head.label) => records.reject("it has no header to take the key from"),
            (_, None) if records.wants(head.label) => records.reject("it has no header that --value names"),
            _ if records.admits(head) => return Some((head, self.part.as_ref()?)),
            _ => {}
        }
        None
    }
}
