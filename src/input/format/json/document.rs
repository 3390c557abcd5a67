//! `--records`: the elements of an array in each of a series of JSON documents. Only one element is held
//! at a time, so this file follows the structure around them, and leaves checking them to the parser.

use std::io::{self, BufRead};

use memchr::{memchr, memchr2, memmem};

use super::parser::JsonParser;
use crate::input::emitter::{Emitter, TOO_LONG};
use crate::input::fault::{Fault, ParseResult, ends_early, invalid};
use crate::input::format::lines::Lines;
use crate::input::json_fields::{JsonPath, PathStep, text_of};
use crate::input::rules::ReadRules;
use crate::input::stream::{Stream, skip_while};

pub fn read(from: &mut Stream, path: &JsonPath, rules: &ReadRules, records: &mut Emitter) -> ParseResult {
    let from = Lines::new(from, rules, records)?.stream;
    let mut documents = DocumentParser {
        from,
        records,
        parser: JsonParser::new(rules),
        limit: rules.limit,
        buffer: Vec::new(),
    };
    let mut is_first = true;
    while let Some(first) = documents.next_byte()? {
        if !matches!(first, b'{' | b'[') {
            let not_json = Fault::wrong_format("it is not a JSON document, which --records needs")
                .showing(documents.from.buffered());
            return Err(if is_first {
                not_json.into()
            } else {
                invalid("stray text after a document").into()
            });
        }
        is_first = false;
        if path.0.is_empty() && first == b'{' {
            documents.take_element()?;
        } else if !documents.follow(&path.0)? {
            documents.records.line += 1;
            documents.records.reject("the document has no array where --records points");
        }
    }
    Ok(())
}

struct DocumentParser<'w, 's, 'r> {
    from: &'w mut Stream<'s>,
    records: &'w mut Emitter<'r>,
    parser: JsonParser<'w>,
    limit: usize,
    buffer: Vec<u8>,
}

impl DocumentParser<'_, '_, '_> {
    /// Consumes a value, taking the elements of the array at `path` in it. False if there is none.
    fn follow(&mut self, path: &[PathStep]) -> ParseResult<bool> {
        let (closer, mut found) = match (self.next_byte()?, path) {
            (Some(b'['), _) => (b']', path.is_empty()),
            (Some(b'{'), [_, ..]) => (b'}', false),
            _ => return self.skip_value().map(|()| false),
        };
        self.from.consume(1);
        if self.next_byte()? == Some(closer) {
            self.from.consume(1);
            return Ok(found);
        }
        for index in 0.. {
            match path {
                [] => self.take_element()?,
                [step, rest @ ..] => {
                    let is_on_path =
                        if closer == b'}' { self.is_named(&step.name)? } else { step.index == Some(index) };
                    if is_on_path { found |= self.follow(rest)? } else { self.skip_value()? }
                }
            }
            if self.expect(&[b',', closer])? == closer {
                break;
            }
        }
        Ok(found)
    }

    /// Consumes a member's name and its colon.
    fn is_named(&mut self, wanted: &str) -> io::Result<bool> {
        let length = self.measure_value(self.limit.max(4096))?;
        let is_wanted = match self.from.advance(length.unwrap_or(0)) {
            name @ [b'"', ..] => text_of(name, &mut self.buffer) == Ok(wanted.as_bytes()),
            _ => return Err(invalid("expected a name")),
        };
        self.expect(b":").map(|_| is_wanted)
    }

    fn take_element(&mut self) -> ParseResult {
        self.records.line += 1;
        let Some(length) = self.measure_value(self.limit)? else {
            self.records.reject(TOO_LONG);
            return Ok(());
        };
        let element = self.from.advance(length);
        // Taking out white space could make `1 2` valid, so the element is checked first.
        let is_spread = memchr(b'\n', element).is_some() && self.parser.is_valid(element);
        let json = if is_spread { on_one_line(element, &mut self.buffer) } else { element };
        if !self.parser.take(json, json, self.records)? {
            for _ in 0..swallowed_elements(element) {
                self.records.line += 1;
                self.records.reject("it cannot be told from the invalid element before it");
            }
        }
        Ok(())
    }

    fn skip_value(&mut self) -> ParseResult {
        Ok(self.measure_value(0).map(drop)?)
    }

    /// The length of the next value, which is left in the buffer; or `None` if it is longer than `limit`,
    /// and then it has been consumed.
    fn measure_value(&mut self, limit: usize) -> io::Result<Option<usize>> {
        if matches!(self.next_byte()?.ok_or_else(ends_early)?, b',' | b':' | b']' | b'}') {
            return Err(invalid("expected a value"));
        }
        let mut scanner = ValueScanner::default();
        let (mut scanned, mut is_held) = (0, true);
        loop {
            let fresh = self.from.buffered().split_at(scanned).1;
            let end = scanner.find_end(fresh);
            scanned += end.unwrap_or(fresh.len());
            is_held &= scanned <= limit;
            if !is_held {
                self.from.consume(std::mem::take(&mut scanned));
            }
            if end.is_some() {
                return Ok(is_held.then_some(scanned));
            }
            if !self.from.fetch()? {
                return Err(ends_early());
            }
        }
    }

    /// The next byte that is not white space, which is not consumed.
    fn next_byte(&mut self) -> io::Result<Option<u8>> {
        skip_while(self.from, |byte| byte.is_ascii_whitespace())?;
        Ok(self.from.buffered().first().copied())
    }

    fn expect(&mut self, allowed: &[u8]) -> io::Result<u8> {
        let byte = self.next_byte()?.ok_or_else(ends_early)?;
        if !allowed.contains(&byte) {
            let allowed: Vec<_> = allowed.iter().map(|&byte| format!("`{}`", char::from(byte))).collect();
            return Err(invalid(format!("expected {}", allowed.join(" or "))));
        }
        self.from.consume(1);
        Ok(byte)
    }
}

