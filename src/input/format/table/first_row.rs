//! What a table's first rows show: whether the first is a title, a header or a record.

use super::dialect::Dialect;

/// How many rows below the first count for most.
pub const NEAREST: usize = 10;

/// A title is narrower than the rows below: than most of the first few or of all, or if it is a single
/// cell, than any of the first few.
pub fn is_title(first: &[u8], below: &[&[u8]], dialect: Dialect) -> bool {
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
pub enum FirstRow {
    Header,
    Record,
    Unknown,
}

/// Compares each cell of `first` with those under it.
pub fn role(first: &[u8], below: &[&[u8]], dialect: Dialect) -> FirstRow {
    /// More columns would only say the same again.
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
