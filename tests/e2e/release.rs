//! `tutti release`, on the nodes and workloads that a stopped Tutti has left held and suspended.

use std::path::Path;

use serde_json::{Value, json};
use tutti_testbed::manifests::{Objects, job, namespace, node, object};
use tutti_testbed::{Fault, Port, Requests};

use crate::stage::{Stage, program};

const HOLD: &str = "scheduling.tutti.dev/hold";
const SUSPENDED: &str = "scheduling.tutti.dev/suspended";
const TAINT: &str = "scheduling.tutti.dev/held";

fn taint(plan: &str) -> Value {
    json!({"key": TAINT, "value": plan, "effect": "NoSchedule"})
}

fn maintenance() -> Value {
    json!({"key": "maintenance", "value": "soon", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"})
}

fn in_use(name: &str, plan: &str) -> Objects {
    node(name).annotation(HOLD, &format!("plan={plan},role=member,nvidia.com/gpu=8"))
}

fn held(name: &str, plan: &str) -> Objects {
    in_use(name, plan).annotation("owner", "lab").with(json!({"spec": {"taints": [taint(plan), maintenance()]}}))
}

/// The nodes that have the annotation or the taint.
fn holds(stage: &Stage) -> Vec<String> {
    let nodes = stage.api().list("/api/v1/nodes").unwrap();
    let is_held = |node: &&Value| {
        node["metadata"]["annotations"][HOLD].is_string() || node["spec"]["taints"].to_string().contains(TAINT)
    };
    nodes.iter().filter(is_held).map(|node| node["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

/// The exit status, and all that it printed.
fn release(kubeconfig: &Path, flags: &[&str]) -> (i32, String) {
    let output = program().arg("release").arg("--kubeconfig").arg(kubeconfig).args(flags).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn holds_without_a_plan_go_and_all_else_stays() {
    let stage = Stage::new();
    let policy = object("scheduling.tutti.dev/v1alpha1", "HeroPolicy", "big");
    stage.create(&policy.spec(json!({"queue": {"kind": "ClusterQueue", "name": "hero"}})));
    let status = r#"{"status": {"plan": {"id": "live"}}}"#;
    stage.kubectl(&["patch", "heropolicy/big", "--subresource=status", "--type=merge", "-p", status]);
    let bare = node("bare").with(json!({"spec": {"taints": [taint("live")]}}));
    stage
        .create(&held("kept", "live").and(held("old", "gone")).and(in_use("used", "gone")).and(bare).and(node("free")));
    let before = stage.get(&node("old"));
    let proxy = stage.proxy();

    let (code, said) = release(proxy.kubeconfig(), &["--dry-run"]);
    assert!(code == 0 && said.contains("old: would be released from plan gone\n"), "{said}");
    assert_eq!(proxy.writes(), [""; 0]);

    let said = "bare: released from a hold that names no plan\n\
                old: released from plan gone\n\
                used: released from plan gone\n\
                Released 3 nodes. A HeroPolicy's plan still holds 1 node, which only --all releases.\n";
    assert_eq!(release(proxy.kubeconfig(), &[]), (0, said.into()));
    assert_eq!((holds(&stage), proxy.writes().len()), (vec!["kept".into()], 3));
    let after = stage.get(&node("old"));
    assert_eq!(after["spec"]["taints"].as_array().unwrap()[..], before["spec"]["taints"].as_array().unwrap()[1..]);
    assert_eq!(
        (&after["spec"]["taints"][0], &after["metadata"]["annotations"]["owner"]),
        (&maintenance(), &json!("lab"))
    );

    assert_eq!(release(proxy.kubeconfig(), &["--all"]).0, 0);
    assert_eq!(release(proxy.kubeconfig(), &[]), (0, "No node is held.\n".into()));
}

#[test]
fn it_needs_no_crd_retries_conflicts_and_says_what_went_wrong() {
    let stage = Stage::without_crds();
    stage.create(&held("a", "gone"));
    let (proxy, closed) = (stage.proxy(), Port::reserve().unwrap());
    for (requests, words) in [
        (Requests::lists("nodes"), "the right to list nodes and heropolicies"),
        (Requests::changes("nodes"), "can't release 1 node, of which the first is a: "),
    ] {
        let refusal = proxy.inject(Fault::Refuse(403), requests);
        let (code, said) = release(proxy.kubeconfig(), &[]);
        assert!(code == 1 && said.contains(words), "{said}");
        refusal.lift();
    }
    assert_eq!(release(&stage.kubeconfig_for(&format!("http://{}", closed.address())), &[]).0, 1);
    assert_eq!(release(&stage.sandbox().new_path("absent"), &[]).0, 2);

    proxy.inject(Fault::Refuse(403), Requests::lists("pods"));
    let conflicts = proxy.inject(Fault::Refuse(409), Requests::changes("nodes").times(2));
    assert_eq!(release(proxy.kubeconfig(), &[]), (0, "a: released from plan gone\nReleased 1 node.\n".into()));
    assert_eq!((conflicts.hits(), holds(&stage).len()), (2, 0));
}

#[test]
fn a_node_that_a_new_plan_takes_meanwhile_is_left_alone() {
    let stage = Stage::new();
    stage.create(&held("a", "gone"));
    let proxy = stage.proxy();
    let pause = proxy.inject(Fault::Hold, Requests::lists("heropolicies"));
    let kubeconfig = proxy.kubeconfig().to_owned();
    let command = std::thread::spawn(move || release(&kubeconfig, &[]));
    pause.wait_for_hits(1);
    stage.patch(&node("a"), json!({"metadata": {"annotations": {HOLD: "plan=new,role=member"}}}));
    pause.lift();
    let (code, said) = command.join().unwrap();
    assert!(code == 0 && said.contains("a: left alone"), "{said}");
    assert_eq!(holds(&stage), ["a"]);
}

/// It keeps any field, and has no controller.
pub fn bare_crd(group: &str, version: &str, kind: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = [json!({"name": version, "served": true, "storage": true, "schema": schema})];
    let spec =
        json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}"))
        .spec(spec)
        .first()
        .to_string()
}

#[test]
fn what_tutti_suspended_is_resumed_and_what_a_user_paused_is_not() {
    let stage = Stage::without_crds();
    stage.install_crds(&bare_crd("jobset.x-k8s.io", "v1alpha2", "JobSet"));
    stage.install_crds(&bare_crd("trainer.kubeflow.org", "v1alpha1", "TrainJob"));
    let paused = |objects: Objects| objects.spec(json!({"suspend": true}));
    let marked = |objects: Objects, why| paused(objects).annotation(SUSPENDED, why);
    let workloads = [
        job("by-hand", 1).annotation(SUSPENDED, "Queued"),
        marked(job("evicted", 1), "Preempted"),
        marked(job("late", 1), "TimeUp"),
        paused(job("paused", 1)),
        marked(object("jobset.x-k8s.io/v1alpha2", "JobSet", "set"), "Queued"),
        marked(object("trainer.kubeflow.org/v1alpha1", "TrainJob", "train"), "Queued").in_namespace("lab"),
    ];
    stage.create(&namespace("lab").and(held("old", "gone")).and(workloads.iter().cloned().collect()));
    let names_of = |is_picked: fn(&Value) -> bool| -> Vec<String> {
        let picked = workloads.iter().map(|objects| stage.get(objects)).filter(is_picked);
        picked.map(|picked| picked["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    };
    let suspended = || names_of(|object| object["spec"]["suspend"] == true);
    let proxy = stage.proxy();

    let (code, said) = release(proxy.kubeconfig(), &["--dry-run"]);
    assert!(code == 0 && said.contains("JobSet default/set: would be resumed (Queued)\n"), "{said}");
    assert!(said.contains("3 workloads would be resumed. Nothing was changed.") && proxy.writes().is_empty(), "{said}");

    let (code, said) = release(proxy.kubeconfig(), &["-n", "lab"]);
    assert!(code == 0 && said.starts_with("TrainJob lab/train: resumed (Queued)\nResumed 1 workload."), "{said}");
    assert_eq!((suspended().join(" "), holds(&stage).len()), ("evicted late paused set".into(), 1));

    let refusal = proxy.inject(Fault::Refuse(403), Requests::changes("jobsets"));
    proxy.inject(Fault::LoseReply, Requests::changes("jobs").times(2));
    let (code, said) = release(proxy.kubeconfig(), &[]);
    assert!(code == 1 && said.contains("can't release 1 workload, of which the first is JobSet default/set"), "{said}");
    assert!(said.contains("Job default/evicted: resumed (Preempted)\n") && said.contains("Only --all"), "{said}");
    assert_eq!((suspended().join(" "), holds(&stage).len()), ("late paused set".into(), 0));

    refusal.lift();
    assert_eq!(release(proxy.kubeconfig(), &["--all"]).0, 0);
    assert_eq!(suspended(), ["paused"]);
    assert_eq!(names_of(|object| object["metadata"]["annotations"][SUSPENDED].is_string()), [""; 0]);
}
