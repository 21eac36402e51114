//! Kinds whose operators don't run here: only their CRDs are there. `tests/operators` has the real ones.

use serde_json::{Value, json};
use tutti::files::documents;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;
use tutti_testbed::{text, wait_until};

use crate::explain::{answer_when, said};
use crate::stage::{Stage, defaults, program};
use crate::webhook::choice::loose_crd;

const QUEUE: &str = "kueue.x-k8s.io/queue-name";

fn example(name: &str) -> Objects {
    let path = format!("{}/examples/workloads/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
    documents(&std::fs::read_to_string(path).unwrap()).unwrap().remove(0).into()
}

fn install_crd_of(stage: &Stage, workload: &Objects) {
    let (group, version) = text(&workload.first()["apiVersion"]).split_once('/').unwrap();
    stage.install_crds(&loose_crd(group, version, text(&workload.first()["kind"])));
}

fn change_rights(stage: &Stage, change: impl FnOnce(&mut Vec<Value>)) {
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "tutti");
    let mut rules = stage.get(&role)["rules"].take();
    change(rules.as_array_mut().unwrap());
    stage.patch(&role, json!({"rules": rules}));
}

#[test]
fn each_kind_waits_suspended_with_its_reason_and_is_resumed_when_it_fits() {
    let stage = Stage::new();
    stage.create(&flavor(DEFAULT_FLAVOR).and(kueue_queue("team", 800)).and(node("small").gpus(1)));
    let _tutti = stage.start_tutti_with_webhook(json!({"autoscaling": {"enable": false}}));
    let kinds = [
        ("spark-application", "sparkapp/etl", "/spec/suspend"),
        ("ray-cluster", "raycluster/lab", "/spec/suspend"),
        ("ray-job", "rayjobs.ray.io/tune", "/spec/suspend"),
        ("pytorch-job", "pytorchjob/ddp", "/spec/runPolicy/suspend"),
        ("mpi-job", "mpijob/solve", "/spec/runPolicy/suspend"),
        ("app-wrapper", "aw/bundle", "/spec/suspend"),
    ];
    // The CRDs come after Tutti has started.
    for (file, ..) in kinds {
        install_crd_of(&stage, &example(file));
        stage.create(&example(file));
    }
    let is_suspended = |file, field| stage.get(&example(file)).pointer(field) == Some(&json!(true));
    for (file, name, field) in kinds {
        answer_when(stage.kubeconfig(), name, |answer| answer["reason"]["code"] == "NeverFits");
        let workload = example(file);
        let (kind, name) = (text(&workload.first()["kind"]), text(&workload.first()["metadata"]["name"]));
        wait_until("its Event", || !stage.told(kind, name, "FailedScheduling").is_empty());
        assert!(is_suspended(file, field), "{file}");
    }
    stage.create(&nodes(12));
    wait_until("all are resumed", || kinds.iter().all(|(file, _, field)| !is_suspended(file, field)));
}

#[test]
fn the_pods_of_an_unknown_kind_are_charged_to_its_queue_and_check_objects() {
    let stage = Stage::new();
    let trial = object("example.com/v1", "Trial", "search").in_local_queue("a");
    install_crd_of(&stage, &trial);
    change_rights(&stage, |rules| {
        rules.push(json!({"apiGroups": ["example.com"], "resources": ["trials"], "verbs": ["get"]}));
    });
    stage.create(&nodes(3).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 8)));
    let _tutti = stage.start_tutti_with_webhook(defaults());
    stage.create(&trial.clone().spec(json!({"workers": [{"template": {"spec": {"containers": []}}}]})));
    let stored = stage.get(&trial);
    assert_eq!(stored["spec"]["workers"][0]["template"]["metadata"]["labels"][QUEUE], "a");

    // Its operator also makes a pod that is from no template, and that kube-scheduler has placed.
    let uid = &stored["metadata"]["uid"];
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Trial", "name": "search", "uid": uid, "controller": true});
    let helper = pod("helper").foreign().on_node("node-0").with(json!({"metadata": {"ownerReferences": [owner]}}));
    stage.create(&helper);
    wait_until("the pod has the label", || stage.get(&helper)["metadata"]["labels"][QUEUE] == "a");
    stage.create(&pod("next").in_local_queue("a"));
    stage.waits_whole("next", "QuotaExceeded");

    let (status, report) = said(program().args(["check", "--kubeconfig"]).arg(stage.kubeconfig()));
    assert!(status == 1 && report.contains("UnknownKind") && report.contains("Trial default/search"), "{report}");
}

#[test]
fn a_role_without_rights_for_a_kind_only_switches_it_off() {
    let mut stage = Stage::new();
    change_rights(&stage, |rules| rules.retain(|rule| rule["apiGroups"] != json!(["apps"])));
    let mut tutti = stage.start_tutti(defaults());
    stage.create(&example("stateful-set"));
    let uid = &stage.get(&example("stateful-set"))["metadata"]["uid"];
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "shards", "uid": uid, "controller": true});
    stage.create(&nodes(1).and(pod("db").with(json!({"metadata": {"ownerReferences": [owner]}}))));
    stage.runs("db", 1);
    tutti.kill();
    assert!(stage.take_missing_rights().iter().any(|right| right.contains("statefulsets")));
}
