//! Hadoop SequenceFiles, version 6.
//!
//! ```text
//! sync   = -1: i32, the header's marker
//! record = length of key and value: i32, length of key: i32, key, value
//! block  = sync, count: vint, and four compressed buffers: key lengths, keys, value lengths, values
//! ```

mod header;
mod rows;
mod writable;

use std::io::{self, Read};

use self::header::{SeqHeader, SeqLayout};
use self::rows::ValueRows;
use self::writable::{Class, length, read_int, read_length, wrong_length};
use crate::input::codec::{InputCodec, Layer};
use crate::input::emitter::{Emitter, KEY_TOO_LONG, TOO_LONG, unlabelled};
use crate::input::fault::{Fault, Parsed, ends_early, invalid};
use crate::input::rules::ReadRules;
use crate::input::stream::{Stream, read_array};
use crate::record::{CHUNK, MAX_KEY};

const SYNC: i32 = -1;

/// The longest serialised key that is read: the longest key, and its own length.
const LONGEST_KEY: u64 = MAX_KEY as u64 + 5;

/// A block's keys and lengths are held whole. This much is allowed however low `--max-record-size` is.
const LEAST_HELD: usize = 64 << 20;

pub fn read(from: &mut Stream, rules: &ReadRules, records: &mut Emitter) -> Parsed {
    let header = SeqHeader::read(from)?;
    let rows = ValueRows::new(rules)?;
    if matches!(header.key, Class::Other) && rows.is_none() && !rules.is_binary {
        return Err(Fault::wrong_format(format!(
            "its keys are of the class {}, which is not known; take their serialised bytes with --encoding \
             binary, or find keys in the values with --key or --key-regex",
            header.key_class
        ))
        .into());
    }
    let mut pairs = PairParser {
        rows,
        header: &header,
        limit: rules.limit,
        records,
        key_digits: Vec::new(),
        value_digits: Vec::new(),
    };
    let mut layer = Layer::new(rules.limit);
    let mut held = Vec::new();
    while !from.at_end()? {
        match (read_int(from)?, header.layout) {
            (SYNC, layout) => {
                if read_array(from)? != header.sync {
                    return Err(invalid("wrong sync marker").into());
                }
                if let SeqLayout::Blocks(compression) = layout
                    && !from.at_end()?
                {
                    read_block(from, compression, &mut layer, &mut held, &mut pairs)?;
                }
            }
            (_, SeqLayout::Blocks(_)) => return Err(invalid("no sync marker before a block").into()),
            (size, SeqLayout::Plain) => {
                let (key, size) = read_key(from, size, &mut held)?;
                pairs.take(key, size, from)?;
            }
            (size, SeqLayout::Records(compression)) => {
                let (key, size) = read_key(from, size, &mut held)?;
                decompressed(from, size, compression, &mut layer, |value| pairs.take_all(key, value))?;
            }
        }
    }
    Ok(())
}

/// A record's key, or `None` if it is too long, and the size of what follows it.
fn read_key<'k>(
    from: &mut Stream,
    record_size: i32,
    key: &'k mut Vec<u8>,
) -> io::Result<(Option<&'k [u8]>, u64)> {
    let key_size = length(read_int(from)?.into())?;
    let size = length(record_size.into())?.checked_sub(key_size).ok_or_else(wrong_length)?;
    if key_size > LONGEST_KEY {
        return from.pass_over(key_size).map(|()| (None, size));
    }
    key.clear();
    key.extend_from_slice(from.exactly(key_size as usize)?);
    Ok((Some(key), size))
}

/// Lets `read` consume all that the next `size` bytes decompress to.
fn decompressed(
    from: &mut Stream,
    size: u64,
    compression: InputCodec,
    layer: &mut Layer,
    read: impl FnOnce(&mut Stream) -> Parsed,
) -> Parsed {
    let offset = from.position();
    let mut content = layer.open(compression, Exact(from.take(size)), offset)?;
    read(&mut content)?;
    if content.at_end()? { Ok(()) } else { Err(wrong_length().into()) }
}

