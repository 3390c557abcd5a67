//! JSON: an object on each line, the elements of an array in a document, or blobpack's own dump.

mod document;
mod dump;
mod parser;

pub use self::document::read as read_documents;
pub use self::dump::read as read_dump;
pub use self::parser::JsonParser;
use super::lines::{LineEnd, Lines, is_blank};
use super::multiline;
use crate::input::emitter::Emitter;
use crate::input::fault::{Fault, ParseResult};
use crate::input::rules::ReadRules;
use crate::input::stream::Stream;

pub fn read_lines(from: &mut Stream, rules: &ReadRules, records: &mut Emitter) -> ParseResult {
    let mut lines = Lines::new(from, rules, records)?;
    while let LineEnd::EndsAt(end) = lines.next_line_end(records)? {
        match lines.stream.peek(end) {
            line if is_blank(line, b' ') => drop(lines.take(end, 1, records)),
            // Some lines of such a document can be whole objects. Packing only those would lose the others.
            line if opens_document(line) => {
                let detail = "it is a JSON document spread over lines; add --records . if it is an array or one \
                              object, or --records PATH to name the array in it";
                return Err(Fault::wrong_format(detail).showing(line).into());
            }
            _ => break,
        }
    }
    lines.begin(records)?;
    multiline::read(lines, rules, &mut JsonParser::new(rules), records)
}

fn opens_document(line: &[u8]) -> bool {
    matches!(line.trim_ascii(), [b'{' | b'['] | [b'{' | b'[', .., b'{' | b'['] | [b'[', .., b','])
}
