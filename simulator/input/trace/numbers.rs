//! Numbers and durations, as programs and spreadsheets write them.

use std::borrow::Cow;

use crate::model::parse_duration;

/// A number whose digits may be grouped, and whose decimal mark may be a comma.
pub struct Numeral<'a>(Cow<'a, str>);

impl<'a> Numeral<'a> {
    pub fn new(text: &'a str) -> Option<Numeral<'a>> {
        let is_gap = |c| matches!(c, ' ' | '\u{a0}' | '\u{202f}' | '\'' | '’');
        let is_part = |c: char| c.is_ascii_digit() || is_gap(c) || matches!(c, '.' | ',' | '+' | '-' | 'e' | 'E');
        if !text.chars().all(is_part) {
            return None;
        }
        if !text.contains(is_gap) {
            return Some(Numeral(text.into()));
        }
        let groups_are_thousands = text.split(is_gap).skip(1).all(|group| leading_digits(group) == 3);
        groups_are_thousands.then(|| Numeral(text.replace(is_gap, "").into()))
    }

    /// The decimal mark of the file, if this number shows it. `1,200` doesn't.
    pub fn shown_mark(&self) -> Option<char> {
        match (self.with_mark('.'), self.with_mark(',')) {
            (Some(_), None) => Some('.'),
            (None, Some(_)) => Some(','),
            _ => None,
        }
    }

    /// Asks for the file's decimal mark only if the value depends on it.
    pub fn value(&self, mark: impl FnOnce() -> Option<char>) -> Result<Option<f64>, String> {
        match (self.with_mark('.'), self.with_mark(',')) {
            (Some(a), Some(b)) if a != b => mark().map(|mark| self.with_mark(mark)).ok_or_else(|| {
                format!("{:?} may be {a} or {b}; save the file without separators between thousands", self.0)
            }),
            (a, b) => Ok(a.or(b)),
        }
    }

    fn with_mark(&self, mark: char) -> Option<f64> {
        if !self.0.contains(['.', ',']) {
            return self.0.parse().ok().filter(|number: &f64| number.is_finite());
        }
        let separator = if mark == '.' { ',' } else { '.' };
        let (whole, fraction) = self.0.split_once(mark).unwrap_or((&self.0, ""));
        if let Some((first, rest)) = whole.trim_start_matches(['+', '-']).split_once(separator) {
            let is_group = |group: &str| group.len() == 3 && leading_digits(group) == 3;
            if !(1..=3).contains(&first.len()) || first.starts_with('0') || !rest.split(separator).all(is_group) {
                return None;
            }
        }
        format!("{}.{fraction}", whole.replace(separator, "")).parse().ok().filter(|number: &f64| number.is_finite())
    }
}

fn leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// The milliseconds in `2h30m`, `02:03:04`, Slurm's `1-02:03:04` or Python's `1 day, 2:03:04`.
pub fn spelt_duration(text: &str) -> Option<f64> {
    if !text.contains(':') {
        return parse_duration(&text.to_ascii_lowercase()).ok().map(|duration| duration.as_millis() as f64);
    }
    let (days, clock) =
        ["-", " days, ", " day, ", " days "].iter().find_map(|between| text.split_once(between)).unzip();
    let whole = |part: &str| part.parse::<u32>().ok().map(f64::from);
    let (hours, minutes, seconds) = match *clock.unwrap_or(text).split(':').collect::<Vec<_>>() {
        [hours, minutes, seconds] => (hours, minutes, seconds),
        [hours, minutes] if days.is_some() => (hours, minutes, "0"),
        _ => return None,
    };
    let seconds = seconds.replace(',', ".").parse::<f64>().ok().filter(|seconds| (0.0..60.0).contains(seconds))?;
    let minutes = whole(minutes).filter(|minutes| *minutes < 60.0)?;
    let hours = days.map_or(Some(0.0), whole)? * 24.0 + whole(hours)?;
    Some(((hours * 60.0 + minutes) * 60.0 + seconds) * 1e3)
}
