//! Every kind of workload, as `examples/workloads` has it.

use serde_json::{Value, json};
use tutti::files::documents;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::sets::{job_set, role};
use tutti_testbed::manifests::*;

use crate::harness::Sim;

/// Each file with the name of its gang and its number of pods. All ask for two nodes' GPUs.
const GANGS: [(&str, &str, usize); 9] = [
    ("leader-worker-set", "llm-0", 2),
    ("cron-job", "nightly", 2),
    ("ray-job", "tune", 4),
    ("pytorch-job", "ddp", 2),
    ("mpi-job", "solve", 3),
    ("spark-application", "etl", 3),
    ("volcano-job", "pretrain", 2),
    ("app-wrapper", "bundle", 2),
    ("pod-group", "ring", 2),
];

fn example(name: &str) -> Vec<Value> {
    let path = format!("{}/examples/workloads/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
    documents(&std::fs::read_to_string(path).unwrap()).unwrap()
}

fn at(objects: Objects, submit_at: &str, duration: &str) -> Objects {
    objects.annotation("sim.tutti.dev/submit-at", submit_at).annotation("sim.tutti.dev/duration", duration)
}

/// Of two nodes, one is taken until second 30. Work of higher priority wants one from second 1,000 to 1,100.
fn story(name: &str, change: Value) -> Sim {
    let preempts = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
    let urgent = pod("urgent").in_local_queue("team").label("kueue.x-k8s.io/priority-class", "high");
    let others = (nodes(2).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("team", 16).spec_of("ClusterQueue", preempts)))
        .and(workload_priority("high", 9))
        .and(at(pod("busy"), "0s", "30s"))
        .and(at(urgent, "1000s", "100s"));
    let mut workload = example(name);
    workload[0] = at(Objects::from(workload[0].clone()), "10s", "2000s").with(change).first().clone();
    Sim::of(others.iter().cloned().chain(workload))
}

#[test]
fn each_kind_of_gang_waits_whole_is_preempted_and_comes_back() {
    for (file, name, pods) in GANGS {
        let results = story(file, json!({})).run();
        assert_eq!(results.runs(name), [format!("30-1000: {pods}"), format!("1100-3100: {pods}")], "{file}");
        assert_eq!((&results.gang(name)["queue"], results.stderr.as_str()), (&json!("team"), ""), "{file}");
    }
}

#[test]
fn the_pods_of_a_service_start_one_by_one() {
    for (file, name) in [("deployment", "serve"), ("stateful-set", "shards")] {
        let results = story(file, json!({})).run();
        assert_eq!(results.runs(&format!("{name}-0")), ["10-2010: 1"], "{file}");
        assert_eq!(results.runs(&format!("{name}-1")), ["30-1000: 1", "1100-3100: 1"], "{file}");
    }
}

#[test]
fn services_of_two_kinds_may_have_one_name() {
    let named =
        |file| Objects::from(example(file).remove(0)).with(json!({"metadata": {"name": "web"}})).first().clone();
    let results = Sim::of(example("cluster").into_iter().chain(["deployment", "stateful-set"].map(named))).run();
    assert_eq!(results.names(), ["web-deployment-0", "web-deployment-1", "web-0", "web-1"]);
}

#[test]
fn spark_executors_have_their_sidecars_and_the_gpus_of_spark_conf() {
    let sidecar = json!({"name": "proxy", "resources": {"requests": {"cpu": "60"}}});
    let template = json!({"spec": {"containers": [sidecar, {"name": "spark-kubernetes-executor"}]}});
    let conf = json!({"spark.executor.resource.gpu.vendor": "nvidia.com", "spark.executor.resource.gpu.amount": "8"});
    for spec in [
        json!({"executor": {"gpu": null, "template": template}}),
        json!({"executor": {"gpu": null}, "sparkConf": conf}),
    ] {
        let application = Objects::from(example("spark-application").remove(0)).spec(spec);
        let results = Sim::of(example("cluster").into_iter().chain([application.first().clone()])).run();
        let nodes: std::collections::BTreeSet<_> = results.placed("etl", "node").into_iter().collect();
        assert_eq!(nodes.len(), 2);
    }
}

#[test]
fn a_wrapped_job_set_keeps_its_stages() {
    let stages = job_set("inner", [role("data", 1), role("train", 1).replicas(2).after("Complete", &["data"])]);
    let results = story("app-wrapper", json!({"spec": {"components": [{"template": stages.first()}]}})).run();
    assert_eq!(results.gang("bundle")["state"], "Finished");
    assert_eq!(results.runs("bundle").last().unwrap(), "1100-3100: 2");
}

#[test]
fn an_autoscaled_ray_cluster_starts_with_its_minimum_and_outlasts_a_preemption() {
    let results = story("ray-cluster", json!({})).run();
    assert_eq!(results.runs("lab"), ["10-30: 2", "30-1000: 3", "1000-1100: 2", "1100-2010: 3"]);
}

#[test]
fn a_bad_field_is_named() {
    let wordy = job("inner", 1).spec(json!({"parallelism": "2"})).first().clone();
    for (file, spec, field) in [
        ("deployment", json!({"replicas": -1}), "spec.replicas"),
        ("deployment", json!({"replicas": 2_000_000_000}), "limit"),
        ("leader-worker-set", json!({"leaderWorkerTemplate": {"size": 0}}), "spec.leaderWorkerTemplate.size"),
        ("pytorch-job", json!({"pytorchReplicaSpecs": {"Worker": {"replicas": "two"}}}), "Worker.replicas"),
        ("spark-application", json!({"driver": {"memory": "2Gi"}}), "spec.driver.memory"),
        ("volcano-job", json!({"minAvailable": 3}), "spec.minAvailable"),
        ("app-wrapper", json!({"components": [{"template": wordy}]}), "spec.components[0].template.spec.parallelism"),
        ("ray-job", json!({"rayClusterSpec": {"workerGroupSpecs": [{}]}}), "workerGroupSpecs[0].groupName"),
    ] {
        story(file, json!({"spec": spec})).is_refused_with(field);
    }
}
