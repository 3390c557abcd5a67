//! Tables: TSV and CSV (RFC 4180), with the ways in which writers stray from them.

mod columns;
mod dialect;
mod directives;
mod header;
mod quotes;
mod rows;
mod signs;
mod taker;

use self::columns::Columns;
use self::dialect::Dialect;
use self::rows::Rows;
use self::taker::Shape;
pub use self::taker::Taker;
use super::lines::{self, Directives, Lines};
use super::multiline;
use crate::input::fault::{Fault, Parsed};
use crate::input::options::Format;
use crate::input::records::Records;
use crate::input::rules::Rules;
use crate::input::stream::Stream;

pub fn read(from: &mut Stream, format: Format, rules: &Rules, records: &mut Records) -> Parsed {
    if lines::directives(from) == Some(Directives::Headers) {
        return directives::read(from, rules, records);
    }
    let mut lines = Lines::new(from, rules, records)?;
    let shape = header::read(&mut lines, format, rules, records);
    records.set_preamble(lines.stream.position());
    let Some(shape) = shape? else { return Ok(lines.stream.check()?) };
    let (dialect, cells) = (shape.dialect, shape.cells);
    let mut taker = Taker::new(shape, rules)?;
    lines.begin(records)?;
    if rules.options.multiline {
        return multiline::read(lines, rules.limit, &mut taker, records);
    }
    let mut rows = Rows::new(lines, dialect, cells, rules.options.escape.is_none());
    loop {
        if dialect.has_a_row_a_line() {
            rows.lines.take_plain(records, |line, records| match line {
                [.., b'\\'] => Ok(false),
                _ => taker.take(line, records).map(|()| true),
            })?;
        }
        let Some(row) = rows.next(records)? else { return Ok(()) };
        taker.take(row, records)?;
    }
}

/// For rows that a container holds one by one, with no header. Hive's delimiter is known by the `first`.
pub fn taker_of_rows<'r>(first: &[u8], rules: &'r Rules) -> Result<Taker<'r>, Fault> {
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
    Taker::new(Shape { dialect, is_csv, header: Vec::new(), cells: dialect.count(first), columns }, rules)
}
