//! `tutti pause`, `resume` and `queues -n`, for a user with rights in one namespace.

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;
use tutti_testbed::wait_for;

use crate::explain::{grant, said, viewer};
use crate::stage::{Stage, defaults, program};

#[test]
fn a_user_sees_their_own_line_and_pauses_and_resumes_their_work() {
    let stage = Stage::new();
    let queues = flavor(DEFAULT_FLAVOR).and(kueue_queue("a", 24)).and(local_queue("a", "a").in_namespace("lab"));
    stage.create(&nodes(3).and(namespace("lab")).and(queues).and(queued_job("secret", 1, "a")));
    let (_tutti, kubeconfig) = (stage.start_tutti(defaults()), viewer(&stage));
    grant(&stage, "tutti", "tutti-view");
    let tutti = |arguments: &[&str]| said(program().args(arguments).arg("--kubeconfig").arg(&kubeconfig));
    let shows = |expected: Value| {
        wait_for(&format!("the line is {expected}"), || {
            let (status, text) = tutti(&["queues", "-n", "lab", "-o", "json"]);
            assert!(status == 0 && !text.contains("secret"), "{text}");
            let line: Value = serde_json::from_str(&text).unwrap();
            let rows = line["gangs"].as_array().unwrap().iter().map(|gang| json!([gang["name"], gang["state"]]));
            (rows.collect::<Value>() == expected).then_some(())
        });
    };
    stage.runs("secret", 1);
    stage.create(&queued_job("first", 2, "a").in_namespace("lab"));
    stage.runs("first", 2);
    stage.create(&queued_job("second", 2, "a").in_namespace("lab"));
    shows(json!([["second", "Waiting"], ["first", "Running"]]));
    wait_for("the table has the reason", || tutti(&["queues", "-n", "lab"]).1.contains("QuotaExceeded").then_some(()));

    let (status, text) = tutti(&["pause", "job/first"]);
    assert!(status == 1 && text.contains("cannot patch"), "{text}");
    grant(&stage, "edit", "system:aggregate-to-edit");
    wait_for("the right is in force", || (tutti(&["pause", "job/first"]).0 == 0).then_some(()));
    stage.runs("second", 2);
    shows(json!([["first", "Paused"], ["second", "Running"]]));

    let pod = format!("pod/{}", stage.pods("second")[0].name());
    for (workload, words) in [(pod.as_str(), "is a part of Job second"), ("job/none", "no Job none")] {
        let (status, text) = tutti(&["pause", workload]);
        assert!(status == 2 && text.contains(words), "{text}");
    }
    assert_eq!(tutti(&["resume", "job", "first"]).0, 0);
    shows(json!([["first", "Waiting"], ["second", "Running"]]));
    stage.finish("second");
    stage.runs("first", 2);
}

#[test]
fn a_queued_job_that_another_scheduler_started_is_stopped_by_a_pause() {
    let stage = Stage::new();
    stage.create(&nodes(1).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 8)));
    let _scheduler = stage.start_kube_scheduler(json!({}));
    let old = job("old", 1).foreign().label("kueue.x-k8s.io/queue-name", "a");
    stage.create(&old);
    stage.runs("old", 1);
    let _tutti = stage.start_tutti(defaults());
    let tutti = |verb| said(program().args([verb, "job/old", "--kubeconfig"]).arg(stage.kubeconfig()));
    assert_eq!(tutti("pause").0, 0);
    wait_for("its pod is gone", || stage.pods("old").is_empty().then_some(()));
    assert_eq!(tutti("resume").0, 0);
    stage.runs("old", 1);
}
