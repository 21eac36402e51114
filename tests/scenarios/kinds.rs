//! Services, and operators' workloads. The stories make the pods as each kind's controller labels them.

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::api_server::text;
use crate::queues::{assert_mentions, preempting, team};
use crate::world::World;

const SUSPENDED: &str = "scheduling.tutti.dev/suspended";

/// Each node has 8 GPUs, and the queue `a` may preempt within itself.
pub fn cluster(node_count: usize, quota: i64) -> Objects {
    let preempts = json!({"withinClusterQueue": "LowerPriority"});
    preempting(team(node_count, quota), preempts).and(workload_priority("high", 9))
}

pub fn urgent() -> Objects {
    pod("urgent").in_local_queue("a").label("kueue.x-k8s.io/priority-class", "high")
}

fn template() -> Value {
    json!({"spec": pod("any").first()["spec"]})
}

/// As the webhook leaves it.
fn queued(workload: Objects, suspend: Value) -> Objects {
    workload.in_local_queue("a").annotation(SUSPENDED, "Queued").spec(suspend)
}

impl World {
    fn owned_by(&self, kind: Kind, name: &str, pods: Objects) -> Objects {
        let uid = &self.object(kind, name)["metadata"]["uid"];
        let owner = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "name": name, "uid": uid, "controller": true});
        pods.with(json!({"metadata": {"ownerReferences": [owner]}}))
    }

    fn holds_back(&self, kind: Kind, name: &str) -> bool {
        kind.is_suspended(self.object(kind, name))
    }

    /// The messages of all Events on the object.
    fn has_told(&mut self, kind: Kind, name: &str) -> String {
        self.pass(5);
        let is_on_it =
            |event: &&Value| event["involvedObject"]["kind"] == kind.name() && event["involvedObject"]["name"] == name;
        Vec::from_iter(self.api.events.iter().filter(is_on_it).map(|event| text(&event["message"]))).join("\n")
    }

    fn remove_all(&mut self, gang: &str) {
        let pods = self.api.names(Kind::Pod, |pod| crate::api_server::gang_of(pod) == gang);
        pods.iter().for_each(|pod| self.api.remove(Kind::Pod, pod));
        self.settle();
    }
}

pub fn deployment() -> Objects {
    object("apps/v1", "Deployment", "serve").in_local_queue("a").spec(json!({"replicas": 2, "template": template()}))
}

/// They name no queue themselves.
pub fn servers(count: usize) -> Objects {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "serve-5d4", "uid": "r", "controller": true});
    pods("serve", count).label("pod-template-hash", "5d4").with(json!({"metadata": {"ownerReferences": [owner]}}))
}

#[test]
fn a_deployments_pods_are_in_its_queue_one_by_one() {
    let mut world = World::new(cluster(3, 16).and(deployment()).and(servers(3)));
    assert_eq!((world.bound("serve"), world.gpus_used("a")), (2, 16));
    assert_mentions(&world.has_told(Kind::Deployment, "serve"), &["QuotaExceeded"]);
    world.restart();
    world.pass(600);
    world.create(urgent());
    assert_eq!((world.bound("urgent"), world.bound("serve")), (1, 1));
    assert_mentions(&world.has_told(Kind::Deployment, "serve"), &["urgent"]);
}

#[test]
fn a_stopped_queue_starts_no_pod_of_a_deployment() {
    let stopped = cluster(3, 16).spec_of("ClusterQueue", json!({"stopPolicy": "Hold"}));
    let mut world = World::new(stopped.and(deployment()).and(servers(2)));
    assert_eq!((world.bound("serve"), world.code("serve")), (0, "QueueStopped".into()));
}

fn spark(name: &str, executors: usize) -> Objects {
    let executor = json!({"instances": executors, "gpu": {"name": GPU, "quantity": 8}, "schedulerName": "tutti"});
    let spec = json!({"type": "Scala", "driver": {"schedulerName": "tutti"}, "executor": executor});
    queued(object("sparkoperator.k8s.io/v1beta2", "SparkApplication", name).spec(spec), json!({"suspend": true}))
}

/// With Spark's defaults: one core, and 1 GiB with the least overhead.
fn spark_pods(app: &str, role: &str, pods: Objects) -> Objects {
    let gpus = if role == "driver" { 0 } else { 8 };
    let resources = json!({"requests": {"cpu": "1", "memory": "1408Mi", GPU: gpus}, "limits": {GPU: gpus}});
    let pods = pods.label("sparkoperator.k8s.io/app-name", app).label("spark-role", role).label(GANG_LABEL, app);
    pods.pod_spec(json!({"containers": [{"name": "spark", "resources": resources}]}))
}

