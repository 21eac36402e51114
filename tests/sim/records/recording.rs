//! What the recorder writes down, whoever schedules, and how `tutti usage` adds it up.

use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::sets::{job_set, role};

use super::*;

const WORKLOADS: &str = "SELECT kind, name, MINUTE(submitted), MINUTE(started), MINUTE(ended) FROM workloads";
const RUNS: &str = "SELECT pod, MINUTE(started), MINUTE(ended), outcome, MINUTE(lost_since) FROM runs ORDER BY pod";
const USER: &str = "scheduling.tutti.dev/user";

fn figures(row: &Value) -> Value {
    json!([row["name"], row["gpuHours"], row["lostGpuHours"], row["evictions"], row["wait"]["max"]])
}

fn rows(usage: &Value) -> Value {
    usage["rows"].as_array().unwrap().iter().map(figures).collect()
}

/// Kueue admits a Job after an hour, suspends it for one, and lets it run for three.
fn under_kueue(suspension_comes_first: bool) -> Story {
    let flavor = |name| flavor(name).spec(json!({"nodeLabels": {"model": name}}));
    let queues = cluster_queue("big", 0).quota(&[("a100", 16), ("h100", 16)]).and(local_queue("team", "big"));
    let mut story =
        Story::recorded(&nodes(2).label("model", "h100").and(flavor("a100")).and(flavor("h100")).and(queues));
    let suspend = |is_on: bool| json!({"spec": {"suspend": is_on}});
    story.create(&queued_job("train", 2, "team").foreign().annotation(USER, "ada"));
    story.at(60).patch(Kind::Job, "train", suspend(false)).run("train", 0..2).at(120);
    if suspension_comes_first {
        story.patch(Kind::Job, "train", suspend(true));
    }
    story.delete(Kind::Pod, "train-0").delete(Kind::Pod, "train-1").patch(Kind::Job, "train", suspend(true));
    story.at(180).patch(Kind::Job, "train", suspend(false)).run("train", 0..2);
    story.at(360).complete("train", &["train-0", "train-1"]).at(400);
    story
}

#[test]
fn a_job_that_kueue_suspends_has_lost_its_work_whichever_watch_is_ahead() {
    for mut story in [true, false].map(under_kueue) {
        assert_eq!(story.rows(WORKLOADS), ["Job train 0 60 360"]);
        assert_eq!(story.rows("SELECT MINUTE(time), cause FROM evictions"), ["120 Suspended"]);
        for (by, name) in [("queue", "big"), ("namespace", "default"), ("user", "ada")] {
            let usage = story.usage(&format!("--by {by}"));
            assert_eq!(rows(&usage), json!([[name, 64.0, 16.0, 1, 3600.0]]));
            assert_eq!(figures(&usage["rows"][0]["flavors"][0]), json!(["h100", 64.0, 16.0, 1, 3600.0]));
        }
    }
}

#[test]
fn usage_since_a_time_cuts_the_runs_there() {
    let mut story = under_kueue(true);
    assert_eq!(rows(&story.usage(&format!("--since {}", date(90)))), json!([["big", 56.0, 8.0, 1, null]]));
    assert_eq!(rows(&story.usage(&format!("--since {}", date(361)))), json!([]));
    let table = story.usage_text("");
    let expected = "QUEUE  FLAVOR  GPU-HOURS  LOST  EVICTIONS  STARTED  WAITING  MEDIAN WAIT  95%  LONGEST\n\
                    big    h100    64         16    1          1        0        1h           1h   1h\n";
    assert!(table.starts_with(expected), "{table}");
}

