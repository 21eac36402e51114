//! What queues say about themselves: in their status, and through `tutti queues`.

use std::process::Output;

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::{
    DEFAULT_FLAVOR, cluster_queue, cohort, flavor, kueue_queue, local_queue, queued_job, volcano_queue,
};
use tutti_testbed::manifests::{GPU, Objects, nodes, pod, volcano_gang};
use tutti_testbed::{Fault, Port, Requests, stays, wait_for, wait_until};

use crate::stage::{A_WHILE, Stage, defaults, program};

/// Waits until the queue's `Active` condition gives this reason, and returns the condition.
#[track_caller]
fn is(stage: &Stage, queue: &Objects, reason: &str) -> Value {
    wait_for(&format!("{} is {reason}", queue.first()["metadata"]["name"]), || {
        Some(stage.get(queue)["status"]["conditions"][0].clone()).filter(|active| active["reason"] == reason)
    })
}

/// The line for GPUs in one of the lists of a Kueue status.
fn gpus(stage: &Stage, queue: &Objects, list: &str) -> Value {
    let lines = stage.get(queue)["status"][list][0]["resources"].clone();
    lines.as_array().into_iter().flatten().find(|line| line["name"] == GPU).cloned().unwrap_or_default()
}

/// Queue `a` borrows all of `b`'s quota for one Job, and another waits.
fn borrower(stage: &Stage) {
    stage.create(&nodes(3).and(flavor(DEFAULT_FLAVOR)).and(cohort("lab")));
    stage.create(&kueue_queue("a", 8).and(kueue_queue("b", 8)).in_cohort("lab"));
    stage.create(&queued_job("first", 2, "a"));
    stage.runs("first", 2);
    stage.create(&queued_job("second", 1, "a"));
}

fn tutti_queues(kubeconfig: &std::path::Path, flags: &[&str]) -> Output {
    program().arg("queues").arg("--kubeconfig").arg(kubeconfig).args(flags).output().unwrap()
}

