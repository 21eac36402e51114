//! Numbers as people read them.

use std::time::Duration;

use crate::model::format_duration;

/// For a figure that doesn't exist.
pub const BLANK: &str = "-";

/// The least duration that so many percent of these don't pass. They are in milliseconds, and in order.
pub fn percentile(millis: &[u64], percent: usize) -> Option<Duration> {
    let rank = (millis.len() * percent).div_ceil(100);
    millis.get(rank.checked_sub(1)?).copied().map(Duration::from_millis)
}

/// In at most two units, such as `3d4h` or `2m30s`.
pub fn rough(duration: impl Into<Option<Duration>>) -> String {
    let Some(duration) = duration.into() else { return BLANK.into() };
    let unit: u128 = match duration.as_secs() {
        0 => 1,
        1..3_600 => 1_000,
        3_600..86_400 => 60_000,
        86_400..8_640_000 => 3_600_000,
        _ => return format!("{}d", amount((duration.as_secs_f64() / 86_400.0).round())),
    };
    format_duration(Duration::from_millis(((duration.as_millis() + unit / 2) / unit * unit) as u64))
}

/// Such as `15,802`.
pub fn count(count: usize) -> String {
    amount(count as f64)
}

/// Such as `15,802`, or with a decimal if it is small and not whole. It is never negative.
pub fn amount(amount: f64) -> String {
    if amount < 99.95 {
        return format!("{:.1}", amount.abs()).trim_end_matches(".0").into();
    }
    let mut digits = format!("{amount:.0}");
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    digits
}

/// The same with more decimals below one, so that a short trial doesn't read as nothing.
pub fn hours(hours: f64) -> String {
    if hours > 0.0 && hours < 0.95 { format!("{hours:.3}") } else { amount(hours) }
}

/// A number with the word that agrees with it.
pub fn counted(number: usize, one: &str, many: &str) -> String {
    format!("{} {}", count(number), if number == 1 { one } else { many })
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// It says 0% and 100% only if they are true.
pub fn whole_percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 1.0 => "<1%".into(),
        percent if percent > 99.0 && percent < 100.0 => ">99%".into(),
        percent => format!("{percent:.0}%"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_grouped_and_rounded() {
        let written = [-0.0, 0.04, 2.26, 99.96, 999.5, 15_802.0, 1_234_567.0].map(amount);
        assert_eq!(written, ["0", "0", "2.3", "100", "1,000", "15,802", "1,234,567"]);
    }

    #[test]
    fn durations_have_at_most_two_units() {
        let written = [0, 150, 3_629, 273_600, 100_000_000].map(|seconds| rough(Duration::from_secs(seconds)));
        assert_eq!(written, ["0s", "2m30s", "1h", "3d4h", "1,157d"]);
    }
}
