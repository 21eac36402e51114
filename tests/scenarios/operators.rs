//! PodGroups and pods as other operators write them for Volcano, and in the order in which they write them.

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::queues::assert_mentions;
use crate::world::World;

/// Nodes with 8 GPUs and 96 CPUs, and the Volcano Queue `team`.
fn cluster(node_count: usize) -> World {
    let urgent = object("scheduling.k8s.io/v1", "PriorityClass", "urgent").with(json!({"value": 9}));
    let objects = nodes(node_count).and(volcano_queue("team")).and(urgent);
    World::configured(json!({"schedulerNames": ["tutti", "volcano"]}), objects)
}

fn owned_by(kind: &str, name: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"kind": kind, "name": name, "uid": name, "controller": true}]}})
}

fn group(name: &str, min_member: usize, min_resources: Value) -> Objects {
    volcano_group(name, min_member).in_volcano_queue("team").spec(json!({"minResources": min_resources}))
}

fn members(pods: Objects, group: &str) -> Objects {
    pods.in_volcano_group(group).pod_spec(json!({"schedulerName": "volcano"}))
}

fn urgent_cpus(count: u32) -> Objects {
    let group = volcano_group("urgent", 1).in_volcano_queue("team").spec(json!({"priorityClassName": "urgent"}));
    group.and(pod("urgent").gpus(0).cpus(count).in_volcano_group("urgent"))
}

fn ray_group(min_member: usize, gpus: u32) -> Objects {
    let group = group("ray-lab-pg", min_member, json!({"cpu": "3", GPU: gpus.to_string()}));
    group.with(owned_by("RayCluster", "lab")).with(json!({"status": {"phase": "Pending"}}))
}

fn ray_pods(pods: Objects, node_type: &str, task: &str) -> Objects {
    let pods = pods.label("ray.io/node-type", node_type).annotation("volcano.sh/task-spec", task);
    let pods = pods.label("volcano.sh/queue-name", "team").with(owned_by("RayCluster", "lab"));
    members(pods.pod_spec(json!({"restartPolicy": "Always"})), "ray-lab-pg")
}

fn ray_head() -> Objects {
    ray_pods(pod("head").gpus(0), "head", "headgroup")
}

fn ray_workers(pods: Objects) -> Objects {
    ray_pods(pods.label(GANG_LABEL, "worker"), "worker", "gpu-group")
}

#[test]
fn a_ray_cluster_starts_whole_grows_and_gets_its_submitter() {
    let mut world = cluster(2);
    world.create(pod("busy").and(ray_group(3, 16)));
    world.create(ray_head());
    world.create(ray_workers(pods("worker", 2)));
    assert_eq!((world.bound("head"), world.bound("worker"), world.code("head")), (0, 0, "NoFit".into()));
    world.finish("busy");
    assert_eq!((world.bound("head"), world.bound("worker"), world.gpus_used("team")), (1, 2, 16));

    let joins = json!({"template": {"metadata": {"annotations": {"scheduling.k8s.io/group-name": "ray-lab-pg"}}}});
    let submitter = job("submitter", 1).gpus(0).spec(joins).with(owned_by("RayJob", "lab"));
    world.create(submitter.pod_spec(json!({"schedulerName": "volcano"})));
    assert_eq!(world.bound("submitter"), 1);

    // KubeRay raises the minimum with the replicas. What runs stays, however long the new ones wait.
    world.change(Kind::VolcanoPodGroup, "ray-lab-pg", |group| group["spec"]["minMember"] = 5.into());
    world.create(ray_workers(pods("added", 2)));
    world.pass(600);
    assert_eq!((world.bound("head"), world.bound("worker"), world.api.evicted.len()), (1, 2, 0));
    world.create(node("new-0").and(node("new-1")));
    assert_eq!(world.bound("worker"), 4);
}

#[test]
fn an_autoscaled_ray_cluster_loses_a_worker_and_not_its_head() {
    let mut world = cluster(1);
    world.create(ray_group(1, 0).and(ray_head().cpus(8)));
    world.create(ray_workers(pods("worker", 2).gpus(0).cpus(44)));
    world.pass(600);
    world.create(urgent_cpus(4));
    assert_eq!((world.bound("urgent"), world.bound("head"), world.bound("worker")), (1, 1, 1));
}

#[test]
fn a_spark_driver_starts_alone_and_outlasts_its_executors() {
    let spark = |pods: Objects, role| members(pods.gpus(0).label("spark-role", role), "spark-pi-pg");
    let mut world = cluster(1);
    world.create(group("spark-pi-pg", 1, json!({"cpu": "96"})).with(owned_by("SparkApplication", "pi")));
    world.create(spark(pod("driver").cpus(8), "driver"));
    assert_eq!(world.bound("driver"), 1);
    world.create(spark(pods("executor", 3).cpus(44), "executor").with(owned_by("Pod", "driver")));
    assert_eq!((world.bound("executor"), world.code("executor")), (2, "NoFit".into()));

    world.pass(600);
    world.create(urgent_cpus(4));
    assert_eq!((world.bound("urgent"), world.bound("driver"), world.bound("executor")), (1, 1, 1));
    world.finish("urgent");
    assert_eq!(world.bound("executor"), 2);
    world.finish("executor");
    world.finish("driver");
    assert_eq!(world.group_status(Kind::VolcanoPodGroup, "spark-pi-pg")["phase"], "Completed");
}

