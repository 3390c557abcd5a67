//! Hadoop SequenceFiles, version 6.
//!
//! ```text
//! header = "SEQ" 6, key class, value class, compressed?, in blocks?, [codec class], metadata, sync marker
//! sync   = -1: i32, the header's marker
//! record = length of key and value: i32, length of key: i32, key, value
//! block  = sync, count: vint, and four compressed buffers: key lengths, keys, value lengths, values
//! ```

mod writable;

use std::io::{self, Read};

use self::writable::{WritableClass, length, read_int, read_length, wrong_length};
use super::multiline::LineParser;
use super::pattern::RegexParser;
use super::{json, table};
use crate::input::codec::{InputCodec, Layer};
use crate::input::emitter::{Emitter, KEY_TOO_LONG, TOO_LONG, unlabelled};
use crate::input::fault::{Fault, ParseResult, ends_early, invalid};
use crate::input::magic::{MAGIC_LENGTH, NAME_THE_FORMAT, mismatch};
use crate::input::options::Format;
use crate::input::rules::ReadRules;
use crate::input::stream::{Stream, read_array};
use crate::record::{CHUNK, MAX_KEY};
use crate::text::printable;

const SYNC: i32 = -1;

const LONGEST_CLASS_NAME: u64 = 1024;

/// The longest serialised key that is read: the longest key, and its own length.
const LONGEST_KEY: u64 = MAX_KEY as u64 + 5;

/// A block's keys and lengths are held whole. This much is allowed however low `--max-record-size` is.
const LEAST_KEY_MEMORY: usize = 64 << 20;

pub fn read(from: &mut Stream, rules: &ReadRules, records: &mut Emitter) -> ParseResult {
    let header = SeqHeader::read(from)?;
    let rows = ValueRows::new(rules)?;
    if matches!(header.key, WritableClass::Other) && rows.is_none() && !rules.is_binary {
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

struct SeqHeader {
    key: WritableClass,
    key_class: String,
    value: WritableClass,
    layout: SeqLayout,
    sync: [u8; 16],
}

#[derive(Clone, Copy)]
enum SeqLayout {
    Plain,
    /// Each value is compressed by itself.
    Records(InputCodec),
    Blocks(InputCodec),
}

impl SeqHeader {
    fn read(from: &mut Stream) -> io::Result<Self> {
        check_version(from.peek(MAGIC_LENGTH))?;
        from.advance(4);
        let key_class = class_name(from)?;
        let (key, key_class) = (WritableClass::named(key_class), printable(key_class));
        let value = WritableClass::named(class_name(from)?);
        let layout = match read_array(from)? {
            [0, 0] => SeqLayout::Plain,
            [1, 0] => SeqLayout::Records(compression(class_name(from)?)?),
            [1, 1] => SeqLayout::Blocks(compression(class_name(from)?)?),
            _ => return Err(invalid("invalid header")),
        };
        for _ in 0..2 * length(read_int(from)?.into())? {
            let metadata = read_length(from)?;
            from.skip(metadata)?;
        }
        Ok(Self { key, key_class, value, layout, sync: read_array(from)? })
    }
}

fn check_version(head: &[u8]) -> io::Result<()> {
    let fault = match head {
        [b'S', b'E', b'Q', 6, ..] => return Ok(()),
        [b'S', b'E', b'Q', version @ 1..=5, ..] => Fault::wrong_format(format!(
            "it is a SequenceFile of version {version}; have Hadoop write it again as version 6"
        )),
        _ if b"SEQ".starts_with(head) => return Err(ends_early()),
        _ => mismatch("not a SequenceFile", head, NAME_THE_FORMAT),
    };
    Err(fault.into())
}

fn class_name<'s>(from: &'s mut Stream) -> io::Result<&'s [u8]> {
    let length = read_length(from)?;
    let name = from.exactly(length.min(LONGEST_CLASS_NAME) as usize)?;
    let is_name = length < LONGEST_CLASS_NAME
        && str::from_utf8(name).is_ok_and(|name| !name.contains(char::is_control));
    if is_name { Ok(name) } else { Err(invalid("invalid class name")) }
}

fn compression(class: &[u8]) -> Result<InputCodec, Fault> {
    Ok(match class.strip_prefix(b"org.apache.hadoop.io.compress.").unwrap_or_default() {
        b"DefaultCodec" | b"DeflateCodec" => InputCodec::Zlib,
        b"GzipCodec" => InputCodec::Gzip,
        b"BZip2Codec" => InputCodec::Bzip2,
        b"ZStandardCodec" => InputCodec::Zstd,
        b"SnappyCodec" => InputCodec::HadoopSnappy,
        b"Lz4Codec" => InputCodec::HadoopLz4,
        _ => {
            let class = printable(class);
            let detail = format!(
                "its codec {class} is not supported; write it again with deflate, gzip, bzip2, zstd, snappy or lz4"
            );
            return Err(Fault::wrong_format(detail));
        }
    })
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
        return from.skip(key_size).map(|()| (None, size));
    }
    key.clear();
    key.extend_from_slice(from.exactly(key_size as usize)?);
    Ok((Some(key), size))
}

