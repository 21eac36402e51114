//! Reading JSON of any shape without failing. What is missing, or of another type, reads as empty.

use serde_json::Value;

pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}

pub fn elements(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}
