//! The values of a column, and how each is written as text.

use std::io::Write;

use base64::Engine;
use parquet::basic::{ConvertedType as Old, LogicalType, TimeUnit};
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};
use parquet::schema::types::Type;

/// Far more than any engine allows. It bounds the work of writing one in decimal.
const MOST_DECIMAL_BYTES: usize = 128;

/// The Julian day of 1 January 1970. INT96 timestamps count in Julian days.
const JULIAN_DAY: i64 = 2_440_588;

/// Some of a column's values, without its nulls.
pub enum ColumnValues {
    Bool(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Int96(Vec<Int96>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Bytes(Vec<ByteArray>),
    Fixed(Vec<FixedLenByteArray>),
}

/// What a column's values stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum LogicalKind {
    /// A number, a truth value or binary data.
    Plain,
    Text,
    Unsigned,
    Decimal {
        scale: usize,
    },
    Date,
    /// Of a day, with this many digits after the seconds.
    Time {
        digits: u32,
    },
    Timestamp {
        digits: u32,
        is_utc: bool,
    },
    Uuid,
    Float16,
    Interval,
}

impl LogicalKind {
    pub fn of(leaf: &Type) -> Self {
        let digits = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 3,
            TimeUnit::MICROS => 6,
            TimeUnit::NANOS => 9,
        };
        let info = leaf.get_basic_info();
        // The library fills in the older annotation wherever the newer has one.
        match (info.logical_type_ref(), info.converted_type()) {
            (Some(LogicalType::Time(time)), _) => Self::Time { digits: digits(&time.unit) },
            (Some(LogicalType::Timestamp(time)), _) => {
                Self::Timestamp { digits: digits(&time.unit), is_utc: time.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Float16), _) => Self::Float16,
            (_, Old::UTF8 | Old::ENUM | Old::JSON) => Self::Text,
            (_, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64) => Self::Unsigned,
            (_, Old::DECIMAL) => Self::Decimal { scale: leaf.get_scale().clamp(0, 1000) as usize },
            (_, Old::DATE) => Self::Date,
            (_, Old::TIME_MILLIS) => Self::Time { digits: 3 },
            (_, Old::TIME_MICROS) => Self::Time { digits: 6 },
            (_, Old::TIMESTAMP_MILLIS) => Self::Timestamp { digits: 3, is_utc: true },
            (_, Old::TIMESTAMP_MICROS) => Self::Timestamp { digits: 6, is_utc: true },
            (_, Old::INTERVAL) => Self::Interval,
            _ => Self::Plain,
        }
    }
}

/// Adds value `at` as JSON, or else bare: a string or binary value as its bytes, and a date with no quotes.
/// `None` if there is no such value.
#[inline(always)]
pub fn push(
    values: &ColumnValues,
    at: usize,
    logical: LogicalKind,
    as_json: bool,
    out: &mut Vec<u8>,
) -> Option<()> {
    let quote: &[u8] = if as_json { b"\"" } else { b"" };
    match values {
        ColumnValues::Bytes(values) => push_bytes(values.get(at)?.data(), logical, quote, out)?,
        ColumnValues::Fixed(values) => push_bytes(values.get(at)?.data(), logical, quote, out)?,
        ColumnValues::Int64(values) => push_integer(*values.get(at)?, logical, quote, out),
        ColumnValues::Int32(values) if logical == LogicalKind::Unsigned => {
            push_number(*values.get(at)? as u32, out)
        }
        ColumnValues::Int32(values) => push_integer((*values.get(at)?).into(), logical, quote, out),
        ColumnValues::Bool(values) => {
            out.extend_from_slice(if *values.get(at)? { b"true" } else { b"false" })
        }
        ColumnValues::Float(values) => push_float(*values.get(at)?, quote, out),
        ColumnValues::Double(values) => push_float(*values.get(at)?, quote, out),
        ColumnValues::Int96(values) => {
            let &[low, high, day] = values.get(at)?.data() else { return None };
            let nanoseconds = (u64::from(high) << 32 | u64::from(low)) as i64;
            // Spark, which writes these, means UTC.
            quoted(quote, out, |out| {
                push_timestamp(i64::from(day as i32) - JULIAN_DAY, nanoseconds, 9, true, out)
            });
        }
    }
    Some(())
}