#[test]
fn every_schedulers_way_to_evict_is_known_and_a_deletion_is_none() {
    let mut story = Story::recorded(&nodes(1));
    let kueues = json!({"type": "TerminationTarget", "status": "True", "reason": "WorkloadEvictedDueToPreempted"});
    let ways = [
        ("drained", json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"})),
        ("kube", preempted()),
        ("kueue", kueues),
        ("user", json!({"type": "Ready", "status": "True"})),
        ("volcano", json!({"type": "Ready", "status": "False", "reason": "Evict"})),
    ];
    for (name, _) in &ways {
        story.create(&pod(name).gpus(1).foreign()).bind(name, "node-0");
    }
    story.at(30).patch(
        Kind::Pod,
        "kube",
        json!({"metadata": {"annotations": {"scheduling.tutti.dev/checkpoint-at": date(20)}}}),
    );
    story.at(60);
    for (name, condition) in ways {
        story.evict(name, condition);
    }
    let runs = [
        "drained 0 60 Evicted 0",
        "kube 0 60 Evicted 20",
        "kueue 0 60 Evicted 0",
        "user 0 60 Deleted -",
        "volcano 0 60 Evicted 0",
    ];
    assert_eq!(story.rows(RUNS), runs);
    assert_eq!(
        story.rows("SELECT cause FROM evictions"),
        ["EvictionByEvictionAPI", "Preempted", "Preempted", "Preempted"]
    );
}

#[test]
fn a_gang_has_started_once_its_minimum_has_and_one_that_never_did_has_no_wait() {
    let mut story = Story::recorded(&nodes(2).and(job("split", 2).foreign()).and(job("stuck", 2).foreign()));
    story.create(&job("cancelled", 1).foreign()).create_pod_of("cancelled", "cancelled-0");
    story.at(10).run("split", [0]).run("stuck", [1]).at(40).run("split", [1]);
    story.at(50).delete(Kind::Job, "cancelled").delete(Kind::Pod, "cancelled-0");
    story.at(70).complete("split", &["split-0", "split-1"]);
    let mut workloads = story.rows(WORKLOADS);
    workloads.sort();
    assert_eq!(workloads, ["Job cancelled 0 - 50", "Job split 0 40 70", "Job stuck 0 - -"]);
    let total = story.usage("")["total"].take();
    assert_eq!(
        json!([total["gpuHours"], total["started"], total["waiting"], total["wait"]["max"]]),
        json!([20.0, 1, 1, 2400.0])
    );
}

#[test]
fn a_restart_marks_its_gap_and_counts_nothing_twice() {
    let jobs = ["done", "ends", "lasts", "vanishes"];
    let mut story = Story::recorded(&nodes(2));
    for name in jobs {
        story.create(&job(name, 1).gpus(1)).run(name, [0]);
    }
    story.at(10).complete("done", &["done-0"]).at(20).kill_recorder();
    story.at(30).complete("ends", &["ends-0"]).delete(Kind::Job, "vanishes").delete(Kind::Pod, "vanishes-0");
    story.delete(Kind::Node, "node-1").create(&job("unseen", 1).gpus(1)).at(35).run("unseen", [0]);
    story.at(45).complete("unseen", &["unseen-0"]).at(50).start_recorder().at(60);

    let runs = [
        "done-0 0 10 Succeeded -",
        "ends-0 0 30 Succeeded -",
        "lasts-0 0 - - -",
        "unseen-0 35 45 Succeeded -",
        "vanishes-0 0 20 Unknown -",
    ];
    assert_eq!(story.rows(RUNS), runs);
    let workloads =
        ["Job done 0 0 10", "Job ends 0 0 30", "Job lasts 0 0 -", "Job vanishes 0 0 20", "Job unseen 30 35 45"];
    assert_eq!(story.rows(WORKLOADS), workloads);
    assert_eq!(story.rows("SELECT pods, gpus FROM workloads GROUP BY 1, 2"), ["1 1"]);
    assert_eq!(story.rows("SELECT name, until IS NULL FROM objects WHERE kind = 'Node'"), ["node-0 1", "node-1 0"]);
    let usage = story.usage("");
    assert_eq!(usage["gaps"], json!([{"since": date(20), "until": date(50), "cause": "RecorderStopped"}]));
    assert!(story.usage_text("").contains("The record has 1 gap, of 30m in all."));
}

#[test]
fn a_broken_watch_is_a_gap_too() {
    let mut story = Story::recorded(&nodes(1));
    story.create(&pod("lost")).bind("lost", "node-0").at(10).tell(vec![Input::Relisting(Kind::Pod).into()]);
    story.objects.remove(&(Kind::Pod, "lost".into()));
    story.at(25).list(&[Kind::Pod]);
    assert_eq!(story.rows(RUNS), ["lost 0 10 Unknown -"]);
    assert_eq!(story.rows("SELECT MINUTE(since), MINUTE(until), cause FROM gaps"), ["10 25 WatchBroke"]);
}

#[test]
fn pods_that_are_seen_before_their_owner_make_one_workload_with_it() {
    let mut story = Story::recorded(&nodes(2).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("team", 16)));
    let member = |name| {
        pod(name)
            .label("training.kubeflow.org/job-name", "torch")
            .label("training.kubeflow.org/operator-name", "pytorchjob-controller")
            .label("training.kubeflow.org/replica-type", "worker")
    };
    story.create(&member("torch-0").and(member("torch-1"))).bind("torch-0", "node-0");
    let worker = json!({"replicas": 2, "template": job("torch", 2).first()["spec"]["template"]});
    let owner =
        object("kubeflow.org/v1", "PyTorchJob", "torch").spec(json!({"pytorchReplicaSpecs": {"Worker": worker}}));
    story.create(&owner.in_local_queue("team")).at(5).bind("torch-1", "node-1").at(65);
    story.create(&job_set("set", [role("node", 2)]).in_local_queue("team").spec(json!({"suspend": true})));
    let workloads = "SELECT kind, name, queue, pods, gpus, MINUTE(started), (SELECT count(*) FROM runs WHERE workload = w.id) FROM workloads w";
    assert_eq!(story.rows(workloads), ["PyTorchJob torch team 2 16 5 2", "JobSet set team 2 16 - 0"]);
    assert_eq!(story.rows("SELECT DISTINCT queue FROM runs"), ["team"]);
}

