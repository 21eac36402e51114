//! The rows below a table's header, and the values in their cells.

use std::cell::OnceCell;
use std::cmp::{max_by_key, min_by_key};
use std::fmt::Display;
use std::path::Path;

use csv::StringRecord;

use super::dates::{DayOrder, Readings};
use super::fields::Field;
use super::header::{Column, Header, reader};
use super::numbers::{Numeral, spelt_duration};
use super::slurm;
use crate::files::InputError;
use crate::simulator::input::limits;

/// 1,000 years, as for a duration in a manifest.
pub const MAX_MILLIS: f64 = 1000.0 * 365.0 * 86_400e3;
/// A year, in milliseconds. No trace has its first event so long after its own second 0.
const UNIX_TIMES_FROM: i64 = 365 * 86_400_000;
/// Of bytes, or thousandths of a CPU.
const MAX_AMOUNT: f64 = 1e18;
/// What Slurm, databases, pandas and spreadsheets write for a time that has not come.
const NO_VALUE: [&str; 11] = ["", "unknown", "none", "null", "\\n", "n/a", "#n/a", "na", "nan", "nat", "-"];

pub struct Table<'a> {
    pub path: &'a Path,
    pub header: Header,
    /// From the header on.
    text: &'a str,
    /// These take another pass over the file, so they are found only once a cell is ambiguous.
    decimal_mark: OnceCell<Option<char>>,
    day_order: OnceCell<Option<DayOrder>>,
    period: OnceCell<Option<(Moment, Moment)>>,
    last_line: OnceCell<Option<u64>>,
}

pub struct Row<'a> {
    pub table: &'a Table<'a>,
    pub line: u64,
    pub cells: StringRecord,
}

/// A time in milliseconds.
#[derive(Clone, Copy)]
pub struct Moment {
    pub millis: i64,
    /// Whether it counts from 1970, and not from a start of the trace's own.
    pub is_date: bool,
}

impl<'a> Table<'a> {
    pub fn new(path: &'a Path, text: &'a str, header: Header) -> Self {
        let (decimal_mark, day_order, period, last_line) = Default::default();
        Table { path, text: &text[header.offset..], header, decimal_mark, day_order, period, last_line }
    }

    /// Of its header.
    pub fn error(&self, problem: impl Display) -> InputError {
        InputError::new(self.path, format!("line {}: {problem}", self.header.line))
    }

    pub fn check_titles(&self) -> Result<(), InputError> {
        let refuse = |column: &Column| self.error(format_args!("the header has the column {} twice", column.name));
        self.header.repeated().map(refuse).map_or(Ok(()), Err)
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        // Text that is valid UTF-8 and may have rows of any length gives the reader nothing to fail on.
        let records = reader(self.text, self.header.separator, !self.header.is_parsable()).into_records();
        let free_text = self.header.free_text();
        records.skip(1).flatten().map(move |mut cells| {
            let (byte, line) = cells.position().map_or((0, 1), |position| (position.byte(), position.line()));
            // A record's position is before the empty lines that precede it.
            let empty = self.text.bytes().skip(byte as usize).take_while(|byte| *byte == b'\n').count();
            if let Some(column) = free_text {
                cells = slurm::rejoined(cells, column, self.header.cells.len());
            }
            Row { table: self, line: self.header.line + line - 1 + empty as u64, cells }
        })
    }

    /// The earliest and the latest time in the file.
    fn period(&self) -> Option<(Moment, Moment)> {
        *self.period.get_or_init(|| {
            let fields = [Field::Submission, Field::Start, Field::End];
            let mut moments = self.rows().flat_map(|row| fields.map(|field| row.moment(field).ok())).flatten();
            let first = moments.next()?;
            let millis = |moment: &Moment| moment.millis;
            Some(moments.fold((first, first), |(earliest, latest), moment| {
                (min_by_key(earliest, moment, millis), max_by_key(latest, moment, millis))
            }))
        })
    }

    /// Its own second 0. If its times are far from that, as those that count from 1970 are, the earliest of them.
    pub fn beginning(&self) -> Option<Moment> {
        let (earliest, _) = self.period()?;
        let counts_from_zero = !earliest.is_date && (0..UNIX_TIMES_FROM).contains(&earliest.millis);
        Some(if counts_from_zero { Moment { millis: 0, is_date: false } } else { earliest })
    }

    /// The latest time in the file, which is about when it was written.
    pub fn last_moment(&self) -> Option<Moment> {
        self.period().map(|(_, latest)| latest)
    }

    /// What all cells that show a convention agree on.
    fn convention<T: PartialEq>(&self, shown_by: impl Fn(&str) -> Option<T>) -> Option<T> {
        let fields =
            [Field::Submission, Field::Duration, Field::Start, Field::End, Field::Gpus, Field::Cpu, Field::Memory];
        let mut shown = self.rows().flat_map(|row| fields.map(|field| shown_by(row.text(field)))).flatten();
        let first = shown.next()?;
        shown.all(|other| other == first).then_some(first)
    }

