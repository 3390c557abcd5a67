//! Which columns of a table `--key` and `--value` mean.

use super::dialect::Dialect;
use crate::input::fault::Fault;
use crate::input::options::ReadOptions;
use crate::text::printable;

/// Columns, counted from 0.
pub struct Columns {
    /// The first of these that is not empty is the key.
    pub keys: Vec<usize>,
    pub values: Vec<usize>,
}

/// A header row, and how it is written.
#[derive(Clone, Copy)]
pub struct ColumnNames<'h>(pub &'h [u8], pub Dialect);

impl Columns {
    pub fn choose(options: &ReadOptions, names: Option<ColumnNames>) -> Result<Self, Fault> {
        let mut keys = Vec::new();
        for field in &options.key {
            keys.extend(find(field, names)?);
        }
        if keys.is_empty() {
            keys.push(options.key.first().map_or(Ok(0), |field| Err(no_column("--key", field, names)))?);
        }
        let value = |field: &String| find(field, names)?.ok_or_else(|| no_column("--value", field, names));
        Ok(Self { keys, values: options.value.iter().map(value).collect::<Result<_, _>>()? })
    }

    /// Whether only the first column has to be told from the rest.
    pub fn is_default(&self) -> bool {
        self.keys == [0] && self.values.is_empty()
    }

    /// How many of a row's first cells are needed for the key and the values.
    pub fn cells_needed(&self) -> usize {
        self.keys.iter().chain(&self.values).max().map_or(0, |last| last + 1)
    }
}

/// The columns that are given by name, which needs a header.
pub fn named(options: &ReadOptions) -> impl Iterator<Item = &String> {
    options.key.iter().chain(&options.value).filter(|field| field.parse::<usize>().is_err())
}

/// Whether `names` has the columns asked for, and at least one of them by its name.
pub fn are_in(options: &ReadOptions, names: ColumnNames) -> bool {
    let is_there = |field: &String| !matches!(find(field, Some(names)), Ok(None));
    named(options).any(is_there)
        && options.value.iter().all(is_there)
        && (options.key.is_empty() || options.key.iter().any(is_there))
}

fn find(field: &str, names: Option<ColumnNames>) -> Result<Option<usize>, Fault> {
    if let Ok(number) = field.parse::<usize>() {
        return Ok(number.checked_sub(1));
    }
    let Some(ColumnNames(header, dialect)) = names else { return Ok(None) };
    let lowered = field.trim().to_lowercase();
    let (mut exact, mut loose, mut buffer) = (Vec::new(), Vec::new(), Vec::new());
    for (column, cell) in dialect.cells(header).enumerate() {
        let name = dialect.text(cell, &mut buffer);
        // A header may be marked as a comment, as in `#CHROM`.
        let unmarked = name.strip_prefix(b"#").filter(|_| column == 0).unwrap_or(name);
        let is_like = |name: &[u8]| match name.trim_ascii() {
            name if name.is_ascii() => name.eq_ignore_ascii_case(lowered.as_bytes()),
            name => String::from_utf8_lossy(name).trim().to_lowercase() == lowered,
        };
        if name == field.as_bytes() && exact.len() < 2 {
            exact.push(column);
        } else if loose.len() < 2 && (is_like(name) || (column == 0 && is_like(unmarked))) {
            loose.push(column);
        }
    }
    match if exact.is_empty() { &loose[..] } else { &exact[..] } {
        [first, second] => {
            let (field, first, second) = (printable(field), first + 1, second + 1);
            Err(Fault::wrong_format(format!(
                "columns {first} and {second} are both named {field}; give the number of one"
            )))
        }
        found => Ok(found.first().copied()),
    }
}

fn no_column(option: &str, field: &str, names: Option<ColumnNames>) -> Fault {
    let cause = match names {
        _ if field.parse::<usize>().is_ok() => "columns are numbered from 1",
        None => "where there is no header, give a column's number",
        Some(ColumnNames([b'"', ..], Dialect { has_quotes: false, .. })) => {
            "the names are in quotes; to read them so, give --from csv"
        }
        Some(ColumnNames(header, _)) if !field.is_ascii() && str::from_utf8(header).is_err() => {
            "the header is not UTF-8; name its encoding with --encoding, such as windows-1252"
        }
        Some(_) => {
            "check the name, or use --skip-lines if other rows stand above the header, or -d for another delimiter"
        }
    };
    let fault = Fault::wrong_format(format!("{option} {} names no column: {cause}", printable(field)));
    let Some(ColumnNames(header, dialect)) = names else { return fault };
    fault.listing("columns", dialect.cells(header).map(|cell| dialect.text(cell, &mut Vec::new()).to_vec()))
}
