//! From a placement to its binds, and back.

use serde_json::json;
use tutti::api::Kind;
use tutti::cache::ClaimWrite;
use tutti::scheduler::{Action, Outcome};
use tutti_testbed::manifests::devices::*;
use tutti_testbed::manifests::*;

use super::*;
use crate::api_server::name;
use crate::world::{Fate, World};

fn allocates_for(action: &Action, pod: &str) -> bool {
    matches!(action, Action::Claim { object, write: ClaimWrite::Allocate(..) } if object.key.name.starts_with(pod))
}

#[test]
fn a_gang_that_waits_has_no_device_and_gets_those_that_come_free() {
    let mut world = World::new(uniform(2).and(pod("first").claiming("gpus-4")));
    world.create(volcano_gang("train", 2).claiming("gpus-8"));
    world.waits_whole("train", "NoFit");
    assert_eq!(world.allocated_devices(), 4);
    world.finish("first");
    assert_eq!((world.bound("train"), world.allocated_devices()), (2, 16));
}

#[test]
fn no_member_is_bound_while_one_claim_is_refused_and_the_others_give_their_devices_back() {
    let mut world = World::new(uniform(2));
    world.set_fate(|action| match allocates_for(action, "train-1") {
        true => Fate::Answered(Outcome::Refused("denied".into())),
        false => Fate::Performed,
    });
    world.create(volcano_gang("train", 2).claiming("gpus-8").and(volcano_gang("next", 2).claiming("gpus-8")));
    world.pass(600);
    assert_eq!((world.bound("train"), world.bound("next"), world.allocated_devices()), (0, 2, 16));
}

#[test]
fn a_restart_in_the_middle_leaves_no_device_with_a_gang_that_waits() {
    for has_rival in [false, true] {
        let mut world = World::new(uniform(2));
        world.set_fate(|action| if allocates_for(action, "train-1") { Fate::Late } else { Fate::Performed });
        world.create(volcano_gang("train", 2).claiming("gpus-8"));
        assert_eq!((world.bound("train"), world.allocated_devices()), (0, 8));
        world.set_fate(|_| Fate::Performed);
        if has_rival {
            world.create_unnoticed(pod("rival").claiming("gpus-1").pod_spec(json!({"priority": 9})));
            world.api.run_claim_controller();
        }
        world.restart();
        world.pass(60);
        assert_eq!((world.bound("train"), world.allocated_devices()), if has_rival { (0, 1) } else { (2, 16) });
    }
}

#[test]
fn members_share_a_claim_and_so_a_node() {
    let mut world = World::new(uniform(3).and(resource_claim("all", CLASS, 8)));
    world.create(volcano_gang("train", 3).sharing("all"));
    let nodes = world.nodes_of("train");
    assert_eq!((nodes.len(), nodes[0], nodes[1], world.allocated_devices()), (3, nodes[2], nodes[2], 8));
    world.end_pod("train-0", "Succeeded");
    world.create(volcano_gang("next", 3).claiming("gpus-8"));
    assert_eq!(world.bound("next"), 0);
    world.finish("train");
    assert_eq!(world.bound("next"), 3);
}

#[test]
fn a_gang_with_more_pods_than_a_claim_can_have_is_told_so() {
    let mut world = World::new(uniform(1).and(resource_claim("all", CLASS, 1)));
    world.change(Kind::Node, "node-0", |node| node["status"]["allocatable"]["pods"] = "300".into());
    world.create(volcano_gang("train", 257).cpus(0).sharing("all"));
    assert!(
        world.says("train").contains("at most 256 pods") && world.allocated_devices() == 0,
        "{}",
        world.says("train")
    );
}

#[test]
fn an_extended_resource_gets_a_claim_only_where_no_plugin_has_it() {
    let class = device_class(CLASS).spec(json!({"extendedResourceName": GPU}));
    let mut world = World::new(gpu_node("driver", &["h100"; 8]).and(node("plugin")).and(class));
    world.create(volcano_gang("train", 2));
    let has_claim = |pod: &String| claims_of(world.object(Kind::Pod, pod)).count() == 1;
    let mut pods: Vec<_> =
        world.nodes_of("train").into_iter().zip(world.bound_pods("train").iter().map(has_claim)).collect();
    pods.sort();
    assert_eq!((pods, world.allocated_devices()), (vec![("driver", true), ("plugin", false)], 8));
}