fn mpi_labels(role: &str) -> Value {
    json!({"training.kubeflow.org/operator-name": "mpi-operator", "training.kubeflow.org/job-role": role})
}

fn mpi_workers() -> Objects {
    pods("worker", 2).with(json!({"metadata": {"labels": mpi_labels("worker")}})).with(owned_by("MPIJob", "pi"))
}

fn mpi_launcher(joins: Value, scheduler: &str) -> Objects {
    let launcher =
        job("launcher", 1).gpus(0).with(owned_by("MPIJob", "pi")).spec(json!({"template": {"metadata": joins}}));
    let launcher = launcher.spec(json!({"template": {"metadata": {"labels": mpi_labels("launcher")}}}));
    launcher.pod_spec(json!({"schedulerName": scheduler, "restartPolicy": "OnFailure"}))
}

fn mpi_launcher_for_volcano() -> Objects {
    mpi_launcher(json!({"annotations": {"scheduling.k8s.io/group-name": "pi"}}), "volcano")
}

#[test]
fn an_mpi_job_starts_with_its_launcher_under_either_kind_of_group() {
    let for_volcano =
        group("pi", 3, json!({GPU: "16"})).and(members(mpi_workers(), "pi")).and(mpi_launcher_for_volcano());
    let for_tutti = (coscheduling_group("pi", 3).and(mpi_workers().in_coscheduling_group("pi")))
        .and(mpi_launcher(json!({"labels": {"scheduling.x-k8s.io/pod-group": "pi"}}), "tutti"));
    for mpi_job in [for_volcano, for_tutti] {
        let mut world = cluster(2);
        world.create(pod("busy").and(mpi_job));
        assert_eq!((world.bound("launcher"), world.bound("worker"), world.code("launcher")), (0, 0, "NoFit".into()));
        world.finish("busy");
        assert_eq!((world.bound("launcher"), world.bound("worker")), (1, 2));

        // The operator deletes the workers once the launcher is done, and their room is not held.
        world.create(pods("next", 2));
        world.finish("launcher");
        ["worker-0", "worker-1"].into_iter().for_each(|worker| world.remove(Kind::Pod, worker));
        assert_eq!(world.bound("next"), 2);
    }
}

#[test]
fn an_mpi_job_whose_launcher_waits_for_its_workers_is_told_the_setting_that_it_needs() {
    let mut world = cluster(2);
    world.create(group("pi", 3, json!({GPU: "16"})).and(members(mpi_workers(), "pi")));
    assert_mentions(&world.says("worker"), &["WaitingForPods: ", "WaitForWorkersReady", "minAvailable"]);
    world.change(Kind::VolcanoPodGroup, "pi", |group| group["spec"]["minMember"] = 2.into());
    assert_eq!(world.bound("worker"), 2);
    world.create(mpi_launcher_for_volcano());
    assert_eq!(world.bound("launcher"), 1);
}

const LWS_GROUP: &str = "llm-0-6f7c9d";

fn lws_pods(pods: Objects, set: &str) -> Objects {
    members(pods.with(owned_by("StatefulSet", set)).pod_spec(json!({"restartPolicy": "Always"})), LWS_GROUP)
}

fn lws_group(min_member: usize) -> Objects {
    group(LWS_GROUP, min_member, json!({GPU: "24"})).with(owned_by("Pod", "leader"))
}

#[test]
fn a_leader_worker_group_starts_whole_and_again_when_it_is_made_anew() {
    let mut world = cluster(3);
    for _ in 0..2 {
        // The leader owns the PodGroup, so it comes first.
        world.create(lws_pods(pod("leader"), "llm"));
        assert_eq!(world.code("leader"), "PodGroupNotFound");
        world.create(lws_group(3));
        assert_eq!(world.code("leader"), "WaitingForPods");
        world.create(lws_pods(pods("worker", 2), "llm-0"));
        assert_eq!((world.bound("leader"), world.bound("worker"), world.gpus_used("team")), (1, 2, 24));

        ["worker-1", "leader"].into_iter().for_each(|pod| world.remove(Kind::Pod, pod));
        world.remove(Kind::VolcanoPodGroup, LWS_GROUP);
        world.remove(Kind::Pod, "worker-0");
        assert_eq!(world.gpus_used("team"), 0);
    }
}

#[test]
fn a_leader_that_must_be_ready_first_starts_only_with_room_for_its_workers() {
    let mut world = cluster(3);
    world.create(pod("busy"));
    world.create(lws_pods(pod("leader"), "llm").and(lws_group(1)));
    assert_mentions(&world.says("leader"), &["NoFit", "minResources"]);
    world.finish("busy");
    world.create(pod("other"));
    assert_eq!((world.bound("leader"), world.bound("other")), (1, 0));
    world.create(lws_pods(pods("worker", 2), "llm-0"));
    assert_eq!(world.bound("worker"), 2);
}

#[test]
fn room_for_min_resources_is_not_kept_for_ever() {
    let mut world = cluster(3);
    world.create(lws_pods(pod("leader"), "llm").and(lws_group(1)));
    world.create(pod("other"));
    assert_eq!(world.bound("other"), 0);
    world.pass(3600);
    assert_eq!((world.bound("leader"), world.bound("other")), (1, 1));
}
