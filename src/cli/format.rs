//! The two forms in which a command prints what it has found.

use std::io::{self, Write};

use serde_json::Value;

use crate::model::QueueKey;
use crate::terminal::terminal_safe;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
}

pub fn write_json(out: &mut impl Write, value: &Value) -> io::Result<()> {
    writeln!(out, "{}", terminal_safe(&format!("{value:#}")))
}

pub fn queue_json(key: &QueueKey) -> Value {
    serde_json::json!({"kind": key.kind.as_str(), "name": key.name})
}

pub fn queue_cell(key: &QueueKey) -> String {
    format!("{}/{}", key.kind.as_str(), key.name)
}
