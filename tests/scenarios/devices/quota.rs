//! What devices cost a queue.

use serde_json::json;
use tutti_testbed::manifests::devices::*;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use super::*;
use crate::queues::{assert_mentions, preempting, priority};
use crate::world::World;

fn team(nodes: usize, gpus: i64) -> Objects {
    uniform(nodes).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", gpus))
}

#[test]
fn a_mapped_class_is_charged_also_after_a_restart() {
    let mut world = World::configured(mapped(), team(3, 12).and(queued_job("first", 2, "a").claiming("gpus-4")));
    world.restart();
    world.create(queued_job("second", 1, "a").claiming("gpus-5"));
    world.waits_whole("second", "QuotaExceeded");
    assert_eq!((world.is_suspended("second"), world.gpus_used("a")), (true, 8));
    world.finish("first");
    assert_eq!((world.bound("second"), world.gpus_used("a")), (1, 5));
}

#[test]
fn claims_and_plain_requests_share_the_devices_of_a_class_that_is_mapped_to_another_name() {
    let settings =
        json!({"resources": {"deviceClassMappings": [{"name": "example.com/gpu", "deviceClassNames": [CLASS]}]}});
    let class = device_class(CLASS).spec(json!({"extendedResourceName": GPU}));
    let mut world = World::configured(settings, gpu_node("n", &["h100"; 8]).and(class).and(template("t", any(3))));
    let pods = [pod("a").gpus(3), pod("b").claiming("t"), pod("c").gpus(3), pod("d").claiming("t"), pod("e").gpus(2)];
    pods.into_iter().for_each(|pod| world.create(pod));
    assert_eq!(["a", "b", "c", "d", "e"].map(|gang| world.bound(gang)), [1, 1, 0, 0, 1]);
    world.finish("b");
    assert_eq!((world.bound("c"), world.allocated_devices()), (1, 8));
}

#[test]
fn a_job_stays_suspended_while_the_devices_of_its_template_are_taken() {
    let cluster = team(1, 16).and(gpu_node("old", &["a100"; 8])).and(template("new", of_model("h100", 8)));
    let mut world = World::configured(mapped(), cluster.and(queued_job("first", 1, "a").claiming("new")));
    world.create(queued_job("second", 1, "a").claiming("new"));
    world.waits_whole("second", "NoFit");
    assert!(world.is_suspended("second"));
    world.finish("first");
    assert_eq!(world.nodes_of("second"), ["node-0"]);
}

#[test]
fn a_claim_that_members_share_is_charged_once() {
    let mut world = World::configured(mapped(), team(1, 8).and(resource_claim("all", CLASS, 8)));
    world.create(queued_job("train", 3, "a").sharing("all"));
    assert_eq!((world.bound("train"), world.gpus_used("a")), (3, 8));
    world.end_pod(&world.bound_pods("train")[0], "Succeeded");
    assert_eq!(world.gpus_used("a"), 8);
    world.restart();
    assert_eq!(world.gpus_used("a"), 8);
}

#[test]
fn the_quota_of_a_shared_claim_is_freed_only_by_evicting_all_its_pods() {
    for (other, evicted) in [(0, 2), (9, 0)] {
        let cluster = preempting(team(2, 2), json!({"withinClusterQueue": "LowerPriority"}))
            .and(resource_claim("both", CLASS, 2));
        let mut world = World::configured(mapped(), cluster.and(queued_job("payer", 1, "a").sharing("both")));
        world.create(priority(queued_job("other", 1, "a").sharing("both"), other));
        assert_eq!((world.bound("other"), world.gpus_used("a")), (1, 2));
        world.create(priority(queued_job("urgent", 1, "a").claiming("gpus-2"), 5));
        world.pass(60);
        assert_eq!((world.preemptions.len(), world.bound("urgent")), (evicted, evicted / 2));
    }
}

#[test]
fn a_mapping_can_charge_the_capacity_that_a_share_takes() {
    let source =
        json!({"capacity": {"name": "memory", "driver": DRIVER, "deviceSelector": {"cel": {"expression": "true"}}}});
    let settings = json!({"resources": {"deviceClassMappings": [{"name": GPU, "deviceClassNames": [CLASS], "sources": [source]}]}});
    let gpu = json!({"name": "gpu-0", "allowMultipleAllocations": true, "capacity": {"memory": {"value": "80"}}});
    let share = template("t", json!({"deviceClassName": CLASS, "capacity": {"requests": {"memory": "20"}}}));
    let mut world = World::configured(settings, team(0, 50).and(node_with("a", [gpu])).and(share));
    world.create(queued_job("first", 2, "a").claiming("t").and(queued_job("second", 1, "a").claiming("t")));
    world.waits_whole("second", "QuotaExceeded");
    assert_eq!((world.bound("first"), world.gpus_used("a")), (2, 40));
}

#[test]
fn a_volcano_queue_limits_a_class_by_its_key() {
    let queue = volcano_queue("a").spec(json!({"capability": {format!("deviceclass/{CLASS}"): "6"}}));
    let gang = |name| volcano_gang(name, 2).claiming("gpus-2").in_volcano_queue("a");
    let mut world = World::new(uniform(2).and(queue).and(gang("first")));
    world.create(gang("second"));
    world.waits_whole("second", "QuotaExceeded");
    world.finish("first");
    assert_eq!(world.bound("second"), 2);
}

#[test]
fn an_extended_resource_counts_for_the_key_of_the_class_that_backs_it() {
    let queue = volcano_queue("a").spec(json!({"capability": {format!("deviceclass/{CLASS}"): "6"}}));
    let cluster = gpu_node("n", &["h100"; 8]).and(device_class(CLASS).spec(json!({"extendedResourceName": GPU})));
    let gang = |name| volcano_gang(name, 2).gpus(2).in_volcano_queue("a");
    let mut world = World::new(cluster.and(queue).and(gang("first")));
    world.create(gang("second"));
    world.waits_whole("second", "QuotaExceeded");
}

#[test]
fn a_job_whose_claims_a_resource_quota_would_refuse_stays_suspended() {
    let key = format!("{CLASS}.deviceclass.resource.k8s.io/devices");
    let cap = object("v1", "ResourceQuota", "cap").spec(json!({"hard": {&key: "12"}}));
    let mut world = World::configured(mapped(), team(2, 16).and(cap));
    world.create(queued_job("train", 2, "a").claiming("gpus-8"));
    assert_mentions(&world.why("train"), &[&key, "16", "12"]);
    assert!(world.is_suspended("train"));
}
