//! `--to jsonl`: an object for each record, from which an equal record can be packed.
//!
//! ```text
//! {"key":"a","value":"some text"}
//! {"key":"a","label":"png","value_base64":"iVBORw=="}
//! {"key_base64":"/w==","value_base64":"Y2Fm6Q==","text":true}
//! ```

use super::Output;
use super::encode::{Encoder, Encoding, push_base64};
use crate::error::Result;
use crate::record::{Head, Kind, Record};

pub struct Jsonl {
    blob: Encoder,
    /// The chunks so far of a long text. Only its end shows whether it is UTF-8, which decides the field.
    text: Vec<u8>,
}

impl Jsonl {
    pub fn new() -> Self {
        Self { blob: Encoder::new(Encoding::Base64), text: Vec::new() }
    }

    fn push_blob(&mut self, record: &Record<'_>, out: &mut Vec<u8>) {
        if record.starts_value() {
            open_object(record.head, out);
            out.extend_from_slice(b",\"value_base64\":\"");
        }
        self.blob.push(record.bytes, record.ends_value(), out);
        if record.ends_value() {
            out.extend_from_slice(b"\"}\n");
        }
    }
}

impl Output for Jsonl {
    fn record(&mut self, record: &Record<'_>, out: &mut Vec<u8>) -> Result<()> {
        match record.head.kind {
            Kind::Blob => self.push_blob(record, out),
            Kind::Text if record.chunk.is_none() => push_text(record.head, record.bytes, out),
            Kind::Text => {
                self.text.extend_from_slice(record.bytes);
                if record.ends_value() {
                    push_text(record.head, &std::mem::take(&mut self.text), out);
                }
            }
        }
        Ok(())
    }
}

fn push_text(head: Head<'_>, value: &[u8], out: &mut Vec<u8>) {
    open_object(head, out);
    out.push(b',');
    if push_field("value", value, out) == FieldEncoding::Base64 {
        out.extend_from_slice(b",\"text\":true");
    }
    out.extend_from_slice(b"}\n");
}

fn open_object(head: Head<'_>, out: &mut Vec<u8>) {
    out.push(b'{');
    push_field("key", head.key, out);
    if !head.label.is_empty() {
        out.push(b',');
        push_field("label", head.label, out);
    }
}

#[derive(PartialEq)]
pub(super) enum FieldEncoding {
    Utf8,
    Base64,
}

/// Adds `"name":"…"`, or `"name_base64":"…"` for bytes that are not UTF-8.
pub(super) fn push_field(name: &str, bytes: &[u8], out: &mut Vec<u8>) -> FieldEncoding {
    out.push(b'"');
    out.extend_from_slice(name.as_bytes());
    if let Ok(text) = str::from_utf8(bytes) {
        out.extend_from_slice(b"\":");
        serde_json::to_writer(out, text).expect("a Vec takes any string");
        FieldEncoding::Utf8
    } else {
        out.extend_from_slice(b"_base64\":\"");
        push_base64(bytes, out);
        out.push(b'"');
        FieldEncoding::Base64
    }
}
