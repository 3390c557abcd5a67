//! Makes records of a table's rows.

use std::ops::Range;

use memchr::{memchr_iter, memmem};

use super::columns::Columns;
use super::dialect::{Dialect, ends_with_escape};
use crate::input::emitter::{Emitter, KEY_NOT_UTF8, unlabelled};
use crate::input::fault::{Fault, ParseResult};
use crate::input::format::decode::ValueDecoder;
use crate::input::format::multiline;
use crate::input::rules::ReadRules;
use crate::record::Head;

const NO_TAB: &str = "there is no tab after the key";
const NO_DELIMITER: &str = "there is no delimiter after the key";
const EMPTY_KEY: &str = "the key is empty";
const TOO_FEW: &str = "it has too few columns for --key";
const TOO_MANY: &str = "it has more cells than the header";
const ESCAPED_CELL: &str = r"it has more cells than other rows; if \ escapes a quote or a delimiter in it, add --escape '\', and if not, --escape none";

/// What a table's first lines have shown.
pub struct TableLayout {
    pub dialect: Dialect,
    /// Whether the value is the whole row, and not what follows the first cell.
    pub is_whole_row: bool,
    /// As written; empty if there is none.
    pub header: Vec<u8>,
    /// How many cells the header has, or else the first row; 0 if that is not known.
    pub cells: usize,
    pub columns: Columns,
}

pub struct RowParser<'r> {
    rules: &'r ReadRules,
    layout: TableLayout,
    /// How many cells of a row are needed.
    cells_needed: usize,
    /// Whether the key is the first cell, and the value the rest or the whole.
    is_default: bool,
    /// Whether nothing has to be done but to find the first delimiter.
    is_simple: bool,
    cells: Vec<Range<usize>>,
    key_buffer: Vec<u8>,
    value_buffer: Vec<u8>,
    decoder: ValueDecoder,
}

impl<'r> RowParser<'r> {
    pub fn new(layout: TableLayout, rules: &'r ReadRules) -> Result<Self, Fault> {
        let (is_default, Dialect { has_quotes, escape, .. }) = (layout.columns.is_default(), layout.dialect);
        if rules.options.decode.is_some()
            && layout.columns.values.is_empty()
            && (layout.is_whole_row || !is_default)
        {
            return Err(Fault::wrong_format("--decode needs --value to name the encoded column"));
        }
        Ok(Self {
            rules,
            cells_needed: layout.columns.cells_needed(),
            is_default,
            is_simple: is_default && !layout.is_whole_row && !has_quotes && escape.is_none(),
            layout,
            cells: Vec::new(),
            key_buffer: Vec::new(),
            value_buffer: Vec::new(),
            decoder: ValueDecoder::new(rules.options.decode),
        })
    }

    #[inline(always)]
    pub fn take(&mut self, row: &[u8], records: &mut Emitter) -> ParseResult {
        // Most rows of most inputs are a key, a tab and a value.
        if self.is_simple
            && let Some(length) = memchr::memchr(self.layout.dialect.delimiter, row)
            && let (key, [_, text @ ..]) = row.split_at(length)
            && !matches!(key, [b'"', ..] | [.., b'\\'])
            && row != self.layout.header
            && records.check_text_key(key).is_ok()
            && let Ok((kind, value)) = self.decoder.value(text)
        {
            return records.put(unlabelled(key, kind), value);
        }
        self.take_as(self.layout.dialect, row, row, records)
    }

    /// The key and the chosen values are cells of `row`. `text` is that row, with any lines joined to it.
    pub fn take_as(
        &mut self,
        dialect: Dialect,
        row: &[u8],
        text: &[u8],
        records: &mut Emitter,
    ) -> ParseResult {
        let dialect = dialect.for_row(row, self.layout.cells);
        let key = self.split(dialect, row);
        let Self { rules, layout, cells, key_buffer, value_buffer, decoder, is_default, .. } = self;
        let key = key.map(|cell| dialect.text(cell, key_buffer));
        let key = match key.and_then(|key| records.check_text_key(key).map(|()| key)) {
            Ok(key) => key,
            Err(reason) => {
                reject(reason, row, dialect, layout.is_whole_row, records);
                return Ok(());
            }
        };
        if layout.columns.values.is_empty() {
            let start =
                cells.first().filter(|_| *is_default && !layout.is_whole_row).map_or(0, |key| key.end + 1);
            match decoder.value(text.get(start..).unwrap_or_default()) {
                Ok((kind, value)) => records.put(unlabelled(key, kind), value)?,
                Err(reason) => records.reject_text(reason, row, |_| None),
            }
        }
        for (number, &column) in layout.columns.values.iter().enumerate() {
            let cell = cells.get(column).and_then(|cell| row.get(cell.clone()));
            let cell = cell.ok_or("it has too few columns for --value");
            match cell.and_then(|cell| decoder.value(dialect.text(cell, value_buffer))) {
                Ok((kind, value)) => records.put(Head { key, label: rules.label(number), kind }, value)?,
                Err(reason) => records.reject_text(rules.about_value(number, reason), row, |_| None),
            }
        }
        Ok(())
    }

