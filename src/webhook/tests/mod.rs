//! The parts that need no cluster. The match conditions are tested in `tests/e2e`, since the API server runs them.

mod bad_input;
mod certificates;
mod mutations;
mod registrations;
mod reviews;

use serde_json::Value;

use super::certificate::{Certificate, renewed};
use crate::model::Time;

const NOW: Time = Time(1_800_000_000_000);
const HOST: &str = "tutti-webhook.tutti.svc";

fn certificate() -> Certificate {
    Certificate::read(&renewed(&Value::Null, HOST, NOW).unwrap()).unwrap()
}
