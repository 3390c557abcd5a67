//! `--from files`: the whole input is one value.

use crate::input::emitter::{Emitter, unlabelled};
use crate::input::fault::{Fault, ParseResult};
use crate::input::rules::ReadRules;
use crate::input::stream::Stream;
use crate::record::Kind;

pub fn read(
    from: &mut Stream,
    key: &[u8],
    size: Option<u64>,
    rules: &ReadRules,
    records: &mut Emitter,
) -> ParseResult {
    let head = unlabelled(key, Kind::Blob);
    records.line = 1;
    if !records.admits(head) {
        return Ok(());
    }
    if let Some(size) = size {
        return records.put_next(head, size, from);
    }
    // A pipe's size is known only at its end.
    let size = from.peek(rules.limit + 1).len();
    from.check()?;
    if size > rules.limit {
        return Err(Fault::wrong_format(
            "a pipe has to be held whole; raise --max-record-size, or pack a file",
        )
        .into());
    }
    records.put(head, from.advance(size))
}
