//! `--key-regex`: log lines, whose key a regular expression finds.

use regex::bytes::Regex;

use super::lines::{Lines, is_blank};
use crate::input::reading::Parsed;
use crate::input::records::{Records, unlabelled};
use crate::input::rules::Rules;
use crate::input::stream::Stream;
use crate::record::Kind;

pub fn read(from: &mut Stream, regex: &Regex, rules: &Rules, records: &mut Records) -> Parsed {
    let mut lines = Lines::new(from, rules)?;
    let mut groups = regex.capture_locations();
    if rules.options.header
        && let Some(header) = lines.next(records)?
    {
        records.set_header(header);
    }
    while let Some(line) = lines.next(records)? {
        if is_blank(line, b' ') {
            continue;
        }
        let span = regex.captures_read(&mut groups, line).and_then(|_| groups.get(1));
        let key = span.and_then(|(start, end)| line.get(start..end)).ok_or("--key-regex does not match");
        match key.and_then(|key| records.check_text_key(key).map(|()| key)) {
            Ok(key) => records.put(unlabelled(key, Kind::Text), line)?,
            Err(reason) => records.reject_text(reason, line, |_| None),
        }
    }
    Ok(())
}
