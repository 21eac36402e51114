//! Tables for a terminal.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::model::printable;

/// Lines the cells up, with their control characters escaped.
pub fn columns<const N: usize>(out: &mut impl Write, rows: &[[String; N]]) -> io::Result<()> {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| printable(&row[column]).width()).max().unwrap_or(0));
    for row in rows {
        let padded = row.iter().zip(widths).map(|(cell, width)| {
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
