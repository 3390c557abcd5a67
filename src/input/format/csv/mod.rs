//! CSV (RFC 4180), and the ways in which spreadsheets stray from it.

mod quotes;
mod rows;

use self::rows::{Rows, cells, rows_of, unquoted};
use super::columns::{Columns, NO_VALUE_COLUMN, REPEATED_HEADER};
use super::decode::ValueDecoder;
use super::lines::{Extent, Lines, carriage_returns, is_blank, without_line_end};
use crate::input::Fault;
use crate::input::reading::Parsed;
use crate::input::records::{Records, unlabelled};
use crate::input::rules::Rules;
use crate::input::stream::Stream;

/// How many rows are compared with the header, to tell whether it is really a title.
const SAMPLE: usize = 100;
const NEAREST: usize = 10;

pub fn read(from: &mut Stream, rules: &Rules, records: &mut Records) -> Parsed {
    let mut lines = Lines::new(from, rules)?;
    let delimiter = delimiter(&mut lines, rules.options.delimiter)?;
    let mut rows = Rows::new(lines, delimiter);
    let mut table =
        Table { delimiter, header: Vec::new(), width: 0, columns: Columns { keys: vec![0], value: None } };
    if rules.options.no_header {
        table.columns = Columns::choose(&rules.options, None)?;
    } else if !table.read_header(&mut rows, rules, records)? {
        return Ok(());
    }
    let mut decoder = ValueDecoder::new(rules.options.decode);
    let (mut key_buffer, mut value_buffer) = (Vec::new(), Vec::new());
    while let Some(row) = rows.next(records)? {
        let record = table.split(row).and_then(|(key, value)| {
            let key = unquoted(key, &mut key_buffer);
            records.check_text_key(key)?;
            Ok((key, decoder.value(value.map_or(row, |cell| unquoted(cell, &mut value_buffer)))?))
        });
        match record {
            Ok((key, (kind, value))) => records.put(unlabelled(key, kind), value)?,
            Err(_) if width(row, delimiter) == 0 => {}
            Err(reason) => records.reject_text(reason, row, |_| Some("check --key and the delimiter, -d")),
        }
    }
    Ok(())
}

struct Table {
    delimiter: u8,
    /// Empty if there is none.
    header: Vec<u8>,
    /// How many cells the header has.
    width: usize,
    columns: Columns,
}

impl Table {
    /// False if there is no row at all.
    fn read_header(&mut self, rows: &mut Rows, rules: &Rules, records: &mut Records) -> Parsed<bool> {
        while self.header.is_empty() {
            let Some(row) = rows.next(records)? else { return Ok(false) };
            if width(row, self.delimiter) > 0 {
                self.header = row.to_vec();
            }
        }
        let header = &self.header;
        if records.has_rejected() {
            let detail =
                "its first row cannot be read as a header; pass over it with --skip-lines, or check -d";
            return Err(Fault::wrong_format(detail).into());
        }
        if cells(header, self.delimiter).any(|cell| !cell.starts_with(b"\"") && cell.contains(&b'\r')) {
            return Err(carriage_returns(header).into());
        }
        let below = rows_of(rows.lines.stream.peek(16 * 1024), self.delimiter);
        let below: Vec<&[u8]> = below.filter(|row| width(row, self.delimiter) > 0).take(SAMPLE).collect();
        if is_title(header, &below, self.delimiter) {
            return Err(title_above_header(header).into());
        }
        // Under a title, rows with another delimiter would pass for a single column.
        if self.delimiter == b',' && rules.options.delimiter.is_none() {
            below
                .into_iter()
                .take(NEAREST)
                .take_while(|row| width(row, b',') == 1)
                .try_for_each(check_commas)?;
        }
        let names: Vec<_> =
            cells(header, self.delimiter).map(|cell| unquoted(cell, &mut Vec::new()).to_vec()).collect();
        self.width = names.len();
        self.columns =
            Columns::choose(&rules.options, Some(&names)).map_err(|fault| fault.showing(header))?;
        records.set_header(header);
        Ok(true)
    }

