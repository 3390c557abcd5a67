//! The ways in which a table's rows are written, and how to cut each into cells.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use memchr::{memchr, memchr2};

use crate::input::format::lines::without_line_end;

#[derive(Clone, Copy, PartialEq)]
pub struct Dialect {
    pub delimiter: u8,
    /// Whether a cell may be in quotes, as in CSV.
    pub has_quotes: bool,
    /// Whether a row of TSV is read with quotes where only that makes sense of it.
    pub may_have_quotes: bool,
    pub escape: Option<u8>,
    /// Whether the escape counts outside quotes too. Spark writes it there as it is.
    escapes_anywhere: bool,
    /// Whether the spaces around a cell are not part of it.
    is_padded: bool,
}

/// The state of the quotes and escapes at the end of a line or a cell.
#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    Outside,
    Inside,
    /// After an escape, in a cell with no quotes.
    Escaped,
    /// A closing quote is followed by something other than a delimiter or a line end.
    Broken,
}

impl Dialect {
    pub fn new(delimiter: u8, has_quotes: bool, escape: Option<u8>) -> Self {
        Self {
            delimiter,
            has_quotes,
            may_have_quotes: false,
            escape,
            escapes_anywhere: true,
            is_padded: false,
        }
    }

    pub fn with_escapes_only_in_quotes(self) -> Self {
        Self { escapes_anywhere: false, ..self }
    }

    pub fn with_quotes(self) -> Self {
        Self { has_quotes: true, may_have_quotes: false, ..self }
    }

