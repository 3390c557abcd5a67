//! Tables whose header is a directive, which may recur with other columns: W3C logs (IIS, CloudFront,
//! Exchange), Zeek's logs and VCF.

use super::columns::{self, ColumnNames, Columns};
use super::dialect::{Dialect, Quoting};
use super::parser::{RowParser, TableLayout};
use crate::input::emitter::Emitter;
use crate::input::fault::{Fault, ParseResult};
use crate::input::format::lines::{Lines, is_blank};
use crate::input::rules::ReadRules;
use crate::input::stream::Stream;

/// The last header, with one tab between its names.
struct FieldsLine {
    names: Vec<u8>,
    /// What separated the names as they were written.
    delimiter: u8,
}

/// How the rows under a header are read.
struct Section<'r> {
    delimiter: u8,
    /// How many names the header has; 0 if there is none.
    cells: usize,
    /// An error if this header lacks a wanted column. Only the rows under it are then bad.
    parser: Result<RowParser<'r>, Fault>,
}

pub fn read(from: &mut Stream, rules: &ReadRules, records: &mut Emitter) -> ParseResult {
    let mut lines = Lines::with_directives(from, rules)?;
    // In all these formats a row is one line.
    records.may_join_lines = false;
    let (mut header, mut section, mut has_rows) = (None, None, false);
    loop {
        if !has_rows {
            records.set_preamble(lines.stream.position());
        }
        let Some(line) = lines.next(records)? else { return Ok(()) };
        if let Some(new) = FieldsLine::parse(line) {
            if header.is_none() {
                records.set_header(line, false);
            }
            (header, section) = (Some(new), None);
        } else if !line.starts_with(b"#")
            && !is_blank(line, b' ')
            && Some(records.line) > rules.options.skip_lines
        {
            has_rows = true;
            let section = section.get_or_insert_with(|| Section::new(header.as_ref(), line, rules));
            if records.is_wanted() {
                section.take(line, records)?;
            }
        }
    }
}

impl FieldsLine {
    fn parse(line: &[u8]) -> Option<Self> {
        let (names, delimiter) = match line.split_at_checked("#fields".len())? {
            (b"#Fields", [b':', names @ ..]) => {
                let names = names.trim_ascii();
                (names, b"\t ,".iter().copied().find(|byte| names.contains(byte)).unwrap_or(b' '))
            }
            (b"#fields", [delimiter, names @ ..]) => (names, *delimiter),
            (b"#CHROM\t", _) => (line, b'\t'),
            _ => return None,
        };
        let mut joined = Vec::with_capacity(names.len() + 1);
        for name in names.split(|&byte| byte == delimiter).filter(|name| !name.is_empty()) {
            joined.extend(name.iter().chain(b"\t"));
        }
        joined.pop();
        Some(Self { names: joined, delimiter })
    }
}

impl<'r> Section<'r> {
    fn new(header: Option<&FieldsLine>, first_row: &[u8], rules: &'r ReadRules) -> Self {
        // CloudFront separates its names with spaces and its cells with tabs.
        let delimiter = match header {
            Some(header) if header.delimiter == b' ' && first_row.contains(&b'\t') => b'\t',
            Some(header) => header.delimiter,
            None => rules.options.delimiter.unwrap_or(b'\t'),
        };
        let names = header.map(|header| ColumnNames(&header.names, Dialect::new(b'\t', false, None)));
        let cells = names.map_or(0, |ColumnNames(names, dialect)| dialect.count(names));
        let parser = Columns::choose(&rules.options, names).and_then(|columns| {
            let dialect = Dialect::new(delimiter, false, None);
            // A named column may be the first under one header and not under the next. The whole row is
            // stored, so that all values have the same form.
            let is_whole_row = columns::named(&rules.options).next().is_some();
            RowParser::new(
                TableLayout { dialect, is_whole_row, header: Vec::new(), cells: 0, columns },
                rules,
            )
        });
        Self { delimiter, cells, parser }
    }

    fn take(&mut self, row: &[u8], records: &mut Emitter) -> ParseResult {
        let parser = match &mut self.parser {
            Ok(parser) => parser,
            Err(fault) => {
                records.reject_with(&fault.detail, |_| fault.clone());
                return Ok(());
            }
        };
        // A W3C log may put a cell with spaces in quotes. IIS does not, and a quote in its cells is just that.
        let (plain, quoted) =
            (Dialect::new(self.delimiter, false, None), Dialect::new(self.delimiter, true, None));
        if self.delimiter != b'\t' {
            let is_sound = row.contains(&b'"') && quoted.scan(row, Quoting::Outside) == Quoting::Outside;
            if is_sound && quoted.count(row.trim_ascii_end()) == self.cells {
                return parser.take_as(quoted, row, row, records);
            }
            if self.cells > 0
                && memchr::memchr_iter(self.delimiter, row.trim_ascii_end()).count() >= self.cells
                && plain.width(row) > self.cells
            {
                records.reject_text("it has more cells than its #Fields line names", row, |_| None);
                return Ok(());
            }
        }
        parser.take(row, records)
    }
}
