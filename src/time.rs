//! Times, as nanoseconds since 1970, and how users write them.

use std::time::SystemTime;

use chrono::{DateTime, NaiveDate, SecondsFormat};

pub const SECOND: i64 = 1_000_000_000;

pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as i64)
}

/// In UTC, to the second.
pub fn rfc_3339(time: i64) -> String {
    DateTime::from_timestamp_nanos(time).to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Reads a date, which starts at midnight in UTC, an RFC 3339 time, or an age.
pub fn parse_time(text: &str) -> Result<i64, &'static str> {
    let date = || Some(NaiveDate::parse_from_str(text, "%Y-%m-%d").ok()?.and_hms_opt(0, 0, 0)?.and_utc());
    let time = DateTime::parse_from_rfc3339(text).ok().map(|time| time.to_utc()).or_else(date);
    // A year such as 26 does not fit in nanoseconds, and so is refused. It is a typing mistake that would
    // silently select nothing.
    let exact = time.and_then(|time| time.timestamp_nanos_opt());
    exact.or_else(|| Some(now().saturating_sub(parse_age(text)?))).ok_or(
        "give a date such as 2027-01-31, a time such as 2027-01-31T08:00:00+01:00, \
         or an age such as 14d, in s, min, h, d or w",
    )
}

/// There is no unit `m`: someone who meant months would remove all but the last few minutes.
fn parse_age(text: &str) -> Option<i64> {
    let (number, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit())?);
    let units = [("s", 1), ("min", 60), ("h", 3600), ("d", 86_400), ("w", 7 * 86_400)];
    let (_, seconds) = units.into_iter().find(|(name, _)| unit.eq_ignore_ascii_case(name))?;
    Some(number.parse::<i64>().ok()?.saturating_mul(seconds * SECOND))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_times_and_ages_are_read_and_slips_are_refused() {
        assert_eq!(parse_time("1970-01-02"), Ok(86_400 * SECOND));
        assert_eq!(parse_time("1970-01-01T02:00:01+02:00"), Ok(SECOND));
        assert_eq!(rfc_3339(86_401 * SECOND), "1970-01-02T00:00:01Z");
        assert_eq!(parse_age("2w"), parse_age("14D"));
        assert_eq!(parse_age("90min"), Some(5400 * SECOND));
        for slip in ["6m", "14", "d", "-3d", "26-01-01", "2027-02-30", "1.5d", ""] {
            assert!(parse_time(slip).is_err(), "{slip}");
        }
    }
}