    /// Whether some cell of a line may be in quotes, though most rows have none.
    #[inline(always)]
    pub fn suspects_quotes(self, line: &[u8]) -> bool {
        static AFTER_TAB: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\t\""));
        self.may_have_quotes && (line.starts_with(b"\"") || AFTER_TAB.find(line).is_some())
    }

    /// The dialect for one row of a table whose rows have this many `cells`. Writers differ in where they use
    /// escapes and quotes, so another dialect is chosen if only that one fits the row.
    #[inline(always)]
    pub fn for_row(self, row: &[u8], cells: usize) -> Self {
        let other = if self.escape.is_some() && self.has_quotes {
            self.with_escapes_only_in_quotes()
        } else if self.suspects_quotes(row) {
            self.with_quotes()
        } else {
            return self;
        };
        // A cell such as `"Hello"` may be just that, unless it has something that needs the quotes.
        let needs_quotes = |cell: &[u8]| match cell {
            [b'"', inside @ .., b'"'] => memchr2(b'"', b'\n', inside).is_some(),
            _ => false,
        };
        let is_needed =
            self.count(row) != cells || (self.may_have_quotes && other.cells(row).any(needs_quotes));
        let fits = || other.count(row) == cells && other.scan(row, Quoting::Outside) == Quoting::Outside;
        if is_needed && fits() { other } else { self }
    }

    /// Treats spaces around cells as padding if a space follows each delimiter of `row`, as in `id, name`.
    pub fn with_padding_of(self, row: &[u8]) -> Self {
        let spaced = Self { is_padded: self.has_quotes && self.delimiter != b' ', ..self };
        let mut later = spaced.cells(row).skip(1).filter(|cell| !cell.is_empty()).peekable();
        if later.peek().is_some() && later.all(|cell| cell.starts_with(b" ")) { spaced } else { self }
    }

    /// Whether only delimiters and doubled quotes matter, which are found many bytes at a time.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        self.escape.is_none() && !self.is_padded
    }

    /// Whether each line is a row, because neither quotes nor escapes can join lines.
    pub fn has_one_line_per_row(self) -> bool {
        self.escape.is_none() && !self.has_quotes && !self.may_have_quotes
    }

    /// Follows the quotes and escapes through one line.
    #[inline(always)]
    pub fn scan(self, mut line: &[u8], mut quoting: Quoting) -> Quoting {
        if self.is_plain() {
            return if self.has_quotes { scan_quotes(line, quoting, self.delimiter) } else { quoting };
        }
        loop {
            let length;
            (length, quoting) = self.scan_cell(line, quoting);
            let Some(rest) = line.get(length + 1..) else { return quoting };
            line = rest;
        }
    }

    /// The length of the cell that `text` starts or continues, and the state at its end.
    fn scan_cell(self, text: &[u8], quoting: Quoting) -> (usize, Quoting) {
        let spaces_at = |at| text.iter().skip(at).take_while(|&&byte| self.is_padded && byte == b' ').count();
        let (mut at, mut is_inside) = (0, quoting == Quoting::Inside);
        if quoting == Quoting::Outside && self.has_quotes && text.get(spaces_at(0)) == Some(&b'"') {
            (at, is_inside) = (spaces_at(0) + 1, true);
        }
        while let Some((&byte, rest)) = text.get(at..).and_then(<[u8]>::split_first) {
            at += 1;
            if Some(byte) == self.escape && (is_inside || self.escapes_anywhere) {
                if !is_inside && matches!(rest, b"\n" | b"\r\n") {
                    return (text.len(), Quoting::Escaped);
                }
                at += 1;
            } else if !is_inside && byte == self.delimiter {
                return (at - 1, Quoting::Outside);
            } else if is_inside && byte == b'"' && rest.starts_with(b"\"") {
                at += 1;
            } else if is_inside && byte == b'"' {
                let rest = rest.split_at(spaces_at(at)).1;
                if rest.first() != Some(&self.delimiter) && !without_line_end(rest).is_empty() {
                    return (text.len(), Quoting::Broken);
                }
                is_inside = false;
            }
        }
        (text.len(), if is_inside { Quoting::Inside } else { Quoting::Outside })
    }

    /// The cells of a row, as written.
    #[inline(always)]
    pub fn cells(self, row: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
        let mut rest = Some(row);
        std::iter::from_fn(move || {
            let row = rest?;
            let length = self.first_cell(row);
            rest = row.get(length + 1..);
            row.get(..length)
        })
    }

    /// The length of a row's first cell.
    #[inline(always)]
    pub fn first_cell(self, row: &[u8]) -> usize {
        let quoted = match row {
            _ if !self.is_plain() => return self.scan_cell(row, Quoting::Outside).0,
            [b'"', inside @ ..] if self.has_quotes => {
                closing_quote(inside).map_or(row.len(), |inner| inner + 2)
            }
            _ => 0,
        };
        memchr(self.delimiter, row.split_at(quoted).1).map_or(row.len(), |length| quoted + length)
    }

    pub fn count(self, row: &[u8]) -> usize {
        self.cells(row).count()
    }

    /// How many cells a row has, up to the last that is not empty.
    pub fn width(self, row: &[u8]) -> usize {
        let is_empty =
            |cell: &[u8]| cell.trim_ascii().is_empty() || (self.has_quotes && cell.trim_ascii() == b"\"\"");
        self.cells(row).zip(1..).filter(|(cell, _)| !is_empty(cell)).last().map_or(0, |(_, number)| number)
    }

    pub fn is_quoted(self, cell: &[u8]) -> bool {
        self.has_quotes && if self.is_padded { cell.trim_ascii_start() } else { cell }.starts_with(b"\"")
    }

    /// Whether a cell is empty, apart from its quotes and padding.
    #[inline(always)]
    pub fn is_empty(self, cell: &[u8]) -> bool {
        let cell = if self.is_padded { cell.trim_ascii() } else { cell };
        cell.is_empty() || (self.has_quotes && cell == b"\"\"")
    }

    /// A cell's content, without quotes, escapes and padding. `buffer` is used only where it has doubled
    /// quotes or escapes.
    #[inline(always)]
    pub fn text<'c>(self, cell: &'c [u8], buffer: &'c mut Vec<u8>) -> &'c [u8] {
        let (text, is_quoted) = match if self.is_padded { cell.trim_ascii() } else { cell } {
            [b'"', inside @ .., b'"'] if self.has_quotes => (inside, true),
            cell => (cell, false),
        };
        match self.escape {
            Some(escape) if text.contains(&escape) && (is_quoted || self.escapes_anywhere) => {
                if self.unescape(text, escape, is_quoted, buffer) { buffer } else { text }
            }
            _ if is_quoted && memchr(b'"', text).is_some() => {
                undouble(text, buffer);
                buffer
            }
            _ => text,
        }
    }

    /// Writes `text` to `out` without its escapes. Returns false if `text` is to be kept as it is: a null, or
    /// an unquoted CSV cell such as `C:\dir`, in which the backslash is no escape.
    fn unescape(self, mut text: &[u8], escape: u8, is_quoted: bool, out: &mut Vec<u8>) -> bool {
        out.clear();
        // MySQL and PostgreSQL write a null as `\N`.
        if text == [escape, b'N'] {
            return false;
        }
        while let Some(&byte) = text.split_off_first() {
            let meant = match text.first().copied() {
                Some(b'"') if byte == b'"' && is_quoted => b'"',
                Some(next) if byte == escape => match next {
                    b'"' | b'\n' | b'\r' => next,
                    _ if next == escape || next == self.delimiter => next,
                    b'0' if is_quoted || !self.has_quotes => 0,
                    _ if self.has_quotes && !is_quoted => return false,
                    b't' => b'\t',
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b'b' => 8,
                    b'v' => 11,
                    b'f' => 12,
                    b'Z' => 26,
                    _ => {
                        out.push(byte);
                        continue;
                    }
                },
                _ => {
                    out.push(byte);
                    continue;
                }
            };
            text.split_off_first();
            out.push(meant);
        }
        true
    }

    /// The rows of a sample, each with its offset. A broken one ends with its line.
    pub fn rows_of(self, text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
        let (mut start, mut end, mut quoting) = (0, 0, Quoting::Outside);
        text.split_inclusive(|&byte| byte == b'\n').filter_map(move |line| {
            end += line.len();
            quoting = self.scan(line, quoting);
            if matches!(quoting, Quoting::Inside | Quoting::Escaped) {
                return None;
            }
            quoting = Quoting::Outside;
            let start = std::mem::replace(&mut start, end);
            Some((start, without_line_end(text.get(start..end)?)))
        })
    }
}

