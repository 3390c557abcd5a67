//! Puts rows together from decoded columns, and writes out the wanted fields of each.

use std::io;

use super::scalar::{self, push_string};
use super::scan::{DecodedColumn, DecodedRows};
use super::schema::{Node, NodeKind};
use crate::input::fault::invalid;
use crate::record::Kind;

/// A dictionary can make rows far larger than they are in the file, so they are handed on at this size.
const BATCH_BYTES: usize = 1 << 20;

/// The wanted fields of some rows, one row after another.
#[derive(Default)]
pub struct RowBatch {
    pub bytes: Vec<u8>,
    /// Where each field ends in `bytes`, and its kind unless it is null.
    pub cells: Vec<(usize, Option<Kind>)>,
    /// As in `DecodedRows`.
    pub progress: f64,
}

/// Gives `take` the `fields` of all rows, in one batch or several. `wanted` are the columns decoded.
pub fn assemble<E: From<io::Error>>(
    decoded: &DecodedRows,
    fields: &[&Node],
    wanted: &[usize],
    batch: &mut RowBatch,
    mut take: impl FnMut(&mut RowBatch) -> Result<(), E>,
) -> Result<(), E> {
    let mut cursors: Vec<_> = fields.iter().map(|field| FieldCursor::new(field, decoded, wanted)).collect();
    let damaged = || invalid("its columns do not agree");
    for row in 0..decoded.rows {
        for (field, cursors) in fields.iter().zip(&mut cursors) {
            let kind = cursors.push_plain(field, &mut batch.bytes).ok_or_else(damaged)?;
            batch.cells.push((batch.bytes.len(), kind));
        }
        if let (Some(true), Some((_, Some(kind)))) = (decoded.are_text.get(row), batch.cells.last_mut()) {
            *kind = Kind::Text;
        }
        let is_last = row + 1 == decoded.rows;
        if is_last && !cursors.iter().all(FieldCursor::are_at_end) {
            return Err(damaged().into());
        }
        if is_last || batch.bytes.len() >= BATCH_BYTES {
            batch.progress = decoded.progress;
            take(batch)?;
            batch.bytes.clear();
            batch.cells.clear();
        }
    }
    Ok(())
}

struct ColumnCursor<'d> {
    column: &'d DecodedColumn,
    level: usize,
    value: usize,
}

/// A place in each column under one field. Its methods give `None` where the columns do not fit the schema.
struct FieldCursor<'d> {
    first_column: usize,
    each: Vec<ColumnCursor<'d>>,
}

impl<'d> FieldCursor<'d> {
    fn new(field: &Node, decoded: &'d DecodedRows, wanted: &[usize]) -> Self {
        let before = wanted.partition_point(|&column| column < field.columns.start);
        let columns = decoded.columns.iter().skip(before).take(field.columns.len());
        let each = columns.map(|column| ColumnCursor { column, level: 0, value: 0 }).collect();
        Self { first_column: field.columns.start, each }
    }

    fn are_at_end(&self) -> bool {
        self.each.iter().all(|cursor| cursor.level == cursor.column.levels)
    }

    #[inline(always)]
    fn first(&mut self, node: &Node) -> Option<&mut ColumnCursor<'d>> {
        self.each.get_mut(node.columns.start - self.first_column)
    }

    /// Whether the node's next definition level is below `level`, which means a null or an empty list. If so,
    /// all its columns move on to their next value.
    #[inline(always)]
    fn skip_if_below(&mut self, node: &Node, level: i16) -> Option<bool> {
        if level == 0 {
            return Some(false);
        }
        if node.columns.is_empty() {
            return Some(true);
        }
        let cursor = self.first(node)?;
        if *cursor.column.definitions.get(cursor.level)? >= level {
            return Some(false);
        }
        let under = node.columns.start - self.first_column..node.columns.end - self.first_column;
        self.each.get_mut(under)?.iter_mut().for_each(|cursor| cursor.level += 1);
        Some(true)
    }

    /// Adds a field as `--key` or `--value` stores it, without JSON's quotes. Returns its kind unless it is
    /// null.
    #[inline]
    fn push_plain(&mut self, node: &Node, out: &mut Vec<u8>) -> Option<Option<Kind>> {
        if self.skip_if_below(node, node.defined)? {
            return Some(None);
        }
        match &node.kind {
            NodeKind::Constant(None) => return Some(None),
            NodeKind::Constant(Some(text)) => out.extend_from_slice(text),
            &NodeKind::Leaf { logical, is_binary } => {
                self.push_leaf(node, logical, false, out)?;
                return Some(Some(if is_binary { Kind::Blob } else { Kind::Text }));
            }
            _ => self.push_nested(node, out)?,
        }
        Some(Some(Kind::Text))
    }

    #[inline(always)]
    fn push_leaf(
        &mut self,
        node: &Node,
        logical: scalar::LogicalKind,
        as_json: bool,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let cursor = self.first(node)?;
        (cursor.level, cursor.value) = (cursor.level + 1, cursor.value + 1);
        scalar::push(&cursor.column.values, cursor.value - 1, logical, as_json, out)
    }

    #[inline(always)]
    fn push_json(&mut self, node: &Node, out: &mut Vec<u8>) -> Option<()> {
        match &node.kind {
            _ if self.skip_if_below(node, node.defined)? => out.extend_from_slice(b"null"),
            &NodeKind::Leaf { logical, .. } => self.push_leaf(node, logical, true, out)?,
            NodeKind::Constant(None) => out.extend_from_slice(b"null"),
            NodeKind::Constant(Some(text)) => push_string(text, out),
            _ => self.push_nested(node, out)?,
        }
        Some(())
    }

    /// Adds a struct, a list or a map that is not null.
    fn push_nested(&mut self, node: &Node, out: &mut Vec<u8>) -> Option<()> {
        let NodeKind::List { element, repeats, is_map } = &node.kind else {
            out.push(b'{');
            for (number, field) in node.fields().iter().enumerate() {
                if number > 0 {
                    out.push(b',');
                }
                out.extend_from_slice(&field.member);
                self.push_json(field, out)?;
            }
            out.push(b'}');
            return Some(());
        };
        out.push(if *is_map { b'{' } else { b'[' });
        let mut has_more = !self.skip_if_below(node, node.defined + 1)?;
        while has_more {
            match element.fields() {
                [key, value] if *is_map => self.push_member(key, value, out)?,
                _ => self.push_json(element, out)?,
            }
            let cursor = self.first(node)?;
            has_more = cursor.column.repetitions.get(cursor.level) == Some(repeats);
            if has_more {
                out.push(b',');
            }
        }
        out.push(if *is_map { b'}' } else { b']' });
        Some(())
    }

    /// A JSON object's names are strings, so any other key is put in quotes.
    fn push_member(&mut self, key: &Node, value: &Node, out: &mut Vec<u8>) -> Option<()> {
        let start = out.len();
        self.push_json(key, out)?;
        if out.get(start) != Some(&b'"') {
            let json = out.split_off(start);
            push_string(&json, out);
        }
        out.push(b':');
        self.push_json(value, out)
    }
}
