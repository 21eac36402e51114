//! JobSets, and TrainJobs with their runtimes.

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::sets::*;
use tutti_testbed::manifests::*;

use crate::harness::Sim;

const TRAINER: &str = "trainer.kubeflow.org/v1alpha1";

fn sim(objects: Objects) -> Sim {
    Sim::of(objects.iter().cloned())
}

fn lasting(objects: Objects, duration: &str) -> Objects {
    objects.annotation("sim.tutti.dev/duration", duration)
}

fn step(role: Objects, name: &str) -> Objects {
    let container = json!({"containers": [{"name": "node", "image": "trainer"}]});
    role.label("trainer.kubeflow.org/trainjob-ancestor-step", name).pod_spec(container)
}

fn runtime(roles: impl IntoIterator<Item = Objects>, policies: Value) -> Objects {
    let template = json!({"template": {"spec": job_set("unused", roles).first()["spec"]}});
    object(TRAINER, "ClusterTrainingRuntime", "torch").spec(template).spec(policies)
}

fn torchtune(download: &str, policy: Value) -> Objects {
    let initializer = lasting(step(role("model", 1), "model-initializer"), download);
    let trainer = step(role("node", 1), "trainer").after("Complete", &["model"]);
    runtime([initializer, trainer], json!({"mlPolicy": {"numNodes": 1, "torch": {}}, "podGroupPolicy": policy}))
}

fn train_job(name: &str, nodes: usize) -> Objects {
    let trainer = json!({"numNodes": nodes, "resourcesPerNode": {"limits": {GPU: 8}}});
    lasting(
        object(TRAINER, "TrainJob", name).spec(json!({"runtimeRef": {"name": "torch"}, "trainer": trainer})),
        "100s",
    )
}

#[test]
fn a_job_set_is_one_gang_whatever_its_jobs_ask_for() {
    let set = lasting(job_set("mixed", [role("big", 1).replicas(2), role("half", 2).gpus(4)]), "60s");
    let results = sim(nodes(3).and(lasting(pod("first"), "30s")).and(set)).run();
    assert_eq!((results.names(), results.runs("mixed")), (vec!["first", "mixed"], vec!["30-90: 4".into()]));
    assert_eq!(results.placed("mixed", "role"), ["big", "big", "half", "half"]);
    assert_eq!(results.stderr, "");
}

#[test]
fn the_trainers_start_when_the_initializer_is_done() {
    for policy in [json!({}), json!({"volcano": {}}), json!({"coscheduling": {}})] {
        let results = sim(nodes(4).and(train_job("tune", 4)).and(torchtune("20s", policy))).run();
        assert_eq!(results.runs("tune"), ["0-20: 1", "20-120: 4"]);
        assert_eq!(results.placed("tune", "node"), ["node-0", "node-1", "node-2", "node-3"]);
    }
}

#[test]
fn an_initializer_without_a_duration_takes_no_time() {
    let set = job_set("tune", [role("model", 1).gpus(0), role("node", 2).after("Complete", &["model"])]);
    assert_eq!(sim(nodes(2).and(lasting(set, "50s"))).run().runs("tune"), ["0-0: 1", "0-50: 2"]);
}

#[test]
fn an_mpi_launcher_counts_as_one_of_the_nodes() {
    let roles = [step(role("node", 1), "none"), step(role("launcher", 1), "trainer").after("Ready", &["node"])];
    let mpi =
        runtime(roles, json!({"mlPolicy": {"mpi": {"runLauncherAsNode": true}}, "podGroupPolicy": {"volcano": {}}}));
    let results = sim(nodes(3).and(lasting(pod("first"), "30s")).and(mpi).and(train_job("mpi", 3))).run();
    assert_eq!(results.runs("mpi"), ["30-130: 3"]);
    assert_eq!(results.placed("mpi", "role"), ["launcher", "node", "node"]);
}

#[test]
fn a_preempted_train_job_comes_back_without_downloading_again() {
    let queue =
        kueue_queue("a", 16).spec_of("ClusterQueue", json!({"preemption": {"withinClusterQueue": "LowerPriority"}}));
    let urgent = lasting(queued_job("urgent", 2, "a"), "10s").label("kueue.x-k8s.io/priority-class", "high");
    let tune = train_job("tune", 2).in_local_queue("a").spec(json!({"suspend": true}));
    let objects = [nodes(2), flavor(DEFAULT_FLAVOR), queue, workload_priority("high", 10), torchtune("20s", json!({}))];
    let objects = objects.into_iter().chain([
        tune.annotation("sim.tutti.dev/checkpoint-every", "25s"),
        urgent.annotation("sim.tutti.dev/submit-at", "50s"),
    ]);
    let results = sim(objects.collect()).run();
    assert_eq!(results.runs("tune"), ["0-20: 1", "20-50: 2", "60-135: 2"]);
    assert_eq!((&results.gang("tune")["preemptions"], &results.gang("tune")["queue"]), (&json!(1), &json!("a")));
}

