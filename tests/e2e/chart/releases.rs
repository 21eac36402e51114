//! The life of a release, and of the plain manifests, on a real API server.

use std::fs;

use serde_json::{Value, json};
use tutti::files::documents;
use tutti_testbed::manifests::queues::{KUEUE, cluster_queue};
use tutti_testbed::manifests::unclaimed::plain_job;
use tutti_testbed::manifests::{nodes, object};
use tutti_testbed::{DEPLOY, Helm, Port, stays, wait_for, wait_until};

use super::pods::{Endpoint, assert_restricted, start_replica};
use super::{NAMESPACE, chart, names, preset, values, webhook_configuration};
use crate::stage::{A_WHILE, Stage};

const QUEUE_KINDS: &str =
    "resourceflavors,topologies,cohorts,clusterqueues,localqueues,queues,workloadpriorityclasses,heropolicies";

/// Runs a command of Helm's on the release.
#[track_caller]
fn release(helm: &Helm, command: &str, arguments: &[&str]) {
    helm.run(&[&[command, "tutti", "--namespace", NAMESPACE], arguments].concat()).unwrap();
}

/// Each CRD's name, and what changes with any write to it.
fn crd_versions(stage: &Stage) -> Vec<(Value, Value)> {
    let crds = stage.api().list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").unwrap();
    crds.iter().map(|crd| (crd["metadata"]["name"].clone(), crd["metadata"]["resourceVersion"].clone())).collect()
}

/// The scheduler that a Job with only a queue label would get, or why it would be refused.
pub fn scheduler_given(stage: &Stage) -> Result<Value, String> {
    let job = plain_job("probe", 1).in_local_queue("research");
    let stored = stage.api().post("/apis/batch/v1/namespaces/default/jobs?dryRun=All", job.first());
    stored.map(|job| job["spec"]["template"]["spec"]["schedulerName"].clone()).map_err(|error| error.to_string())
}

#[test]
fn a_release_schedules_from_its_first_install_and_leaves_only_crds_behind() {
    let mut stage = Stage::bare();
    let (helm, port) = (Helm::on(&stage).unwrap(), Port::reserve().unwrap());
    let (example, port) = (preset("example"), format!("--set=webhook.port={}", port.address().port()));
    let misplaced = helm.run(&["install", "tutti", &chart(), &example, "--set=workNamespaces={absent}"]).unwrap_err();
    assert!(misplaced.to_string().contains("the namespace absent doesn't exist"), "{misplaced}");
    release(&helm, "install", &[&chart(), &example, &port, "--create-namespace"]);
    assert_eq!(names(&stage, QUEUE_KINDS).len(), 14);
    assert_restricted(&stage);

    let mut leader = start_replica(&mut stage, Endpoint::Aside);
    let lease = object("coordination.k8s.io/v1", "Lease", "tutti").in_namespace(NAMESPACE);
    let first = wait_for("one leads", || stage.get(&lease)["spec"]["holderIdentity"].as_str().map(String::from));
    let mut standby = start_replica(&mut stage, Endpoint::OfTheService);
    wait_until("the webhook is called", || scheduler_given(&stage) == Ok("tutti".into()));
    stage.create(&nodes(6).and(plain_job("first", 3).in_local_queue("research")));
    stage.runs("first", 3);
    stage.create(&plain_job("second", 1).in_local_queue("research"));
    stage.waits_whole("second", "QuotaExceeded");

    // The first upgrade adopts the queues. What Tutti wrote into the chart's empty objects stays.
    let secret = object("v1", "Secret", "tutti-webhook").in_namespace(NAMESPACE);
    let written = || json!([stage.get(&secret)["data"], stage.get(&webhook_configuration())["webhooks"]]);
    let (before, crds) = (written(), crd_versions(&stage));
    let mut changed = documents(&fs::read_to_string(format!("{}/values-example.yaml", chart())).unwrap()).unwrap();
    changed[0]["clusterQueues"]["research"]["quota"]["nvidia.com/gpu"] = 24.into();
    changed[0]["volcanoQueues"] = json!({});
    release(&helm, "upgrade", &[&chart(), &values(&helm, &changed[0]), &port]);
    assert_eq!((written(), &stage.get(&lease)["spec"]["holderIdentity"]), (before, &json!(first)));
    assert_eq!(names(&stage, "queues"), [""; 0]);
    stage.runs("second", 1);

    leader.terminate();
    assert_eq!(leader.wait().code(), Some(0));
    stage.create(&plain_job("third", 1).in_local_queue("research"));
    stage.waits_whole("third", "QuotaExceeded");
    stage.nobody_was_evicted();
    assert_eq!(stage.take_missing_rights(), [""; 0]);
    let metrics = stage.kubectl(&["get", "--raw=/metrics"]);
    for (schema, level) in [("tutti", "workload-high"), ("tutti-leases", "leader-election")] {
        let series = format!("dispatched_requests_total{{flow_schema=\"{schema}\",priority_level=\"{level}\"}}");
        assert!(metrics.contains(&series), "no request came by the FlowSchema {schema}");
    }

    // A replica that outlives the release must not bring the webhook back.
    stage.create(&cluster_queue("by-hand", 8));
    release(&helm, "uninstall", &[]);
    wait_until("no webhook is called", || scheduler_given(&stage) == Ok("default-scheduler".into()));
    stays("the webhook is gone", 2 * A_WHILE, || names(&stage, "mutatingwebhookconfigurations").is_empty());
    standby.kill();
    stage.take_missing_rights();
    assert_eq!(names(&stage, QUEUE_KINDS), ["clusterqueue.kueue.x-k8s.io/by-hand"]);
    assert_eq!(crd_versions(&stage), crds);
    assert_eq!(stage.placed("first").len(), 3);
}

