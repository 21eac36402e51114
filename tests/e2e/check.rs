//! `tutti check`, with real roles. Kueue and Volcano are only their manifests here, which is all that it reads.

use std::path::Path;

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, flavor, kueue_queue, queued_job};
use tutti_testbed::manifests::{Objects, namespace, nodes, object, pod};
use tutti_testbed::{Fault, Port, Requests};

use crate::stage::{Stage, program};

const AS_THE_CHART: [&str; 4] = ["--namespace", "tutti-system", "--service-account", "tutti"];

/// The exit status, and the standard output.
fn check(kubeconfig: &Path, flags: &[&str]) -> (i32, String) {
    let output = program().arg("check").arg("--kubeconfig").arg(kubeconfig).args(flags).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn deployment(name: &str, image: &str) -> Objects {
    let labels = json!({"app": name});
    let pod = json!({"containers": [{"name": "main", "image": image}], "volumes": [{"name": "config", "configMap": {"name": name}}]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    object("apps/v1", "Deployment", name).in_namespace("kube-system").spec(spec)
}

#[test]
fn it_names_refusals_missing_rights_and_rivals_and_changes_nothing() {
    let stage = Stage::new();
    let proxy = stage.proxy();
    stage.create(&nodes(1).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("team", 8)).and(queued_job("fine", 1, "team")));
    let (code, said) = check(proxy.kubeconfig(), &AS_THE_CHART);
    assert!(code == 0 && said.starts_with("0 errors, 0 warnings and 0 notes, for "), "{said}");

    let settings =
        "apiVersion: config.kueue.x-k8s.io/v1beta2\nmanagedJobsNamespaceSelector: {matchLabels: {kueue: 'on'}}";
    let objects = [
        namespace("research").label("kueue", "on"),
        object("v1", "ConfigMap", "queueing")
            .in_namespace("kube-system")
            .with(json!({"data": {"config.yaml": settings}})),
        deployment("queueing", "kueue:v0.19.2"),
        deployment("batch", "vc-scheduler:v1.15.1"),
        pod("runs").foreign().on_node("node-0").in_local_queue("absent"),
    ];
    stage.create(&objects.into_iter().collect());
    let config =
        stage.sandbox().write("config.yaml", "schedulerNames: [tutti, volcano]\nwriteQueueStatus: false").unwrap();
    let flags = ["--service-account", "nobody", "--config", config.to_str().unwrap(), "-o", "json"];
    let (code, said) = check(proxy.kubeconfig(), &flags);
    let report: Value = serde_json::from_str(&said).unwrap();
    let findings = report["findings"].as_array().unwrap();
    let outline = findings.iter().map(|own| json!([own["severity"], own["code"], own["objects"][0]["name"]]));
    let expected = json!([
        ["error", "KueueCompetes", "research"],
        ["error", "MissingRights", null],
        ["error", "QueueNotFound", "runs"],
        ["error", "VolcanoCompetes", "batch"],
        ["warning", "MissingRights", null],
        ["warning", "MissingRights", null],
        ["warning", "VolcanoCompetes", "batch"],
    ]);
    assert_eq!((code, outline.collect::<Value>()), (1, expected), "{said}");
    let rights = findings[1]["problem"].as_str().unwrap();
    assert!(
        rights.contains("create events, pods/binding;") && rights.contains("clusterqueues.kueue.x-k8s.io"),
        "{rights}"
    );
    assert!(!rights.contains("jobsets") && !rights.contains("queues.scheduling.volcano.sh/status"), "{rights}");

    // Without LocalQueues in view, it would say that none exists.
    proxy.inject(Fault::Refuse(403), Requests::lists("localqueues"));
    let (code, said) = check(proxy.kubeconfig(), &[]);
    assert!(code == 1 && said.contains("can't read localqueues") && !said.contains("QueueNotFound"), "{said}");
    assert!(said.contains("error QueueStatus") && !said.contains("MissingRights"), "{said}");
    assert!(proxy.writes().iter().all(|write| write.ends_with("subjectaccessreviews")));

    let closed = Port::reserve().unwrap();
    assert_eq!(check(&stage.kubeconfig_for(&format!("http://{}", closed.address())), &[]), (1, String::new()));
    assert_eq!(check(proxy.kubeconfig(), &["--service-account", "a/b"]).0, 2);
}
