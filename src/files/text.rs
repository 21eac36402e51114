//! From a file's bytes to text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;

use super::{InputError, STANDARD_INPUT};

/// Reads a file of at most `max_bytes`, or standard input for `-`, as text whose lines end in `\n`. It must be
/// UTF-8, or begin with the byte-order mark of UTF-16.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String, InputError> {
    let bytes = read_bytes(path, max_bytes)
        .map_err(|error| InputError::new(path, format!("can't be read: {error}")))?
        .ok_or_else(|| InputError::new(path, format!("is larger than the limit of {} MiB", max_bytes >> 20)))?;
    let (text, _, is_malformed) = UTF_8.decode(&bytes);
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() };
    if text.contains('\0') || is_malformed {
        let line = text.lines().take_while(|line| !line.contains(['\0', char::REPLACEMENT_CHARACTER])).count() + 1;
        let is_binary = text.contains(|c: char| c.is_control() && !c.is_whitespace());
        let remedy = if is_binary { ". If it is compressed, unpack it; if a spreadsheet, save it as CSV" } else { "" };
        return Err(InputError::new(path, format!("line {line}: is not UTF-8 text; save it as UTF-8{remedy}")));
    }
    Ok(text)
}

/// Gives `None` if there are too many.
fn read_bytes(path: &Path, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    if path == STANDARD_INPUT {
        io::stdin().take(max_bytes + 1).read_to_end(&mut bytes)?;
    } else {
        let file = File::open(path)?;
        if file.metadata()?.len() > max_bytes {
            return Ok(None);
        }
        file.take(max_bytes + 1).read_to_end(&mut bytes)?;
    }
    Ok((bytes.len() as u64 <= max_bytes).then_some(bytes))
}
