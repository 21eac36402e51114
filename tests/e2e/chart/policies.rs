//! The chart's ValidatingAdmissionPolicies, judged by the real API server.

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, flavor, kueue_queue};
use tutti_testbed::manifests::unclaimed::{job_set_of, plain_job, plain_pod, plain_train_job};
use tutti_testbed::manifests::{Objects, job, namespace, nodes, object, pod};
use tutti_testbed::{Helm, text, wait_until};

use super::{NAMESPACE, chart, render, values};
use crate::stage::{Stage, defaults};
use crate::webhook::choice::loose_crd;

const CHARGE: &str = "scheduling.tutti.dev/charge";
const ATTEMPT: &str = "scheduling.tutti.dev/attempt";
const ACCOUNT: &str = "--as=system:serviceaccount:tutti-system:tutti";

fn stage_with_policies(settings: Value) -> Stage {
    let (stage, helm) = (Stage::new(), Helm::without_cluster().unwrap());
    let crds = [("jobset.x-k8s.io", "v1alpha2", "JobSet"), ("trainer.kubeflow.org", "v1alpha1", "TrainJob")];
    stage.install_crds(&crds.map(|(group, version, kind)| loose_crd(group, version, kind)).join("\n"));
    for object in render(&helm, &chart(), &[&values(&helm, settings)]) {
        if text(&object["kind"]).starts_with("ValidatingAdmissionPolicy") {
            stage.create(&object.into());
        }
    }
    stage
}

/// Why the API server would refuse this patch of a pod, if it would.
fn refusal(stage: &Stage, pod: &str, patch: &Value, flags: &[&str]) -> Option<String> {
    let mut kubectl = std::process::Command::new(&stage.binaries().kubectl);
    kubectl.arg("--kubeconfig").arg(stage.kubeconfig()).arg("--cache-dir").arg(stage.sandbox().folder().join("cache"));
    kubectl.args(["patch", "pod", pod, "--dry-run=server", "--patch", &patch.to_string()]).args(flags);
    stage.sandbox().output(&mut kubectl).err().map(|error| error.to_string())
}

#[track_caller]
fn is_refused(stage: &Stage, object: &Objects, words: &str) {
    let said = stage.dry_run(object).expect_err("it was let in");
    assert!(said.contains(words), "{said}");
}

#[test]
fn only_tutti_changes_what_a_pod_is_charged_and_a_pod_in_a_queue_does_not_grow() {
    let stage = stage_with_policies(json!({}));
    let container =
        |name: &str, cpus: &str| json!({"name": name, "image": "any", "resources": {"requests": {"cpu": cpus}}});
    let mut sidecar = container("sidecar", "1");
    sidecar["restartPolicy"] = "Always".into();
    let spec =
        json!({"containers": [container("main", "2"), {"name": "idle", "image": "any"}], "initContainers": [sidecar]});
    let work = pod("queued").in_local_queue("a").and(pod("free")).pod_spec(spec);
    stage.create(&nodes(1).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 8)));
    let _tutti = stage.start_tutti(defaults());
    let annotate = |key: &str, value: Value| json!({"metadata": {"annotations": {key: value}}});
    stage.create(&pod("probe").gated());
    wait_until("the policy is in force", || refusal(&stage, "probe", &annotate(CHARGE, "a".into()), &[]).is_some());
    stage.create(&work);
    stage.runs("queued", 1);
    stage.runs("free", 1);

    // kubectl reads what it patches.
    stage.kubectl(&["create", "role", "read", "--verb=get", "--resource=pods"]);
    stage.kubectl(&["create", "rolebinding", "read", "--role=read", "--serviceaccount=tutti-system:tutti"]);
    for edit in
        [annotate(CHARGE, Value::Null), annotate(CHARGE, "queue=Queue/b".into()), annotate(ATTEMPT, Value::Null)]
    {
        assert!(refusal(&stage, "queued", &edit, &[]).unwrap().contains("only Tutti may change"), "{edit}");
        assert_eq!(refusal(&stage, "queued", &edit, &[ACCOUNT]), None);
    }
    let copy = pod("copy").annotation(ATTEMPT, "number=1,size=1,cutoff=0,owner=00000000,priority=2000000000");
    is_refused(&stage, &copy.clone().on_node("node-0"), "only Tutti may change");
    stage.dry_run(&copy).unwrap();
    let ordinary =
        json!({"metadata": {"labels": {"new": "label"}, "annotations": {"new": "note"}, "finalizers": ["a.b/c"]}});
    assert_eq!(refusal(&stage, "queued", &ordinary, &[]), None);

    let resize = |pod: &str, list: &str, name: &str, cpus: &str| {
        refusal(&stage, pod, &json!({"spec": {list: [container(name, cpus)]}}), &["--subresource=resize"])
    };
    for (list, name, cpus) in
        [("containers", "main", "2001m"), ("containers", "idle", "1"), ("initContainers", "sidecar", "10")]
    {
        let said = resize("queued", list, name, cpus).unwrap();
        assert!(said.contains("can't grow in place"), "{said}");
        assert_eq!(resize("free", list, name, cpus), None);
    }
    assert_eq!(resize("queued", "containers", "main", "900m"), None);
    stage.finish("queued");
}

