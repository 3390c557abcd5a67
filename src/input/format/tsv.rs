//! Lines of columns between tabs. Quotes mean nothing.

use memchr::{memchr, memchr_iter};

use super::columns::{Columns, NO_VALUE_COLUMN, REPEATED_HEADER, any_named};
use super::decode::ValueDecoder;
use super::lines::{Lines, is_blank};
use crate::input::Fault;
use crate::input::reading::Parsed;
use crate::input::records::{Records, unlabelled};
use crate::input::rules::Rules;
use crate::input::stream::Stream;

type Split<'l> = Result<(&'l [u8], &'l [u8]), &'static str>;

pub fn read(from: &mut Stream, rules: &Rules, records: &mut Records) -> Parsed {
    let options = &rules.options;
    let delimiter = options.delimiter.unwrap_or(b'\t');
    let mut lines = Lines::new(from, rules)?;
    let has_header = options.header || (any_named(options) && !options.no_header);
    let header = if has_header { header(&mut lines, delimiter, records)? } else { None };
    let columns = match &header {
        Some(header) => {
            let names: Vec<_> = header.split(|&byte| byte == delimiter).map(Vec::from).collect();
            Columns::choose(options, Some(&names)).map_err(|fault| fault.showing(header))?
        }
        None if has_header => return Ok(()),
        None => Columns::choose(options, None)?,
    };
    if options.decode.is_some() && columns.value.is_none() && !columns.is_default() {
        return Err(Fault::wrong_format(
            "with --key in another column, --decode needs --value to name the encoded one",
        )
        .into());
    }
    if columns.is_default() && !has_header {
        return read_lines(lines, delimiter, rules, records, |line| at_first_delimiter(line, delimiter));
    }
    read_lines(lines, delimiter, rules, records, |line| match header.as_deref() {
        Some(header) if header == line => Err(REPEATED_HEADER),
        _ if columns.is_default() => at_first_delimiter(line, delimiter),
        _ => by_columns(line, delimiter, &columns),
    })
}

fn header(lines: &mut Lines, delimiter: u8, records: &mut Records) -> Parsed<Option<Vec<u8>>> {
    while let Some(line) = lines.next(records)? {
        if is_blank(line, delimiter) {
            continue;
        }
        let header = line.to_vec();
        let mut names = header.split(|&byte| byte == delimiter).skip(1);
        if names.all(|name| name.trim_ascii().is_empty())
            && has_second_column(lines.stream.peek(4096), delimiter)
        {
            return Err(super::csv::title_above_header(&header).into());
        }
        records.set_header(&header);
        return Ok(Some(header));
    }
    Ok(None)
}

fn has_second_column(text: &[u8], delimiter: u8) -> bool {
    text.windows(2)
        .any(|pair| matches!(*pair, [first, next] if first == delimiter && !is_blank(&[next], delimiter)))
}

fn read_lines(
    mut lines: Lines,
    delimiter: u8,
    rules: &Rules,
    records: &mut Records,
    split: impl Fn(&[u8]) -> Split,
) -> Parsed {
    let mut decoder = ValueDecoder::new(rules.options.decode);
    while let Some(line) = lines.next(records)? {
        let record = split(line).and_then(|(key, text)| {
            records.check_text_key(key)?;
            Ok((key, decoder.value(text)?))
        });
        match record {
            Ok((key, (kind, value))) => records.put(unlabelled(key, kind), value)?,
            Err(_) if is_blank(line, delimiter) => {}
            Err(reason) => records.reject_text(reason, line, advise),
        }
    }
    Ok(())
}

#[inline(always)]
fn at_first_delimiter(line: &[u8], delimiter: u8) -> Split<'_> {
    match memchr(delimiter, line).map(|length| line.split_at(length)) {
        Some((key, [_, value @ ..])) => Ok((key, value)),
        _ if delimiter == b'\t' => Err("there is no tab after the key"),
        _ => Err("there is no delimiter after the key"),
    }
}

fn by_columns<'l>(line: &'l [u8], delimiter: u8, columns: &Columns) -> Split<'l> {
    let cell = |column: usize| {
        let mut delimiters = memchr_iter(delimiter, line);
        let start = column.checked_sub(1).map_or(Some(0), |before| Some(delimiters.nth(before)? + 1))?;
        line.get(start..delimiters.next().unwrap_or(line.len()))
    };
    Ok((columns.key(cell)?, columns.value.map_or(Some(line), cell).ok_or(NO_VALUE_COLUMN)?))
}

fn advise(line: &[u8]) -> Option<&'static str> {
    Some(match line.trim_ascii() {
        _ if line.contains(&b'\t') => return None,
        [b'['] | [b'[', b'{', ..] => "if it is a JSON array, add --records .",
        [b'{', ..] => "if it is JSON Lines, add --from jsonl",
        _ if line.contains(&b';') && !line.contains(&b' ') => "if it is CSV, add --from csv -d ';'",
        _ if line.contains(&b',') => "if it is CSV, add --from csv; for log lines, use --key-regex",
        _ => "give the delimiter with -d, use --key-regex for log lines, or store it whole with --from files",
    })
}