    /// The key's cell, and the value's if one is chosen, as written.
    #[inline]
    fn split<'r>(&self, row: &'r [u8]) -> Result<(&'r [u8], Option<&'r [u8]>), &'static str> {
        let cell = |column| cells(row, self.delimiter).nth(column);
        let key =
            self.columns.key(|column| cell(column).map(|cell| if cell == b"\"\"" { b"" } else { cell }))?;
        if key.len() == row.len() && self.width > 1 {
            return Err("there is no delimiter in it");
        }
        if row == self.header {
            return Err(REPEATED_HEADER);
        }
        if key.trim_ascii().is_empty() && width(row, self.delimiter) == 0 {
            return Err("it is blank");
        }
        // A delimiter that should have been quoted moves every column after it.
        if !self.columns.is_default() && self.is_wider_than_header(row) {
            return Err("it has more cells than the header");
        }
        Ok((key, self.columns.value.map(|column| cell(column).ok_or(NO_VALUE_COLUMN)).transpose()?))
    }

    fn is_wider_than_header(&self, row: &[u8]) -> bool {
        self.width > 0
            && memchr::memchr_iter(self.delimiter, row).count() >= self.width
            && width(row, self.delimiter) > self.width
    }
}

/// How many cells a row has, up to the last that is not empty.
fn width(row: &[u8], delimiter: u8) -> usize {
    let filled =
        cells(row, delimiter).zip(1..).filter(|(cell, _)| !matches!(cell.trim_ascii(), b"" | b"\"\""));
    filled.last().map_or(0, |(_, number)| number)
}

/// The delimiter given, or the one in Excel's `sep=;` line, or else a comma, if the first line agrees.
fn delimiter(lines: &mut Lines, given: Option<u8>) -> Parsed<u8> {
    while let Extent::EndsAt(end) = lines.extent(0)? {
        let line = without_line_end(lines.stream.peek(end));
        let declared = match line {
            [b's', b'e', b'p', b'=', declared] => Some(*declared),
            _ if is_blank(line, b' ') => None,
            _ => return Ok(given.map_or_else(|| check_commas(line).map(|()| b','), Ok)?),
        };
        lines.stream.advance(end);
        lines.count += 1;
        if let Some(declared) = declared {
            return Ok(given.unwrap_or(declared));
        }
    }
    Ok(given.unwrap_or(b','))
}

fn check_commas(line: &[u8]) -> Result<(), Fault> {
    let count = |delimiter| unquoted_bytes(line).filter(|&&byte| byte == delimiter).count();
    for (other, name, option) in [(b';', "semicolons", "';'"), (b'\t', "tabs", "tab"), (b'|', "bars", "'|'")]
    {
        if count(other) >= count(b',').max(1) {
            let detail = format!(
                "its columns seem to be separated by {name}; if so add -d {option}, and if not, -d ,"
            );
            return Err(Fault::wrong_format(detail).showing(line));
        }
    }
    Ok(())
}

fn unquoted_bytes(text: &[u8]) -> impl Iterator<Item = &u8> {
    text.split(|&byte| byte == b'"').step_by(2).flatten()
}

/// A title is narrower than the rows below: than most of the first few or of all, or if it is a single
/// cell, than any of the first few.
fn is_title(first: &[u8], below: &[&[u8]], delimiter: u8) -> bool {
    let (own, nearest) = (width(first, delimiter), below.get(..NEAREST).unwrap_or(below));
    let wider = |rows: &[&[u8]]| rows.iter().filter(|row| width(row, delimiter) > own).count();
    wider(nearest) > if own == 1 { 0 } else { nearest.len() / 2 } || wider(below) > below.len() / 2
}

pub fn title_above_header(first: &[u8]) -> Fault {
    let detail = "its first row has fewer columns than those below; if a title stands above the header, \
                  pass over its lines with --skip-lines N (with --no-header, if it is the header)";
    Fault::wrong_format(detail).showing(first)
}
