//! The rows of a table that are not data.

use super::fields::Field;
use super::table::Row;
use crate::files::InputError;
use crate::simulator::input::Remarks;

impl Row<'_> {
    /// Tells data from the other rows that people leave in a table, and refuses a row whose cells have slipped.
    pub fn holds_data(&self, remarks: &mut Remarks) -> Result<bool, InputError> {
        let header = &self.table.header;
        let filled = || self.cells.iter().map(str::trim).filter(|cell| !cell.is_empty());
        // Joined files repeat their header, with its byte-order mark.
        let is_header = self
            .cells
            .iter()
            .map(|cell| cell.trim_start_matches('\u{feff}').trim_matches('"'))
            .eq(header.cells.iter().map(|cell| cell.trim_matches('"')));
        if filled().next().is_none() || is_header {
            return Ok(false);
        }
        if self.cells[0].starts_with("```") {
            return Err(self.error("is a Markdown fence; remove it"));
        }
        let is_comment = self.cells[0].starts_with('#')
            && self.number(Field::Gpus)?.is_none()
            && !self.text(Field::Allocated).contains('=');
        let is_total = filled().next().is_some_and(|first| {
            ["total", "totals", "grand total", "subtotal", "sum", "average", "mean"]
                .iter()
                .any(|word| first.trim_end_matches(':').eq_ignore_ascii_case(word))
        }) && (self.column(Field::Submission).is_none()
            || self.moment(Field::Submission).is_err()
            || self.is_last());
        if is_comment || is_total {
            remarks.warn("not a job", || self.error("is left out, since it is a comment or a row of totals"));
            return Ok(false);
        }
        let width = header.cells.len();
        let is_row = |line: &str| line.bytes().filter(|byte| *byte == header.separator).count() + 1 >= width;
        if self.cells.as_slice().contains('\n') && self.cells.iter().any(|cell| cell.lines().skip(1).any(is_row)) {
            return Err(self.error("a quote is not closed, and takes in the rows below it"));
        }
        let named = (0..width).rfind(|index| !header.cells[*index].trim().is_empty()).map_or(0, |last| last + 1);
        if self.cells.len() > width && self.cells.iter().skip(named).any(|cell| !cell.trim().is_empty()) {
            let cells = self.cells.len();
            let separator = char::from(header.separator);
            let remedy = if header.is_parsable() {
                "leave out the columns whose text has"
            } else {
                "quote a value that contains"
            };
            return Err(self.error(format_args!("has {cells} cells and the header {width}; {remedy} {separator:?}")));
        }
        if self.cells.len() < named && header.is_parsable() {
            return Err(self.error(format_args!(
                "has {} cells and the header {named}; is the file cut short, or has a cell a line break?",
                self.cells.len()
            )));
        }
        if !self.cells.as_slice().contains(|c: char| c.is_ascii_digit()) {
            return Err(self.error(
                "has no number; remove a title or a row of units, and put a unit in the header, as in duration_hours",
            ));
        }
        Ok(true)
    }
}