    fn decimal_mark(&self) -> Option<char> {
        *self.decimal_mark.get_or_init(|| {
            // Where a comma is the decimal mark, it is seldom the separator of cells.
            self.convention(|text| Numeral::new(text)?.shown_mark()).or((self.header.separator == b',').then_some('.'))
        })
    }

    fn day_order(&self) -> Option<DayOrder> {
        let shown_by = |text: &str| text.contains(['/', '-']).then(|| Readings::of(text).shown_order()).flatten();
        *self.day_order.get_or_init(|| self.convention(shown_by))
    }
}

impl Row<'_> {
    pub fn error(&self, problem: impl Display) -> InputError {
        InputError::new(self.table.path, format!("line {}: {problem}", self.line))
    }

    pub fn error_in(&self, field: Field, problem: impl Display) -> InputError {
        let column = self.column(field).map_or("", |column| &column.name);
        InputError::new(self.table.path, format!("line {}, column {column}: {problem}", self.line))
    }

    pub fn is_last(&self) -> bool {
        let filled = || self.table.rows().filter(|row| !row.cells.as_slice().trim().is_empty());
        *self.table.last_line.get_or_init(|| filled().last().map(|row| row.line)) == Some(self.line)
    }

    pub fn column(&self, field: Field) -> Option<&Column> {
        self.table.header.get(field)
    }

    /// Empty if there is no such column or cell.
    pub fn text(&self, field: Field) -> &str {
        let text = self.column(field).and_then(|column| self.cells.get(column.index)).unwrap_or_default().trim();
        // The reader takes a quote after a space for text.
        text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
    }

    pub fn is_unknown(&self, field: Field) -> bool {
        let text = self.text(field);
        NO_VALUE.iter().any(|word| text.eq_ignore_ascii_case(word))
    }

    pub fn name(&self, field: Field) -> Result<&str, InputError> {
        let name = Some(self.text(field)).filter(|name| (1..=limits::NAME_BYTES).contains(&name.len()));
        name.ok_or_else(|| self.refuse(field, &format!("a name of up to {} bytes", limits::NAME_BYTES)))
    }

    /// Thousandths of a CPU, or bytes of memory. It gives `None` for an empty cell.
    pub fn amount(&self, field: Field) -> Result<Option<u64>, InputError> {
        let Some(column) = self.column(field).filter(|_| !self.text(field).is_empty()) else { return Ok(None) };
        let unit = column.unit.or((field == Field::Cpu).then_some(1e3));
        let unit = unit.ok_or_else(|| self.error_in(field, "has no unit; end the column's name in _mib or _gib"))?;
        let amount =
            self.number(field)?.map(|number| number * unit).filter(|amount| (0.0..MAX_AMOUNT).contains(amount));
        Ok(Some(amount.ok_or_else(|| self.refuse(field, "a number from 0 that is not too large"))?.round() as u64))
    }

    /// Says that the cell is not what it should be.
    pub fn refuse(&self, field: Field, wanted: &str) -> InputError {
        match self.text(field) {
            "" => self.error_in(field, format_args!("is empty; it needs {wanted}")),
            text => self.error_in(field, format_args!("{text:?} is not {wanted}")),
        }
    }

    /// Gives `None` if the cell holds something else.
    pub fn number(&self, field: Field) -> Result<Option<f64>, InputError> {
        let text = self.text(field);
        if let Ok(whole) = text.parse::<u32>() {
            return Ok(Some(whole.into()));
        }
        let Some(numeral) = Numeral::new(text) else { return Ok(None) };
        numeral.value(|| self.table.decimal_mark()).map_err(|problem| self.error_in(field, problem))
    }

    /// A length of time in milliseconds; a bare number is in the column's unit.
    pub fn span(&self, field: Field) -> Result<Option<f64>, InputError> {
        let unit = self.column(field).and_then(|column| column.unit).unwrap_or(1e3);
        let text = self.text(field);
        if text.split_once(':').is_some_and(|(a, b)| a.parse::<u32>().is_ok() && b.parse::<f64>().is_ok()) {
            if field == Field::Duration && self.table.header.is_parsable() {
                return Ok(spelt_duration(&format!("0:{text}")));
            }
            let problem = format_args!("{text:?} may be hours and minutes, or minutes and seconds; write H:MM:SS");
            return Err(self.error_in(field, problem));
        }
        Ok(self.number(field)?.map(|number| number * unit).or_else(|| spelt_duration(text)).map(f64::round))
    }

    pub fn moment(&self, field: Field) -> Result<Moment, InputError> {
        let text = self.text(field);
        if let Some(millis) = self.span(field)? {
            if millis.abs() > MAX_MILLIS {
                let problem =
                    "is beyond the limit of 1000 years; if it is in milliseconds, end the column's name in _ms";
                return Err(self.error_in(field, format_args!("{text:?} {problem}")));
            }
            return Ok(Moment { millis: millis as i64, is_date: false });
        }
        match Readings::of(text).time(|| self.table.day_order()) {
            Ok(Some(time)) => Ok(Moment { millis: time.0, is_date: true }),
            Ok(None) => Err(self.refuse(field, "a number of seconds or a date such as 2026-01-31 08:00:00")),
            Err(problem) => Err(self.error_in(field, format_args!("{text:?} {problem}"))),
        }
    }
}
