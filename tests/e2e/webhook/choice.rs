//! Which objects the webhook is sent, and what comes of them.

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, flavor, kueue_queue};
use tutti_testbed::manifests::unclaimed::*;
use tutti_testbed::manifests::{Objects, job, namespace, nodes, pod};
use tutti_testbed::wait_until;

use super::{configuration, secret};
use crate::stage::{HOME, Stage};

const OF_A_TRAIN_JOB: &str = "scheduling.tutti.dev/queued";

/// Without a schema, so that the match conditions meet objects that lack what a real one has.
pub fn loose_crd(group: &str, version: &str, kind: &str) -> String {
    let plural = kind.to_lowercase() + "s";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    });
    crd.to_string()
}

fn on(scheduler: &str, objects: Objects) -> Objects {
    objects.pod_spec(json!({"schedulerName": scheduler}))
}

fn with_pod_metadata(job: Objects, metadata: Value) -> Objects {
    job.spec(json!({"template": {"metadata": metadata}}))
}

/// The scheduler of each pod template, and whether the object is suspended.
fn fate(object: &Value) -> (Vec<&str>, bool) {
    let spec = &object["spec"];
    let pod_specs = match object["kind"].as_str().unwrap() {
        "Pod" => vec![spec],
        "Job" => vec![&spec["template"]["spec"]],
        _ => Vec::from_iter(
            (spec["replicatedJobs"].as_array().into_iter().flatten())
                .map(|job| &job["template"]["spec"]["template"]["spec"]),
        ),
    };
    (
        pod_specs.iter().map(|pod_spec| pod_spec["schedulerName"].as_str().unwrap_or_default()).collect(),
        spec["suspend"] == true,
    )
}

fn asking() -> Vec<(Objects, Vec<&'static str>, bool)> {
    let member =
        || with_pod_metadata(plain_job("member", 2), json!({"labels": {"scheduling.x-k8s.io/pod-group": "g"}}));
    let timed = || plain_job("timed", 1).spec(json!({"activeDeadlineSeconds": 600}));
    let pair = || plain_job("leader", 1).and(plain_job("worker", 1));
    vec![
        (plain_pod("queued").in_local_queue("a"), vec!["tutti"], false),
        (plain_pod("volcano").in_volcano_group("g"), vec!["tutti"], false),
        (plain_pod("coscheduling").in_coscheduling_group("g"), vec!["tutti"], false),
        (plain_pod("kueue").label("kueue.x-k8s.io/pod-group-name", "g"), vec!["tutti"], false),
        (plain_job("one", 1).in_local_queue("a"), vec!["tutti"], false),
        (plain_job("two", 2).in_local_queue("a"), vec!["tutti"], true),
        (plain_job("held", 2).in_local_queue("a").spec(json!({"suspend": true})), vec!["tutti"], true),
        (on("volcano", plain_job("named", 2)).in_local_queue("a"), vec!["volcano"], true),
        (timed().in_local_queue("a"), vec!["tutti"], true),
        (
            with_pod_metadata(on("tutti", timed()), json!({"labels": {"kueue.x-k8s.io/queue-name": "a"}})),
            vec!["tutti"],
            true,
        ),
        (member(), vec!["tutti"], false),
        (job_set_of("queued", &pair()).in_local_queue("a"), vec!["tutti"; 2], true),
        (job_set_of("named", &on("tutti", pair())).in_local_queue("a"), vec!["tutti"; 2], true),
        (job_set_of("partly", &plain_job("helper", 1).and(member())), vec!["", "tutti"], false),
        (job_set_of("below", &pair().in_local_queue("a")), vec!["tutti"; 2], false),
        (job_set_of("trained", &on("other", pair())).label(OF_A_TRAIN_JOB, "true"), vec!["tutti"; 2], false),
        (plain_train_job("tune").in_local_queue("a"), vec![], true),
    ]
}

fn bystanders() -> Objects {
    let queued = || {
        let set = job_set_of("elsewhere", &plain_job("node", 2));
        plain_pod("elsewhere").and(plain_job("elsewhere", 2)).and(set).and(plain_train_job("elsewhere"))
    };
    let elsewhere = [HOME, "kube-system", "kueue"].map(|text| queued().in_local_queue("a").in_namespace(text));
    let here = [
        plain_pod("web"),
        plain_pod("bare").with(json!({"metadata": {"labels": null}})),
        plain_pod("empty").in_local_queue(""),
        plain_pod("static").in_local_queue("a").on_node("node-9"),
        pod("named").in_local_queue("a"),
        on("other", plain_pod("foreign").in_volcano_group("g").and(plain_job("foreign", 2).in_local_queue("a"))),
        plain_job("backup", 2),
        job("unqueued", 2).spec(json!({"activeDeadlineSeconds": 600})),
        job("complete", 2).in_local_queue("a").spec(json!({"suspend": true})),
        job_set_of("plain", &plain_job("node", 2)),
        job_set_of("foreign", &on("other", plain_job("node", 2))).in_local_queue("a"),
        job_set_of("hollow", &plain_job("node", 2)).spec(json!({"replicatedJobs": [{}, {"template": {"spec": {}}}]})),
        plain_train_job("plain"),
    ];
    elsewhere.into_iter().chain(here).collect()
}

