//! `deploy/`, with the real Helm.

mod extender;
mod pods;
mod policies;
mod reana;
mod record;
mod releases;
mod rendering;
mod rights;
mod subchart;

use std::process::Command;

use serde_json::Value;
use tutti::files::documents;
use tutti_testbed::manifests::{Objects, object};
use tutti_testbed::{DEPLOY, Helm};

use crate::stage::Stage;

const NAMESPACE: &str = "tutti-system";

fn chart() -> String {
    format!("{DEPLOY}/chart")
}

/// The flag for one of the chart's own files of values.
fn preset(name: &str) -> String {
    format!("--values={DEPLOY}/chart/values-{name}.yaml")
}

/// The flag for a new file of values.
fn values(helm: &Helm, contents: impl ToString) -> String {
    format!("--values={}", helm.sandbox().write("values.yaml", contents.to_string()).unwrap().display())
}

/// `helm template`, for a release named `tutti`.
#[track_caller]
fn render(helm: &Helm, chart: &str, flags: &[&str]) -> Vec<Value> {
    documents(&helm.run(&[&["template", "tutti", chart], flags].concat()).unwrap()).unwrap()
}

#[track_caller]
fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind} {name} in {objects:#?}"))
}

fn config_text(config_map: &Value) -> &str {
    config_map["data"]["config.yaml"].as_str().unwrap()
}

fn config_of(rendered: &[Value]) -> Value {
    documents(config_text(find(rendered, "ConfigMap", "tutti"))).unwrap().remove(0)
}

/// The block of YAML in the guide that has these words.
#[track_caller]
fn from_the_guide(words: &str) -> &'static str {
    let blocks = include_str!("../../../docs/install.md").split("```yaml\n").skip(1);
    blocks.filter_map(|rest| rest.split("```").next()).find(|block| block.contains(words)).expect(words)
}

/// What `tutti-sim` makes of `work` under the rendered queues and configuration. It must have nothing to warn of.
fn simulate(helm: &Helm, rendered: &[Value], work: &Objects) -> Value {
    let is_queueing = |object: &&Value| {
        let version = object["apiVersion"].as_str().unwrap();
        ["kueue.", "scheduling."].iter().any(|group| version.starts_with(group))
    };
    let input: String =
        rendered.iter().filter(is_queueing).chain(work.iter()).map(|rendered| format!("---\n{rendered}\n")).collect();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tutti-sim"));
    command.args(["run", "-o", "json"]).arg(helm.sandbox().write("input.yaml", input).unwrap());
    command.arg("--config").arg(helm.sandbox().write("config.json", config_of(rendered).to_string()).unwrap());
    let output = command.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn webhook_configuration() -> Objects {
    object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "tutti")
}

/// The cluster's objects of these kinds, as `kind.group/name`.
fn names(stage: &Stage, kinds: &str) -> Vec<String> {
    stage.kubectl(&["get", kinds, "--all-namespaces", "--output=name"]).lines().map(String::from).collect()
}