/// Finds where a value ends, given its bytes piece by piece.
#[derive(Default)]
struct ValueScanner {
    depth: u64,
    in_string: bool,
    after_backslash: bool,
}

impl ValueScanner {
    fn find_end(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        while let Some(&byte) = bytes.get(at) {
            if std::mem::take(&mut self.after_backslash) {
                at += 1;
            } else if self.in_string {
                at += memchr2(b'"', b'\\', bytes.split_at(at).1)? + 1;
                self.after_backslash = bytes.get(at - 1) == Some(&b'\\');
                self.in_string = self.after_backslash;
                if !self.in_string && self.depth == 0 {
                    return Some(at);
                }
            } else {
                match byte {
                    b'"' => self.in_string = true,
                    b'{' | b'[' => self.depth += 1,
                    b',' | b'}' | b']' | b' ' | b'\t' | b'\r' | b'\n' if self.depth == 0 => return Some(at),
                    b'}' | b']' if self.depth == 1 => return Some(at + 1),
                    b'}' | b']' => self.depth -= 1,
                    _ => {}
                }
                at += 1;
            }
        }
        None
    }
}

/// Counts the elements that an invalid `element` has swallowed because of a stray quote or bracket. They are
/// recognised by starting with the same member name. They give no records, since an object nested in the
/// element could look the same.
fn swallowed_elements(element: &[u8]) -> usize {
    let Some(members) = element.strip_prefix(b"{").map(<[u8]>::trim_ascii_start) else { return 0 };
    let Some((name, _)) = memchr(b':', members).map(|colon| members.split_at(colon)) else { return 0 };
    let follows_object = |before: &[u8]| {
        let before = before.trim_ascii_end().strip_suffix(b"{").map(<[u8]>::trim_ascii_end);
        before.is_some_and(|before| before.ends_with(b",") || before.ends_with(b"}"))
    };
    memmem::find_iter(element, name).filter(|&at| follows_object(element.split_at(at).0)).count()
}

/// Drops the white space outside strings, so that the value prints as one line.
fn on_one_line<'b>(element: &[u8], buffer: &'b mut Vec<u8>) -> &'b [u8] {
    let (mut in_string, mut after_backslash) = (false, false);
    buffer.clear();
    buffer.extend(element.iter().filter(|&&byte| {
        in_string ^= byte == b'"' && !after_backslash;
        after_backslash = byte == b'\\' && !after_backslash;
        in_string || !byte.is_ascii_whitespace()
    }));
    buffer
}
