//! `deploy/`, with the real Helm.

mod rendering;

use serde_json::Value;
use tutti::files::documents;
use tutti_testbed::{DEPLOY, Helm};

fn chart() -> String {
    format!("{DEPLOY}/chart")
}

/// `helm template`, for a release named `tutti`.
#[track_caller]
fn render(helm: &Helm, chart: &str, flags: &[&str]) -> Vec<Value> {
    documents(&helm.run(&[&["template", "tutti", chart], flags].concat()).unwrap()).unwrap()
}
