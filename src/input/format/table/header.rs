//! Reads the start of a table: finds its header, if it has one, and how its rows are written.

use memchr::{memchr_iter, memrchr};

use super::columns::{self, ColumnNames, Columns};
use super::dialect::{Dialect, Quoting, ends_with_escape};
use super::parser::TableLayout;
use crate::input::emitter::Emitter;
use crate::input::fault::{Fault, ParseResult};
use crate::input::format::lines::{
    BOM, LineEnd, Lines, SAMPLE, carriage_returns, is_blank, without_line_end,
};
use crate::input::options::{Format, ReadOptions};
use crate::input::rules::ReadRules;
use crate::text::counted;

const LONGEST_HEADER: usize = 16 << 20;

/// How many rows are compared with the header.
const COMPARED: usize = 100;

/// How many rows right below the first are used to tell whether it is a title, a header or a record.
const NEAREST: usize = 10;

/// How many rows of a title may stand above a header that is found by its names.
const LONGEST_TITLE: usize = 30;

/// A title of up to this many rows may be as wide as the header. A longer one must be narrower.
const SHORT_TITLE: usize = 2;

const DELIMITERS: [(u8, &str, &str); 4] =
    [(b';', "semicolons", "';'"), (b'\t', "tabs", "tab"), (b'|', "bars", "'|'"), (b',', "commas", ",")];

/// Consumes all before the first record. `None` if there is no row at all.
pub fn read(
    lines: &mut Lines,
    format: Format,
    rules: &ReadRules,
    records: &mut Emitter,
) -> ParseResult<Option<TableLayout>> {
    let options = &rules.options;
    let is_csv = format == Format::Csv;
    let is_named = columns::named(options).next().is_some();
    let has_header = !options.no_header && (is_csv || is_named || options.header);
    let mut search =
        HeaderSearch { options, format, delimiter: options.delimiter, escape: rules.escape(), comment: None };
    if has_header || is_csv {
        search.skip_preamble(lines, has_header && is_named, records)?;
    }
    let length = sample_length(lines, has_header)?;
    let comments = lines.comments.clone();
    let sample = TextSample { text: lines.stream.peek(length), comments: &comments };
    if !has_header {
        return Ok(Some(search.without_header(sample)?));
    }
    let named = if is_named { search.find_by_names(sample) } else { None };
    let found = match named {
        Some(found) => found,
        None => match search.first_row(sample)? {
            Some(found) => found,
            None => return Ok(None),
        },
    };
    let FoundHeader { mut dialect, above, end, header, is_assumed } = found;
    let columns = Columns::choose(options, Some(ColumnNames(&header, dialect)))?;
    let (title, own) = sample.text.split_at(end).0.split_at(above);
    let title_lines =
        title.split(|&byte| byte == b'\n').filter(|line| dialect.width(line) > 0).count() as u64;
    if title_lines > 0 {
        records.note(format!("passed over {} above its header", counted(title_lines, "line")));
    }
    let count = (memchr_iter(b'\n', title).count() + memchr_iter(b'\n', own).count()) as u64;
    if end > 0 {
        // A header with no newline is not counted as a line, so it is read again if the file grows.
        lines.stream.advance(end);
        records.lines += count;
    }
    records.set_header(&header, is_assumed);
    records.set_format(if dialect.has_quotes { Format::Csv } else { format });
    // Spreadsheets and pandas put some cells of TSV in quotes.
    dialect.may_have_quotes = !dialect.has_quotes
        && dialect.is_plain()
        && dialect.delimiter == b'\t'
        && options.from != Some(Format::Tsv);
    Ok(Some(TableLayout {
        dialect,
        is_whole_row: dialect.has_quotes,
        cells: dialect.count(&header),
        header,
        columns,
    }))
}

/// How many bytes are looked at: whole lines, and with a header at least the first two.
fn sample_length(lines: &mut Lines, has_header: bool) -> ParseResult<usize> {
    let mut length = SAMPLE;
    if has_header {
        let first = match lines.line_end_within(0, LONGEST_HEADER)? {
            LineEnd::EndsAt(end) => end,
            LineEnd::NoLine => 0,
            LineEnd::TooLong => {
                let detail = "its header is longer than 16 MiB; if it has none, add --no-header";
                return Err(Fault::wrong_format(detail).showing(lines.stream.buffered()).into());
            }
        };
        length += 4 * first;
    }
    let text = lines.stream.peek(length);
    let (found, whole_lines) = (text.len(), memrchr(b'\n', text).map_or(0, |newline| newline + 1));
    Ok(if found < length && lines.stream.check().is_ok() { found } else { whole_lines })
}