/// Calls `read` with what the next `size` bytes decompress to, and fails unless it consumes all of that.
fn decompressed(
    from: &mut Stream,
    size: u64,
    compression: InputCodec,
    layer: &mut Layer,
    read: impl FnOnce(&mut Stream) -> ParseResult,
) -> ParseResult {
    let offset = from.position();
    let mut content = layer.open(compression, ExactLength(from.take(size)), offset)?;
    read(&mut content)?;
    if content.at_end()? { Ok(()) } else { Err(wrong_length().into()) }
}

fn read_block(
    from: &mut Stream,
    compression: InputCodec,
    layer: &mut Layer,
    held: &mut Vec<u8>,
    pairs: &mut PairParser,
) -> ParseResult {
    let count = read_length(from)?;
    let most = pairs.limit.max(LEAST_KEY_MEMORY);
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
    /// Takes a value that is the next `size` bytes. Returns whether it was streamed to the sink, and so can
    /// be retracted.
    fn take(&mut self, key: Option<&[u8]>, size: u64, from: &mut Stream) -> ParseResult<bool> {
        let Self { header, rows, limit, records, key_digits, value_digits } = self;
        records.line += 1;
        if let Some(rows) = rows {
            if size > *limit as u64 {
                from.skip(size)?;
                records.reject(TOO_LONG);
            } else {
                rows.take(header.value.content(from.exactly(size as usize)?, value_digits)?, records)?;
            }
            return Ok(false);
        }
        let Some(key) = key else {
            from.skip(size)?;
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
            return Ok(from.skip(size).map(|()| false)?);
        }
        if size <= CHUNK as u64 {
            records.put(head, header.value.content(from.exactly(size as usize)?, value_digits)?)?;
            return Ok(false);
        }
        let mut object = from.take(size);
        let stated = header.value.read_prefix(&mut object)?;
        if stated.is_some_and(|stated| stated != object.limit())
            || matches!(header.value, WritableClass::Number(_))
        {
            return Err(wrong_length().into());
        }
        records.stream(head, object.limit(), &mut object).map(|()| true)
    }

    /// Takes a value that is all of `from`, whose size the file does not state.
    fn take_all(&mut self, key: Option<&[u8]>, from: &mut Stream) -> ParseResult {
        let mut start = from.peek(CHUNK + 1);
        let seen = start.len();
        let stated = if seen > CHUNK { self.header.value.read_prefix(&mut start)? } else { None };
        if let Some(stated) = stated {
            let size = (seen - start.len()) as u64 + stated;
            // A short value would reach the sink before the rest is seen, and could not be retracted.
            if size < seen as u64 {
                return Err(wrong_length().into());
            }
            let is_streamed = self.take(key, size, from)?;
            let is_sound = from.at_end();
            if is_streamed && !matches!(is_sound, Ok(true)) {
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

/// Finds keys in values that are rows of text, as Hive and Flume write them.
struct ValueRows<'r> {
    rules: &'r ReadRules,
    /// Chosen by the first row.
    parser: Option<Box<dyn LineParser + 'r>>,
}

impl<'r> ValueRows<'r> {
    /// `None` unless the options look into the values.
    fn new(rules: &'r ReadRules) -> Result<Option<Self>, Fault> {
        let options = &rules.options;
        let is_text = options.from.is_some_and(Format::is_text);
        if is_text || !options.key.is_empty() || options.delimiter.is_some() || rules.pattern.is_some() {
            return Ok(Some(Self { rules, parser: None }));
        }
        if !options.value.is_empty() || options.decode.is_some() {
            let detail =
                "--value and --decode take a SequenceFile's values for rows; name their key with --key";
            return Err(Fault::wrong_format(detail));
        }
        Ok(None)
    }

    fn take(&mut self, value: &[u8], records: &mut Emitter) -> ParseResult {
        let rules = self.rules;
        let converted = rules.encoding.map(|encoding| encoding.decode_without_bom_handling(value).0);
        let row = converted.as_deref().map_or(value, str::as_bytes);
        if row.is_empty() {
            return Ok(());
        }
        let parser = match &mut self.parser {
            Some(parser) => parser,
            None => self.parser.insert(match (&rules.pattern, rules.options.from) {
                (Some(regex), _) => Box::new(RegexParser::new(regex, rules)),
                (_, Some(Format::Jsonl)) => Box::new(json::JsonParser::new(rules)),
                (_, None | Some(Format::Seq))
                    if row.starts_with(b"{") && rules.options.delimiter.is_none() =>
                {
                    rules.check_fit(Format::Jsonl)?;
                    Box::new(json::JsonParser::new(rules))
                }
                _ => Box::new(table::parser_for_values(row, rules)?),
            }),
        };
        parser.take_joined(row, row, records)
    }
}

/// Like `Take`, but it fails if the bytes end before the limit. Otherwise a truncated file could look like
/// the end of the compressed data.
struct ExactLength<'e, 's>(io::Take<&'e mut Stream<'s>>);

impl Read for ExactLength<'_, '_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        io::BufRead::fill_buf(self)?;
        self.0.read(into)
    }
}

impl io::BufRead for ExactLength<'_, '_> {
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
