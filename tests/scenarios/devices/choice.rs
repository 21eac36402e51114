//! Which devices and nodes a gang gets.

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti_testbed::manifests::devices::*;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use super::*;
use crate::world::World;

pub fn shareable(index: usize) -> Value {
    json!({"name": format!("gpu-{index}"), "allowMultipleAllocations": true, "capacity": {"memory": {"value": "80Gi"}}})
}

fn share(gibibytes: u32) -> Objects {
    let request = json!({"deviceClassName": CLASS, "capacity": {"requests": {"memory": format!("{gibibytes}Gi")}}});
    template(&format!("share-{gibibytes}"), request)
}

/// Two cards, each as a whole, as two halves and as four quarters.
pub fn partitioned(name: &str) -> Objects {
    let partition = |card: u32, size: u32, start: u32| {
        let counters: Value =
            (start..start + size).map(|part| (format!("part-{part}"), json!({"value": "1"}))).collect();
        let consumes = json!([{"counterSet": format!("card-{card}"), "counters": counters}]);
        let attributes = json!({"model": {"string": format!("{size}g")}});
        json!({"name": format!("gpu-{card}-{size}g-{start}"), "attributes": attributes, "consumesCounters": consumes})
    };
    let of_card = |card| {
        [(4, 0), (2, 0), (2, 2), (1, 0), (1, 1), (1, 2), (1, 3)].map(|(size, start)| partition(card, size, start))
    };
    let parts: Value = (0..4).map(|part| (format!("part-{part}"), json!({"value": "1"}))).collect();
    let sets: Value = (0..2).map(|card| json!({"name": format!("card-{card}"), "counters": parts})).collect();
    let counters = slice(name, 0)
        .with(json!({"metadata": {"name": format!("{name}-counters")}, "spec": {"sharedCounters": sets}}));
    node_with(name, (0..2).flat_map(of_card))
        .and(counters)
        .spec_of("ResourceSlice", json!({"pool": {"resourceSliceCount": 2}}))
}

#[test]
fn a_member_that_takes_any_device_leaves_the_one_that_another_needs() {
    let templates = template("any", any(1)).and(template("h100", of_model("h100", 1)));
    let mut world = World::new(gpu_node("a", &["h100", "a100"]).and(device_class(CLASS)).and(templates));
    let members = pod("train-0").claiming("any").and(pod("train-1").claiming("h100"));
    world.create(volcano_group("train", 2).and(members.label(GANG_LABEL, "train").in_volcano_group("train")));
    assert_eq!(results(world.claim_of("train-1"))[0]["device"], "gpu-0");
    assert_eq!(world.bound("train"), 2);
}

#[test]
fn shares_go_to_the_fullest_gpu_that_has_room_so_that_whole_ones_stay_free() {
    let nodes = node_with("a", (0..2).map(shareable)).and(node_with("b", (0..2).map(shareable)));
    let mut world =
        World::new(nodes.and(device_class(CLASS)).and([50, 60, 20, 30, 80].map(share).into_iter().collect()));
    [50, 60, 20, 30].iter().for_each(|size| world.create(pod(&format!("p{size}")).claiming(&format!("share-{size}"))));
    assert_eq!([world.devices_of("p20"), world.devices_of("p30")], [world.devices_of("p60"), world.devices_of("p50")]);
    world.create(
        pod("whole").claiming("share-80").and(pod("other").claiming("share-80")).and(pod("more").claiming("share-20")),
    );
    assert_eq!(["whole", "other", "more"].map(|gang| world.bound(gang)).iter().sum::<usize>(), 2);
}

#[test]
fn partitions_fill_one_card_before_they_break_another() {
    let templates = ["1g", "2g", "4g"].map(|model| template(model, of_model(model, 1))).into_iter().collect();
    let mut world = World::new(partitioned("a").and(device_class(CLASS)).and(templates));
    for (name, model) in [("p", "1g"), ("q", "1g"), ("r", "2g"), ("s", "4g")] {
        world.create(pod(name).claiming(model));
        assert_eq!(world.bound(name), 1, "{name}");
    }
    world.create(pod("more").claiming("1g"));
    world.waits_whole("more", "NoFit");
}