/// The lines, with single spaces between their words.
fn rows(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn kueues_objects_show_use_and_counts_and_are_left_alone_while_nothing_changes() {
    let stage = Stage::new();
    let (_tutti, proxy) = stage.start_tutti_behind_proxy(json!({"fairSharing": {"enable": true}}));
    borrower(&stage);
    let (queue, local) = (cluster_queue("a", 8), local_queue("a", "a"));
    for object in [&queue, &local] {
        stage.has_status(object, json!({"pendingWorkloads": 1, "reservingWorkloads": 1, "admittedWorkloads": 1}));
        assert_eq!(is(&stage, object, "Ready")["status"], "True");
    }
    for list in ["flavorsReservation", "flavorsUsage"] {
        assert_eq!(gpus(&stage, &queue, list), json!({"name": GPU, "total": "16", "borrowed": "8"}));
        assert_eq!(gpus(&stage, &local, list), json!({"name": GPU, "total": "16"}));
    }
    stage.has_status(&queue, json!({"fairSharing": {"weightedShare": 500}}));
    stage.has_status(&cohort("lab"), json!({"fairSharing": {"weightedShare": 0}}));
    assert_eq!(
        rows(&stage.kubectl(&["get", "clusterqueues"])),
        ["NAME COHORT PENDING WORKLOADS", "a lab 1", "b lab 0"]
    );

    std::thread::sleep(A_WHILE);
    let writes = || proxy.writes().iter().filter(|write| write.contains("kueue.x-k8s.io")).count();
    let before = writes();
    stage.patch(&nodes(1), json!({"metadata": {"labels": {"unrelated": "change"}}}));
    stays("no status is written", 2 * A_WHILE, || writes() == before);

    stage.finish("first");
    stage.has_status(&queue, json!({"pendingWorkloads": 0, "admittedWorkloads": 1}));
    wait_until("the loan has ended", || gpus(&stage, &queue, "flavorsUsage")["borrowed"] == "0");
}

#[test]
fn a_cluster_that_serves_only_v1beta1_gets_that_versions_fields() {
    let stage = Stage::without_crds();
    stage.install_crds(&stage.tuttis_crds().replace("name: v1beta2", "name: v1beta1"));
    let old = |objects: Objects| objects.with(json!({"apiVersion": "kueue.x-k8s.io/v1beta1"}));
    let queues = cluster_queue("a", 0).and(cluster_queue("b", 8)).spec(json!({"cohort": "lab"}));
    let local = old(local_queue("a", "a"));
    stage.create(&nodes(1).and(old(flavor(DEFAULT_FLAVOR).and(queues))).and(local.clone()));
    let _tutti = stage.start_tutti(defaults());
    stage.create(&queued_job("train", 1, "a"));
    stage.runs("train", 1);
    wait_until("the LocalQueue shows its use", || gpus(&stage, &local, "flavorUsage")["total"] == "8");
    assert_eq!(stage.get(&local)["status"].get("flavorsUsage"), None);
}

#[test]
fn a_volcano_queue_is_opened_and_shows_its_use_and_once_closed_stays_so() {
    let (stage, queue) = (Stage::new(), volcano_queue("a"));
    stage.create(&nodes(2).and(queue.clone()).and(volcano_gang("train", 2).in_volcano_queue("a")));
    let _tutti = stage.start_tutti(defaults());
    stage.has_status(&queue, json!({"state": "Open", "running": 1}));
    let allocated = || stage.get(&queue)["status"]["allocated"].take();
    assert_eq!([&allocated()[GPU], &allocated()["cpu"], &allocated()["memory"]], ["16", "2", "2Gi"]);

    let close = r#"{"status": {"state": "Closed"}}"#;
    stage.kubectl(&["patch", "queues.scheduling.volcano.sh/a", "--subresource=status", "--type=merge", "-p", close]);
    stage.create(&volcano_gang("late", 1).in_volcano_queue("a"));
    stage.waits_whole("late", "QueueStopped");
    stage.finish("train");
    let idle = json!({"cpu": "0", "memory": "0"});
    stage.has_status(&queue, json!({"state": "Closed", "running": 0, "pending": 1, "allocated": idle}));
}

#[test]
fn a_faulty_queue_says_why_and_the_others_carry_on() {
    let stage = Stage::new();
    let checks = json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "a"}]}});
    let faulty = [
        (cluster_queue("negative", -1), "Invalid", "nominalQuota"),
        (cluster_queue("checked", 8).spec(checks), "AdmissionCheckNotFound", "AdmissionCheck a doesn't exist"),
        (cluster_queue("flavorless", 8).quota(&[("absent", 8)]), "FlavorNotFound", "absent"),
        (cluster_queue("circular", 8).in_cohort("loop"), "CohortCycle", "loop"),
    ];
    faulty.iter().for_each(|(queue, ..)| stage.create(queue));
    stage.create(&cohort("loop").in_cohort("loop").and(local_queue("negative", "negative")));
    stage.create(&volcano_queue("greedy").spec(json!({"deserved": {GPU: 9}, "capability": {GPU: 8}})));
    stage.create(
        &nodes(1).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("sound", 8)).and(queued_job("train", 1, "sound")),
    );
    let _tutti = stage.start_tutti(defaults());

    stage.runs("train", 1);
    for (queue, reason, words) in &faulty {
        let active = is(&stage, queue, reason);
        assert!(active["status"] == "False" && active["message"].as_str().unwrap().contains(words), "{active}");
    }
    is(&stage, &local_queue("negative", ""), "ClusterQueueIsInactive");
    let told = wait_for("the Volcano Queue has an Event", || stage.told("Queue", "greedy", "Invalid").pop());
    assert!(told.contains("spec.deserved"), "{told}");
    wait_until("the Cohort has an Event", || stage.told("Cohort", "loop", "CohortCycle").len() == 1);

    stage.create(&flavor("absent"));
    is(&stage, &faulty[2].0, "Ready");
}

#[test]
fn a_status_that_was_refused_is_written_later() {
    let stage = Stage::new();
    let (_tutti, proxy) = stage.start_tutti_behind_proxy(defaults());
    stage.create(&flavor(DEFAULT_FLAVOR));
    // The rule goes by the last segment but one of the path, which for a status is the object's name.
    let refusal = proxy.inject(Fault::Refuse(500), Requests::changes("unlucky").times(1));
    stage.create(&cluster_queue("unlucky", 8));
    is(&stage, &cluster_queue("unlucky", 8), "Ready");
    assert_eq!(refusal.hits(), 1);
}

