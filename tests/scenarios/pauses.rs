//! The annotation that `tutti pause` sets.

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::sets::*;
use tutti_testbed::manifests::*;

use crate::kinds::{cluster, deployment, servers};
use crate::world::World;

const PAUSED: &str = "scheduling.tutti.dev/paused";

fn set_paused(world: &mut World, kind: Kind, name: &str, is_paused: bool) {
    let value = if is_paused { json!("true") } else { Value::Null };
    world.change(kind, name, |object| merge(object, &json!({"metadata": {"annotations": {PAUSED: value}}})));
    world.pass(60);
}

#[test]
fn a_paused_workload_gives_up_its_room_until_it_is_resumed() {
    let set = job_set("train", [role("train", 2)]).in_local_queue("a");
    for (kind, workload) in [(Kind::Job, queued_job("train", 2, "a")), (Kind::JobSet, set)] {
        let mut world = World::new(cluster(2, 16).and(workload));
        world.create(pod("next").in_local_queue("a"));
        assert_eq!((world.gpus_used("a"), world.bound("next")), (16, 0));
        set_paused(&mut world, kind, "train", true);
        assert_eq!((world.gpus_used("a"), world.bound("next")), (8, 1));
        assert!(world.events("train").contains(&"Paused"));

        world.finish("next");
        world.restart();
        world.pass(3600);
        assert_eq!(world.gpus_used("a"), 0);
        set_paused(&mut world, kind, "train", false);
        assert_eq!(world.gpus_used("a"), 16);
        assert!(world.object(kind, "train")["status"]["failed"].as_u64().is_none_or(|failed| failed == 0));
    }
}

#[test]
fn a_paused_workload_holds_nobody_up_and_keeps_its_place() {
    let strict = cluster(2, 16).spec_of("ClusterQueue", json!({"queueingStrategy": "StrictFIFO"}));
    let mut world = World::new(strict.and(queued_job("first", 2, "a").annotation(PAUSED, "true")));
    for name in ["second", "third"] {
        world.pass(5);
        world.create(queued_job(name, 2, "a"));
    }
    assert_eq!(world.bound("second"), 2);
    set_paused(&mut world, Kind::Job, "first", false);
    world.finish("second");
    assert_eq!((world.bound("first"), world.bound("third")), (2, 0));
}

#[test]
fn the_pods_of_a_paused_service_are_stopped_and_their_successors_wait() {
    let mut world = World::new(cluster(2, 16).and(deployment()).and(servers(2)));
    set_paused(&mut world, Kind::Deployment, "serve", true);
    assert_eq!(world.api.evicted.len(), 2);
    world.create(servers(2));
    assert_eq!((world.bound("serve"), world.code("serve")), (0, "Paused".into()));
    set_paused(&mut world, Kind::Deployment, "serve", false);
    assert_eq!(world.bound("serve"), 2);
}
