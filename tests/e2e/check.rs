//! `tutti check`, with real roles. Kueue and Volcano are only their manifests here, which is all that it reads.

use std::path::Path;

use serde_json::{Value, json};
use tutti::files::documents;
use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, flavor, kueue_queue, queued_job};
use tutti_testbed::manifests::{Objects, namespace, nodes, object, pod};
use tutti_testbed::{Fault, Port, Requests, Tutti, text, wait_until};

use crate::stage::{HOME, Stage, defaults, program};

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
    let outline =
        findings.iter().map(|finding| json!([finding["severity"], finding["code"], finding["objects"][0]["name"]]));
    let expected = json!([
        ["error", "KueueCompetes", "research"],
        ["error", "MissingRights", null],
        ["error", "QueueNotFound", "runs"],
        ["error", "VolcanoCompetes", "batch"],
        ["warning", "MissingRights", null],
        ["warning", "MissingRights", null],
        ["warning", "MissingRights", null],
        ["warning", "MissingRights", null],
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

const CONVERTED: [&str; 2] = ["clusterqueues.kueue.x-k8s.io", "localqueues.kueue.x-k8s.io"];

/// Gives those CRDs both of Kueue's versions.
fn store_as(stage: &Stage, storage: &str) {
    for crd in documents(&stage.tuttis_crds()).unwrap() {
        if CONVERTED.contains(&text(&crd["metadata"]["name"])) {
            let versions = ["v1beta1", "v1beta2"].map(|name| {
                let mut version = crd["spec"]["versions"][0].clone();
                version["name"] = name.into();
                version["storage"] = (name == storage).into();
                version
            });
            stage.patch(&crd.into(), json!({"spec": {"versions": versions}}));
        }
    }
}

fn webhook_at(port: &Port) -> Value {
    let client_config = json!({"url": format!("https://{}/convert", port.address())});
    json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client_config}})
}

/// The API server restarts, so that it has nothing in its cache.
fn convert_by(stage: &mut Stage, conversion: Value) {
    let crds = CONVERTED.map(|name| object("apiextensions.k8s.io/v1", "CustomResourceDefinition", name));
    stage.patch(&crds.into_iter().collect(), json!({"spec": {"conversion": conversion}}));
    stage.kill_api_server();
    stage.restart_api_server();
}

/// Runs the commands in the remedy of each finding about the webhook, and gives those findings' severities.
fn follow_the_remedies(stage: &Stage, report: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(report).unwrap();
    let findings =
        report["findings"].as_array().unwrap().iter().filter(|finding| finding["code"] == "ConversionWebhook");
    let kubectl = format!("{} --cache-dir= ", stage.binaries().kubectl.display());
    let mut severities = Vec::new();
    for finding in findings {
        for crd in finding["objects"].as_array().unwrap() {
            for command in text(&finding["remedy"]).split('`').skip(1).step_by(2) {
                let command = command.replace("NAME", text(&crd["name"])).replace("kubectl ", &kubectl);
                let mut shell = std::process::Command::new("sh");
                stage.sandbox().output(shell.env("KUBECONFIG", stage.kubeconfig()).args(["-c", &command])).unwrap();
            }
            severities.push(text(&finding["severity"]).to_owned());
        }
    }
    severities
}

#[test]
fn kueues_conversion_webhook_is_found_stops_only_queued_work_and_goes_by_the_remedies() {
    let (mut stage, closed) = (Stage::new(), Port::reserve().unwrap());
    let stopped_kueue = webhook_at(&closed);
    // The two versions are alike here, so this does what a running Kueue would.
    let running_kueue = json!({"strategy": "None", "webhook": null});
    store_as(&stage, "v1beta1");
    convert_by(&mut stage, running_kueue.clone());
    stage.create(&nodes(3).and(flavor(DEFAULT_FLAVOR)).and(namespace("team")).and(kueue_queue("old", 8)));
    store_as(&stage, "v1beta2");
    convert_by(&mut stage, running_kueue.clone());
    stage.create(&kueue_queue("default", 8).in_namespace("team"));
    convert_by(&mut stage, stopped_kueue.clone());

    let (code, report) = check(stage.kubeconfig(), &["-o", "json"]);
    assert!(code == 1 && report.contains("can't read") && !report.contains("someone who may"), "{report}");
    let flags = ["--leader-elect", "--namespace", HOME];
    let mut tutti = Tutti::spawn_with(stage.sandbox(), program(), stage.kubeconfig(), &defaults(), &flags).unwrap();
    stage.create(&pod("named").in_local_queue("old").and(pod("by-default").in_namespace("team")).and(pod("free")));
    stage.runs("free", 1);
    for gang in ["named", "by-default"] {
        assert!(stage.waits_whole(gang, "QueueStopped").message.contains("can't list the cluster's LocalQueues"));
    }
    tutti.terminate();
    tutti.wait();

    convert_by(&mut stage, running_kueue);
    assert_eq!(follow_the_remedies(&stage, &report), ["error"; 2]);
    convert_by(&mut stage, stopped_kueue);
    let _tutti = stage.start_tutti(defaults());
    stage.runs("named", 1);
    stage.runs("by-default", 1);
    let (_, report) = check(stage.kubeconfig(), &["-o", "json"]);
    assert_eq!(follow_the_remedies(&stage, &report), ["warning"; 2]);
    wait_until("nothing is left to do", || {
        let (code, report) = check(stage.kubeconfig(), &[]);
        code == 0 && !report.contains("ConversionWebhook") && !report.contains("Unread")
    });
}

#[test]
fn queues_that_are_all_stored_in_the_older_version_are_read_without_kueues_webhook() {
    let (mut stage, closed) = (Stage::new(), Port::reserve().unwrap());
    store_as(&stage, "v1beta1");
    convert_by(&mut stage, json!({"strategy": "None"}));
    stage.create(&nodes(1).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("old", 8)));
    convert_by(&mut stage, webhook_at(&closed));

    let _tutti = stage.start_tutti(defaults());
    stage.create(&pod("named").in_local_queue("old"));
    stage.runs("named", 1);
}