#[derive(Clone, Copy)]
struct TextSample<'t> {
    text: &'t [u8],
    comments: &'t [&'t [u8]],
}

impl<'t> TextSample<'t> {
    /// The rows from `start` that are neither blank nor comments, with their offsets.
    fn rows(self, start: usize, dialect: Dialect) -> impl Iterator<Item = (usize, &'t [u8])> {
        let rows = dialect
            .rows_of(self.text.split_at(start).1)
            .map(move |(offset, row)| (start + offset, row.trim_prefix(BOM)));
        rows.filter(move |(_, row)| {
            !self.comments.iter().any(|prefix| row.starts_with(prefix)) && dialect.width(row) > 0
        })
    }

    fn below(self, start: usize, dialect: Dialect) -> Vec<&'t [u8]> {
        self.rows(start, dialect).map(|(_, row)| row).take(COMPARED).collect()
    }

    /// The end of the line that holds the byte at `offset`.
    fn line_end(self, offset: usize) -> usize {
        memchr::memchr(b'\n', self.text.split_at(offset).1)
            .map_or(self.text.len(), |length| offset + length + 1)
    }
}

struct FoundHeader {
    dialect: Dialect,
    /// Where it starts and ends in the sample; both 0 if it was a comment before that.
    above: usize,
    end: usize,
    header: Vec<u8>,
    is_assumed: bool,
}

/// What is known while the header is looked for.
struct HeaderSearch<'o> {
    options: &'o ReadOptions,
    format: Format,
    /// As an option or Excel's `sep=;` line gives it.
    delimiter: Option<u8>,
    escape: Option<u8>,
    /// The last comment before the rows that has the named columns.
    comment: Option<Vec<u8>>,
}