#[test]
fn a_pod_is_bound_once_its_device_is_attached_and_gets_none_that_failed() {
    for (condition, bound) in [("Attached", 1), ("Failed", 0)] {
        let device =
            json!({"name": "gpu-0", "bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]});
        let mut world = World::new(node_with("a", [device]).and(device_class(CLASS)).and(template("t", any(1))));
        world.create(pod("train").claiming("t"));
        world.pass(20);
        assert_eq!((world.bound("train"), world.allocated_devices()), (0, 1));
        let claim = name(world.claim_of("train")).to_owned();
        let status = json!([{"driver": DRIVER, "pool": "a", "device": "gpu-0", "conditions": [{"type": condition, "status": "True"}]}]);
        world.change(Kind::ResourceClaim, &claim, |claim| claim["status"]["devices"] = status);
        assert_eq!((world.bound("train"), world.allocated_devices()), (bound, bound));
    }
}

#[test]
fn the_devices_of_another_schedulers_claim_are_left_alone() {
    let result =
        |index| json!({"request": REQUEST, "driver": DRIVER, "pool": "node-0", "device": format!("gpu-{index}")});
    let status = json!({"status": {"allocation": {"devices": {"results": [result(0), result(5)]}}}});
    let mut world = World::new(uniform(1).and(resource_claim("theirs", CLASS, 2).with(status)));
    world.create(pod("large").claiming("gpus-7").and(pod("small").claiming("gpus-6")));
    assert_eq!((world.bound("large"), world.bound("small"), world.allocated_devices()), (0, 1, 8));
}

#[test]
fn a_pod_that_is_placed_again_gets_the_devices_whose_first_write_failed() {
    let mut world = World::new(uniform(1));
    world.set_fate(|action| match allocates_for(action, "train") {
        true => Fate::Answered(Outcome::Unknown("timed out".into())),
        false => Fate::Performed,
    });
    world.create(pod("train").claiming("gpus-8"));
    world.pass(10);
    for is_cordoned in [true, false] {
        world.change(Kind::Node, "node-0", |node| node["spec"]["unschedulable"] = is_cordoned.into());
    }
    world.set_fate(|_| Fate::Performed);
    world.pass(15);
    assert_eq!((world.bound("train"), world.allocated_devices()), (1, 8));
}

#[test]
fn a_pod_keeps_its_devices_until_its_end_is_seen_though_its_claim_goes_first() {
    let mut world = World::new(uniform(1).and(pod("first").claiming("gpus-8")));
    world.create(pod("next").claiming("gpus-8"));
    world.api.change(Kind::Pod, "first", |pod| pod["status"]["phase"] = "Succeeded".into());
    let late = world.api.watches.remove(&Kind::Pod).unwrap();
    world.pass(10);
    assert_eq!((world.bound("next"), world.allocated_devices()), (0, 0));
    world.step(late);
    world.settle();
    assert_eq!(world.bound("next"), 1);
}

#[test]
fn a_release_that_lands_late_takes_no_device_from_a_pod_that_runs() {
    let mut world = World::new(uniform(1));
    world.set_fate(|action| match action {
        Action::Bind { .. } => Fate::Answered(Outcome::Refused("denied".into())),
        Action::Claim { write: ClaimWrite::Release, .. } => Fate::Late,
        _ => Fate::Performed,
    });
    world.create(pod("train").claiming("gpus-8"));
    world.pass(120);
    world.set_fate(|action| match action {
        Action::Claim { write: ClaimWrite::Release, .. } => Fate::Late,
        _ => Fate::Performed,
    });
    world.pass(600);
    let late = std::mem::take(&mut world.late);
    assert!(!late.is_empty());
    late.iter().for_each(|action| _ = world.api.perform(action));
    world.set_fate(|_| Fate::Performed);
    world.pass(900);
    assert_eq!((world.bound("train"), world.allocated_devices()), (1, 8));
}

#[test]
fn a_write_that_lands_late_takes_no_running_pod_off_a_shared_claim() {
    let mut world = World::new(uniform(1).and(resource_claim("all", CLASS, 8)).and(pod("first").sharing("all")));
    let fate = |is_denied: bool| {
        move |action: &Action| match action {
            Action::Bind { .. } if is_denied => Fate::Answered(Outcome::Refused("denied".into())),
            Action::Claim { write: ClaimWrite::ReserveFor(pods), .. } if pods.len() == 1 => Fate::Late,
            _ => Fate::Performed,
        }
    };
    world.set_fate(fate(true));
    world.create(pod("second").sharing("all"));
    world.pass(120);
    world.set_fate(fate(false));
    world.pass(600);
    let late = std::mem::take(&mut world.late);
    assert!(!late.is_empty());
    late.iter().for_each(|action| _ = world.api.perform(action));
    let consumers = |world: &World| world.object(Kind::ResourceClaim, "all")["status"]["reservedFor"].to_string();
    assert_eq!(consumers(&world).contains("second"), world.bound("second") == 1);
    world.set_fate(|_| Fate::Performed);
    world.pass(900);
    assert!(world.bound("second") == 1 && consumers(&world).contains("second"));
}
