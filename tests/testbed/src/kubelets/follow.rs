//! Follows a collection through API server restarts.

use std::io::BufRead;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;

use anyhow::Result;
use serde_json::Value;

use crate::api::JSON;
use crate::wait::POLL_INTERVAL;
use crate::{Api, elements, text};

pub enum Change {
    /// Everything that exists.
    Listed(Vec<Value>),
    Applied(Value),
    Deleted(Value),
}

/// Blocks until `stopped` is set and the watch has ended.
pub fn follow(api: &Api, path: &str, stopped: &AtomicBool, mut observe: impl FnMut(Change)) {
    while !stopped.load(Ordering::Relaxed) {
        // An error means that the API server is down, on purpose or because the test is over.
        let _ = list_and_watch(api, path, &mut observe);
        sleep(POLL_INTERVAL);
    }
}

fn list_and_watch(api: &Api, path: &str, observe: &mut impl FnMut(Change)) -> Result<()> {
    let list = api.get(path)?;
    observe(Change::Listed(elements(&list["items"]).to_vec()));
    let version = text(&list["metadata"]["resourceVersion"]);
    for line in api.stream(&format!("{path}?watch=1&resourceVersion={version}"), JSON)?.lines() {
        let mut event: Value = serde_json::from_str(&line?)?;
        let object = event["object"].take();
        match text(&event["type"]) {
            "ADDED" | "MODIFIED" => observe(Change::Applied(object)),
            "DELETED" => observe(Change::Deleted(object)),
            _ => break,
        }
    }
    Ok(())
}