    /// Finds the cells that are needed, and gives the key's, as written.
    #[inline(always)]
    fn split<'t>(&mut self, dialect: Dialect, row: &'t [u8]) -> Result<&'t [u8], &'static str> {
        let TableLayout { is_whole_row, header, cells: usual, columns, .. } = &self.layout;
        let (mut start, mut has_backslash) = (0, false);
        self.cells.clear();
        while self.cells.len() < self.cells_needed
            && let Some(rest) = row.get(start..)
        {
            let cell = rest.split_at(dialect.first_cell(rest)).0;
            has_backslash |= cell.ends_with(b"\\");
            self.cells.push(start..start + cell.len());
            start += cell.len() + 1;
        }
        let has_header = !header.is_empty();
        let is_one_cell = self.cells.first().is_some_and(|first| first.end == row.len());
        if is_one_cell && if *is_whole_row { has_header && *usual > 1 } else { self.is_default } {
            return Err(if dialect.delimiter == b'\t' { NO_TAB } else { NO_DELIMITER });
        }
        if has_header && row == header {
            return Err("it repeats the header");
        }
        // A delimiter that should have been quoted moves every column after it.
        let is_checked = *is_whole_row && has_header && !self.is_default;
        let is_suspect = has_backslash && self.rules.options.escape.is_none() && *usual > 0;
        if (is_checked || is_suspect)
            && memchr_iter(dialect.delimiter, row).count() >= *usual
            && dialect.width(row) > *usual
        {
            let escapes_quote = self.rules.options.escape.is_none() && memmem::find(row, b"\\\"").is_some();
            if (is_suspect && dialect.cells(row).take(self.cells_needed).any(ends_with_escape))
                || (is_checked && escapes_quote)
            {
                return Err(ESCAPED_CELL);
            } else if is_checked {
                return Err(TOO_MANY);
            }
        }
        let mut reason = TOO_FEW;
        for cell in columns.keys.iter().filter_map(|&column| row.get(self.cells.get(column)?.clone())) {
            let is_blank_row = cell.trim_ascii().is_empty() && dialect.width(row) == 0;
            if !dialect.is_empty(cell) && !is_blank_row {
                return Ok(cell);
            }
            reason = EMPTY_KEY;
        }
        Err(reason)
    }
}

impl multiline::LineParser for RowParser<'_> {
    fn has_key(&mut self, line: &[u8]) -> bool {
        !matches!(self.split(self.layout.dialect, line), Err(NO_TAB | NO_DELIMITER | EMPTY_KEY | TOO_FEW))
    }

    fn take_joined(&mut self, first: &[u8], text: &[u8], records: &mut Emitter) -> ParseResult {
        self.take_as(self.layout.dialect, first, text, records)
    }
}

#[cold]
fn reject(reason: &str, row: &[u8], dialect: Dialect, is_whole_row: bool, records: &mut Emitter) {
    let is_keyless =
        matches!(reason, NO_TAB | NO_DELIMITER | TOO_FEW) || (reason == EMPTY_KEY && row.starts_with(b"\t"));
    match row {
        _ if dialect.width(row) == 0 => {}
        [b'#', ..] if is_keyless => records.reject_keyless(reason, row, |_| None),
        // These name their own remedy.
        _ if matches!(reason, ESCAPED_CELL | KEY_NOT_UTF8) => records.reject_text(reason, row, |_| None),
        _ if is_whole_row => records.reject_text(reason, row, |_| Some("check --key and the delimiter, -d")),
        _ if is_keyless => records.reject_keyless(reason, row, advise),
        _ => records.reject_text(reason, row, |_| None),
    }
}

fn advise(line: &[u8]) -> Option<&'static str> {
    Some(match line.trim_ascii() {
        _ if line.contains(&b'\t') => return None,
        [b'['] | [b'[', b'{', ..] => "if it is a JSON array, add --records .",
        [b'{', ..] => "if it is JSON Lines, add --from jsonl",
        _ if line.contains(&1) => r"if it is Hive's text, add -d '\x01'",
        _ if line.contains(&b';') && !line.contains(&b' ') => "if it is CSV, add --from csv -d ';'",
        _ if line.contains(&b',') => "if it is CSV, add --from csv; for log lines, use --key-regex",
        _ => "give the delimiter with -d, use --key-regex for log lines, or store it whole with --from files",
    })
}
