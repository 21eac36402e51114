//! An operator's own webhook configurations, but for a URL in place of each Service.

use std::fs;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Controller;
use crate::manifests::{Objects, object};
use crate::{Cluster, text, wait_until};

/// The name of a webhook that every configuration gets, and the label of the only objects that it is asked about.
const PROBE: &str = "probe.testbed.tutti.dev";

impl Cluster {
    /// Returns when the API server uses them.
    pub(super) fn register_webhooks(&self, controller: &Controller) -> Result<()> {
        let authority = BASE64_STANDARD.encode(fs::read(&self.control_plane.credentials.certificate_file)?);
        let url = |path: &str| format!("https://{}{path}", controller.webhook.address());
        let client_config = |url: String| json!({"url": url, "caBundle": authority});
        let program = controller.program.name();
        for mut manifest in self.read_manifests("--kustomize", &controller.manifests.join("webhook"))? {
            let mark = format!("{program}-{}", text(&manifest["kind"]));
            let Some(webhooks) = manifest.get_mut("webhooks").and_then(Value::as_array_mut) else { continue };
            for webhook in webhooks.iter_mut() {
                let url = url(text(&webhook["clientConfig"]["service"]["path"]));
                self.await_route(&url);
                webhook["clientConfig"] = client_config(url);
            }
            webhooks.push(probe(&mark, client_config(url("/no-such-route"))));
            // Under the name that it knows, a program would put its own authority in place of ours.
            manifest["metadata"]["name"] = format!("{}.{program}", text(&manifest["metadata"]["name"])).into();
            self.create(&Objects::from(manifest));
            self.await_probe(&mark)?;
        }
        Ok(())
    }

    /// Some programs say that they are ready before they have added their routes.
    fn await_route(&self, url: &str) {
        let is_served = || self.api().agent.post(url).send_empty().is_ok_and(|response| response.status() != 404);
        wait_until(&format!("{url} is served"), is_served);
    }

    /// The API server takes a moment to use a new configuration. From then on its probe fails.
    fn await_probe(&self, mark: &str) -> Result<()> {
        let marked = object("v1", "ConfigMap", "probe").label(PROBE, mark);
        let path = format!("{}?dryRun=All", self.api().collection_of(marked.first())?);
        wait_until(&format!("the API server uses {mark}"), || {
            self.api().post(&path, marked.first()).is_err_and(|error| error.to_string().contains(PROBE))
        });
        Ok(())
    }
}

fn probe(mark: &str, client_config: Value) -> Value {
    json!({
        "name": PROBE,
        "clientConfig": client_config,
        "objectSelector": {"matchLabels": {PROBE: mark}},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    })
}