fn read_block(
    from: &mut Stream,
    compression: InputCodec,
    layer: &mut Layer,
    held: &mut Vec<u8>,
    pairs: &mut PairParser,
) -> Parsed {
    let count = read_length(from)?;
    let most = pairs.limit.max(LEAST_HELD);
    let mut ends = [0; 3];
    held.clear();
    for end in &mut ends {
        let size = read_length(from)?;
        decompressed(from, size, compression, layer, |buffer| {
            buffer.take((most + 1 - held.len()) as u64).read_to_end(held)?;
            if held.len() > most {
                return Err(Fault::wrong_format(
                    "the keys of one block need more memory than --max-record-size allows; raise it",
                )
                .into());
            }
            Ok(())
        })?;
        *end = held.len();
    }
    let [key_sizes_end, keys_end, _] = ends;
    let (rest, mut value_sizes) = held.split_at(keys_end);
    let (mut key_sizes, mut keys) = rest.split_at(key_sizes_end);
    let size = read_length(from)?;
    decompressed(from, size, compression, layer, |values| {
        for _ in 0..count {
            let key_size = read_length(&mut key_sizes).map_err(|_| wrong_length())?;
            let key = keys.split_off(..key_size as usize).ok_or_else(wrong_length)?;
            pairs.take(Some(key), read_length(&mut value_sizes).map_err(|_| wrong_length())?, values)?;
        }
        if key_sizes.len() + keys.len() + value_sizes.len() == 0 {
            Ok(())
        } else {
            Err(wrong_length().into())
        }
    })
}

/// Makes records of serialised keys and values.
struct PairParser<'p, 'r> {
    header: &'p SeqHeader,
    /// Set if the keys are to be found in the values.
    rows: Option<ValueRows<'p>>,
    limit: usize,
    records: &'p mut Emitter<'r>,
    key_digits: Vec<u8>,
    value_digits: Vec<u8>,
}

impl PairParser<'_, '_> {
    /// Takes a value that is the next `size` bytes, and says whether it went to the sink.
    fn take(&mut self, key: Option<&[u8]>, size: u64, from: &mut Stream) -> Parsed<bool> {
        let Self { header, rows, limit, records, key_digits, value_digits } = self;
        records.line += 1;
        if let Some(rows) = rows {
            if size > *limit as u64 {
                from.pass_over(size)?;
                records.reject(TOO_LONG);
            } else {
                rows.take(header.value.content(from.exactly(size as usize)?, value_digits)?, records)?;
            }
            return Ok(false);
        }
        let Some(key) = key else {
            from.pass_over(size)?;
            records.reject(KEY_TOO_LONG);
            return Ok(false);
        };
        let head = unlabelled(header.key.content(key, key_digits)?, header.value.kind());
        if head.key.is_empty() {
            let advice = "if the values are rows, as Hive's are, name the key's column or field with --key, as in \
                          --key 1; for log lines, use --key-regex";
            records
                .reject_with("the key is empty", |fault| Fault::wrong_format(format!("{fault}; {advice}")));
        }
        if head.key.is_empty() || !records.admits(head) {
            return Ok(from.pass_over(size).map(|()| false)?);
        }
        if size <= CHUNK as u64 {
            records.put(head, header.value.content(from.exactly(size as usize)?, value_digits)?)?;
            return Ok(true);
        }
        let mut object = from.take(size);
        let stated = header.value.read_prefix(&mut object)?;
        if stated.is_some_and(|stated| stated != object.limit()) || matches!(header.value, Class::Number(_)) {
            return Err(wrong_length().into());
        }
        records.stream(head, object.limit(), &mut object).map(|()| true)
    }

    /// Takes a value that is all of `from`, whose size the file does not state.
    fn take_all(&mut self, key: Option<&[u8]>, from: &mut Stream) -> Parsed {
        let mut start = from.peek(CHUNK + 1);
        let seen = start.len();
        let stated = if seen > CHUNK { self.header.value.read_prefix(&mut start)? } else { None };
        if let Some(stated) = stated {
            let size = (seen - start.len()) as u64 + stated;
            let is_taken = self.take(key, size, from)?;
            let is_sound = from.at_end();
            if is_taken && !matches!(is_sound, Ok(true)) {
                self.records.retract();
            }
            return Ok(is_sound.map(drop)?);
        }
        let most = self.limit.max(CHUNK);
        let size = from.peek(most + 1).len();
        from.check()?;
        if size > most {
            from.drain()?;
            self.records.line += 1;
            self.records.reject(TOO_LONG);
            return Ok(());
        }
        self.take(key, size as u64, from).map(drop)
    }
}

/// Fails if the bytes end before the limit, where a cut could pass for the end of compressed data.
struct Exact<'e, 's>(io::Take<&'e mut Stream<'s>>);

impl Read for Exact<'_, '_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        io::BufRead::fill_buf(self)?;
        self.0.read(into)
    }
}

impl io::BufRead for Exact<'_, '_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let is_due = self.0.limit() > 0;
        match self.0.fill_buf()? {
            [] if is_due => Err(ends_early()),
            bytes => Ok(bytes),
        }
    }

    fn consume(&mut self, count: usize) {
        self.0.consume(count);
    }
}