fn start_spark(world: &mut World, name: &str) {
    assert!(!world.holds_back(Kind::SparkApplication, name));
    world.create(spark_pods(name, "driver", pod(&format!("{name}-driver"))));
    assert_eq!(world.bound(name), 1);
    world.pass(600);
    world.create(spark_pods(name, "executor", pods(&format!("{name}-executor"), 2)));
    assert_eq!(world.bound(name), 3);
}

#[test]
fn a_spark_application_waits_whole_is_preempted_and_comes_back() {
    let mut world = World::new(cluster(2, 16).and(pod("busy")));
    world.create(spark("etl", 2));
    assert!(world.holds_back(Kind::SparkApplication, "etl"));
    assert_mentions(&world.has_told(Kind::SparkApplication, "etl"), &["NoFit"]);
    world.finish("busy");
    start_spark(&mut world, "etl");

    world.pass(600);
    world.create(urgent());
    assert!(world.holds_back(Kind::SparkApplication, "etl"));
    world.remove_all("etl");
    assert_eq!(world.bound("urgent"), 1);
    world.finish("urgent");
    start_spark(&mut world, "etl");
}

#[test]
fn nobody_takes_the_room_of_executors_that_are_yet_to_come() {
    for restarts in [false, true] {
        let mut world = World::new(cluster(2, 32).and(spark("etl", 2)));
        world.create(spark_pods("etl", "driver", pod("driver")));
        if restarts {
            world.restart();
        }
        world.create(spark("next", 2).and(pod("other").in_local_queue("a")));
        assert!(world.holds_back(Kind::SparkApplication, "next"));
        assert_eq!((world.bound("etl"), world.bound("other")), (1, 0));
        world.create(spark_pods("etl", "executor", pods("executor", 2)));
        assert_eq!(world.bound("etl"), 3);
    }
}

#[test]
fn a_workload_that_makes_no_sense_names_its_field_and_stops_no_other() {
    let bad = spark("bad", 1).spec(json!({"executor": {"memory": "much"}}));
    let mut world = World::new(cluster(2, 16).and(bad).and(spark("etl", 2)));
    assert_mentions(&world.has_told(Kind::SparkApplication, "bad"), &["Invalid", "spec.executor.memory"]);
    assert!(world.holds_back(Kind::SparkApplication, "bad"));
    start_spark(&mut world, "etl");
}

#[test]
fn an_autoscaled_ray_cluster_starts_with_its_minimum_and_gives_up_only_the_rest() {
    let head = json!({"template": {"spec": pod("head").gpus(0).first()["spec"]}});
    let workers =
        json!({"groupName": "gpu", "replicas": 1, "minReplicas": 1, "maxReplicas": 9, "template": template()});
    let spec = json!({"enableInTreeAutoscaling": true, "headGroupSpec": head, "workerGroupSpecs": [workers]});
    let lab = queued(object("ray.io/v1", "RayCluster", "lab").spec(spec), json!({"suspend": true}));
    let mut world = World::new(cluster(3, 16).and(lab));
    let ray_pods = |world: &World, pods: Objects, group: &str| {
        world.owned_by(Kind::RayCluster, "lab", pods.label("ray.io/cluster", "lab").label("ray.io/group", group))
    };
    world.create(ray_pods(&world, pod("head").gpus(0), "headgroup").and(ray_pods(&world, pods("first", 1), "gpu")));
    world.change(Kind::RayCluster, "lab", |lab| lab["spec"]["workerGroupSpecs"][0]["replicas"] = 3.into());
    world.create(ray_pods(&world, pods("added", 2), "gpu"));
    assert_eq!(["head", "first", "added"].map(|pods| world.bound(pods)), [1, 1, 1]);

    world.pass(600);
    world.create(urgent());
    assert!(!world.holds_back(Kind::RayCluster, "lab"));
    assert_eq!((world.bound("urgent"), world.bound("head"), world.bound("first") + world.bound("added")), (1, 1, 1));
}

fn pytorch_job() -> Objects {
    let specs = json!({"pytorchReplicaSpecs": {"Worker": {"replicas": 2, "template": template()}}});
    object("kubeflow.org/v1", "PyTorchJob", "ddp").spec(specs)
}

fn pytorch_pods(world: &World) -> Objects {
    let labels = [("operator-name", "pytorchjob-controller"), ("job-name", "ddp"), ("replica-type", "worker")];
    let label = |pods: Objects, (key, value)| pods.label(&format!("training.kubeflow.org/{key}"), value);
    world.owned_by(Kind::PyTorchJob, "ddp", labels.into_iter().fold(pods("ddp", 2), label))
}

