//! Damage that leaves JSON well-formed, and mostly of the right types, so that it gets past the first checks.

use serde_json::{Value, json};

use super::Damage;
use super::text::NUMBERS;

impl Damage {
    /// Changes one value somewhere inside.
    pub fn json(&mut self, whole: &mut Value) {
        let mut pointers = Vec::new();
        collect_pointers(whole, "", &mut pointers);
        if pointers.is_empty() {
            return;
        }
        let pointer = self.pick(&pointers);
        let other = whole.pointer(self.pick::<String>(&pointers)).cloned().unwrap();
        let value = whole.pointer_mut(pointer).unwrap();
        *value = if self.one_in(5) { self.stranger(other) } else { self.like(value.take(), other) };
        self.note(format!("{pointer} becomes {value}"));
    }

    fn like(&mut self, value: Value, other: Value) -> Value {
        match value {
            Value::Number(_) => serde_json::from_str(self.pick::<&str>(&NUMBERS)).unwrap(),
            Value::Bool(truth) => (!truth).into(),
            Value::String(_) if other.is_string() && self.one_in(4) => other,
            Value::String(_) if self.one_in(2) => self.odd_text().into(),
            Value::String(text) => self.text(&text).into(),
            Value::Array(mut items) if !items.is_empty() => {
                let at = self.rng.usize(..items.len());
                if self.one_in(2) {
                    items.push(items[at].clone())
                } else {
                    drop(items.remove(at))
                }
                items.into()
            }
            Value::Object(mut fields) if !fields.is_empty() => {
                let key = fields.keys().nth(self.rng.usize(..fields.len())).cloned().unwrap();
                let field = fields.remove(&key).unwrap();
                if self.one_in(3) {
                    fields.insert(self.text(&key), field);
                }
                fields.into()
            }
            _ => self.stranger(other),
        }
    }

    fn stranger(&mut self, other: Value) -> Value {
        match self.rng.u8(..8) {
            0 | 1 => Value::Null,
            2 => self.pick(&[json!([]), json!({}), json!([null]), json!(true)]).clone(),
            3 => self.odd_text().into(),
            4 => self.like(0.into(), other),
            5 => (0..*self.pick(&[1, 100, 200])).fold(other, |inner, _| Value::Array(vec![inner])),
            _ => other,
        }
    }
}

fn collect_pointers(value: &Value, pointer: &str, pointers: &mut Vec<String>) {
    let fields =
        value.as_object().into_iter().flatten().map(|(key, value)| (key.replace('~', "~0").replace('/', "~1"), value));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
    for (step, child) in fields.chain(items) {
        let pointer = format!("{pointer}/{step}");
        collect_pointers(child, &pointer, pointers);
        pointers.push(pointer);
    }
}
