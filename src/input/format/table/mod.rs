//! Tables: TSV and CSV (RFC 4180), with the ways in which writers stray from them.

mod columns;
mod dialect;
mod directives;
mod header;
mod parser;
mod rows;

use self::columns::Columns;
use self::dialect::Dialect;
pub use self::parser::RowParser;
use self::parser::TableLayout;
use self::rows::RowReader;
use super::lines::{self, Directives, Lines};
use super::multiline;
use crate::input::emitter::Emitter;
use crate::input::fault::{Fault, ParseResult};
use crate::input::options::Format;
use crate::input::rules::ReadRules;
use crate::input::stream::Stream;

pub fn read(from: &mut Stream, format: Format, rules: &ReadRules, records: &mut Emitter) -> ParseResult {
    if lines::directives(from) == Some(Directives::Headers) {
        return directives::read(from, rules, records);
    }
    let mut lines = Lines::new(from, rules, records)?;
    let layout = header::read(&mut lines, format, rules, records);
    records.set_preamble(lines.stream.position());
    let Some(layout) = layout? else { return Ok(lines.stream.check()?) };
    let (dialect, cells) = (layout.dialect, layout.cells);
    let mut parser = RowParser::new(layout, rules)?;
    lines.begin(records)?;
    if rules.options.multiline {
        return multiline::read_joined(lines, &mut parser, records);
    }
    let mut rows = RowReader::new(lines, dialect, cells, rules.options.escape.is_none());
    loop {
        if dialect.has_one_line_per_row() {
            rows.lines.take_plain(records, |line, records| match line {
                [.., b'\\'] => Ok(false),
                _ => parser.take(line, records).map(|()| true),
            })?;
        }
        let Some(row) = rows.next(records)? else { return Ok(()) };
        parser.take(row, records)?;
    }
}

/// A parser for rows that are the values of a SequenceFile, and have no header. The `first` row shows whether
/// they have Hive's delimiter.
pub fn parser_for_values<'r>(first: &[u8], rules: &'r ReadRules) -> Result<RowParser<'r>, Fault> {
    let is_csv = rules.options.from == Some(Format::Csv);
    let usual = if first.contains(&1) {
        1
    } else if is_csv {
        b','
    } else {
        b'\t'
    };
    let dialect = Dialect::new(rules.options.delimiter.unwrap_or(usual), is_csv, rules.escape());
    let columns = Columns::choose(&rules.options, None)?;
    let cells = dialect.count(first);
    RowParser::new(TableLayout { dialect, is_whole_row: is_csv, header: Vec::new(), cells, columns }, rules)
}