/// Whether a line's last byte is a backslash that no other escapes.
pub fn ends_with_escape(line: &[u8]) -> bool {
    without_line_end(line).iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// Follows the quotes through one line of plain CSV. A quote opens a cell only at its start.
#[inline]
fn scan_quotes(line: &[u8], mut quoting: Quoting, delimiter: u8) -> Quoting {
    let mut at = 0;
    let next_quote =
        |quoting, rest| if quoting == Quoting::Inside { closing_quote(rest) } else { memchr(b'"', rest) };
    while let Some(distance) = next_quote(quoting, line.get(at..).unwrap_or_default()) {
        let (before, quote_and_after) = line.split_at(at + distance);
        at += distance + 1;
        match (quoting, quote_and_after) {
            (Quoting::Inside, [_, next, b'"', ..]) if *next == delimiter => at += 2,
            (Quoting::Inside, [_, next, ..]) if *next == delimiter => quoting = Quoting::Outside,
            (Quoting::Inside, [_, after @ ..]) if without_line_end(after).is_empty() => {
                return Quoting::Outside;
            }
            (Quoting::Inside, _) => return Quoting::Broken,
            _ if before.last().is_none_or(|&last| last == delimiter) => quoting = Quoting::Inside,
            _ => {}
        }
    }
    quoting
}

/// How many bytes are tested for quotes at once. JSON in a cell has a quote every few bytes, which is too
/// many to search for each.
const STEP: usize = 32;

/// Where a quoted cell ends, given what follows its opening quote: at the first quote that is not one of a pair.
#[inline]
fn closing_quote(inside: &[u8]) -> Option<usize> {
    let mut at = 0;
    while let Some(rest) = inside.get(at..).filter(|rest| !rest.is_empty()) {
        let (mut quotes, mut next) = (quote_bits(rest), STEP);
        // The first two of any quotes in a row are a pair, which clears nearly all of them at once.
        let firsts = quotes & !(quotes << 1) & quotes >> 1;
        quotes &= !(firsts | firsts << 1);
        while quotes != 0 {
            let quote = quotes.trailing_zeros() as usize;
            if rest.get(quote + 1) != Some(&b'"') {
                return Some(at + quote);
            }
            quotes &= !(3 << quote);
            next = next.max(quote + 2);
        }
        at += next;
    }
    None
}

/// Leaves one quote of each pair in the inside of a quoted cell. It has no branch to mispredict.
#[inline]
fn undouble(inside: &[u8], out: &mut Vec<u8>) {
    out.resize(inside.len(), 0);
    let (mut length, mut is_first) = (0, false);
    for &byte in inside {
        if let Some(slot) = out.get_mut(length) {
            *slot = byte;
        }
        is_first ^= byte == b'"';
        length += usize::from((byte != b'"') | is_first);
    }
    out.truncate(length);
}

/// A bit for each quote in the first bytes. The compiler makes a few vector instructions of it.
#[inline(always)]
fn quote_bits(bytes: &[u8]) -> u32 {
    let bits = |step: &[u8]| {
        step.iter().enumerate().fold(0, |bits, (at, &byte)| bits | u32::from(byte == b'"') << at)
    };
    match bytes.first_chunk::<STEP>() {
        Some(step) => bits(step),
        None => bits(bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubled_quotes_are_passed_over_and_undone() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let plain: Vec<u8> =
                (0..rng.usize(..80)).map(|_| if rng.u8(..3) == 0 { b'"' } else { b'a' }).collect();
            let doubled: Vec<u8> =
                plain.iter().flat_map(|&byte| vec![byte; 1 + usize::from(byte == b'"')]).collect();
            assert_eq!(closing_quote(&doubled), None);
            for after in [&b""[..], b",\"\"", b",\"a\""] {
                assert_eq!(closing_quote(&[&doubled, &b"\""[..], after].concat()), Some(doubled.len()));
            }
            let mut undone = vec![7; rng.usize(..100)];
            undouble(&doubled, &mut undone);
            assert_eq!(undone, plain);
        }
    }
}
