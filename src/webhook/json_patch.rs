//! The steps of a JSON patch.

use serde_json::{Value, json};

use crate::api::nested;

/// On a field that exists, `add` replaces.
pub fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

/// Also adds the maps on the way that the object lacks.
pub fn add_to(object: &Value, path: &str, value: Value) -> Value {
    let mut ends = path.match_indices('/').map(|(at, _)| at);
    let end = ends
        .find(|&at| !object.pointer(&path[..at]).is_some_and(|part| part.is_object() || part.is_array()))
        .unwrap_or(path.len());
    add(&path[..end], nested(&path[end..], value))
}
