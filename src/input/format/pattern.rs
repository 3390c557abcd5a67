//! `--key-regex`: log lines, whose key a regular expression finds.

use memchr::memmem;
use regex::bytes::{CaptureLocations, Regex};

use super::lines::Lines;
use super::multiline::{self, LineParser};
use crate::input::emitter::{Emitter, KEY_NOT_UTF8, unlabelled};
use crate::input::fault::ParseResult;
use crate::input::rules::ReadRules;
use crate::input::stream::Stream;
use crate::record::Kind;

pub fn read(from: &mut Stream, regex: &Regex, rules: &ReadRules, records: &mut Emitter) -> ParseResult {
    let mut lines = Lines::new(from, rules, records)?;
    let mut parser = RegexParser::new(regex, rules);
    if rules.options.header
        && let Some(header) = lines.next(records)?
    {
        records.set_header(header, false);
    }
    lines.begin(records)?;
    multiline::read(lines, rules, &mut parser, records)
}

pub struct RegexParser<'r> {
    regex: &'r Regex,
    groups: CaptureLocations,
    is_binary: bool,
}

impl<'r> RegexParser<'r> {
    pub fn new(regex: &'r Regex, rules: &ReadRules) -> Self {
        Self { regex, groups: regex.capture_locations(), is_binary: rules.is_binary }
    }

    /// A copy of a line that is not UTF-8, with U+FFFD for its invalid bytes. No character class matches such
    /// a byte, so in the line itself a key would silently end there.
    fn lossy(&self, line: &[u8]) -> Option<String> {
        (!self.is_binary && str::from_utf8(line).is_err()).then(|| String::from_utf8_lossy(line).into_owned())
    }

    fn key<'t>(&mut self, text: &'t [u8]) -> Option<&'t [u8]> {
        let (start, end) =
            self.regex.captures_read(&mut self.groups, text).and_then(|_| self.groups.get(1))?;
        text.get(start..end)
    }
}

impl LineParser for RegexParser<'_> {
    fn has_key(&mut self, line: &[u8]) -> bool {
        let lossy = self.lossy(line);
        self.key(lossy.as_deref().map_or(line, str::as_bytes)).is_some_and(|key| !key.is_empty())
    }

    #[inline]
    fn take_joined(&mut self, first: &[u8], text: &[u8], records: &mut Emitter) -> ParseResult {
        let lossy = self.lossy(first);
        let Some(key) = self.key(lossy.as_deref().map_or(first, str::as_bytes)) else {
            records.reject_keyless("--key-regex does not match", first, |_| None);
            return Ok(());
        };
        let has_invalid_byte = lossy.is_some() && memmem::find(key, "\u{fffd}".as_bytes()).is_some();
        match if has_invalid_byte { Err(KEY_NOT_UTF8) } else { records.check_text_key(key) } {
            Ok(()) => records.put(unlabelled(key, Kind::Text), text)?,
            Err(reason) => records.reject_text(reason, first, |_| None),
        }
        Ok(())
    }
}
