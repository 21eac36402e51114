//! `null` is an absent field, and so an empty list.

use std::collections::BTreeSet;

use super::*;
use crate::files::documents;

/// The pointers of all fields in it.
fn fields(value: &Value, at: &str, found: &mut Vec<(String, String)>) {
    for (key, field) in value.as_object().into_iter().flatten() {
        found.push((at.to_owned(), key.clone()));
        fields(field, &format!("{at}/{}", key.replace('/', "~1")), found);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        fields(item, &format!("{at}/{index}"), found);
    }
}

fn outcome(kind: Kind, object: &Value) -> String {
    format!("{:?}", decode(kind, &object.to_string()))
}

#[test]
fn null_is_absent_in_every_field_of_every_kind() {
    let samples = documents(include_str!("../../../simulator/snapshot/every-field.yaml")).unwrap();
    let mut untried = Kind::ALL.to_vec();
    for sample in samples[0]["items"].as_array().unwrap() {
        let Some(kind) = Kind::of(sample["apiVersion"].as_str().unwrap(), sample["kind"].as_str().unwrap()) else {
            continue;
        };
        untried.retain(|other| *other != kind);
        let mut found = Vec::new();
        fields(sample, "", &mut found);
        // Templates and containers repeat.
        let mut tried = BTreeSet::new();
        found.retain(|(parent, key)| {
            let within = parent.rsplit('/').find(|step| step.parse::<usize>().is_err());
            tried.insert((within.map(str::to_owned), key.clone()))
        });
        for (parent, key) in found {
            let with = |value: Option<Value>| {
                let mut object = sample.clone();
                let fields = object.pointer_mut(&parent).unwrap().as_object_mut().unwrap();
                fields.remove(&key);
                fields.extend(value.map(|value| (key.clone(), value)));
                object
            };
            let null = with(Some(Value::Null));
            assert_eq!(outcome(kind, &null), outcome(kind, &with(None)), "{kind:?} {parent}/{key}");
            let is_readable = |object: &Value| decode(kind, &object.to_string()).is_ok();
            if sample.pointer(&parent).unwrap()[&key].is_array() && is_readable(&with(Some(json!([])))) {
                assert!(is_readable(&null), "{kind:?} {parent}/{key}");
            }
        }
    }
    assert_eq!(untried, []);
}
