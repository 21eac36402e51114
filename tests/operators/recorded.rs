//! `tutti record` where the real Kueue or the real Volcano does the scheduling.

use std::path::PathBuf;
use std::process::Command;

use rusqlite::Connection;
use serde_json::{Value, json};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::unclaimed::{plain_job, plain_pod};
use tutti_testbed::manifests::*;
use tutti_testbed::{Operator, Process};

use crate::site::soon;
use crate::stage::{Stage, program};

const WORKLOADS: &str =
    "SELECT concat_ws(' ', kind, name, queue, min_members, started > 0, ended > 0) FROM workloads ORDER BY name";
const EVICTIONS: &str = "SELECT name || ' ' || cause FROM evictions JOIN workloads ON id = workload ORDER BY name";
const RUNS: &str =
    "SELECT concat_ws(' ', name, count(*), flavor, outcome) FROM runs JOIN workloads w ON w.id = workload
    GROUP BY name, flavor, outcome";

struct Recording {
    file: PathBuf,
    _recorder: Process,
}

impl Recording {
    fn of(stage: &Stage) -> Recording {
        let (file, mut command) = (stage.sandbox().new_path("cluster.db"), program());
        command.arg("record").arg(&file).arg("--kubeconfig").arg(stage.kubeconfig());
        let recorder = stage.sandbox().spawn("record", &mut command).unwrap();
        soon("it records", || recorder.log().contains("recording"));
        Recording { file, _recorder: recorder }
    }

    fn rows(&self, sql: &str) -> Vec<String> {
        let db = Connection::open(&self.file).unwrap();
        db.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    fn wait_until_all_has_ended(&self) {
        soon("all work has ended", || self.rows("SELECT name FROM workloads WHERE ended IS NULL").is_empty());
    }

    /// How many gangs finish in the replay, and how many really did.
    fn finished(&self) -> [Value; 2] {
        let mut sim = Command::new(env!("CARGO_BIN_EXE_tutti-sim"));
        let output = sim.args(["compare", "--vs", "recorded", "-o", "json"]).arg(&self.file).output().unwrap();
        let results: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        [0, 1].map(|case| results["cases"][case]["summary"]["finished"].clone())
    }
}

#[track_caller]
fn runs(stage: &Stage, gang: &str, size: usize) {
    soon(&format!("{gang} runs with {size} pods"), || {
        stage.placed(gang).iter().filter(|pod| pod.phase() == "Running").count() == size
    });
}

#[test]
fn kueues_admissions_and_preemptions_are_recorded_and_replay() {
    let stage = Stage::without_crds();
    let (_kueue, _scheduler) = (stage.start_operator(Operator::Kueue), stage.start_kube_scheduler(json!({})));
    let queue =
        kueue_queue("team", 24).spec_of("ClusterQueue", json!({"preemption": {"withinClusterQueue": "LowerPriority"}}));
    stage.create(&nodes(3).and(flavor(DEFAULT_FLAVOR)).and(queue).and(workload_priority("high", 9)));
    let recording = Recording::of(&stage);
    stage.create(&plain_job("low", 2).and(plain_pod("lone")).in_local_queue("team"));
    runs(&stage, "low", 2);
    runs(&stage, "lone", 1);
    stage.create(&plain_job("urgent", 3).in_local_queue("team").label("kueue.x-k8s.io/priority-class", "high"));
    runs(&stage, "urgent", 3);
    stage.finish("urgent");
    runs(&stage, "low", 2);
    stage.finish("low");

    recording.wait_until_all_has_ended();
    assert_eq!(recording.rows(WORKLOADS), ["Pod lone team 1 1 1", "Job low team 2 1 1", "Job urgent team 3 1 1"]);
    assert_eq!(recording.rows(EVICTIONS), ["lone Preempted", "low Suspended"]);
    assert_eq!(
        recording.rows(RUNS),
        ["lone 1 default Evicted", "low 2 default Evicted", "low 2 default Succeeded", "urgent 3 default Succeeded"]
    );
    assert_eq!(recording.rows("SELECT name FROM workloads WHERE priority = 9"), ["urgent"]);
    assert_eq!(recording.finished(), [3, 3]);
}

#[test]
fn volcanos_gangs_and_preemptions_are_recorded_and_replay() {
    let stage = Stage::without_crds();
    let _volcano = [Operator::Volcano, Operator::VolcanoScheduler].map(|operator| stage.start_operator(operator));
    let high = object("scheduling.k8s.io/v1", "PriorityClass", "high").with(json!({"value": 9}));
    stage.create(&nodes(2).and(high));
    let recording = Recording::of(&stage);
    let gang = |name: &str, size, priority: Value| {
        let members = job(name, size).spec(json!({
            "backoffLimit": 6,
            "template": {"metadata": {"annotations": {"scheduling.k8s.io/group-name": name}}, "spec": {"schedulerName": "volcano"}},
        }));
        volcano_group(name, size).spec(priority.clone()).and(members.pod_spec(priority))
    };
    stage.create(&gang("low", 2, json!({})));
    runs(&stage, "low", 2);
    stage.create(&gang("urgent", 2, json!({"priorityClassName": "high"})));
    runs(&stage, "urgent", 2);
    stage.finish("urgent");
    runs(&stage, "low", 2);
    stage.finish("low");

    recording.wait_until_all_has_ended();
    assert_eq!(recording.rows(WORKLOADS), ["PodGroup low default 2 1 1", "PodGroup urgent default 2 1 1"]);
    assert_eq!(recording.rows(EVICTIONS), ["low Preempted"]);
    assert_eq!(recording.rows(RUNS), ["low 2 Evicted", "low 2 Succeeded", "urgent 2 Succeeded"]);
    assert_eq!(recording.finished(), [2, 2]);
}
