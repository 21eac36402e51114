//! What runs until it is deleted and cannot be suspended: LeaderWorkerSets, Deployments and StatefulSets.

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::cluster_queue;
use tutti_testbed::manifests::unclaimed::plain_job;
use tutti_testbed::manifests::*;
use tutti_testbed::{Operator, stays};

use crate::platform::QUEUE;
use crate::site::{Site, WORK, soon, template};
use crate::stage::A_WHILE;
use crate::story::{SIZE, tell_under};

fn server(image: &str) -> Value {
    let mut template = template("server");
    template["spec"]["containers"][0]["image"] = image.into();
    template
}

/// A Deployment or a StatefulSet.
pub fn replicated(kind: &str, replicas: usize, image: &str) -> Objects {
    let selector = json!({"matchLabels": {GANG_LABEL: WORK}});
    object("apps/v1", kind, WORK).spec(json!({"replicas": replicas, "selector": selector, "template": server(image)}))
}

fn leader_worker_set(replicas: usize, size: usize, image: &str) -> Objects {
    let group = json!({"size": size, "workerTemplate": server(image)});
    object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", WORK)
        .spec(json!({"replicas": replicas, "leaderWorkerTemplate": group}))
}

fn tell_of_startup_policy(policy: &str) {
    let set = leader_worker_set(1, SIZE, "server:1").spec(json!({"startupPolicy": policy}));
    tell_under(Operator::LeaderWorkerSet, &set);
}

/// The quota is for two replicas of `size` pods, and the nodes are for four. `manifest` takes replicas and an image.
fn stays_within_quota(operator: Option<Operator>, size: usize, manifest: impl Fn(usize, &str) -> Objects) {
    let (site, allowed) = (Site::new(operator, nodes(4 * size)), 2 * size);
    let quota = 8 * u32::try_from(allowed).unwrap();
    site.change_queue(&cluster_queue(QUEUE, quota.into()));
    let runs = |pods: usize, image: &str| {
        let holds = || {
            let placed = site.placed(WORK);
            assert!(placed.len() <= allowed, "{} pods are placed, and the quota is for {allowed}", placed.len());
            placed.len() == pods && placed.iter().all(|pod| pod.0["spec"]["containers"][0]["image"] == image)
        };
        soon(&format!("just {pods} pods are placed, all with {image}"), holds);
        stays(&format!("just {pods} pods are placed"), A_WHILE, holds);
    };
    let change = |to: Objects| site.patch(&to, json!({"spec": to.first()["spec"]}));

    site.enqueue(&manifest(1, "server:1"));
    runs(size, "server:1");

    change(manifest(3, "server:1"));
    soon("the third replica has a pod", || site.pods(WORK).len() > allowed);
    runs(allowed, "server:1");

    change(manifest(2, "server:1"));
    soon("the third replica is gone", || site.pods(WORK).len() == allowed);
    change(manifest(2, "server:2"));
    runs(allowed, "server:2");
    site.queue_is_charged(quota);
}

#[test]
fn a_leader_worker_set_stays_whole() {
    tell_of_startup_policy("LeaderCreated");
}

#[test]
fn a_replica_that_loses_a_worker_keeps_its_room_while_it_is_made_anew() {
    let site = Site::new(Operator::LeaderWorkerSet, nodes(SIZE));
    site.enqueue(&leader_worker_set(1, SIZE, "server:1"));
    let first = site.running(WORK, SIZE);
    site.enqueue(&plain_job("next", SIZE));
    site.kubectl(&["delete", "pod", "work-0-1", "--wait=false"]);
    soon("all its pods are new", || site.pods(WORK).iter().all(|pod| first.iter().all(|old| old.uid() != pod.uid())));
    site.running(WORK, SIZE);
    assert_eq!(site.kubelets().ever_bound("next"), 0);
}

#[test]
fn a_leader_worker_set_stays_whole_though_its_workers_follow_the_leader() {
    tell_of_startup_policy("LeaderReady");
}

#[test]
fn a_leader_worker_set_stays_within_quota_through_scaling_and_an_update() {
    stays_within_quota(Some(Operator::LeaderWorkerSet), 2, |replicas, image| leader_worker_set(replicas, 2, image));
}

#[test]
fn a_deployment_stays_within_quota_through_scaling_and_an_update() {
    // By default no old pod would go until a new one ran, for which a full queue has no quota.
    let strategy = json!({"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}});
    stays_within_quota(None, 1, |replicas, image| replicated("Deployment", replicas, image).spec(strategy.clone()));
}

#[test]
fn a_stateful_set_stays_within_quota_through_scaling_and_an_update() {
    stays_within_quota(None, 1, |replicas, image| replicated("StatefulSet", replicas, image));
}

#[test]
fn a_label_on_a_service_restarts_none_of_its_pods() {
    let (site, set) = (Site::new(None, nodes(1)), replicated("StatefulSet", 1, "server:1"));
    site.create(&set);
    site.patch(&set, json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": QUEUE}}}));
    assert_eq!(site.get(&set)["metadata"]["generation"], 1);
    site.patch(&set, json!({"spec": {"template": server("server:2")}}));
    assert_eq!(site.get(&set)["spec"]["template"]["spec"]["schedulerName"], "tutti");
}
