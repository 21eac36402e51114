//! A write to the API server as plain data. `status` and `binder` make them, and `client` sends them.

use serde_json::Value;

/// One request that changes the cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub verb: Verb,
    pub path: String,
    pub body: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    /// For a read of which only the outcome matters.
    Get,
    Create,
    Delete,
    MergePatch,
    StrategicPatch,
    Apply,
}