impl HeaderSearch<'_> {
    fn usual(&self) -> Dialect {
        let is_csv = self.format == Format::Csv;
        Dialect::new(self.delimiter.unwrap_or(if is_csv { b',' } else { b'\t' }), is_csv, self.escape)
    }

    /// The dialects that the options allow, the usual one first.
    fn dialects(&self) -> Vec<Dialect> {
        let has_quotes = self.options.from != Some(Format::Tsv) && !self.options.multiline;
        let others = DELIMITERS.iter().map(|(other, ..)| *other).filter(|_| self.delimiter.is_none());
        let delimiters = [self.usual().delimiter].into_iter().chain(others);
        let others = delimiters.map(|delimiter| Dialect::new(delimiter, has_quotes, self.escape));
        [self.usual()].into_iter().chain(others.filter(|&other| other != self.usual())).collect()
    }

    /// Consumes comments, blank lines and Excel's `sep=;` line.
    fn skip_preamble(&mut self, lines: &mut Lines, seeks_names: bool, records: &mut Emitter) -> ParseResult {
        loop {
            let is_comment = lines.is_at_comment(records)?;
            let line = match lines.line_end_within(0, SAMPLE)? {
                LineEnd::EndsAt(end) => without_line_end(lines.stream.peek(end)),
                _ if is_comment => b"",
                _ => return Ok(()),
            };
            match line {
                &[b's', b'e', b'p', b'=', declared] => self.delimiter = self.delimiter.or(Some(declared)),
                _ if is_comment && seeks_names => {
                    let fits = |dialect: Dialect| {
                        columns::are_in(self.options, ColumnNames(line, dialect.with_padding_of(line)))
                    };
                    if self.dialects().into_iter().any(fits) {
                        self.comment = Some(line.to_vec());
                    }
                }
                _ if is_comment || is_blank(line, b' ') => {}
                _ => return Ok(()),
            }
            if !lines.skip_line(records)? {
                return Ok(());
            }
        }
    }

    fn without_header(&self, sample: TextSample) -> Result<TableLayout, Fault> {
        let (columns, is_csv) = (Columns::choose(self.options, None)?, self.format == Format::Csv);
        let mut dialect = self.usual();
        if is_csv && let Some((_, first)) = sample.rows(0, dialect).next() {
            dialect = self.dialect_of(first)?;
        }
        // A backslash at the end of a cell or a line may be an escape, and then the count would be wrong.
        let mut is_part = false;
        let mut rows = sample.rows(0, dialect).map(|(_, row)| row).take(COMPARED);
        let whole = rows.find(|row| {
            let was_part = std::mem::replace(&mut is_part, self.escape.is_none() && ends_with_escape(row));
            let has_escape = self.escape.is_none() && dialect.cells(row).any(ends_with_escape);
            !was_part && !has_escape && dialect.scan(row, Quoting::Outside) == Quoting::Outside
        });
        Ok(TableLayout {
            dialect,
            is_whole_row: is_csv,
            header: Vec::new(),
            cells: whole.map_or(0, |row| dialect.count(row)),
            columns,
        })
    }

    /// The dialect of a table whose first row is `first`. CSV gets another delimiter than the comma only if
    /// the columns given by number exist with no other.
    fn dialect_of(&self, first: &[u8]) -> Result<Dialect, Fault> {
        let usual = self.usual();
        if self.format != Format::Csv || self.delimiter.is_some() {
            return Ok(usual.with_padding_of(first));
        }
        let cells_needed = Columns::choose(self.options, None).map_or(0, |columns| columns.cells_needed());
        let wide: Vec<_> =
            self.dialects().into_iter().filter(|dialect| dialect.count(first) >= cells_needed).collect();
        match wide[..] {
            [only] if cells_needed > 1 => Ok(only.with_padding_of(first)),
            _ => check_commas(first).map(|()| usual.with_padding_of(first)),
        }
    }

    /// The first row that has the named columns, in any dialect, with only a title above it.
    fn find_by_names(&self, sample: TextSample) -> Option<FoundHeader> {
        let mut best: Option<FoundHeader> = None;
        for dialect in self.dialects() {
            let mut widest_above = 0;
            for (number, (above, row)) in sample.rows(0, dialect).take(LONGEST_TITLE + 1).enumerate() {
                if best.as_ref().is_some_and(|best| best.above <= above) {
                    break;
                }
                let (dialect, end) = (dialect.with_padding_of(row), sample.line_end(above + row.len()));
                if (number <= SHORT_TITLE || widest_above < dialect.width(row))
                    && columns::are_in(self.options, ColumnNames(row, dialect))
                    && let Some(header) = self.as_header(row, &sample.below(end, dialect), dialect)
                {
                    best = Some(FoundHeader { dialect, above, end, header, is_assumed: false });
                }
                if !row.starts_with(b"#") {
                    widest_above = widest_above.max(dialect.width(row));
                }
            }
        }
        let in_comment = || {
            let row = self.comment.as_ref()?;
            let mut dialects = self.dialects().into_iter().map(|dialect| dialect.with_padding_of(row));
            let dialect =
                dialects.find(|&dialect| columns::are_in(self.options, ColumnNames(row, dialect)))?;
            let header = self.as_header(row, &sample.below(0, dialect), dialect)?;
            Some(FoundHeader { dialect, above: 0, end: 0, header, is_assumed: false })
        };
        match best {
            Some(FoundHeader { above: 0, .. }) => best,
            _ => in_comment().or(best),
        }
    }

    /// The names in `row`, unless it is a title or cannot be read.
    fn as_header(&self, row: &[u8], below: &[&[u8]], dialect: Dialect) -> Option<Vec<u8>> {
        // In `# x y` and `#Names: x y` the first word is no column.
        let (marker, names) = row.split_at(dialect.first_cell(row));
        let is_marker = matches!(marker, [b'#', .., b':']) || (marker == b"#" && dialect.delimiter == b' ');
        let has_one_more = below.first().is_none_or(|first| dialect.count(first) + 1 == dialect.count(row));
        let header = names.get(1..).filter(|_| is_marker && has_one_more).unwrap_or(row);
        // In TSV, whatever follows the first tab is the value, however many more tabs it has.
        let columns = Columns::choose(self.options, Some(ColumnNames(header, dialect)));
        let is_free = !dialect.has_quotes
            && dialect.width(header) > 1
            && columns.is_ok_and(|columns| columns.is_default());
        // A row of one cell may be a title above rows that have another delimiter.
        let others = || self.dialects().into_iter().any(|other| is_title(header, below, other));
        let is_title = is_title(header, below, dialect) || (dialect.width(header) == 1 && others());
        let has_return = || {
            dialect.has_quotes
                && dialect.cells(header).any(|cell| !cell.starts_with(b"\"") && cell.contains(&b'\r'))
        };
        (dialect.scan(header, Quoting::Outside) != Quoting::Broken && (is_free || !is_title) && !has_return())
            .then(|| header.to_vec())
    }

    /// Takes the first row for the header, unless there are signs that it is none.
    fn first_row(&self, sample: TextSample) -> Result<Option<FoundHeader>, Fault> {
        let first_line = sample.text.split(|&byte| byte == b'\n').find(|line| self.usual().width(line) > 0);
        let Some(first_line) = first_line else { return Ok(None) };
        let dialect = self.dialect_of(without_line_end(first_line))?;
        let unreadable = || {
            let detail =
                "its first row cannot be read as a header; pass over it with --skip-lines, or check -d";
            Fault::wrong_format(detail).showing(first_line)
        };
        let Some((above, row)) = sample.rows(0, dialect).next() else {
            return if dialect.width(first_line) == 0 { Ok(None) } else { Err(unreadable()) };
        };
        let end = sample.line_end(above + row.len());
        let below = sample.below(end, dialect);
        if dialect.has_quotes && row.contains(&b'\r') && !row.contains(&b'"') {
            return Err(carriage_returns(row));
        }
        if dialect.scan(row, Quoting::Outside) == Quoting::Broken {
            let is_escaped = self.options.escape.is_none() && memchr::memmem::find(row, b"\\\"").is_some();
            let detail = r"its first row has a stray quote; if \ escapes its quotes, add --escape '\'";
            return Err(if is_escaped { Fault::wrong_format(detail).showing(row) } else { unreadable() });
        }
        // Below a title, rows with another delimiter would be read as a single column.
        if self.format == Format::Csv && self.delimiter.is_none() && dialect.delimiter == b',' {
            below
                .iter()
                .take(NEAREST)
                .take_while(|row| dialect.width(row) == 1)
                .try_for_each(|row| check_commas(row))?;
        }
        let fixed = HeaderSearch { delimiter: Some(dialect.delimiter), comment: None, ..*self };
        let header = fixed.as_header(row, &below, dialect).ok_or_else(|| title_above_header(row))?;
        let is_by_default = !self.options.header && columns::named(self.options).next().is_none();
        let role = if is_by_default { role(&header, &below, dialect) } else { FirstRow::Header };
        if role == FirstRow::Record {
            let detail = "its first row looks like a record; add --no-header if it is one, or --header if it names the columns";
            return Err(Fault::wrong_format(detail).showing(row));
        }
        Ok(Some(FoundHeader { dialect, above, end, header, is_assumed: role == FirstRow::Unknown }))
    }
}