#[test]
fn the_first_alternative_wins_even_on_an_emptier_node() {
    let named = |name: &str, mut request: Value| {
        request["name"] = name.into();
        request
    };
    let alternatives = [named("new", of_model("h100", 1)), named("old", of_model("a100", 2))];
    let either = template_of("t", json!({"requests": [{"name": "gpu", "firstAvailable": alternatives}]}));
    let mut world = World::new(
        gpu_node("a", &["a100"; 2]).and(gpu_node("h", &["h100", "t4", "t4"])).and(device_class(CLASS)).and(either),
    );
    ["first", "second"].iter().for_each(|name| world.create(pod(name).claiming("t")));
    assert_eq!([world.devices_of("first"), world.devices_of("second")], [vec!["h/gpu-0"], vec!["a/gpu-0", "a/gpu-1"]]);
}

#[test]
fn an_incomplete_pool_is_left_out_until_its_last_slice_is_there() {
    let of_two = json!({"pool": {"resourceSliceCount": 2}});
    let mut world = World::new(gpu_node("a", &["h100"]).spec_of("ResourceSlice", of_two.clone()).and(uniform(0)));
    world.create(pod("train").claiming("gpus-1"));
    assert_eq!(world.bound("train"), 0);
    world.create(slice("a", 0).with(json!({"metadata": {"name": "rest"}})).spec(of_two));
    assert_eq!(world.bound("train"), 1);
}

#[test]
fn a_tainted_device_is_used_again_once_its_rule_is_gone() {
    let spec = json!({"deviceSelector": {"device": "gpu-3"}, "taint": {"key": "xid", "effect": "NoSchedule"}});
    let mut world = World::new(uniform(1).and(object(VERSION, "DeviceTaintRule", "broken").spec(spec)));
    world.create(pod("train").claiming("gpus-8"));
    world.waits_whole("train", "NoFit");
    world.remove(Kind::DeviceTaintRule, "broken");
    assert_eq!(world.bound("train"), 1);
}

#[test]
fn a_selector_that_fails_holds_up_nobody_else() {
    let mut world = World::new(uniform(1).and(template("bad", selecting("device.attributes['x'].y == 1", 1))));
    world.create(pod("bad").claiming("bad").and(pod("good").claiming("gpus-8")));
    world.waits_whole("bad", "Invalid");
    assert_eq!(world.bound("good"), 1);
}

#[test]
fn a_broken_class_leaves_its_resource_to_the_device_plugins() {
    let class =
        json!({"extendedResourceName": GPU, "selectors": [{"cel": {"expression": "device.attributes['x'].y"}}]});
    let world = World::new(
        gpu_node("a", &["h100"; 8]).and(node("plugin")).and(device_class(CLASS).spec(class)).and(pod("train")),
    );
    assert_eq!(world.nodes_of("train"), ["plugin"]);
}

#[test]
fn the_members_of_a_compute_domain_are_in_one_clique() {
    const CHANNELS: &str = "compute-domain-default-channel.nvidia.com";
    let in_clique = |(name, clique): (&str, &str)| {
        let spec = json!({"driver": "compute-domain.nvidia.com", "devices": [{"name": "channel-0"}]});
        let channel = slice(name, 0).spec(spec);
        if clique.is_empty() { node(name) } else { node(name).label("nvidia.com/gpu.clique", clique) }.and(channel)
    };
    let nodes = [("a", "x.1"), ("b", "x.2"), ("c", ""), ("d", "x.2"), ("e", "")].map(in_clique).into_iter().collect();
    let mut world =
        World::new(object(VERSION, "DeviceClass", CHANNELS).and(nodes).and(claim_template("domain", CHANNELS, 1)));
    world.create(flavor(DEFAULT_FLAVOR).and(kueue_queue("a", 8)).and(queued_job("train", 2, "a").claiming("domain")));
    let mut nodes = world.nodes_of("train");
    nodes.sort();
    assert_eq!(nodes, ["b", "d"]);
    world.create(volcano_gang("next", 2).claiming("domain"));
    world.waits_whole("next", "NoTopologyFit");
}