#[test]
fn it_changes_what_asks_for_tutti_and_its_outage_stops_nothing_else() {
    let stage = Stage::new();
    // As without the chart, Tutti has to create its objects.
    stage.delete(&secret().and(configuration()));
    stage.kubectl(&[
        "create",
        "clusterrole",
        "make",
        "--verb=create",
        "--resource=secrets,mutatingwebhookconfigurations",
    ]);
    stage.kubectl(&["create", "clusterrolebinding", "make", "--clusterrole=make", "--group=system:serviceaccounts"]);
    let crds = [("jobset.x-k8s.io", "v1alpha2", "JobSet"), ("trainer.kubeflow.org", "v1alpha1", "TrainJob")];
    stage.install_crds(&crds.map(|(group, version, kind)| loose_crd(group, version, kind)).join("\n"));
    stage.create(&namespace("kueue").label("queueing", "kueue"));
    stage.create(&nodes(2).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 16)));
    let older = plain_job("older", 2).in_local_queue("a").spec(json!({"suspend": true}));
    stage.create(&older);
    let managed = json!({"matchExpressions": [{"key": "queueing", "operator": "NotIn", "values": ["kueue"]}]});
    let settings = json!({"schedulerNames": ["tutti", "volcano"], "managedNamespaces": managed});
    let (mut tutti, _port) = stage.start_tutti_with_webhook(settings);

    for (object, schedulers, suspended) in asking() {
        let stored = stage.dry_run(&object).unwrap();
        assert_eq!(fate(&stored), (schedulers, suspended), "{stored}");
    }

    let (first, second) = (plain_job("first", 2).in_local_queue("a"), plain_job("second", 2).in_local_queue("a"));
    stage.create(&first);
    stage.runs("first", 2);
    stage.create(&second);
    wait_until("the second Job is told why it waits", || !stage.told("Job", "second", "FailedScheduling").is_empty());
    assert!(stage.pods("second").is_empty());
    stage.finish("first");
    stage.runs("second", 2);

    // Each of these would lose what it was given, since a merge patch replaces a list whole.
    let set = job_set_of("again", &plain_job("node", 2)).in_local_queue("missing");
    let train_job = plain_train_job("again").in_local_queue("missing");
    stage.create(&set.clone().and(train_job.clone()));
    let given = [&second, &set, &train_job].map(|objects| stage.get(objects)["spec"].take());
    stage.patch(&second, second.clone().foreign().first().clone());
    stage.patch(&set, set.first().clone());
    stage.patch(&train_job, json!({"spec": {"runtimePatches": []}}));
    assert_eq!([&second, &set, &train_job].map(|objects| stage.get(objects)["spec"].take()), given);

    tutti.kill();
    for (object, ..) in asking() {
        let refusal = stage.dry_run(&object).unwrap_err();
        assert!(refusal.contains("failed calling webhook") && refusal.contains("scheduling.tutti.dev"), "{refusal}");
    }
    stage.create(&bystanders());
    wait_until("a Job that doesn't ask for Tutti makes its pods", || stage.pods("backup").len() == 2);
    let existing = older.and(second).and(set).and(train_job);
    stage.patch(&existing, json!({"metadata": {"labels": {"edited": "true"}}, "spec": {"suspend": true}}));
    stage.delete(&existing);
}

#[test]
fn the_deadline_of_a_one_pod_job_counts_from_its_admission() {
    let stage = Stage::new();
    stage.create(&nodes(1).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 8)));
    let _tutti = stage.start_tutti_with_webhook(json!({}));
    stage.create(&plain_job("first", 1).in_local_queue("a"));
    stage.runs("first", 1);
    let timed = plain_job("timed", 1).in_local_queue("a").spec(json!({"activeDeadlineSeconds": 600}));
    stage.create(&timed);
    wait_until("it is told why it waits", || !stage.told("Job", "timed", "FailedScheduling").is_empty());
    assert_eq!(stage.get(&timed)["status"]["startTime"], Value::Null);

    stage.finish("first");
    stage.runs("timed", 1);
    wait_until("its clock runs", || stage.get(&timed)["status"]["startTime"].is_string());
}
