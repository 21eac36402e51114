//! The two forms in which a command prints what it has found.

use std::io::{self, Write};

use serde_json::Value;

use crate::model::{QueueKey, printable};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
}

pub fn write_json(out: &mut impl Write, value: &Value) -> io::Result<()> {
    writeln!(out, "{}", terminal_safe(&format!("{value:#}")))
}

/// JSON itself leaves some characters alone that a terminal acts on. They occur only within strings.
pub fn terminal_safe(json: &str) -> String {
    let mut text = String::new();
    for c in json.chars() {
        if c > '~' && printable(c.encode_utf8(&mut [0; 4])).starts_with('\\') {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}

pub fn queue_json(key: &QueueKey) -> Value {
    serde_json::json!({"kind": key.kind.as_str(), "name": key.name})
}

pub fn queue_cell(key: &QueueKey) -> String {
    format!("{}/{}", key.kind.as_str(), key.name)
}