/// As an older Kueue installs it.
fn foreign_crd() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "clusterqueues.kueue.x-k8s.io"},
        "spec": {
            "group": "kueue.x-k8s.io",
            "scope": "Cluster",
            "names": {"kind": "ClusterQueue", "plural": "clusterqueues"},
            "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

#[test]
fn a_crd_that_exists_is_left_alone_and_a_rollback_restores_the_queues() {
    let stage = Stage::bare();
    let helm = Helm::on(&stage).unwrap();
    stage.install_crds(&foreign_crd().to_string());
    let foreign = crd_versions(&stage).remove(0);
    release(&helm, "install", &[&chart(), &preset("example"), "--create-namespace"]);
    let (queues, crds) = (names(&stage, QUEUE_KINDS), crd_versions(&stage));
    assert!(crds.contains(&foreign));
    assert_eq!(crds.len(), documents(&stage.tuttis_crds()).unwrap().len());
    let old_form = stage.get(&object("kueue.x-k8s.io/v1beta1", "ClusterQueue", "research"));
    assert_eq!(old_form["spec"]["cohort"], "lab");

    release(&helm, "upgrade", &[&chart(), "--reset-values", "--set-json=resourceFlavors={\"other\": {}}"]);
    assert_eq!(names(&stage, QUEUE_KINDS), ["resourceflavor.kueue.x-k8s.io/other"]);
    release(&helm, "rollback", &["1"]);
    assert_eq!(names(&stage, QUEUE_KINDS), queues);
    assert_eq!(stage.get(&object(KUEUE, "ResourceFlavor", "h100"))["spec"]["topologyName"], "racks");

    release(&helm, "uninstall", &[]);
    assert_eq!(names(&stage, QUEUE_KINDS), [""; 0]);
    assert_eq!(crd_versions(&stage), crds);
}

#[test]
fn the_plain_manifests_are_applied_twice_and_deleted() {
    let stage = Stage::bare();
    let file = format!("--filename={DEPLOY}/tutti.yaml");
    stage.kubectl(&["create", &format!("--filename={}/crds.yaml", chart())]);
    stage.kubectl(&["apply", "--warnings-as-errors", &file]);
    assert_restricted(&stage);
    let secret = object("v1", "Secret", "tutti-webhook").in_namespace(NAMESPACE);
    stage.patch(&secret, json!({"data": {"tls.crt": "a2VwdA=="}}));
    stage.kubectl(&["apply", &file]);
    assert_eq!(stage.get(&secret)["data"]["tls.crt"], "a2VwdA==");

    // No controller finishes deleting the namespace here.
    stage.kubectl(&["delete", "--wait=false", &file]);
    assert_eq!(names(&stage, "mutatingwebhookconfigurations,deployments"), [""; 0]);
    assert_eq!(crd_versions(&stage).len(), documents(&stage.tuttis_crds()).unwrap().len());
}

#[test]
fn an_upgrade_that_would_make_a_planned_hero_policy_again_is_refused() {
    let stage = Stage::bare();
    let helm = Helm::on(&stage).unwrap();
    let (chart, example) = (chart(), preset("example"));
    // Helm 3 has no other way, and no flag for it.
    let is_helm_3 = helm.run(&["version", "--short"]).unwrap().starts_with("v3");
    let flags: Vec<&str> =
        [chart.as_str(), &example].into_iter().chain((!is_helm_3).then_some("--server-side=false")).collect();
    release(&helm, "install", &[&flags[..], &["--create-namespace"]].concat());
    let planned = r#"--patch={"status": {"plan": {"id": "first"}}}"#;
    stage.kubectl(&["patch", "heropolicy", "frontier", "--subresource=status", "--type=merge", planned]);

    let changed = [&flags[..], &["--set=heroPolicies.frontier.notice=7m"]].concat();
    let refusal = helm.run(&[&["upgrade", "tutti", "--namespace", NAMESPACE], &changed[..]].concat()).unwrap_err();
    assert!(refusal.to_string().contains("Upgrade once without changing it"), "{refusal}");
    release(&helm, "upgrade", &flags);
    release(&helm, "upgrade", &changed);
    let policy = stage.get(&object("scheduling.tutti.dev/v1alpha1", "HeroPolicy", "frontier"));
    assert_eq!([&policy["spec"]["notice"], &policy["status"]["plan"]["id"]], ["7m", "first"]);
}