#[inline]
fn quoted(quote: &[u8], out: &mut Vec<u8>, inside: impl FnOnce(&mut Vec<u8>)) {
    out.extend(quote.first());
    inside(out);
    out.extend(quote.first());
}

#[inline]
fn push_bytes(bytes: &[u8], logical: LogicalKind, quote: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match (logical, bytes) {
        (LogicalKind::Text, _) if !quote.is_empty() => push_string(bytes, out),
        (LogicalKind::Decimal { .. }, _) if bytes.len() > MOST_DECIMAL_BYTES => return None,
        (LogicalKind::Decimal { scale }, _) => push_wide_decimal(bytes, scale, out),
        (LogicalKind::Uuid, _) => quoted(quote, out, |out| {
            for (at, byte) in bytes.iter().enumerate() {
                let _ = write!(out, "{}{byte:02x}", if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" });
            }
        }),
        (LogicalKind::Float16, &[low, high]) => {
            push_float(widen(u16::from_le_bytes([low, high])), quote, out)
        }
        (LogicalKind::Interval, _) => {
            let &[months, days, milliseconds] = bytes.as_chunks().0 else { return None };
            let [months, days, milliseconds] = [months, days, milliseconds].map(u32::from_le_bytes);
            let _ = write!(out, r#"{{"months":{months},"days":{days},"milliseconds":{milliseconds}}}"#);
        }
        _ if quote.is_empty() => out.extend_from_slice(bytes),
        _ => quoted(quote, out, |out| out.extend(base64::prelude::BASE64_STANDARD.encode(bytes).as_bytes())),
    }
    Some(())
}

/// Adds a JSON string. Bytes that are not UTF-8 pass through, as they do in JSON Lines.
#[inline]
pub fn push_string(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    if needs_escapes(text) {
        push_escaped(text, out);
    } else {
        out.extend_from_slice(text);
    }
    out.push(b'"');
}

#[inline(always)]
fn is_special(byte: u8) -> bool {
    (byte < b' ') | (byte == b'"') | (byte == b'\\')
}

/// Most strings are a few bytes long, so the last piece overlaps the others and no loop takes single bytes.
#[inline(always)]
fn needs_escapes(text: &[u8]) -> bool {
    /// With a fixed size and no early exit, the compiler tests all bytes at once.
    #[inline(always)]
    fn by<const N: usize>(text: &[u8]) -> Option<bool> {
        let any = |piece: &[u8; N]| piece.iter().fold(false, |any, &byte| any | is_special(byte));
        Some(any(text.last_chunk()?) || text.as_chunks().0.iter().any(any))
    }
    by::<16>(text).or_else(|| by::<8>(text)).unwrap_or_else(|| text.iter().any(|&byte| is_special(byte)))
}

fn push_escaped(text: &[u8], out: &mut Vec<u8>) {
    for piece in text.split_inclusive(|&byte| is_special(byte)) {
        let Some((&last, plain)) = piece.split_last() else { continue };
        out.extend_from_slice(plain);
        match last {
            b'"' | b'\\' => out.extend([b'\\', last]),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'\t' => out.extend(b"\\t"),
            ..b' ' => drop(write!(out, "\\u{last:04x}")),
            _ => out.push(last),
        }
    }
}

#[inline]
fn push_number(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

#[inline]
fn push_integer(number: i64, logical: LogicalKind, quote: &[u8], out: &mut Vec<u8>) {
    match logical {
        LogicalKind::Unsigned => push_number(number as u64, out),
        LogicalKind::Decimal { scale } => {
            push_decimal(
                number < 0,
                itoa::Buffer::new().format(number.unsigned_abs()).as_bytes(),
                scale,
                out,
            );
        }
        LogicalKind::Date => quoted(quote, out, |out| push_date(number, out)),
        LogicalKind::Time { digits } => {
            quoted(quote, out, |out| push_time(number.unsigned_abs(), digits, out))
        }
        LogicalKind::Timestamp { digits, is_utc } => {
            quoted(quote, out, |out| push_timestamp(0, number, digits, is_utc, out));
        }
        _ => push_number(number, out),
    }
}

/// The fewest digits that read back as the same number. JSON has no NaN, so that is a string, as in Spark.
fn push_float(number: impl Into<f64> + Copy + serde::Serialize, quote: &[u8], out: &mut Vec<u8>) {
    let word: &[u8] = match number.into() {
        wide if wide.is_finite() => return drop(serde_json::to_writer(out, &number)),
        f64::INFINITY => b"Infinity",
        f64::NEG_INFINITY => b"-Infinity",
        _ => b"NaN",
    };
    quoted(quote, out, |out| out.extend_from_slice(word));
}

/// The value of an IEEE 754 number of 16 bits.
fn widen(half: u16) -> f64 {
    let fraction = f64::from(half & 0x3ff);
    let size = match i32::from(half >> 10 & 0x1f) {
        0 => fraction * 2f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        exponent => (1024.0 + fraction) * 2f64.powi(exponent - 25),
    };
    if half >> 15 == 0 { size } else { -size }
}

fn push_decimal(is_negative: bool, digits: &[u8], scale: usize, out: &mut Vec<u8>) {
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend(is_negative.then_some(b'-'));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// `bytes` are a big-endian integer in two's complement.
fn push_wide_decimal(bytes: &[u8], scale: usize, out: &mut Vec<u8>) {
    let is_negative = bytes.first().is_some_and(|&first| first >= 0x80);
    if bytes.len() <= 16 {
        let number =
            bytes.iter().fold(-i128::from(is_negative), |number, &byte| number << 8 | i128::from(byte));
        return push_decimal(
            is_negative,
            itoa::Buffer::new().format(number.unsigned_abs()).as_bytes(),
            scale,
            out,
        );
    }
    // Decimal digits, the lowest first. The size of a negative number is its complement plus one.
    let mut digits = vec![0];
    let mut multiply_and_add = |factor: u32, mut carry: u32| {
        for digit in &mut digits {
            carry += u32::from(*digit) * factor;
            (*digit, carry) = ((carry % 10) as u8, carry / 10);
        }
        while carry > 0 {
            digits.push((carry % 10) as u8);
            carry /= 10;
        }
    };
    bytes.iter().for_each(|&byte| multiply_and_add(256, if is_negative { !byte } else { byte }.into()));
    multiply_and_add(1, is_negative.into());
    let digits: Vec<u8> = digits.iter().rev().map(|digit| b'0' + digit).collect();
    push_decimal(is_negative, &digits, scale, out);
}

fn push_padded(number: u64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}

fn push_pair(before: u8, number: u64, out: &mut Vec<u8>) {
    out.extend([before, b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]);
}

/// `days` count from 1970. Years are taken to start in March, which puts the leap day last. chrono is not
/// used, since a column can hold dates outside its range.
fn push_date(days: i64, out: &mut Vec<u8>) {
    const DAYS_IN_400_YEARS: i64 = 146_097;
    let since_year_0 = days + 719_468;
    let (era, day) = (since_year_0.div_euclid(DAYS_IN_400_YEARS), since_year_0.rem_euclid(DAYS_IN_400_YEARS));
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = (day - (365 * year + year / 4 - year / 100)) as u64;
    let month = (5 * day + 2) / 153;
    let year = 400 * era + year + i64::from(month >= 10);
    out.extend((year < 0).then_some(b'-'));
    push_padded(year.unsigned_abs(), 4, out);
    push_pair(b'-', (month + 2) % 12 + 1, out);
    push_pair(b'-', day - (153 * month + 2) / 5 + 1, out);
}

/// The fraction has three, six or nine digits, as it needs, so that equal times are equal in any unit.
fn push_time(ticks: u64, mut digits: u32, out: &mut Vec<u8>) {
    let (seconds, mut fraction) = (ticks / 10u64.pow(digits), ticks % 10u64.pow(digits));
    push_padded(seconds / 3600, 2, out);
    push_pair(b':', seconds / 60 % 60, out);
    push_pair(b':', seconds % 60, out);
    if fraction > 0 {
        while fraction.is_multiple_of(1000) {
            (fraction, digits) = (fraction / 1000, digits - 3);
        }
        out.push(b'.');
        push_padded(fraction, digits as usize, out);
    }
}

fn push_timestamp(days: i64, ticks: i64, digits: u32, is_utc: bool, out: &mut Vec<u8>) {
    let day = 86_400 * 10i64.pow(digits);
    push_date(days + ticks.div_euclid(day), out);
    out.push(b'T');
    push_time(ticks.rem_euclid(day) as u64, digits, out);
    out.extend(is_utc.then_some(b'Z'));
}
