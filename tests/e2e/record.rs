//! `tutti record` beside real schedulers, and what `tutti usage` and a replay make of its file.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tutti::api::parse_time;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;
use tutti_testbed::{Process, elements, stays, text, wait_for, wait_until};

use crate::explain::{said, viewer};
use crate::stage::{A_WHILE, Stage, program};

pub fn start_recorder(stage: &Stage, kubeconfig: &Path, file: &Path) -> Process {
    let recorder =
        stage.sandbox().spawn("record", program().arg("record").arg(file).arg("--kubeconfig").arg(kubeconfig)).unwrap();
    wait_until("it records", || recorder.log().contains("recording"));
    recorder
}

fn new_file(stage: &Stage) -> PathBuf {
    stage.sandbox().new_path("cluster.db")
}

pub fn usage(file: &Path, by: &str) -> Value {
    let output = program().args(["usage", "-o", "json", "--by", by]).arg(file).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn simulated(arguments: &[&str], file: &Path) -> Value {
    let output =
        Command::new(env!("CARGO_BIN_EXE_tutti-sim")).args(arguments).arg(file).args(["-o", "json"]).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn stop(mut recorder: Process) {
    recorder.terminate();
    assert!(recorder.wait().success(), "{}", recorder.log());
}

/// From the pods' own dates, which are in whole seconds. The second figure is how far that can be off.
fn gpu_seconds(stage: &Stage, gangs: &[&str]) -> (f64, f64) {
    let seconds = |date: &Value| parse_time(text(date)).unwrap().seconds() as f64;
    gangs.iter().flat_map(|gang| stage.pods(gang)).fold((0.0, 0.0), |(sum, slack), pod| {
        let (spec, status) = (&pod.0["spec"], &pod.0["status"]);
        let gpus: f64 = text(&spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]).parse().unwrap();
        let bound =
            elements(&status["conditions"]).iter().find(|condition| condition["type"] == "PodScheduled").unwrap();
        let ended = &status["containerStatuses"][0]["state"]["terminated"]["finishedAt"];
        (sum + gpus * (seconds(ended) - seconds(&bound["lastTransitionTime"])), slack + gpus)
    })
}

#[test]
fn kube_schedulers_run_is_recorded_through_a_kill_and_adds_up_and_replays() {
    let stage = Stage::without_crds();
    let (proxy, file) = (stage.proxy(), new_file(&stage));
    let urgent = object("scheduling.k8s.io/v1", "PriorityClass", "urgent").with(json!({"value": 100}));
    stage.create(&nodes(3).and(urgent));
    let _scheduler = stage.start_kube_scheduler(json!({}));
    let mut recorder = start_recorder(&stage, proxy.kubeconfig(), &file);
    stage.create(&job("wide", 2).foreign().and(pod("small").gpus(3).foreign()));
    stage.runs("wide", 2);
    stage.runs("small", 1);
    stage.create(&job("later", 1).foreign());
    wait_until("all three are committed", || usage(&file, "queue")["total"]["waiting"] == 1);

    recorder.kill();
    stays("the last Job waits", 3 * A_WHILE, || stage.placed("later").is_empty());
    stage.finish("wide");
    stage.runs("later", 1);
    let recorder = start_recorder(&stage, proxy.kubeconfig(), &file);
    proxy.cut_watches();
    stays("it runs", 3 * A_WHILE, || stage.placed("later").len() == 1);
    ["later", "small"].iter().for_each(|gang| stage.finish(gang));
    let (expected, slack) = gpu_seconds(&stage, &["wide", "small", "later"]);
    assert!(expected > 4.0 * slack);
    let total = wait_for("the sums agree", || {
        let total = usage(&file, "namespace")["total"].take();
        ((total["gpuHours"].as_f64().unwrap() * 3600.0 - expected).abs() < slack).then_some(total)
    });
    assert!(total["started"] == 3 && total["evictions"] == 0 && total["wait"]["max"].as_f64() > Some(3.0), "{total}");

    stage.create(&pods("low", 3).foreign());
    stage.runs("low", 3);
    stage.create(&pod("high").foreign().pod_spec(json!({"priorityClassName": "urgent"})));
    stage.runs("high", 1);
    wait_until("the preemption is committed", || usage(&file, "queue")["total"]["started"] == 7);
    stop(recorder);
    let usage = usage(&file, "queue");
    assert!(usage["total"]["evictions"] == 1 && usage["total"]["lostGpuHours"].as_f64() > Some(0.0), "{usage}");
    let causes: Vec<&str> = elements(&usage["gaps"]).iter().map(|gap| text(&gap["cause"])).collect();
    assert!(causes[0] == "RecorderStopped" && causes[1..].contains(&"WatchBroke"), "{causes:?}");
    assert_eq!(proxy.writes(), [""; 0]);

    let cases = simulated(&["compare", "--vs", "recorded"], &file)["cases"].take();
    assert_eq!([&cases[0]["summary"]["finished"], &cases[1]["summary"]["finished"]], [7, 7]);
}

#[test]
fn tuttis_own_run_replays_to_the_same_order_of_starts_and_has_its_users() {
    let stage = Stage::new();
    let file = new_file(&stage);
    let queues = cluster_queue("a", 16)
        .and(cluster_queue("b", 16))
        .in_cohort("lab")
        .and(local_queue("a", "a"))
        .and(local_queue("b", "b"));
    stage.create(&nodes(4).and(flavor(DEFAULT_FLAVOR)).and(queues).and(workload_priority("high", 10)));
    let _tutti = stage.start_tutti_with_webhook(json!({}));
    let recorder = start_recorder(&stage, stage.kubeconfig(), &file);
    let submit = |user: &str, job: Objects| {
        let file = stage.sandbox().write("job.json", job.first().to_string()).unwrap();
        stage.kubectl(&["create", "--as", user, "--as-group", "system:masters", "--filename", &file.to_string_lossy()]);
    };
    // A gang's pods end one by one here, and together in the replay. All that wait are of one size, so it is the same.
    submit("ada", job("first", 3).in_local_queue("a"));
    stage.runs("first", 3);
    submit("ada", job("second", 3).in_local_queue("a"));
    submit("bob", job("third", 3).in_local_queue("b"));
    submit("bob", job("urgent", 3).in_local_queue("b").label("kueue.x-k8s.io/priority-class", "high"));
    submit("ada", job("small", 1).in_local_queue("a"));
    stage.runs("small", 1);

    // Whatever has started is finished, one at a time.
    let mut left = vec![("first", 3), ("second", 3), ("third", 3), ("urgent", 3), ("small", 1)];
    while !left.is_empty() {
        let running = || left.iter().position(|(name, size)| stage.placed(name).len() == *size);
        let (name, size) = left.remove(wait_for("a Job runs", running));
        stays("it runs", A_WHILE, || stage.placed(name).len() == size);
        stage.finish(name);
    }
    let db = rusqlite::Connection::open(&file).unwrap();
    let ended = || db.query_row("SELECT count(ended) FROM workloads", [], |row| row.get::<_, u32>(0)).unwrap();
    wait_until("all have ended in the record", || ended() == 5);
    stop(recorder);

    let mut starts = db.prepare("SELECT name, started FROM workloads ORDER BY started").unwrap();
    let starts: Vec<(String, i64)> = starts.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect();
    let replayed = simulated(&["run"], &file);
    let start_of = |name: &str| {
        elements(&replayed["gangs"]).iter().find(|gang| gang["name"] == name).unwrap()["startedAt"].as_f64().unwrap()
    };
    // Jobs that are admitted within milliseconds get their pods in whichever order the Job controller likes.
    let rounds: Vec<_> = starts.chunk_by(|a, b| b.1 - a.1 < 1000).collect();
    let is_before =
        |a: &[(String, i64)], b: &[(String, i64)]| a.iter().all(|a| b.iter().all(|b| start_of(&a.0) < start_of(&b.0)));
    assert!(rounds.len() >= 3 && rounds.is_sorted_by(|a, b| is_before(a, b)), "{starts:?} {replayed}");
    let submitted = ["first", "second", "third", "urgent", "small"];
    assert!(!submitted.map(start_of).is_sorted(), "the order proves nothing");
    let users = usage(&file, "user");
    assert_eq!(
        elements(&users["rows"]).iter().map(|row| json!([row["name"], row["started"]])).collect::<Value>(),
        json!([["ada", 3], ["bob", 2]])
    );
}

#[test]
fn a_recorder_that_has_slept_marks_a_gap_and_charges_nobody_for_it() {
    let stage = Stage::without_crds();
    let file = new_file(&stage);
    stage.create(&nodes(1).and(pod("short").foreign().on_node("node-0")));
    let mut recorder = start_recorder(&stage, stage.kubeconfig(), &file);
    recorder.freeze();
    stage.delete(&pod("short"));
    std::thread::sleep(std::time::Duration::from_secs(7));
    recorder.thaw();
    let gap = wait_for("a gap is committed", || usage(&file, "queue")["gaps"].get(0).cloned());
    let ended = "SELECT ended <= (SELECT min(since) FROM gaps) FROM runs";
    let db = rusqlite::Connection::open(&file).unwrap();
    assert!(db.query_row(ended, [], |row| row.get::<_, bool>(0)).unwrap(), "{gap}");
}

#[test]
fn without_the_rights_it_says_so_and_makes_no_file() {
    let stage = Stage::without_crds();
    stage.create(&namespace("lab"));
    let (file, kubeconfig) = (new_file(&stage), viewer(&stage));
    let (status, text) = said(program().arg("record").arg(&file).arg("--kubeconfig").arg(kubeconfig));
    assert!(status == 1 && text.contains("can't list pods") && !file.exists(), "{text}");
}
