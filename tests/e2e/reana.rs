//! Steps as REANA submits them, read as its job monitor reads them. REANA itself doesn't run.

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::reana::*;
use tutti_testbed::manifests::*;
use tutti_testbed::{Condition, wait_for, wait_until};

use crate::stage::{Stage, defaults};

fn queue(cpus: u32, memory: &str) -> Objects {
    let resources = json!([{"name": "cpu", "nominalQuota": cpus}, {"name": "memory", "nominalQuota": memory}]);
    let flavors = json!([{"name": DEFAULT_FLAVOR, "resources": resources}]);
    let groups = json!({"resourceGroups": [{"coveredResources": ["cpu", "memory"], "flavors": flavors}]});
    flavor(DEFAULT_FLAVOR).and(kueue_queue(STEP_QUEUE, 0).spec_of("ClusterQueue", groups))
}

fn needing(name: &str, memory: &str) -> Objects {
    step(name, "fit", json!({"limits": {"memory": memory}}))
}

/// The log of a step, once it has failed. The monitor sees only the workflow's pods, and their containers' states.
#[track_caller]
fn log_of(stage: &Stage, step: &str) -> String {
    let path = format!("/api/v1/namespaces/default/pods?labelSelector={WORKFLOW_LABEL}%3Dfit");
    let has_failed = |pod: &Value| pod["metadata"]["labels"]["job-name"] == step && pod["status"]["phase"] == "Failed";
    let pod = wait_for(&format!("{step} fails"), || stage.api().list(&path).unwrap().into_iter().find(has_failed));
    assert!(pod["status"]["conditions"][0].is_object(), "the monitor throws on a pod without conditions");
    let lists = ["containerStatuses", "initContainerStatuses"].map(|list| pod["status"][list].as_array());
    let entries = lists.into_iter().flatten().flatten().map(|container| {
        // In any other state the monitor asks for the container's log, and loses the step's when there is none.
        assert_eq!(container["state"].as_object().unwrap().keys().collect::<Vec<_>>(), ["waiting"]);
        let [name, message] = [&container["name"], &container["state"]["waiting"]["message"]].map(Value::as_str);
        format!("Container {} failed, error: {}", name.unwrap(), message.unwrap())
    });
    entries.collect()
}

#[track_caller]
fn assert_logged(stage: &Stage, step: &str, code: &str, parts: &[&str]) {
    let log = log_of(stage, step);
    assert!(log.starts_with(&format!("Container job failed, error: {code}: ")), "{log}");
    assert!(parts.iter().all(|part| log.contains(part)), "{log:?} should mention all of {parts:?}");
}

#[test]
fn a_step_that_can_never_run_or_waits_too_long_fails_with_the_reason_in_its_log() {
    let stage = Stage::new();
    stage.create(&nodes(1).and(queue(8, "16Gi")));
    let _tutti = stage.start_tutti_with_webhook(json!({"feedback": {"failNeverFits": true, "failAfter": "16s"}}));
    let unqueued =
        |steps: Objects| steps.pod_spec(json!({"schedulerName": "tutti"})).with(json!({"metadata": {"labels": null}}));
    stage.create(&needing("first", "12Gi").and(unqueued(needing("filler", "900Gi"))));
    stage.runs("first", 1);
    stage.runs("filler", 1);
    let queued = needing("above-quota", "17Gi").and(needing("second", "12Gi"));
    let doomed = queued.and(unqueued(needing("above-nodes", "2Ti").and(needing("crowded", "900Gi"))));
    stage.create(&doomed);

    assert_logged(&stage, "above-quota", "NeverFits", &["memory", "16Gi", "Raise its quota", "can never start"]);
    assert_logged(&stage, "above-nodes", "NeverFits", &["2Ti memory", "ask for less", "can never start"]);
    assert_logged(&stage, "second", "QuotaExceeded", &["memory", "waited for 16s", "submit it again"]);
    assert_logged(&stage, "crowded", "NoFit", &["memory", "waited for 16s", "submit it again"]);
    for job in doomed.iter().cloned().map(Objects::from) {
        wait_until("the Job has failed", || {
            Condition::of(&stage.get(&job), "Failed").is_some_and(|condition| condition.holds)
        });
        assert_eq!(stage.get(&job)["status"]["failed"], 1);
    }
    assert_eq!(stage.placed("first").len(), 1);
    stage.finish("first");
    stage.create(&needing("next", "16Gi"));
    stage.runs("next", 1);
}

#[test]
fn requests_and_limits_reach_the_pod_unchanged_and_are_charged_as_the_kubelet_counts_them() {
    let stage = Stage::new();
    let room = json!({"status": {"allocatable": {"cpu": "7", "memory": "7Gi"}}});
    stage.create(&nodes(1).with(room).and(queue(100, "100Gi")));
    let _tutti = stage.start_tutti_with_webhook(defaults());
    let amounts = |count: u32| json!({"cpu": count.to_string(), "memory": format!("{count}Gi")});
    let both = json!({"requests": amounts(1), "limits": amounts(64)});
    // The API server makes a missing request equal to the limit.
    let cases = [
        ("limits", json!({"limits": amounts(4)}), json!({"requests": amounts(4), "limits": amounts(4)}), 4),
        ("requests", json!({"requests": amounts(2)}), json!({"requests": amounts(2)}), 6),
        ("both", both.clone(), both, 7),
        ("neither", json!({}), json!({}), 7),
    ];
    for (running, (name, written, on_pod, total)) in (1..).zip(cases) {
        stage.create(&step(name, "fit", written));
        stage.runs(name, 1);
        assert_eq!(stage.placed(name)[0].0["spec"]["containers"][0]["resources"], on_pod, "{name}");
        let used = ["cpu", "memory"].map(|text| json!({"name": text, "total": amounts(total)[text], "borrowed": "0"}));
        let usage = json!([{"name": DEFAULT_FLAVOR, "resources": used}]);
        stage.has_status(&cluster_queue(STEP_QUEUE, 0), json!({"admittedWorkloads": running, "flavorsUsage": usage}));
    }
    stage.create(&needing("one-more", "1Mi"));
    stage.waits_whole("one-more", "NoFit");
}
