//! A Volcano scheduler that would compete with Tutti. Its controllers and its webhook don't.

use serde_json::Value;

use super::finding::{Finding, Severity, Subject};
use super::manifest::{image_name, running_containers};
use crate::api::json::{elements, text};
use crate::config::Config;

const NAME_FLAG: &str = "--scheduler-name";

pub fn is_scheduler(deployment: &Value) -> bool {
    let is_labelled = deployment["metadata"]["labels"]["app"] == "volcano-scheduler";
    running_containers(deployment).iter().any(|container| is_labelled || image_name(container) == "vc-scheduler")
}

fn scheduler_names(deployment: &Value) -> Vec<&str> {
    let containers = running_containers(deployment).iter();
    let mut words =
        containers.flat_map(|container| [&container["command"], &container["args"]]).flat_map(elements).map(text);
    let mut names = Vec::new();
    while let Some(word) = words.next() {
        match word.split_once('=') {
            Some((NAME_FLAG, name)) => names.push(name),
            None if word == NAME_FLAG => names.extend(words.next()),
            _ => {}
        }
    }
    if names.is_empty() { vec!["volcano"] } else { names }
}

pub fn findings(config: &Config, deployment: &Value) -> Vec<Finding> {
    let shared = scheduler_names(deployment).into_iter().filter(|name| config.answers_to(&(*name).into()));
    let shared = shared.map(|name| {
        let problem = format!("Volcano and Tutti would both bind the pods that name the scheduler {name}.");
        let remedy = format!("Scale Volcano's scheduler to 0 first, or leave {name} out of schedulerNames.");
        Finding::new(Severity::Error, "VolcanoCompetes", problem, remedy)
    });
    let groups = Finding::new(
        Severity::Warning,
        "VolcanoCompetes",
        "Volcano's scheduler writes the status of every Volcano PodGroup, in Tutti's namespaces too.",
        "Read a gang's reason from its pods while both run, and scale Volcano's scheduler to 0 once all have moved.",
    );
    let findings = shared.chain([groups]).map(|finding| finding.about([Subject::of("Deployment", deployment)]));
    findings.chain(config.write_queue_status.then(|| Finding::queue_status("Volcano", deployment))).collect()
}
