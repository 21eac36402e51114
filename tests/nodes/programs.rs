//! The program that the stories' pods run.

use serde_json::{Value, json};
use tutti::api::EVICT_AT;
use tutti_testbed::manifests::{GANG_LABEL, GPU, Objects};

use crate::site::Site;

const SCRIPT: &str = r#"
trap 'date +%s >"/shared/$HOSTNAME.sigterm"; exit "$ON_SIGTERM"' TERM
env >"/shared/$HOSTNAME.env"
touch "/shared/$HOSTNAME.begun"
until [ -s "/shared/$GANG.exit" ]; do
  if [ -s /pod/evict-at ] && [ ! -e "/shared/$HOSTNAME.notice" ]; then cp /pod/evict-at "/shared/$HOSTNAME.notice"; fi
  sleep 0.3
done
exit "$(cat "/shared/$GANG.exit")"
"#;

impl Site {
    /// Gives the pods a program that runs until [`Site::let_exit`], or exits with `on_sigterm`. It notes its `env`,
    /// the second of a `sigterm`, and its `notice`, which it reads as docs/hero.md says.
    pub fn with_program(&self, objects: Objects, gpus: u32, on_sigterm: u8) -> Objects {
        self.with_container(
            objects,
            json!({"requests": {"cpu": "100m"}, "limits": {GPU: gpus.to_string()}}),
            on_sigterm,
        )
    }

    /// The same program, with a claim from this ResourceClaimTemplate in place of GPUs.
    pub fn with_claiming_program(&self, objects: Objects, template: &str) -> Objects {
        self.with_container(objects, json!({"requests": {"cpu": "100m"}, "claims": [{"name": "devices"}]}), 143)
            .pod_spec(json!({"resourceClaims": [{"name": "devices", "resourceClaimTemplateName": template}]}))
    }

    fn with_container(&self, objects: Objects, resources: Value, on_sigterm: u8) -> Objects {
        let gang = json!({"fieldRef": {"fieldPath": format!("metadata.labels['{GANG_LABEL}']")}});
        let notice =
            json!({"path": "evict-at", "fieldRef": {"fieldPath": format!("metadata.annotations['{EVICT_AT}']")}});
        objects.pod_spec(json!({
            "containers": [{
                "name": "main",
                "image": "localhost/shell:test",
                "command": ["sh", "-c", SCRIPT],
                "env": [{"name": "GANG", "valueFrom": gang}, {"name": "ON_SIGTERM", "value": on_sigterm.to_string()}],
                "resources": resources,
                "volumeMounts": [{"name": "shared", "mountPath": "/shared"}, {"name": "pod", "mountPath": "/pod"}],
            }],
            "volumes": [
                {"name": "shared", "hostPath": {"path": self.shared}},
                {"name": "pod", "downwardAPI": {"items": [notice]}},
            ],
        }))
    }
}
