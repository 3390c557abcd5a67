//! Hadoop's serialised objects.

use std::io::{self, Read, Write};

use crate::input::fault::invalid;
use crate::input::stream::read_array;
use crate::record::Kind;

/// The class of a file's keys or values.
#[derive(Clone, Copy)]
pub enum WritableClass {
    Text,
    Bytes,
    Number(NumberClass),
    /// It has no bytes.
    Null,
    /// Kept as its serialised bytes.
    Other,
}

#[derive(Clone, Copy)]
pub enum NumberClass {
    Byte,
    Short,
    Int,
    Long,
    Variable,
    Float,
    Double,
}

impl WritableClass {
    pub fn named(name: &[u8]) -> Self {
        let name = name.strip_prefix(b"org.apache.hadoop.").unwrap_or_default();
        if matches!(name, b"hbase.io.ImmutableBytesWritable" | b"hive.ql.io.HiveKey") {
            return Self::Bytes;
        }
        match name.strip_prefix(b"io.").unwrap_or_default() {
            b"NullWritable" => Self::Null,
            b"Text" => Self::Text,
            b"BytesWritable" => Self::Bytes,
            b"ByteWritable" => Self::Number(NumberClass::Byte),
            b"ShortWritable" => Self::Number(NumberClass::Short),
            b"IntWritable" => Self::Number(NumberClass::Int),
            b"LongWritable" => Self::Number(NumberClass::Long),
            b"VIntWritable" | b"VLongWritable" => Self::Number(NumberClass::Variable),
            b"FloatWritable" => Self::Number(NumberClass::Float),
            b"DoubleWritable" => Self::Number(NumberClass::Double),
            _ => Self::Other,
        }
    }

    pub fn kind(self) -> Kind {
        if matches!(self, Self::Text | Self::Number(_)) { Kind::Text } else { Kind::Blob }
    }

    /// Reads the length that an object of this class starts with, if it has one.
    #[inline]
    pub fn read_prefix(self, from: &mut impl Read) -> io::Result<Option<u64>> {
        match self {
            Self::Text => read_length(from).map(Some),
            Self::Bytes => length(read_int(from)?.into()).map(Some),
            Self::Number(_) | Self::Null | Self::Other => Ok(None),
        }
    }

    /// What is stored for an object. `digits` holds it if it is a number.
    #[inline]
    pub fn content<'b>(self, mut object: &'b [u8], digits: &'b mut Vec<u8>) -> io::Result<&'b [u8]> {
        if let Self::Number(number) = self {
            digits.clear();
            let is_whole = number.write_decimal(&mut object, digits).is_ok() && object.is_empty();
            return if is_whole { Ok(digits) } else { Err(wrong_length()) };
        }
        match self.read_prefix(&mut object) {
            Ok(stated) if stated.is_none_or(|stated| stated == object.len() as u64) => Ok(object),
            _ => Err(wrong_length()),
        }
    }
}

impl NumberClass {
    fn write_decimal(self, from: &mut &[u8], to: &mut Vec<u8>) -> io::Result<()> {
        let whole = match self {
            Self::Byte => i8::from_be_bytes(read_array(from)?).into(),
            Self::Short => i16::from_be_bytes(read_array(from)?).into(),
            Self::Int => read_int(from)?.into(),
            Self::Long => i64::from_be_bytes(read_array(from)?),
            Self::Variable => read_vint(from)?,
            Self::Float => return write!(to, "{:?}", f32::from_be_bytes(read_array(from)?)),
            Self::Double => return write!(to, "{:?}", f64::from_be_bytes(read_array(from)?)),
        };
        write!(to, "{whole}")
    }
}

pub fn read_int(from: &mut impl Read) -> io::Result<i32> {
    read_array(from).map(i32::from_be_bytes)
}

/// A first byte from -112 up is the value. A lower one gives the sign, and how many bytes follow.
#[inline]
fn read_vint(from: &mut impl Read) -> io::Result<i64> {
    let first = i8::from_be_bytes(read_array(from)?);
    let (count, is_negative) = match first {
        -112.. => return Ok(first.into()),
        -120..=-113 => (-112 - first, false),
        _ => (-120 - first, true),
    };
    let mut value = 0;
    for _ in 0..count {
        value = value << 8 | i64::from(u8::from_be_bytes(read_array(from)?));
    }
    Ok(if is_negative { !value } else { value })
}

/// A vint that is a length or a count.
#[inline]
pub fn read_length(from: &mut impl Read) -> io::Result<u64> {
    length(read_vint(from)?)
}

/// Hadoop's lengths are Java `int`s.
pub fn length(number: i64) -> io::Result<u64> {
    u64::try_from(number)
        .ok()
        .filter(|&length| length <= i32::MAX as u64)
        .ok_or_else(|| invalid("impossible length"))
}

pub fn wrong_length() -> io::Error {
    invalid("lengths do not agree")
}
