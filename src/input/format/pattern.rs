//! `--key-regex`: log lines, whose key a regular expression finds.

use memchr::memmem;
use regex::bytes::Regex;

use super::lines::{Lines, is_blank};
use crate::input::reading::Parsed;
use crate::input::records::{KEY_NOT_UTF8, Records, unlabelled};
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
        // No class matches a byte that is not UTF-8, so a key would end at one without a word.
        let mended =
            (!rules.is_binary && str::from_utf8(line).is_err()).then(|| String::from_utf8_lossy(line));
        let text = mended.as_deref().map_or(line, str::as_bytes);
        let span = regex.captures_read(&mut groups, text).and_then(|_| groups.get(1));
        let key = match span.and_then(|(start, end)| text.get(start..end)) {
            Some(key) if mended.is_some() && memmem::find(key, "\u{fffd}".as_bytes()).is_some() => {
                Err(KEY_NOT_UTF8)
            }
            key => key.ok_or("--key-regex does not match"),
        };
        match key.and_then(|key| records.check_text_key(key).map(|()| key)) {
            Ok(key) => records.put(unlabelled(key, Kind::Text), line)?,
            Err(reason) => records.reject_text(reason, line, |_| None),
        }
    }
    Ok(())
}
