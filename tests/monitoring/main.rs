//! The alerts and the dashboard, under the real `promtool` and Prometheus: `cargo test --test monitoring`.

mod alerts;
mod chart;
mod dashboard;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../e2e/stage.rs"]
mod stage;

use std::fs;

use serde_json::{Value, json};
use tutti::files::documents;
use tutti_testbed::{DEPLOY, Prometheus, Sandbox};

fn rule_file() -> String {
    format!("{DEPLOY}/chart/monitoring/alerts.yaml")
}

fn read(path: &str) -> Value {
    documents(&fs::read_to_string(path).unwrap()).unwrap().remove(0)
}

fn list(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn rules() -> Vec<Value> {
    list(&read(&rule_file())["groups"][0]["rules"]).to_vec()
}

/// It has the alerts, and one job that is named `tutti`.
fn start_prometheus(sandbox: &Sandbox, mut job: Value) -> Prometheus {
    job["job_name"] = "tutti".into();
    let global = json!({"scrape_interval": "500ms", "evaluation_interval": "1s"});
    Prometheus::start(sandbox, &json!({"global": global, "rule_files": [rule_file()], "scrape_configs": [job]}))
        .unwrap()
}

/// Whether the query gives any series now.
fn holds(prometheus: &Prometheus, query: &str) -> bool {
    !list(&prometheus.ask("query", &[("query", query)]).unwrap()["result"]).is_empty()
}
