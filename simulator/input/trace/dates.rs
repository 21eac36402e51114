//! Dates, as programs and spreadsheets write them. One without an offset is in UTC.

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

use crate::api::parse_time;
use crate::model::Time;

const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
/// With `/` for every separator.
const PLAIN_DATES: [&str; 6] = ["%Y/%m/%d", "%d/%b/%Y", "%d/%b/%y", "%d/%B/%Y", "%b/%d/%Y", "%B/%d/%Y"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DayOrder {
    DayFirst,
    MonthFirst,
}

pub fn parse_iso_date(text: &str) -> Result<Time, String> {
    match text.parse::<DateTime>().ok().and_then(in_utc) {
        // A civil time ignores an offset, so that is tried too.
        Some(civil) if !text.get(10..).is_some_and(|clock| clock.contains(['+', '-'])) => Ok(civil),
        _ => parse_time(text),
    }
}

fn in_utc(time: DateTime) -> Option<Time> {
    Some(Time(Offset::UTC.to_timestamp(time).ok()?.as_millisecond()))
}

/// What a text means if its day comes first, and if its month does.
pub struct Readings(Option<Time>, Option<Time>);

impl Readings {
    pub fn of(text: &str) -> Readings {
        let text = text.trim_end_matches(" UTC");
        let with_offset = text.rsplit_once(' ').filter(|(_, offset)| offset.starts_with(['+', '-']));
        if let Ok(time) =
            with_offset.map_or_else(|| parse_iso_date(text), |(time, offset)| parse_iso_date(&[time, offset].concat()))
        {
            return Readings(Some(time), Some(time));
        }
        let (date, clock) = match text.find(':').and_then(|colon| text[..colon].rfind([' ', 'T'])) {
            Some(gap) => (&text[..gap], &text[gap + 1..]),
            None => (text, "0:00"),
        };
        let clock = CLOCKS.iter().find_map(|format| jiff::civil::Time::strptime(format, clock).ok());
        let parts: Vec<_> = date.split(['/', '-', '.', ',', ' ']).filter(|part| !part.is_empty()).collect();
        let slashed = parts.join("/");
        let read = |formats: &[&str]| {
            // `%Y` also takes `26`, as the year 26.
            let mut dates = formats.iter().filter_map(|format| Date::strptime(format, &slashed).ok());
            in_utc(dates.find(|date| date.year() >= 1900)?.to_datetime(clock?))
        };
        match read(&PLAIN_DATES) {
            Some(time) => Readings(Some(time), Some(time)),
            None => {
                let day_first = read(&["%d/%m/%Y", "%d/%m/%y"]);
                // Nobody who writes dots puts the month first.
                Readings(day_first, if date.contains('.') { day_first } else { read(&["%m/%d/%Y", "%m/%d/%y"]) })
            }
        }
    }

    /// The order of the file's dates, if this one shows it. `01/02/2026` doesn't.
    pub fn shown_order(&self) -> Option<DayOrder> {
        match self {
            Readings(Some(_), None) => Some(DayOrder::DayFirst),
            Readings(None, Some(_)) => Some(DayOrder::MonthFirst),
            _ => None,
        }
    }

    /// Asks for the file's order only if the time depends on it.
    pub fn time(&self, order: impl FnOnce() -> Option<DayOrder>) -> Result<Option<Time>, &'static str> {
        match *self {
            Readings(Some(a), Some(b)) if a != b => match order() {
                Some(DayOrder::DayFirst) => Ok(Some(a)),
                Some(DayOrder::MonthFirst) => Ok(Some(b)),
                None => Err("may have its day or its month first; write dates like 2026-01-31 08:00:00"),
            },
            Readings(a, b) => Ok(a.or(b)),
        }
    }
}
