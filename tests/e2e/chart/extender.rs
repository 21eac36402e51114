//! The chart's extender mode, with its certificates and the real kube-scheduler.

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use tutti_testbed::manifests::unclaimed::plain_job;
use tutti_testbed::manifests::{nodes, object, pod};
use tutti_testbed::{Helm, Port, Tutti, kube_scheduler_settings, wait_until};

use super::pods::assert_restricted;
use super::{NAMESPACE, chart, preset};
use crate::stage::{Stage, program};

/// A folder with the files of a Secret or a ConfigMap.
fn unpack(stage: &Stage, kind: &str, name: &str, files: &[&str]) -> PathBuf {
    let (folder, decode) = (stage.sandbox().new_path(name), if kind == "secret" { "| base64decode" } else { "" });
    fs::create_dir(&folder).unwrap();
    for file in files {
        let template = format!("--output=go-template={{{{index .data {file:?} {decode}}}}}");
        fs::write(folder.join(file), stage.kubectl(&["get", kind, name, "--namespace", NAMESPACE, &template])).unwrap();
    }
    folder
}

fn certificates(stage: &Stage, name: &str) -> PathBuf {
    unpack(stage, "secret", name, &["ca.crt", "tls.crt", "tls.key"])
}

/// Only the paths and the addresses are not the Deployment's.
fn start_replica(stage: &Stage, webhook: &Port) -> Tutti {
    let spec =
        stage.get(&object("apps/v1", "Deployment", "tutti").in_namespace(NAMESPACE))["spec"]["template"]["spec"].take();
    let service = stage.get(&object("v1", "Service", "tutti-webhook").in_namespace(NAMESPACE));
    let (container, port) = (&spec["containers"][0], Port::reserve().unwrap());
    assert_eq!(container["readinessProbe"]["httpGet"]["scheme"], "HTTPS");
    assert_eq!(container["env"][0]["valueFrom"]["fieldRef"]["fieldPath"], "status.podIP");
    let config =
        unpack(stage, "configmap", spec["volumes"][0]["configMap"]["name"].as_str().unwrap(), &["config.yaml"]);
    let tls = certificates(stage, spec["volumes"][1]["secret"]["secretName"].as_str().unwrap());
    let mount = |index: usize| format!("={}/", container["volumeMounts"][index]["mountPath"].as_str().unwrap());
    let webhook = format!("={}:{}", service["spec"]["clusterIP"].as_str().unwrap(), webhook.address().port());
    let mut command = program();
    command.args(container["args"].as_array().unwrap().iter().map(|argument| {
        match argument.as_str().unwrap() {
            text if text.starts_with("--listen=") => format!("--listen={}", port.address()),
            text if text.starts_with("--webhook-listen=") => format!("--webhook-listen{webhook}"),
            text => (text.replace(&mount(0), &format!("={}/", config.display())))
                .replace(&mount(1), &format!("={}/", tls.display()))
                .replace("$(POD_IP)", "127.0.0.1"),
        }
    }));
    Tutti::spawn_as_given(stage.sandbox(), command, stage.kubeconfig(), port).unwrap()
}

#[test]
fn only_kube_scheduler_can_call_and_an_upgrade_keeps_its_certificate() {
    let mut stage = Stage::bare();
    let (helm, webhook) = (Helm::on(&stage).unwrap(), Port::reserve().unwrap());
    let (chart, example, port) =
        (chart(), preset("example"), format!("--set=webhook.port={}", webhook.address().port()));
    let release = ["tutti", &chart, "--namespace", NAMESPACE, "--set=mode=extender", &example, &port];
    helm.run(&[&["install", "--create-namespace"][..], &release].concat()).unwrap();
    let client = certificates(&stage, "tutti-extender-client");
    helm.run(&[&["upgrade"][..], &release].concat()).unwrap();
    assert_restricted(&stage);
    stage.run_tutti_as(NAMESPACE, "tutti");
    let tutti = start_replica(&stage, &webhook);
    let address = tutti.port().address();
    stage.create(&nodes(6));

    // The server's own certificate is from the right authority, and has another name.
    let mut anonymous = kube_scheduler_settings(address, Some(&client));
    anonymous["extenders"][0]["tlsConfig"] = json!({"serverName": "tutti-extender", "caFile": client.join("ca.crt")});
    let misnamed = kube_scheduler_settings(address, Some(&certificates(&stage, "tutti-extender")));
    for (name, settings) in [("anonymous", anonymous), ("misnamed", misnamed)] {
        let _kube_scheduler = stage.start_kube_scheduler(settings);
        stage.create(&pod(name).foreign().gpus(0));
        stage.is_refused(name, "code 403");
    }

    let _kube_scheduler = stage.start_kube_scheduler(kube_scheduler_settings(address, Some(&client)));
    let suspends = |job| stage.dry_run(&job).is_ok_and(|job| job["spec"]["suspend"] == true);
    wait_until("the webhook is called", || suspends(plain_job("probe", 2).in_local_queue("research")));
    stage.create(&plain_job("first", 3).in_local_queue("research"));
    stage.runs("first", 3);
    assert_eq!(stage.pods("first")[0].0["spec"]["schedulerName"], "default-scheduler");
    stage.create(&plain_job("second", 1).in_local_queue("research"));
    stage.is_refused("second", "QuotaExceeded");
}