#[test]
fn pods_that_are_seen_before_their_workload_wait_for_it() {
    let mut world = World::new(cluster(1, 16));
    world.create_unnoticed(pytorch_job().in_local_queue("a"));
    world.create_unnoticed(pytorch_pods(&world));
    let late = world.api.watches.remove(&Kind::PyTorchJob).unwrap();
    assert_eq!((world.code("ddp"), world.bound("ddp")), ("WaitingForPods".into(), 0));
    world.step(late);
    world.create(node("second"));
    assert_eq!((world.bound("ddp"), world.gpus_used("a")), (2, 16));
}

#[test]
fn the_pods_of_a_kind_that_is_switched_off_stand_by_themselves() {
    let mut world = World::configured(json!({"integrations": {"frameworks": ["batch/job"]}}), cluster(1, 16));
    world.create_unnoticed(pytorch_job());
    world.api.watches.remove(&Kind::PyTorchJob);
    world.create(pytorch_pods(&world).in_local_queue("a"));
    assert_eq!((world.bound("ddp"), world.gpus_used("a")), (1, 8));
}

/// A RayJob that runs with its RayCluster, a head and two workers.
fn running_ray_job() -> World {
    let head = json!({"template": {"spec": pod("head").gpus(0).first()["spec"]}});
    let workers = json!({"groupName": "gpu", "replicas": 2, "template": template()});
    let spec = json!({"headGroupSpec": head, "workerGroupSpecs": [workers]});
    let job = json!({"shutdownAfterJobFinishes": true, "submissionMode": "HTTPMode", "rayClusterSpec": spec});
    let job = queued(object("ray.io/v1", "RayJob", "tune").spec(job), json!({"suspend": true}));
    let mut world = World::new(cluster(2, 16).and(job));
    let made = (object("ray.io/v1", "RayCluster", "tune-x").spec(spec))
        .label("ray.io/originated-from-crd", "RayJob")
        .label("ray.io/originated-from-cr-name", "tune");
    world.create(world.owned_by(Kind::RayJob, "tune", made));
    let members =
        pod("head").gpus(0).label("ray.io/group", "headgroup").and(pods("worker", 2).label("ray.io/group", "gpu"));
    world.create(world.owned_by(Kind::RayCluster, "tune-x", members.label("ray.io/cluster", "tune-x")));
    world.create(pod("next").in_local_queue("a"));
    assert_eq!(["head", "worker", "next"].map(|pods| world.bound(pods)), [1, 2, 0]);
    world
}

#[test]
fn a_ray_job_is_one_gang_in_whatever_order_its_parts_are_listed() {
    let [a, b, c] = [Kind::Pod, Kind::RayCluster, Kind::RayJob];
    for order in [[a, b, c], [a, c, b], [b, a, c], [b, c, a], [c, a, b], [c, b, a]] {
        let mut world = running_ray_job();
        world.kill();
        order.iter().chain(Kind::ALL.iter().filter(|kind| !order.contains(kind))).for_each(|&kind| world.relist(kind));
        world.pass(7200);
        assert_eq!(["head", "worker", "next"].map(|pods| world.bound(pods)), [1, 2, 0], "{order:?}");
        assert_eq!(world.scheduler.cache().gangs().count(), 2, "{order:?}");
    }
}