fn check_commas(line: &[u8]) -> Result<(), Fault> {
    let unquoted = || line.split(|&byte| byte == b'"').step_by(2);
    let count = |delimiter| unquoted().map(|piece| memchr_iter(delimiter, piece).count()).sum::<usize>();
    let commas = count(b',');
    match DELIMITERS.iter().find(|(other, ..)| *other != b',' && count(*other) >= commas.max(1)) {
        Some((_, name, option)) => {
            let detail = format!(
                "its columns seem to be separated by {name}; if so add -d {option}, and if not, -d ,"
            );
            Err(Fault::wrong_format(detail).showing(line))
        }
        None => Ok(()),
    }
}

fn title_above_header(first: &[u8]) -> Fault {
    let detail = if first.starts_with(b"#") {
        "its first row has fewer columns than those below; pass over comments with --comment '#', or over a \
         title with --skip-lines N"
    } else {
        "its first row has fewer columns than those below; if a title stands above the header, pass over its \
         lines with --skip-lines N (with --no-header, if it is the header)"
    };
    Fault::wrong_format(detail).showing(first)
}

/// A title is narrower than the rows below: than most of the first few or of all, or if it is a single
/// cell, than any of the first few.
fn is_title(first: &[u8], below: &[&[u8]], dialect: Dialect) -> bool {
    let (filled, nearest) = (dialect.width(first), below.get(..NEAREST).unwrap_or(below));
    // A header's last column may have no name.
    let own = if filled > 1 { dialect.count(first).min(filled + 1) } else { filled };
    let wider = |rows: &[&[u8]], than| rows.iter().filter(|row| dialect.width(row) > than).count();
    // A title that is one cell short could pass for such a header, unless the next row is plainly one.
    let header_follows = || match nearest {
        [next, rest @ ..] if dialect.width(next) > filled && is_all_words(next, dialect) => {
            role(next, rest, dialect) == FirstRow::Header && role(first, nearest, dialect) != FirstRow::Header
        }
        _ => false,
    };
    let tolerated = if own == 1 { 0 } else { nearest.len() / 2 };
    wider(nearest, own) > tolerated || wider(below, own) > below.len() / 2 || header_follows()
}

