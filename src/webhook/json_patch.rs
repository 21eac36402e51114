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
    let can_hold = |at: usize| match object.pointer(&path[..at]) {
        Some(Value::Array(_)) => {
            object.pointer(path[at + 1..].find('/').map_or(path, |end| &path[..=at + end])).is_some()
        }
        part => part.is_some_and(Value::is_object),
    };
    let end = ends.find(|&at| !can_hold(at)).unwrap_or(path.len());
    add(&path[..end], nested(&path[end..], value))
}
