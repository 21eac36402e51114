//! Kueue's CRDs that need Kueue itself, to convert their objects from one version to another.

use serde_json::{Value, json};

use super::finding::{Finding, Severity, Subject};
use crate::api::Kind;
use crate::api::json::{elements, text};

pub fn needs_kueue(definition: &Value) -> bool {
    let spec = &definition["spec"];
    spec["group"] == Kind::ClusterQueue.resource().0 && spec["conversion"]["strategy"] == "Webhook"
}

pub fn finding(definition: &Value) -> Finding {
    let versions = elements(&definition["spec"]["versions"]);
    let is_storage = |version: &Value| version["storage"] == true;
    let storage = versions.iter().find(|version| is_storage(version)).map_or("", |version| text(&version["name"]));
    let stored: Vec<&str> = elements(&definition["status"]["storedVersions"]).iter().map(text).collect();
    let finding = if stored.len() > 1 {
        let problem = format!(
            "These CRDs store objects as {storage}, and may still have some as {}. Only Kueue's conversion webhook \
             can read both versions together, so without Kueue they can't be listed, and no queued work starts.",
            stored.iter().copied().filter(|version| *version != storage).collect::<Vec<_>>().join(" or ")
        );
        let remedy = format!(
            "While Kueue runs (start it again if it is stopped), store them all as {storage}. For each, run \
             `kubectl get NAME -A -o json | kubectl replace -f -`, and then \
             `kubectl patch crd NAME --subresource=status --type=merge -p '{}'`.",
            json!({"status": {"storedVersions": [storage]}})
        );
        Finding::new(Severity::Error, "ConversionWebhook", problem, remedy)
    } else {
        // Without the webhook, another version would be served with the fields that it doesn't share left out.
        let others = versions.iter().enumerate().filter(|(_, version)| !is_storage(version));
        let names: Vec<&str> = others.clone().map(|(_, version)| text(&version["name"])).collect();
        let patch: Value = others
            .map(|(index, _)| json!({"op": "add", "path": format!("/spec/versions/{index}/served"), "value": false}))
            .chain([json!({"op": "add", "path": "/spec/conversion", "value": {"strategy": "None"}})])
            .collect();
        let problem = format!(
            "These CRDs store objects as {storage}, and need Kueue's conversion webhook to serve {}. Without Kueue, \
             every such request fails.",
            names.join(" and ")
        );
        let remedy = format!("Once Kueue is stopped for good, run `kubectl patch crd NAME --type=json -p '{patch}'`.");
        Finding::new(Severity::Warning, "ConversionWebhook", problem, remedy)
    };
    finding.about([Subject::of("CustomResourceDefinition", definition)])
}
