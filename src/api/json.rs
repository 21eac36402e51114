//! Reading JSON of any shape without failing. What is missing, or of another type, reads as empty.

use std::borrow::Cow;

use serde_json::Value;

pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}

pub fn elements(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// Maps within maps, with the value where the JSON pointer leads.
pub fn nested(pointer: &str, value: Value) -> Value {
    let keys = pointer.rsplit('/').filter(|key| !key.is_empty());
    keys.fold(value, |value, key| Value::from_iter([(key.replace("~1", "/"), value)]))
}

/// To Kubernetes, a field that is `null` is absent. Go writes that for an empty list or map.
pub(super) fn without_nulls(value: &Value) -> Cow<'_, Value> {
    let mut value = Cow::Borrowed(value);
    if has_null_field(&value) {
        remove_null_fields(value.to_mut());
    }
    value
}

fn has_null_field(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|field| field.is_null() || has_null_field(field)),
        other => elements(other).iter().any(has_null_field),
    }
}

fn remove_null_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(remove_null_fields);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_null_fields),
        _ => {}
    }
}