fn is_all_words(row: &[u8], dialect: Dialect) -> bool {
    dialect.cells(row).all(|cell| !dialect.is_empty(cell) && !cell.iter().any(u8::is_ascii_digit))
}

#[derive(Clone, Copy, PartialEq)]
enum FirstRow {
    Header,
    Record,
    Unknown,
}

/// Compares each cell of `first` with those under it.
fn role(first: &[u8], below: &[&[u8]], dialect: Dialect) -> FirstRow {
    /// How many columns are compared.
    const COLUMNS: usize = 1000;
    let texts = |row| -> Vec<Vec<u8>> {
        let cells = dialect.cells(row).take(COLUMNS);
        cells.map(|cell| dialect.text(cell, &mut Vec::new()).trim_ascii().to_vec()).collect()
    };
    let below: Vec<_> =
        below.iter().filter(|&&row| row != first).take(NEAREST).map(|row| texts(row)).collect();
    let (mut is_like_rows, mut lacks_digits) = (false, false);
    for (column, name) in texts(first).iter().enumerate().filter(|(_, name)| !is_null(name)) {
        let cells: Vec<_> =
            below.iter().filter_map(|row| row.get(column)).filter(|cell| !is_null(cell)).collect();
        let has_digit = |text: &[u8]| text.iter().any(u8::is_ascii_digit);
        if cells.is_empty() {
            is_like_rows |= below.is_empty() && is_number(name);
        } else if !is_number(name) && cells.iter().all(|cell| is_number(cell)) {
            return FirstRow::Header;
        } else {
            lacks_digits |= !has_digit(name) && cells.iter().all(|cell| has_digit(cell));
            is_like_rows |= cells.iter().any(|cell| are_alike(name, cell));
        }
    }
    match (is_like_rows, lacks_digits) {
        (true, _) => FirstRow::Record,
        (false, true) => FirstRow::Header,
        (false, false) => FirstRow::Unknown,
    }
}

fn is_null(text: &[u8]) -> bool {
    ["", "null", "nan", "na", "n/a", "none", r"\N", "-"]
        .iter()
        .any(|null| text.eq_ignore_ascii_case(null.as_bytes()))
}

/// Dates and times count too.
fn is_number(text: &[u8]) -> bool {
    matches!(text, [b'0'..=b'9', ..] | [b'-' | b'+' | b'.', b'0'..=b'9', ..])
        && text.iter().all(|byte| byte.is_ascii_digit() || b"+-.,:/ eETZ".contains(byte))
}

/// Whether two cells are equal but for their digits, or are both numbers, hashes or addresses.
fn are_alike(a: &[u8], b: &[u8]) -> bool {
    let pattern = |text: &[u8]| {
        let mut pattern: Vec<u8> =
            text.iter().map(|&byte| if byte.is_ascii_digit() { b'0' } else { byte }).collect();
        pattern.dedup_by(|a, b| (*a, *b) == (b'0', b'0'));
        pattern
    };
    let both = |is: fn(&[u8]) -> bool| is(a) && is(b);
    pattern(a) == pattern(b)
        || both(is_number)
        || both(|text| text.len() >= 16 && text.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-'))
        || both(|text| matches!(text, [_, rest @ ..] if rest.contains(&b'@')))
        || both(|text| text.starts_with(b"http://") || text.starts_with(b"https://"))
}
