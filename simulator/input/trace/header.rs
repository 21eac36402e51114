//! Finding a table's header, and what its columns mean.

use csv::StringRecord;

use super::fields::{ColumnChoice, Field, NAMES, plain};

/// How far down the header may be.
const TITLE_LINES: usize = 100;
const MAX_HEADER_BYTES: usize = 1 << 16;
const MAX_TITLES: usize = 2_000;
const SEPARATORS: [u8; 4] = *b",;\t|";

pub struct Column {
    pub index: usize,
    /// As the file spells it.
    pub name: String,
    /// Which of the field's names it goes by.
    pub known_as: &'static str,
    /// In milliseconds, thousandths of a CPU or bytes, if the name states one.
    pub unit: Option<f64>,
    /// Whether `--column` names it.
    pub is_chosen: bool,
}

pub struct Header {
    pub separator: u8,
    /// Where it starts in the text.
    pub offset: usize,
    pub line: u64,
    pub cells: StringRecord,
    /// Whether any of its cells is in quotes.
    pub is_quoted: bool,
    columns: [Option<Column>; NAMES.len()],
}

impl Header {
    /// The line near the top that names the most fields.
    pub fn find(text: &str, choices: &[ColumnChoice]) -> Option<Header> {
        let mut best: Option<Header> = None;
        let mut offset = 0;
        for (text, line) in text.split_inclusive('\n').take(TITLE_LINES).zip(1..) {
            for separator in SEPARATORS.into_iter().filter(|_| text.len() <= MAX_HEADER_BYTES) {
                let Some(Ok(cells)) = reader(text, separator, true).into_records().next() else { continue };
                let columns = columns(&cells, choices);
                let header = Header { separator, offset, line, cells, is_quoted: text.contains('"'), columns };
                if header.missing().is_empty() {
                    return Some(header);
                }
                if header.known() > best.as_ref().map_or(0, Header::known) {
                    best = Some(header);
                }
            }
            offset += text.len();
        }
        best
    }

    /// The first line above it that is no title, as after sorting a file together with its header.
    pub fn row_above(&self, text: &str) -> Option<u64> {
        let is_row = |line: &str| {
            let Some(Ok(cells)) = reader(line, self.separator, true).into_records().next() else { return false };
            let cell = |field| self.get(field).and_then(|column| cells.get(column.index)).unwrap_or_default().trim();
            cells.len() == self.cells.len()
                && !cells[0].starts_with('#')
                && !(cell(Field::Id).is_empty() && cell(Field::Node).is_empty())
                && (cell(Field::Gpus).parse::<u32>().is_ok() || cell(Field::Allocated).contains('='))
        };
        text[..self.offset].lines().zip(1..).find(|(line, _)| is_row(line)).map(|(_, number)| number)
    }

    pub fn get(&self, field: Field) -> Option<&Column> {
        self.columns[field as usize].as_ref()
    }

    pub fn has(&self, field: Field) -> bool {
        self.get(field).is_some()
    }

    pub fn has_title(&self, title: &str) -> bool {
        position(&self.cells, title).is_some()
    }

    /// Leaves the column unread unless the user chose it, and gives it then.
    pub fn ignore(&mut self, field: Field) -> Option<Column> {
        self.columns[field as usize].take_if(|column| !column.is_chosen)
    }

    pub fn remove(&mut self, field: Field) {
        self.columns[field as usize] = None;
    }

    pub fn known(&self) -> usize {
        self.columns.iter().flatten().count()
    }

    pub fn is_of_nodes(&self) -> bool {
        let of_jobs = [Field::Submission, Field::Duration, Field::Start, Field::End];
        self.has(Field::Node) && self.has(Field::Gpus) && !of_jobs.iter().any(|field| self.has(*field))
    }

    /// Whether it lists resources as Slurm does.
    pub fn has_tres(&self) -> bool {
        self.has(Field::Allocated) || self.has(Field::Requested)
    }

    /// The usual names of the columns that a trace needs and this header lacks.
    pub fn missing(&self) -> Vec<&'static str> {
        let needed = [
            ("job_id", self.has(Field::Id)),
            ("submission_time", self.has(Field::Submission)),
            ("duration", self.has(Field::Duration) || self.has(Field::End)),
            ("num_gpu", self.has(Field::Gpus) || self.has_tres()),
        ];
        needed.into_iter().filter(|(_, there)| !there).map(|(name, _)| name).collect()
    }

    /// A column that is read and has the same name as another.
    pub fn repeated(&self) -> Option<&Column> {
        let is_repeated = |column: &&Column| self.cells.iter().filter(|cell| is_same(cell, &column.name)).count() > 1;
        self.columns.iter().flatten().find(is_repeated)
    }
}

pub fn reader(text: &str, separator: u8, has_quotes: bool) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).quoting(has_quotes).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// A title such as `#` has nothing but punctuation.
fn is_same(cell: &str, title: &str) -> bool {
    match plain(title) {
        letters if letters.is_empty() => cell.trim() == title,
        letters => plain(cell) == letters,
    }
}

fn position(cells: &StringRecord, title: &str) -> Option<usize> {
    cells.iter().take(MAX_TITLES).position(|cell| is_same(cell, title))
}

fn columns(cells: &StringRecord, choices: &[ColumnChoice]) -> [Option<Column>; NAMES.len()] {
    let titles: Vec<_> = cells.iter().take(MAX_TITLES).map(plain).collect();
    let column = |index: usize, known_as, unit, is_chosen| Column {
        index,
        name: cells[index].trim().into(),
        known_as,
        unit,
        is_chosen,
    };
    let chosen = |field: Field| {
        let mut of_field = choices.iter().filter(|choice| choice.field == field && !choice.title.is_empty());
        of_field.find_map(|choice| Some(column(position(cells, &choice.title)?, choice.known_as, choice.unit, true)))
    };
    let usual = |field: Field, names: &'static str| {
        if choices.iter().any(|choice| choice.field == field && choice.title.is_empty()) {
            return None;
        }
        names.split(' ').find_map(|name| {
            let mut titles = titles.iter().enumerate();
            titles.find_map(|(index, title)| Some(column(index, name, field.read_title(title, name)?, false)))
        })
    };
    NAMES.map(|(field, names)| chosen(field).or_else(|| usual(field, names)))
}
