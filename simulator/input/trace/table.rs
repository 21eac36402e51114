//! The rows below a trace's header, and the values in their cells.

use std::cell::OnceCell;
use std::fmt::Display;
use std::path::Path;

use csv::StringRecord;

use super::dates::{DayOrder, Readings};
use super::header::{Column, Field, Header, reader};
use super::numbers::{Numeral, spelt_duration};
use crate::files::InputError;

/// 1,000 years, as for a duration in a manifest.
pub const MAX_MILLIS: f64 = 1000.0 * 365.0 * 86_400e3;

pub struct Table<'a> {
    pub path: &'a Path,
    pub header: Header,
    /// From the header on.
    text: &'a str,
    /// These take another pass over the file, so they are found only once a cell is ambiguous.
    decimal_mark: OnceCell<Option<char>>,
    day_order: OnceCell<Option<DayOrder>>,
}

pub struct Row<'a> {
    table: &'a Table<'a>,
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
        Table { path, text: &text[header.offset..], header, decimal_mark: OnceCell::new(), day_order: OnceCell::new() }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        // Text that is valid UTF-8 and may have rows of any length gives the reader nothing to fail on.
        reader(self.text, self.header.separator).into_records().skip(1).flatten().map(|cells| {
            let (byte, line) = cells.position().map_or((0, 1), |position| (position.byte(), position.line()));
            // A record's position is before the empty lines that precede it.
            let empty = self.text.bytes().skip(byte as usize).take_while(|byte| *byte == b'\n').count();
            Row { table: self, line: self.header.line + line - 1 + empty as u64, cells }
        })
    }

    /// What all cells that show a convention agree on.
    fn convention<T: PartialEq>(&self, shown_by: impl Fn(&str) -> Option<T>) -> Option<T> {
        let fields = [Field::Submission, Field::Duration, Field::Start, Field::End, Field::Gpus];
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

    pub fn column(&self, field: Field) -> Option<&Column> {
        self.table.header.get(field)
    }

    /// Empty if there is no such column or cell.
    pub fn text(&self, field: Field) -> &str {
        let text = self.column(field).and_then(|column| self.cells.get(column.index)).unwrap_or_default().trim();
        // The reader takes a quote after a space for text.
        text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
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
        let Some(numeral) = Numeral::new(self.text(field)) else { return Ok(None) };
        numeral.value(|| self.table.decimal_mark()).map_err(|problem| self.error_in(field, problem))
    }

    /// A length of time in milliseconds; a bare number is in the column's unit.
    pub fn span(&self, field: Field) -> Result<Option<f64>, InputError> {
        let unit = self.column(field).and_then(|column| column.unit).unwrap_or(1e3);
        let text = self.text(field);
        if text.split_once(':').is_some_and(|(a, b)| a.parse::<u32>().is_ok() && b.parse::<f64>().is_ok()) {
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
