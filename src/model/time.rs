//! Time as a plain value, and durations as Kubernetes writes them.

use std::ops::{Add, Sub};
use std::time::Duration;

/// Milliseconds since the Unix epoch. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    /// Since the epoch, rounded down. Kubernetes and Tutti's annotations keep no finer times.
    pub fn seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }

    pub fn in_whole_seconds(self) -> Time {
        Time(self.seconds().saturating_mul(1000))
    }

    /// How long ago `earlier` was; zero if it lies ahead.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, duration: Duration) -> Time {
        Time(self.0.saturating_sub(millis(duration)))
    }
}

fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

const UNITS: [(&str, u64); 6] =
    [("w", 604_800_000), ("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];
const LONGEST: Duration = Duration::from_secs(1_000 * 365 * 86_400);

/// Reads Go's form (`90s`, `1.5h`, `2h30m`, `0`), with days and weeks added. The result is in whole milliseconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let invalid = || format!("{text:?} is not a duration; write a number and a unit, such as 90s, 15m, 2h30m or 3d");
    let mut rest = text.trim();
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut total = Duration::ZERO;
    loop {
        let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).ok_or_else(invalid)?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (_, millis) = UNITS.iter().find(|(name, _)| *name == unit.trim()).ok_or_else(invalid)?;
        let millis = number.parse::<f64>().map_err(|_| invalid())? * *millis as f64;
        total = total.saturating_add(Duration::from_millis(millis.round() as u64));
        if total > LONGEST {
            return Err(format!("{text:?} is longer than the limit of 1000 years"));
        }
        if tail.is_empty() {
            return Ok(total);
        }
        rest = tail;
    }
}

/// Writes a duration exactly, in the form that [`parse_duration`] reads.
pub fn format_duration(duration: Duration) -> String {
    let mut rest = duration.as_millis();
    let mut text = String::new();
    for (unit, millis) in UNITS.iter().skip(1).map(|&(unit, millis)| (unit, u128::from(millis))) {
        if rest >= millis {
            text += &format!("{}{unit}", rest / millis);
            rest %= millis;
        }
    }
    if text.is_empty() { "0s".into() } else { text }
}

/// Writes an RFC 3339 time in whole seconds, as Kubernetes does.
pub fn format_time(time: Time) -> String {
    jiff::Timestamp::from_second(time.seconds()).unwrap_or(jiff::Timestamp::MAX).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_and_written() {
        for (text, written) in
            [("90s", "1m30s"), ("1.5h", "1h30m"), ("2h 30m", "2h30m"), ("0", "0s"), ("1w250ms", "7d250ms")]
        {
            assert_eq!(parse_duration(text).map(format_duration).as_deref(), Ok(written));
        }
    }

    #[test]
    fn what_is_not_a_duration_is_refused() {
        for text in ["", "90", "s", "-1s", "1x", "1..2s", "1s2", "99999999999999999999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