#[test]
fn runtime_patches_give_the_volcano_queue_and_the_nodes() {
    let selector =
        json!({"template": {"spec": {"template": {"spec": {"nodeSelector": {"pool": "fast"}}}}}, "name": "node"});
    let template = json!({"metadata": {"annotations": {"scheduling.volcano.sh/queue-name": "research"}}, "spec": {"replicatedJobs": [selector]}});
    let patched = train_job("tune", 1)
        .spec(json!({"runtimePatches": [{"manager": "me", "trainingRuntimeSpec": {"template": template}}]}));
    let cluster = nodes(2).and(node("z").label("pool", "fast")).and(volcano_queue("research"));
    let results = sim(cluster.and(torchtune("1s", json!({"volcano": {}}))).and(patched)).run();
    assert_eq!((results.placed("tune", "node"), &results.gang("tune")["queue"]), (vec!["z"], &json!("research")));
}

#[test]
fn copies_are_gangs_of_their_own() {
    let copied =
        |owner: Objects| owner.annotation("sim.tutti.dev/replicas", "2").annotation("sim.tutti.dev/submit-at", "5s");
    let in_group = json!({"template": {"metadata": {"annotations": {"scheduling.k8s.io/group-name": "tune"}}}});
    for objects in [
        torchtune("0s", json!({"volcano": {}})).and(copied(train_job("tune", 2))),
        copied(lasting(job_set("tune", [role("node", 2)]), "100s")),
        volcano_group("tune", 2).and(copied(lasting(job_set("tune", [role("node", 2).spec(in_group)]), "100s"))),
    ] {
        let results = sim(nodes(3).and(objects)).run();
        assert_eq!(results.names(), ["tune-0", "tune-1"]);
        assert_eq!(
            (&results.gang("tune-1")["submittedAt"], &results.gang("tune-1")["finishedAt"]),
            (&json!(5), &json!(205))
        );
    }
}

#[test]
fn exclusive_jobs_get_a_rack_each() {
    let racks = (0..6).map(|index| node(&format!("n{index}")).label("rack", ["a", "b"][index / 3]));
    let set = |name| lasting(job_set(name, [role("slice", 1).replicas(2)]).exclusive("rack"), "10s");
    let results = sim(racks.chain([set("first"), set("second")]).collect()).run();
    assert_eq!(results.placed("first", "node"), ["n0", "n3"]);
    assert_eq!(results.runs("second"), ["10-20: 2"]);
}

#[test]
fn a_failed_node_costs_only_the_stage_that_is_running() {
    let failing = node("a").annotation("sim.tutti.dev/fail-at", "50s").and(node("b")).and(node("c"));
    let results = sim(failing.and(torchtune("20s", json!({}))).and(train_job("tune", 2))).run();
    assert_eq!(results.runs("tune"), ["0-20: 1", "20-50: 2", "50-150: 2"]);
}

#[test]
fn a_saved_train_job_runs_on_where_it_is_without_its_runtime() {
    let labels = json!({"labels": {
        "jobset.sigs.k8s.io/jobset-name": "tune",
        "jobset.sigs.k8s.io/jobset-uid": "saved",
        "jobset.sigs.k8s.io/replicatedjob-name": "node",
        "batch.kubernetes.io/job-name": "tune-node-0",
        "batch.kubernetes.io/controller-uid": "job",
    }});
    let running = || pod("tune-node-0-0-x").on_node("node-1").with(json!({"metadata": labels}));
    let owner = json!([{"apiVersion": TRAINER, "kind": "TrainJob", "name": "tune", "uid": "old", "controller": true}]);
    let set = job_set("tune", [role("model", 1), role("node", 1).after("Complete", &["model"])]).with(json!({
        "metadata": {"uid": "saved", "ownerReferences": owner},
        "status": {"replicatedJobsStatus": [{"name": "model", "succeeded": 1}]},
    }));
    let results = sim(nodes(2).and(running()).and(set).and(train_job("tune", 1))).run();
    assert_eq!((results.runs("tune"), results.placed("tune", "node")), (vec!["0-100: 1".into()], vec!["node-1"]));

    let without_its_set = sim(nodes(2).and(running()).and(train_job("tune", 1))).run();
    without_its_set.has_said("TrainJob default/tune: is left out");
    assert_eq!(without_its_set.gang("tune-node-0")["state"], "Running");
}

#[test]
fn faults_name_the_object_and_the_field() {
    let with_runtime = |train_job: Objects| sim(torchtune("1s", json!({})).and(train_job));
    sim(train_job("tune", 1))
        .is_refused_with("TrainJob default/tune: spec.runtimeRef.name: the input has no ClusterTrainingRuntime torch");
    with_runtime(train_job("tune", 1).spec(json!({"trainer": {"numNodes": "two"}})))
        .is_refused_with("tune: spec.trainer.numNodes");
    with_runtime(train_job("tune", 1).spec(json!({"runtimeRef": {"kind": "Runtime"}})))
        .is_refused_with("spec.runtimeRef.kind");
    with_runtime(train_job("tune", 2_000_000_000)).is_refused_with("more than the limit");
    sim(job_set("huge", [role("node", 0).replicas(2_000_000_000)])).is_refused_with("more than the limit");
    sim(job_set("set", [role("node", 1).annotation("sim.tutti.dev/submit-at", "1s")])).is_refused_with(
        "JobSet default/set: replicatedJobs[0].template.metadata.annotations[sim.tutti.dev/submit-at]",
    );
    sim(job_set("set", [role("node", 1).replicas(1).with(json!({"replicas": -1}))]))
        .is_refused_with("spec.replicatedJobs[0].replicas");
}