#[test]
fn a_name_that_is_used_again_is_another_workload() {
    let mut story = Story::recorded(&nodes(1).and(volcano_gang("train", 1)));
    story.bind("train-0", "node-0").at(10).succeed(&["train-0"]).at(15).delete(Kind::Pod, "train-0");
    story.at(20).create(&pods("train", 1).in_volcano_group("train")).at(25).bind("train-0", "node-0");
    story.at(30).succeed(&["train-0"]).delete(Kind::VolcanoPodGroup, "train").at(40).create(&volcano_group("train", 1));
    assert_eq!(story.rows(WORKLOADS), ["PodGroup train 0 0 10", "PodGroup train 20 25 30", "PodGroup train 40 - -"]);
}

#[test]
fn editing_a_workload_moves_none_of_its_usage() {
    let mut story =
        Story::recorded(&nodes(1).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("own", 8)).and(kueue_queue("other", 8)));
    story.create(&job("train", 1).in_local_queue("own").annotation(USER, "ada")).run("train", [0]).at(30);
    story.patch(
        Kind::Job,
        "train",
        json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "other"}, "annotations": {USER: "bob"}}}),
    );
    story.at(60).complete("train", &["train-0"]).delete(Kind::Job, "train").delete(Kind::Pod, "train-0");
    assert_eq!(rows(&story.usage("")), json!([["own", 8.0, 0.0, 0, 0.0]]));
    assert_eq!(rows(&story.usage("--by user")), json!([["ada", 8.0, 0.0, 0, 0.0]]));
}

#[test]
fn gpus_through_claims_count() {
    let example = include_str!("../../../examples/devices/cluster.yaml");
    let devices = tutti::files::documents(example).unwrap().into_iter();
    let devices: Vec<Value> =
        devices.filter(|object| ["DeviceClass", "ResourceSlice"].contains(&text(&object["kind"]))).collect();
    let slice = &devices.iter().find(|object| object["kind"] == "ResourceSlice").unwrap()["spec"];
    let (node_name, class) = (text(&slice["nodeName"]), &devices[0]["metadata"]["name"]);
    let mut story = Story::recorded(&node(node_name).gpus(0));
    for device in &devices {
        story.create(&object("v1", "", "").with(device.clone()));
    }

    let result = |index: usize| json!({"request": "gpu", "driver": slice["driver"], "pool": slice["pool"]["name"], "device": slice["devices"][index]["name"]});
    let claim = object("resource.k8s.io/v1", "ResourceClaim", "two")
        .spec(json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": class, "count": 2}}]}}));
    let claimant = pod("user")
        .gpus(0)
        .foreign()
        .pod_spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "two"}]}));
    story.create(&claim.and(claimant)).bind("user", node_name);
    story.patch(
        Kind::ResourceClaim,
        "two",
        json!({"status": {"allocation": {"devices": {"results": [result(0), result(1)]}}}}),
    );
    story.at(60).patch(Kind::ResourceClaim, "two", json!({"status": {"allocation": null}})).succeed(&["user"]);
    assert_eq!(story.usage("")["total"]["gpuHours"], 2.0);
    let replayed = story.asked("run", "")["summary"].take();
    assert_eq!(
        json!([replayed["finished"], replayed["gpuHours"], replayed["gpus"]]),
        json!([1, 2.0, slice["devices"].as_array().unwrap().len()])
    );
}

#[test]
fn names_stay_text_and_no_secret_is_kept() {
    let hostile = "=cmd|'/c calc'!A1\"; DROP TABLE runs; --\u{1b}[2J\n";
    let secret = json!({"containers": [{
        "name": "main", "image": "hush", "command": ["hush"], "args": ["hush"], "env": [{"name": "hush", "value": "hush"}],
        "resources": {"limits": {"nvidia.com/gpu": 1}},
    }], "serviceAccountName": "hush", "volumes": [{"name": "hush", "secret": {"secretName": "hush"}}]});
    let mut story = Story::recorded(&nodes(1).annotation("note", "hush"));
    let job =
        job("train", 1).pod_spec(secret).annotation(USER, hostile).annotation("note", "hush").label("note", "hush");
    story.create(&job).run("train", [0]).at(60);
    assert_eq!(story.usage("--by user")["rows"][0]["name"], hostile);
    let csv = story.usage_text("--by user -o csv");
    assert!(
        csv.lines()
            .nth(1)
            .unwrap()
            .starts_with(r#""'=cmd|'/c calc'!A1""; DROP TABLE runs; --\u{1b}[2J\n","",1.000000,"#),
        "{csv}"
    );
    assert!(!story.usage_text("--by user").contains('\u{1b}'));
    let bytes = std::fs::read(story.sim.path(FILE)).unwrap();
    assert!(bytes.windows(5).any(|word| word == b"train") && !bytes.windows(4).any(|word| word == b"hush"));
}
