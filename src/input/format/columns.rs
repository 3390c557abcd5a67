//! Which columns of TSV or CSV `--key` and `--value` mean.

use crate::input::{Fault, ReadOptions};
use crate::text::printable;

/// Columns, counted from 0.
pub struct Columns {
    /// The first of these that is not empty is the key.
    pub keys: Vec<usize>,
    pub value: Option<usize>,
}

impl Columns {
    /// `names` are the cells of the header, if there is one.
    pub fn choose(options: &ReadOptions, names: Option<&[Vec<u8>]>) -> Result<Self, Fault> {
        let mut keys = Vec::new();
        for field in &options.key {
            keys.extend(find(field, names)?);
        }
        if keys.is_empty() {
            keys.push(options.key.first().map_or(Ok(0), |field| Err(no_column("--key", field, names)))?);
        }
        let value = options
            .value
            .as_ref()
            .map(|field| find(field, names)?.ok_or_else(|| no_column("--value", field, names)));
        Ok(Self { keys, value: value.transpose()? })
    }

    /// Whether only the first column has to be told from the rest.
    pub fn is_default(&self) -> bool {
        self.keys == [0] && self.value.is_none()
    }

    /// The first key column that is present and not empty.
    #[inline]
    pub fn key<'r>(&self, cell: impl Fn(usize) -> Option<&'r [u8]>) -> Result<&'r [u8], &'static str> {
        let mut reason = "it has too few columns for --key";
        for text in self.keys.iter().filter_map(|&column| cell(column)) {
            if !matches!(text, b"") {
                return Ok(text);
            }
            reason = "the key is empty";
        }
        Err(reason)
    }
}

pub const REPEATED_HEADER: &str = "it repeats the header";
pub const NO_VALUE_COLUMN: &str = "it has too few columns for --value";

/// Whether a column is given by name, which needs a header.
pub fn any_named(options: &ReadOptions) -> bool {
    options.key.iter().chain(&options.value).any(|field| field.parse::<usize>().is_err())
}

fn find(field: &str, names: Option<&[Vec<u8>]>) -> Result<Option<usize>, Fault> {
    if let Ok(number) = field.parse::<usize>() {
        return Ok(number.checked_sub(1));
    }
    let loosely = |name: &[u8]| String::from_utf8_lossy(name).trim().to_lowercase();
    let matching = |is_same: &dyn Fn(&[u8]) -> bool| -> Vec<usize> {
        let names = names.unwrap_or_default().iter().enumerate();
        names.filter_map(|(column, name)| is_same(name).then_some(column)).collect()
    };
    let mut found = matching(&|name| name == field.as_bytes());
    if found.is_empty() {
        found = matching(&|name| loosely(name) == loosely(field.as_bytes()));
    }
    if let [first, second, ..] = found[..] {
        let (field, first, second) = (printable(field), first + 1, second + 1);
        return Err(Fault::wrong_format(format!(
            "columns {first} and {second} are both named {field}; give the number of one"
        )));
    }
    Ok(found.pop())
}

fn no_column(option: &str, field: &str, names: Option<&[Vec<u8>]>) -> Fault {
    let cause = match names {
        _ if field.parse::<usize>().is_ok() => "columns are numbered from 1",
        None => "with --no-header, give a column's number",
        Some([first, ..]) if first.starts_with(b"\"") => {
            "the names are in quotes; to read them so, add --from csv and -d"
        }
        Some(_) => {
            "the first row has no such name; check it, or use --skip-lines if a title stands above the header, or -d for another delimiter"
        }
    };
    Fault::wrong_format(format!("{option} {} names no column: {cause}", printable(field)))
}
