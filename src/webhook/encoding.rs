//! Bytes as Kubernetes writes them in JSON: in base64.

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

pub fn bytes(base64: &Value) -> Vec<u8> {
    ByteString::deserialize(base64).unwrap_or_default().0
}

pub fn base64(text: String) -> Value {
    json!(ByteString(text.into_bytes()))
}
