//! kube-scheduler's settings for an extender, made from the sample that users are given.

use std::net::SocketAddr;
use std::path::Path;

use serde_json::{Value, json};

const SAMPLE: &str = include_str!("../../../scheduler-config/kube-scheduler.yaml");

/// With a folder of certificates, only the address and the paths differ from the sample. Without, it is plain HTTP.
pub fn kube_scheduler_settings(extender: SocketAddr, certificates: Option<&Path>) -> Value {
    let folder = certificates.unwrap_or(Path::new("")).to_string_lossy();
    let text = SAMPLE.replace("CLUSTER_IP:10270", &extender.to_string()).replace("/etc/kubernetes/tutti", &folder);
    let text = if certificates.is_some() { text } else { text.replace("https://", "http://") };
    let mut settings: Value = serde_saphyr::from_str(&text).expect("the sample is YAML");
    settings["clientConnection"] = json!({"qps": 10_000, "burst": 10_000});
    for entry in settings["extenders"].as_array_mut().into_iter().flatten().filter(|_| certificates.is_none()) {
        (entry["enableHTTPS"], entry["tlsConfig"]) = (json!(false), Value::Null);
    }
    settings
}
