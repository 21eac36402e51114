//! A training pod as operators and injectors leave it: with its `managedFields`, about 10 KB of JSON.

use serde_json::{Value, json};
use tutti_testbed::manifests::Objects;

const SETTINGS: usize = 21;
const VOLUMES: [&str; 5] = ["config", "credentials", "datasets", "checkpoints", "scratch"];

pub fn dress(pods: Objects, gang: &str) -> Objects {
    let volume = |name: &str| match name {
        "config" => json!({"name": name, "configMap": {"name": format!("{gang}-config")}}),
        "credentials" => json!({"name": name, "secret": {"secretName": "object-store"}}),
        "scratch" => json!({"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": "16Gi"}}),
        _ => json!({"name": name, "hostPath": {"path": format!("/mnt/shared/{name}"), "type": "Directory"}}),
    };
    let toleration = json!({"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"});
    let spec = json!({
        "containers": [trainer(gang), log_shipper()],
        "volumes": VOLUMES.map(volume),
        "tolerations": [toleration],
        "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "fsGroup": 1000},
    });
    let applied =
        json!({"metadata": {"name": gang}, "spec": {"containers": [log_shipper()], "volumes": spec["volumes"]}});
    pods.pod_spec(spec)
        .label("app.kubernetes.io/name", "trainer")
        .label("app.kubernetes.io/instance", gang)
        .label("example.com/team", "language-models")
        .annotation("kubectl.kubernetes.io/last-applied-configuration", &applied.to_string())
        .annotation("example.com/experiment", &format!("https://experiments.example.com/language-models/{gang}"))
        .annotation("prometheus.io/scrape", "true")
}

fn trainer(gang: &str) -> Value {
    let setting = |index| json!({"name": format!("TRAINER_SETTING_{index}"), "value": format!("/runs/{gang}/{index}")});
    let field = |(name, path)| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let fields = [("POD_NAME", "metadata.name"), ("POD_IP", "status.podIP"), ("NODE_NAME", "spec.nodeName")].map(field);
    json!({
        "name": "main",
        "image": "registry.example.com/language-models/trainer:2.4.1-cuda12.6",
        "command": ["torchrun", "--nproc-per-node=1", format!("--rdzv-endpoint={gang}-0:29500"), "train.py"],
        "env": (0..SETTINGS).map(setting).chain(fields).collect::<Vec<_>>(),
        "ports": [{"name": "rendezvous", "containerPort": 29500}, {"name": "metrics", "containerPort": 9090}],
        "resources": {"requests": {"cpu": "8", "memory": "64Gi"}, "limits": {"memory": "64Gi"}},
        "volumeMounts": VOLUMES.map(mount),
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "metrics"}},
    })
}

fn log_shipper() -> Value {
    json!({
        "name": "logs",
        "image": "registry.example.com/platform/log-shipper:3.1.0",
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "volumeMounts": [mount("config"), mount("scratch")],
    })
}

fn mount(volume: &str) -> Value {
    json!({"name": volume, "mountPath": format!("/var/run/trainer/{volume}")})
}