#[test]
fn queued_work_is_refused_until_the_webhook_is_registered() {
    let managed = json!({"matchExpressions": [{"key": "queueing", "operator": "DoesNotExist"}]});
    let stage = stage_with_policies(json!({"config": {"managedNamespaces": managed}}));
    stage.create(&namespace("kueue").label("queueing", "kueue"));
    let set = job_set_of("set", &plain_job("node", 2));
    let unqueued = [plain_pod("one"), plain_job("train", 2), set, plain_train_job("tune")];
    let queued = unqueued.clone().map(|work| work.in_local_queue("a"));
    wait_until("the policy is in force", || stage.dry_run(&queued[0]).is_err());
    for work in &queued {
        is_refused(&stage, work, "Try again once Tutti is ready");
        stage.dry_run(&work.clone().in_namespace("kueue")).unwrap();
    }
    for work in unqueued.iter().chain([&job("named", 2).in_local_queue("a")]) {
        stage.dry_run(work).unwrap();
    }

    let _tutti = stage.start_tutti_with_webhook(defaults());
    for work in &queued {
        stage.dry_run(work).unwrap();
    }
}

#[test]
fn with_require_tutti_no_gpu_is_had_past_the_scheduler() {
    let stage = stage_with_policies(json!({"admissionPolicies": {"requireTutti": {"enabled": true}}}));
    stage.create(&namespace("gpu-operator"));
    let _tutti = stage.start_tutti_with_webhook(json!({"queueing": {"unqueued": "Reject"}}));
    wait_until("the policy is in force", || stage.dry_run(&plain_pod("probe")).is_err());
    let asking = |resource: &str| json!([{"name": "part", "image": "any", "resources": {"limits": {resource: 1}}}]);
    let idle = || plain_pod("one").gpus(0);
    let claim = json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]});
    for bypass in [
        plain_pod("one"),
        plain_job("train", 2),
        job_set_of("set", &job("leader", 1).and(plain_job("node", 2))),
        plain_job("train", 2).in_local_queue("a").pod_spec(json!({"schedulerName": "other"})),
        idle().pod_spec(json!({"initContainers": asking("example.com/asic")})),
        idle().pod_spec(claim),
    ] {
        is_refused(&stage, &bypass, "must go through Tutti");
    }
    for pinned in [pod("one"), job("train", 2), plain_pod("one").in_local_queue("a")] {
        is_refused(&stage, &pinned.on_node("node-0"), "can't set nodeName");
    }
    for fine in [
        pod("one"),
        plain_job("train", 2).in_local_queue("a"),
        job_set_of("set", &plain_job("node", 2)).in_local_queue("a"),
        object("jobset.x-k8s.io/v1alpha2", "JobSet", "hollow").spec(json!({"replicatedJobs": [{}]})),
        idle().on_node("node-0"),
        idle().pod_spec(json!({"containers": [{"name": "main", "image": "any"}]})),
        idle().pod_spec(json!({"containers": asking("vpc.amazonaws.com/pod-eni")})),
    ] {
        stage.dry_run(&fine).unwrap();
    }
    for exempt in ["kube-system", NAMESPACE, "gpu-operator"] {
        stage.dry_run(&plain_pod("validator").on_node("node-0").in_namespace(exempt)).unwrap();
    }

    stage.create(&nodes(1).and(pod("unqueued")));
    stage.waits_whole("unqueued", "QueueNotFound");
}