#[test]
fn no_queue_is_written_to_under_write_queue_status_false() {
    let stage = Stage::new();
    stage.create(&volcano_queue("faulty").spec(json!({"type": "yarn"})));
    let (_tutti, proxy) = stage.start_tutti_behind_proxy(json!({"writeQueueStatus": false}));
    borrower(&stage);
    stays("queues are left alone", 2 * A_WHILE, || {
        !proxy.writes().iter().any(|write| write.contains("queues/") || write.contains("cohorts/"))
    });
    assert_eq!(stage.events("Queue", "faulty").len(), 0);
}

#[test]
fn tutti_queues_shows_the_tree_and_who_waits_and_writes_nothing() {
    let stage = Stage::new();
    let tutti = stage.start_tutti(defaults());
    borrower(&stage);
    drop(tutti);
    stage.create(&cluster_queue("negative", -1).and(pod("lost").in_local_queue("absent")).and(pod("ready")));
    let proxy = stage.proxy();

    let table = String::from_utf8(tutti_queues(proxy.kubeconfig(), &[]).stdout).unwrap();
    for (start, end) in [
        ("Cohort/lab Ready 1 1", ""),
        ("ClusterQueue/a Ready 1 1 default", ""),
        ("", "nvidia.com/gpu 8 16 16 8"),
        ("default/a a Ready 1 1", ""),
        ("ClusterQueue/negative is inactive:", ""),
        ("Job default/second ClusterQueue/a 0 1", "QuotaExceeded"),
        ("Pod default/lost - 0 1", "QueueNotFound"),
    ] {
        assert!(rows(&table).iter().any(|row| row.starts_with(start) && row.ends_with(end)), "{start}…{end}\n{table}");
    }

    let all: Value = serde_json::from_slice(&tutti_queues(proxy.kubeconfig(), &["-o", "json"]).stdout).unwrap();
    let find =
        |list: &Value, key, name| list.as_array().unwrap().iter().find(|object| object[key] == name).unwrap().clone();
    let queue = find(&all["queues"], "name", "a");
    assert_eq!(queue["parent"], json!({"kind": "Cohort", "name": "lab"}));
    let line =
        json!({"flavor": "default", "resource": GPU, "nominal": "8", "limit": "16", "used": "16", "borrowed": "8"});
    assert_eq!(find(&queue["quota"], "resource", GPU), line);
    assert_eq!(find(&all["waiting"], "name", "second")["reason"]["code"], "QuotaExceeded");
    assert_eq!(find(&all["waiting"], "name", "ready")["reason"], Value::Null);
    assert_eq!(proxy.writes(), [""; 0]);
}

#[test]
fn tutti_queues_needs_no_crds_and_says_what_went_wrong() {
    let stage = Stage::without_crds();
    let bare = tutti_queues(stage.kubeconfig(), &[]);
    assert!(bare.status.success() && String::from_utf8_lossy(&bare.stdout).contains("No gang waits."), "{bare:?}");

    let mistyped = tutti_queues(stage.kubeconfig(), &["-n", "absent"]);
    assert!(String::from_utf8_lossy(&mistyped.stderr).contains("there is no namespace absent"), "{mistyped:?}");

    let (proxy, closed) = (stage.proxy(), Port::reserve().unwrap());
    proxy.inject(Fault::Refuse(403), Requests::lists("jobs"));
    for (kubeconfig, code, words) in [
        (proxy.kubeconfig().to_owned(), 1, "can't list /apis/batch/v1/jobs"),
        (proxy.kubeconfig().to_owned(), 1, "For one namespace's queues, add -n"),
        (stage.kubeconfig_for(&format!("http://{}", closed.address())), 1, "can't reach the API server"),
        (stage.sandbox().new_path("absent"), 2, "is not a usable kubeconfig"),
    ] {
        let output = tutti_queues(&kubeconfig, &[]);
        assert!(String::from_utf8_lossy(&output.stderr).contains(words) && output.stdout.is_empty(), "{output:?}");
        assert_eq!(output.status.code(), Some(code));
    }
}