#[test]
fn a_running_ray_job_has_the_size_of_its_cluster() {
    let mut world = running_ray_job();
    world.change(Kind::RayJob, "tune", |job| {
        job["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["replicas"] = 3.into()
    });
    world.pass(7200);
    assert_eq!(world.bound("worker"), 2);
    world.change(Kind::RayCluster, "tune-x", |cluster| cluster["spec"]["workerGroupSpecs"][0]["replicas"] = 1.into());
    world.remove(Kind::Pod, "worker-1");
    world.create(pod("last").in_local_queue("a"));
    world.pass(7200);
    assert_eq!(["head", "worker", "next"].map(|pods| world.bound(pods)), [1, 1, 1]);
    assert!(!world.holds_back(Kind::RayJob, "tune"));
}

#[test]
fn the_pod_that_cleans_up_after_a_ray_cluster_is_no_part_of_it() {
    let cleanup = pod("cleanup").gpus(0).label("ray.io/cluster", "tune-x").label("ray.io/group", "headgroup");
    let mut world = running_ray_job();
    world.change(Kind::RayJob, "tune", |job| job["status"] = json!({"jobDeploymentStatus": "Complete"}));
    world.create(cleanup.label("ray.io/node-type", "redis-cleanup"));
    assert_eq!(world.bound("cleanup"), 1);
}

#[test]
fn what_a_finished_job_has_left_running_is_preempted_at_once() {
    let mut world = World::new(cluster(2, 16).and(pytorch_job().in_local_queue("a")));
    world.create(pytorch_pods(&world));
    world.pass(600);
    let status = json!({"conditions": [{"type": "Succeeded", "status": "True"}]});
    world.change(Kind::PyTorchJob, "ddp", |job| job["status"] = status);
    world.create(urgent());
    assert_eq!((world.bound("urgent"), world.holds_back(Kind::PyTorchJob, "ddp")), (1, false));
}

#[test]
fn a_volcano_jobs_labels_count_before_their_copies_on_its_pod_group() {
    let tasks = json!({"tasks": [{"name": "main", "replicas": 1, "template": template()}]});
    let job = object("batch.volcano.sh/v1alpha1", "Job", "train").spec(tasks).in_local_queue("typo");
    let mut world = World::new(cluster(1, 8).and(job).and(pod("low").in_local_queue("a")));
    let group = format!("train-{}", text(&world.object(Kind::VolcanoJob, "train")["metadata"]["uid"]));
    let member = pod("train").in_volcano_group(&group).annotation("volcano.sh/task-spec", "main");
    world.create(world.owned_by(
        Kind::VolcanoJob,
        "train",
        volcano_group(&group, 1).in_local_queue("typo").and(member),
    ));
    assert_eq!(world.code("train"), "QueueNotFound");
    for (key, value) in [("queue-name", "a"), ("priority-class", "high")] {
        world.pass(600);
        assert_eq!(world.bound("train"), 0);
        world.change(Kind::VolcanoJob, "train", |job| {
            job["metadata"]["labels"][format!("kueue.x-k8s.io/{key}")] = value.into()
        });
    }
    assert_eq!(world.bound("train"), 1);
}

#[test]
fn a_wrapped_job_runs_all_its_completions() {
    let inner = job("rounds", 2).spec(json!({"completions": 5}));
    let wrapper = object("workload.codeflare.dev/v1beta2", "AppWrapper", "bundle");
    let wrapper = queued(wrapper.spec(json!({"components": [{"template": inner.first()}]})), json!({"suspend": true}));
    let mut world = World::new(cluster(2, 16).and(wrapper));
    let label = json!({"metadata": {"labels": {"workload.codeflare.dev/appwrapper": "bundle"}}});
    world.create(world.owned_by(
        Kind::AppWrapper,
        "bundle",
        inner.with(label.clone()).spec(json!({"template": label})),
    ));
    for size in [2, 2, 1] {
        assert_eq!(world.bound("rounds"), size);
        world.finish("rounds");
        world.change(Kind::AppWrapper, "bundle", |wrapper| wrapper["status"] = json!({"phase": "Succeeded"}));
        world.pass(5);
    }
}

#[test]
fn what_a_finished_job_has_left_running_makes_way_for_work_that_waits() {
    let mut world = World::new(cluster(2, 16).and(pytorch_job().in_local_queue("a")));
    world.create(pytorch_pods(&world));
    let status = json!({"conditions": [{"type": "Succeeded", "status": "True"}]});
    world.change(Kind::PyTorchJob, "ddp", |job| job["status"] = status);
    world.pass(7200);
    assert_eq!(world.bound("ddp"), 2);
    world.create(pod("next").in_local_queue("a"));
    assert_mentions(&world.has_told(Kind::PyTorchJob, "ddp"), &["left 2 pods running"]);
    assert_eq!((world.bound("ddp"), world.bound("next")), (0, 1));
}

#[test]
fn the_room_of_a_replica_is_held_while_it_is_made_anew_but_not_for_ever() {
    let spec = json!({"replicas": 1, "leaderWorkerTemplate": {"size": 2, "workerTemplate": template()}});
    let set = object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "llm").spec(spec).in_local_queue("a");
    let key = |name| format!("leaderworkerset.sigs.k8s.io/{name}");
    let replica =
        pods("llm", 2).label(&key("name"), "llm").label(&key("group-index"), "0").annotation(&key("size"), "2");
    for is_scaled_down in [false, true] {
        let mut world = World::new(cluster(2, 16).and(set.clone()).and(replica.clone()));
        world.create(pod("next").in_local_queue("a"));
        world.remove_all("llm");
        world.pass(10);
        world.create(replica.clone());
        assert_eq!((world.bound("llm"), world.bound("next")), (2, 0));

        world.change(Kind::LeaderWorkerSet, "llm", |set| set["spec"]["replicas"] = u32::from(!is_scaled_down).into());
        world.remove_all("llm");
        assert_eq!(world.bound("next"), usize::from(is_scaled_down));
        world.pass(61);
        assert_eq!((world.bound("next"), world.scheduler.cache().gangs().count()), (1, 1));
    }
}
