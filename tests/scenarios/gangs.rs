//! What a gang is, and that it starts whole or not at all.

use serde_json::json;
use tutti::api::Kind;
use tutti_testbed::manifests::*;

use crate::world::World;

fn role(gang: &str, role: &str, count: usize) -> Objects {
    pods(role, count).label(GANG_LABEL, gang).in_volcano_group(gang).annotation("volcano.sh/task-spec", role)
}

#[test]
fn role_minimums_above_min_member_are_ignored_as_in_volcano() {
    let group = |min| volcano_group("train", min).with(json!({"spec": {"minTaskMember": {"ps": 1, "worker": 2}}}));
    let mut strict = World::new(nodes(4).and(group(3)).and(role("train", "worker", 3)));
    assert!(strict.says("train").contains("role ps lacks 1"));
    assert_eq!(World::new(nodes(4).and(group(2)).and(role("train", "worker", 3))).bound("train"), 3);
}

#[test]
fn elastic_members_take_room_as_it_comes_but_after_other_minimums() {
    let elastic = volcano_group("elastic", 2).and(pods("elastic", 5).in_volcano_group("elastic"));
    let mut world = World::new(nodes(5).and(elastic).and(volcano_gang("rigid", 2)));
    assert_eq!((world.bound("elastic"), world.bound("rigid")), (3, 2));
    assert!(world.says("elastic").starts_with("NoFit: 0 of 2 pods above the minimum fit"));
    world.finish("rigid");
    assert_eq!(world.bound("elastic"), 5);
}

#[test]
fn succeeded_members_count_toward_the_minimum_and_failed_ones_do_not() {
    let ended =
        |name, phase| pod(name).in_volcano_group("train").on_node("node-0").with(json!({"status": {"phase": phase}}));
    let members =
        ended("done", "Succeeded").and(ended("broken", "Failed")).and(pods("train", 3).in_volcano_group("train"));
    let mut world = World::new(nodes(2).and(volcano_group("train", 4)).and(members));
    assert_eq!(world.bound("train"), 0);
    world.create(node("third"));
    assert_eq!(world.bound("train"), 3);
}

#[test]
fn a_job_is_a_gang_of_its_parallelism_and_other_schedulers_pods_count() {
    let squatter = pod("squatter").gpus(1).foreign().on_node("node-0");
    let mut world = World::new(nodes(4).and(squatter).and(job("train", 4)).and(pod("theirs").gpus(0).foreign()));
    assert_eq!((world.bound("train"), world.bound("theirs")), (0, 0));
    world.remove(Kind::Pod, "squatter");
    assert_eq!((world.bound("train"), world.bound("theirs")), (4, 0));
}

#[test]
fn a_job_with_fewer_completions_than_parallelism_does_not_wait_for_pods_that_never_come() {
    assert_eq!(World::new(nodes(2).and(job("train", 8).with(json!({"spec": {"completions": 2}})))).bound("train"), 2);
}

#[test]
fn a_running_job_that_is_scaled_up_keeps_running_while_the_new_pods_wait() {
    let train = job("train", 2).spec(json!({"completions": 9})).annotation(MIN_MEMBERS, "4");
    let mut world = World::new(nodes(3).and(train));
    world.change(Kind::Job, "train", |job| job["spec"]["parallelism"] = 4.into());
    world.pass(600);
    assert_eq!(world.bound("train"), 2);
    world.create(node("fourth"));
    assert_eq!(world.bound("train"), 4);
}

#[test]
fn a_gated_member_holds_up_its_gang() {
    let gated = pod("gated").in_volcano_group("train").pod_spec(json!({"schedulingGates": [{"name": "data"}]}));
    let mut world =
        World::new(nodes(2).and(volcano_group("train", 2)).and(pod("train").in_volcano_group("train")).and(gated));
    assert!(world.says("train").contains("1 pod has scheduling gates"));
    world.change(Kind::Pod, "gated", |pod| pod["spec"]["schedulingGates"] = json!([]));
    assert_eq!(world.bound("train") + world.bound("gated"), 2);
}

#[test]
fn a_bad_object_affects_only_itself() {
    let devices = pod("devices").pod_spec(json!({"resourceClaims": [{"name": "gpu"}]}));
    let garbled = pod("garbled").pod_spec(json!({"overhead": {"cpu": "lots"}}));
    let negative = volcano_gang("negative", 1).with(json!({"spec": {"minTaskMember": {"worker": -1}}}));
    let mut world = World::new(nodes(1).and(devices).and(garbled).and(negative).and(pod("good")));
    assert_eq!(world.bound("good"), 1);
    assert!(world.says("devices").starts_with("Invalid: Pod devices: spec.resourceClaims[0]"));
    assert!(world.says("garbled").starts_with("Invalid: Pod garbled: spec.overhead.cpu"));
    assert!(world.says("negative").starts_with("Invalid: PodGroup negative: spec.minTaskMember.worker"));
}

#[test]
fn a_bound_pod_of_unknown_size_closes_its_node() {
    let garbled = pod("garbled").gpus(0).on_node("node-0").pod_spec(json!({"overhead": {"cpu": "lots"}}));
    assert_eq!(World::new(nodes(2).and(garbled).and(pod("good"))).nodes_of("good"), ["node-1"]);
}

#[test]
fn outside_the_managed_namespaces_pods_are_only_counted() {
    let settings = json!({"managedNamespaces": {"matchLabels": {"scheduler": "tutti"}}});
    let mut world = World::configured(settings, nodes(1).and(namespace("default")).and(volcano_gang("train", 1)));
    world.pass(5);
    assert_eq!((world.bound("train"), world.status_writes), (0, 0));
    world.change(Kind::Namespace, "default", |namespace| {
        namespace["metadata"]["labels"] = json!({"scheduler": "tutti"})
    });
    assert_eq!(world.bound("train"), 1);
}
