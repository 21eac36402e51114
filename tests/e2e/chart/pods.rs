//! Does for the installed Deployment what a kubelet would, so that the chart and the program can't drift apart.

use std::path::Path;

use serde_json::{Value, json};
use tutti_testbed::manifests::{Objects, namespace, object};
use tutti_testbed::{Port, Tutti};

use super::NAMESPACE;
use crate::stage::{Stage, program};

/// The Service's address is on loopback here, and one replica can listen on it.
#[derive(Clone, Copy)]
pub enum Endpoint {
    OfTheService,
    Aside,
}

fn installed(stage: &Stage, version: &str, kind: &str, name: &Value) -> Value {
    stage.get(&object(version, kind, name.as_str().unwrap()).in_namespace(NAMESPACE))
}

fn template(stage: &Stage) -> Value {
    installed(stage, "apps/v1", "Deployment", &json!("tutti"))["spec"]["template"].take()
}

/// Returns when its probes pass. Only the file's path and the addresses to listen on are not the chart's.
pub fn start_replica(stage: &mut Stage, endpoint: Endpoint) -> Tutti {
    let template = template(stage);
    let (spec, container) = (&template["spec"], &template["spec"]["containers"][0]);
    stage.run_tutti_as(NAMESPACE, spec["serviceAccountName"].as_str().unwrap());
    let service = installed(stage, "v1", "Service", &json!("tutti-webhook"))["spec"].take();
    for (label, value) in service["selector"].as_object().unwrap() {
        assert_eq!(template["metadata"]["labels"][label], *value);
    }
    let port_named = |name: &Value| {
        let ports = container["ports"].as_array().unwrap();
        format!(":{}", ports.iter().find(|port| port["name"] == *name).unwrap()["containerPort"])
    };
    let probes = ["livenessProbe", "readinessProbe"].map(|probe| &container[probe]["httpGet"]);
    let health = Port::reserve().unwrap();
    let mut command = program();
    for argument in container["args"].as_array().unwrap().iter().map(|argument| argument.as_str().unwrap()) {
        match argument.split_once('=') {
            Some((flag @ "--config", path)) => {
                let file = Path::new(path).strip_prefix(container["volumeMounts"][0]["mountPath"].as_str().unwrap());
                let map = installed(stage, "v1", "ConfigMap", &spec["volumes"][0]["configMap"]["name"]);
                let text = map["data"][file.unwrap().to_str().unwrap()].as_str().unwrap();
                command.arg(flag).arg(stage.sandbox().write("config.yaml", text).unwrap())
            }
            Some((flag @ "--listen", port)) => {
                assert!(probes.iter().all(|probe| port_named(&probe["port"]) == port));
                command.arg(flag).arg(health.address().to_string())
            }
            Some((flag @ "--webhook-listen", port)) => {
                assert_eq!(port_named(&service["ports"][0]["targetPort"]), port);
                let host = match endpoint {
                    Endpoint::OfTheService => service["clusterIP"].as_str().unwrap(),
                    Endpoint::Aside => "127.0.0.1",
                };
                command.arg(flag).arg(format!("{host}:{}", service["ports"][0]["port"]))
            }
            _ => command.arg(argument),
        };
    }
    let mut tutti = Tutti::spawn_as_given(stage.sandbox(), command, stage.kubeconfig(), health).unwrap();
    tutti.wait_until_ready();
    assert_eq!(probes.map(|probe| tutti.probe(probe["path"].as_str().unwrap())), [Some(200); 2]);
    tutti
}

/// The API server takes the Deployment's pod under the strictest Pod Security Standard.
pub fn assert_restricted(stage: &Stage) {
    let strict = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    stage.patch(&namespace(NAMESPACE), strict);
    let pod: Objects = object("v1", "Pod", "replica").with(template(stage));
    stage.api().post(&format!("/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All"), pod.first()).unwrap();
}
