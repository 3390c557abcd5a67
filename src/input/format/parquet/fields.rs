//! Which fields of a table make a record.

use parquet::file::metadata::FileMetaData;

use super::rows::RowBatch;
use super::schema::{Node, NodeKind};
use crate::input::emitter::{Emitter, TOO_LONG};
use crate::input::fault::{Fault, ParseResult};
use crate::input::format::decode::ValueDecoder;
use crate::input::options::Format;
use crate::input::rules::ReadRules;
use crate::record::{Head, Kind};
use crate::text::printable;

pub struct ChosenFields<'n> {
    /// The fields that may be the key, then the label if `is_dump`, then the values.
    pub fields: Vec<&'n Node>,
    keys: usize,
    /// Whether it is a table of records, as `--to parquet` writes.
    is_dump: bool,
}

impl<'n> ChosenFields<'n> {
    pub fn of(row: &'n Node, rules: &ReadRules) -> Result<Self, Fault> {
        let options = &rules.options;
        let listing = |detail: String| Fault::wrong_format(detail).listing("columns", row.paths());
        let own: Vec<_> = row.fields().iter().filter(|field| !field.columns.is_empty()).collect();
        let is_asked = options.from == Some(Format::Dump);
        if let [key, label, value] = own[..]
            && [&key.name, &label.name, &value.name] == ["key", "label", "value"]
            && (is_asked || matches!(value.kind, NodeKind::Leaf { is_binary: true, .. }))
            && options.key.is_empty()
            && options.value.is_empty()
        {
            return Ok(Self { fields: own, keys: 1, is_dump: true });
        }
        if is_asked || !options.label.is_empty() {
            let option = if is_asked { "--from dump" } else { "--label" };
            return Err(listing(format!("{option} is for a table of key, label and value; leave it out")));
        }

        let mut fields: Vec<_> = match &options.key[..] {
            [] => ["key", "id"].iter().filter_map(|name| row.find(name)).take(1).collect(),
            names => names.iter().filter_map(|name| row.find(name)).collect(),
        };
        let keys = fields.len();
        let no_column = |option, name| listing(format!("{option} {} names no column", printable(name)));
        match options.key.first() {
            Some(name) if keys == 0 => return Err(no_column("--key", name)),
            None if keys == 0 => {
                return Err(listing("it has no column key or id; name one with --key".into()));
            }
            _ if fields.iter().any(|field| is_nested(field)) => {
                return Err(listing(
                    "the key is a struct, a list or a map; name a plain column with --key".into(),
                ));
            }
            _ => {}
        }
        for name in &options.value {
            fields.push(row.find(name).ok_or_else(|| no_column("--value", name))?);
        }
        fields.extend(options.value.is_empty().then_some(row));
        Ok(Self { fields, keys, is_dump: false })
    }

    /// The file's columns that are needed, in order.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns: Vec<_> = self.fields.iter().flat_map(|field| field.columns.clone()).collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// The footer's `blobpack.kinds` entry, which says for each row group whether its values are text. It
    /// counts only if blobpack wrote the file, since other programs copy the entry but change the row groups.
    pub fn kinds<'m>(&self, file: &'m FileMetaData) -> &'m [u8] {
        let is_own = self.is_dump && file.created_by().is_some_and(|writer| writer.starts_with("blobpack "));
        let mut entries = file.key_value_metadata().into_iter().flatten();
        let entry = entries.find(|entry| is_own && entry.key == "blobpack.kinds");
        entry.and_then(|entry| entry.value.as_deref()).unwrap_or_default().as_bytes()
    }

    pub fn take(
        &self,
        batch: &RowBatch,
        rules: &ReadRules,
        decoder: &mut ValueDecoder,
        records: &mut Emitter,
    ) -> ParseResult {
        let mut start = 0;
        for row in batch.cells.chunks(self.fields.len()) {
            records.line += 1;
            let mut cells = row.iter().map(|&(end, kind)| {
                let bytes = batch.bytes.get(std::mem::replace(&mut start, end)..end).unwrap_or_default();
                (bytes, kind)
            });
            let keys = cells.by_ref().take(self.keys);
            let key = keys.fold(&[][..], |key, (bytes, _)| if key.is_empty() { bytes } else { key });
            let label = if self.is_dump { cells.next() } else { None };
            if key.is_empty() {
                cells.for_each(drop);
                records.reject("the key is null or empty");
                continue;
            }
            let values = self.fields.iter().skip(self.keys + usize::from(self.is_dump));
            for (number, ((bytes, kind), field)) in cells.zip(values).enumerate() {
                let value = match kind {
                    None => Err("the value is null"),
                    Some(_) if bytes.len() > rules.limit && is_nested(field) => Err(TOO_LONG),
                    Some(Kind::Blob) if rules.options.decode.is_none() => Ok((Kind::Blob, bytes)),
                    Some(_) => decoder.value(bytes),
                };
                let label = label.map_or(rules.label(number), |(label, _)| label);
                match value {
                    Ok((kind, value)) if records.admits(Head { key, label, kind }) => {
                        records.put(Head { key, label, kind }, value)?;
                    }
                    Ok(_) => {}
                    Err(reason) => records.reject(rules.about_value(number, reason)),
                }
            }
        }
        Ok(())
    }
}

fn is_nested(field: &Node) -> bool {
    matches!(field.kind, NodeKind::Struct(_) | NodeKind::List { .. })
}
