//! Reading JSON of any shape without failing.

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}

pub fn elements(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

pub fn bytes(base64: &Value) -> Vec<u8> {
    ByteString::deserialize(base64).unwrap_or_default().0
}

pub fn base64(text: String) -> Value {
    json!(ByteString(text.into_bytes()))
}
