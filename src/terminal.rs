//! Tables, JSON and CSV, with nothing in them that a terminal or a spreadsheet would act on.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::model::printable;

/// Lines the cells up, with their control characters escaped.
pub fn columns(out: &mut impl Write, rows: &[impl AsRef<[String]>]) -> io::Result<()> {
    let width = |column: usize| rows.iter().filter_map(|row| Some(printable(row.as_ref().get(column)?).width())).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    for row in rows {
        let padded = row.as_ref().iter().zip(&widths).map(|(cell, width)| {
            let cell = printable(cell);
            format!("{cell}{}", " ".repeat(width + 2 - cell.width()))
        });
        writeln!(out, "{}", padded.collect::<String>().trim_end())?;
    }
    Ok(())
}

/// A table with an empty line after it, or nothing if it has no rows.
pub fn section<const N: usize>(
    out: &mut impl Write,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<_> = [headings.map(String::from)].into_iter().chain(rows).collect();
    if rows.len() > 1 {
        columns(out, &rows)?;
        writeln!(out)?;
    }
    Ok(())
}

/// JSON itself leaves some characters alone that a terminal acts on. They occur only within strings.
pub fn terminal_safe(json: &str) -> String {
    let mut text = String::new();
    for c in json.chars() {
        if c > '~' && printable(c.encode_utf8(&mut [0; 4])).starts_with('\\') {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}

/// With quotes around all text, a spreadsheet that splits at semicolons can't find a formula within a name.
pub fn csv_writer<W: Write>(out: W) -> csv::Writer<W> {
    csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out)
}

/// A spreadsheet runs a cell that begins with one of these signs, unless an apostrophe comes first.
pub fn as_text(text: &str) -> String {
    let text = printable(text);
    let is_formula =
        text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) && text.parse::<i64>().is_err();
    if is_formula { format!("'{text}") } else { text.into() }
}
