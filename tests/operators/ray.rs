//! RayClusters and RayJobs. No Ray runs, so a RayJob never ends and nothing scales a cluster.

use serde_json::{Value, json};
use tutti_testbed::manifests::*;
use tutti_testbed::{Operator, Pod, stays};

use crate::site::{Site, URGENT, WORK, soon, template};
use crate::stage::A_WHILE;
use crate::story::{SIZE, tell_under, tell_with};

const SUBMITTER: &str = "submitter";

fn cluster_spec(min_workers: usize, workers: usize) -> Value {
    let group = json!({
        "groupName": "workers",
        "minReplicas": min_workers,
        "replicas": workers,
        "maxReplicas": workers,
        "template": template("ray"),
    });
    json!({"headGroupSpec": {"template": template("ray")}, "workerGroupSpecs": [group]})
}

fn ray_cluster(min_workers: usize, workers: usize) -> Objects {
    object("ray.io/v1", "RayCluster", WORK).spec(cluster_spec(min_workers, workers))
}

fn is_head(pod: &Pod) -> bool {
    pod.0["metadata"]["labels"]["ray.io/node-type"] == "head"
}

#[test]
fn a_ray_cluster_stays_whole() {
    tell_under(Operator::KubeRay, &ray_cluster(SIZE - 1, SIZE - 1));
}

#[test]
fn a_ray_job_stays_whole_and_its_submitter_follows_the_cluster() {
    let container = json!({"name": "submitter", "image": "ray", "resources": {"requests": {"cpu": "1"}}});
    let job = object("ray.io/v1", "RayJob", WORK).spec(json!({
        "entrypoint": "python train.py",
        "shutdownAfterJobFinishes": true,
        "rayClusterSpec": cluster_spec(SIZE - 1, SIZE - 1),
        "submitterPodTemplate": {
            "metadata": {"labels": {GANG_LABEL: SUBMITTER}},
            "spec": {"restartPolicy": "Never", "containers": [container]},
        },
    }));
    let site = Site::new(Operator::KubeRay, nodes(SIZE));
    tell_with(&site, &job, WORK, || {
        site.running(SUBMITTER, 1);
        soon("the RayJob is Running", || site.get(&job)["status"]["jobDeploymentStatus"] == "Running");
    });
    assert_eq!(site.kubelets().ever_bound(SUBMITTER), 3, "each run has a submitter of its own");
}

#[test]
fn an_autoscaled_ray_cluster_starts_with_its_minimum_and_loses_only_a_worker() {
    let site = Site::new(Operator::KubeRay, nodes(2));
    site.enqueue(&ray_cluster(1, 3).spec(json!({"enableInTreeAutoscaling": true})));
    assert!(site.running(WORK, 2).iter().any(is_head), "its minimum is the head and one worker");

    site.create(&node("node-2").and(node("node-3")));
    let before = site.running(WORK, 4);
    site.run_urgent_job();
    stays("the head and two workers run on", A_WHILE, || {
        let placed = site.placed(WORK);
        let is_old = |pod: &Pod| before.iter().any(|old| old.uid() == pod.uid());
        placed.len() == 3 && placed.iter().all(is_old) && placed.iter().any(is_head)
    });

    site.finish(URGENT);
    site.running(WORK, 4);
    assert_eq!(site.kubelets().evicted().len(), 1);
}
