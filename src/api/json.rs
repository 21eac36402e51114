//! Reading JSON of any shape without failing. What is missing, or of another type, reads as empty.

use std::borrow::Cow;

use serde_json::Value;

pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}

pub fn elements(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// A key as a JSON pointer has it.
pub fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// Maps within maps, with the value where the JSON pointer leads.
pub fn nested(pointer: &str, value: Value) -> Value {
    let keys = pointer.rsplit('/').filter(|key| !key.is_empty());
    keys.fold(value, |value, key| Value::from_iter([(key.replace("~1", "/"), value)]))
}

/// Sets a field of a manifest, and makes the maps on the way to it. A value that is in the way stays, so that decoding
/// the manifest reports it.
pub fn set_field(manifest: &mut Value, path: &[&str], value: impl Into<Value>) {
    let field = path.iter().try_fold(manifest, |map, key| (map.is_object() || map.is_null()).then(|| &mut map[*key]));
    if let Some(field) = field {
        *field = value.into();
    }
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

/// The merge patch that makes `new` of `old`.
pub fn difference(old: &Value, new: &Value) -> Value {
    let Some((old, new)) = old.as_object().zip(new.as_object()) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), difference(old.get(key).unwrap_or(&Value::Null), value)));
    Value::from_iter(removed.chain(changed))
}

/// The JSON pointer for a path such as `spec.workers[0].template`.
pub fn pointer_of(path: &str) -> String {
    format!("/{}", path.replace(']', "").replace(['.', '['], "/"))
}
