//! Claims that wait for their pod, and claims that can't be shared.

use serde_json::json;
use tutti::api::Kind;
use tutti_testbed::manifests::*;

use super::objects::*;
use crate::world::World;

/// Each pod has a claim of its own name.
pub fn gang_with_claims(gang: &str, size: usize) -> Objects {
    let with_claim =
        |name: String| member(gang, &name).pod_spec(mounting([name.clone()])).and(claim(&name, 1, "ReadWriteOnce"));
    volcano_group(gang, size).and((0..size).map(|index| with_claim(format!("{gang}-{index}"))).collect())
}

#[test]
fn no_member_is_bound_until_every_claim_is() {
    let mut world = World::new(nodes(2).and(storage_class(DRIVER)).and(gang_with_claims("train", 2)));
    world.bind_claim("train-0");
    world.create(pod("later"));
    world.pass(120);
    assert_eq!((world.bound("train"), world.bound("later")), (0, 0));
    world.bind_claims();
    assert_eq!(world.bound("train"), 2);
}

#[test]
fn two_gangs_never_get_one_volume() {
    let volumes: Objects = (0..3).map(|index| volume(&format!("disk-{index}"), 1, None)).collect();
    let gangs = gang_with_claims("first", 2).and(gang_with_claims("second", 2));
    let mut world = World::new(nodes(4).and(storage_class(NO_PROVISIONER)).and(volumes).and(gangs));
    world.bind_claims();
    assert_eq!(
        ["first-0", "first-1", "second-0", "second-1"].map(|claim| world.volume_of(claim)),
        ["disk-0", "disk-1", "", ""]
    );
    assert_eq!(
        world.says("second"),
        "NoFit: 2 claims need a volume each and 1 is free; add PersistentVolumes of their storage class, or free \
         some."
    );
    world.create(volume("disk-3", 1, None));
    world.bind_claims();
    assert_eq!(world.bound("second"), 2);
}

#[test]
fn a_claim_leaves_the_only_volume_that_suits_another() {
    let volumes = volume("anywhere", 1, None).and(volume("local", 2, Some((HOST, "node-0"))));
    let mut world =
        World::new(nodes(2).and(storage_class(NO_PROVISIONER)).and(volumes).and(gang_with_claims("train", 2)));
    world.bind_claims();
    assert_eq!(["train-0", "train-1"].map(|claim| world.volume_of(claim)), ["local", "anywhere"]);
    assert_eq!(world.nodes_of("train"), ["node-0", "node-1"]);
}

#[test]
fn failed_provisioning_frees_the_nodes_and_is_tried_again() {
    let mut world = World::new(nodes(2).and(storage_class(DRIVER)).and(gang_with_claims("train", 2)).and(pod("later")));
    world.change(Kind::Claim, "train-1", |claim| claim["metadata"]["annotations"] = json!({}));
    assert_eq!(
        world.says("train"),
        "BindFailed: claim train-1 got no volume: provisioning failed, or its volume was taken. See the claim's \
         Events. So the gang gave up its room. It is tried again in 10s, once all its pods exist."
    );
    assert_eq!((world.bound("train"), world.bound("later")), (0, 1));
    world.finish("later");
    world.pass(30);
    world.bind_claims();
    assert_eq!(world.bound("train"), 2);
}

#[test]
fn a_read_write_once_pod_claim_has_one_user_at_a_time() {
    let users = pod("first").and(pod("second")).pod_spec(mounting(["data".into()]));
    let mut world =
        World::new(nodes(2).and(storage_class(DRIVER)).and(claim("data", 1, "ReadWriteOncePod")).and(users));
    world.bind_claims();
    assert_eq!(
        world.says("second"),
        "NoFit: 0 of 1 pod fits; claim default/data is ReadWriteOncePod, so only one pod can use it at a time. \
         Wait for that pod to end, or give each its own claim."
    );
    world.finish("first");
    assert_eq!(world.bound("second"), 1);
}

#[test]
fn a_node_takes_no_more_volumes_than_its_driver_allows() {
    let cluster = nodes(1).and(volume_limit("node-0", 2)).and(storage_class(DRIVER));
    let mut world = World::new(cluster.and(gang_with_claims("train", 3).gpus(1)));
    assert_eq!(
        world.says("train"),
        "NeverFits: 2 of 3 pods fit, even on the empty cluster; 1 more suitable node with 1 nvidia.com/gpu is \
         needed, or the gang must ask for less. Of 1 node, 1 is at the volume limit of disk.example.com."
    );
    world.change(Kind::CsiNode, "node-0", |world| world["spec"]["drivers"][0]["allocatable"]["count"] = 3.into());
    world.bind_claims();
    assert_eq!(world.bound("train"), 3);
}

#[test]
fn a_pod_whose_node_is_gone_does_not_keep_its_sole_claim() {
    let storage = storage_class(DRIVER).and(claim("data", 1, "ReadWriteOncePod")).and(volume("disk", 1, None));
    let user = |name| pod(name).pod_spec(mounting(["data".to_owned()]));
    let mut world = World::new(nodes(2).and(storage).and(user("old")));
    world.bind_claims();
    world.create(user("new"));
    assert_eq!((world.nodes_of("old"), world.bound("new")), (vec!["node-0"], 0));
    world.remove(Kind::Node, "node-0");
    assert_eq!(world.nodes_of("new"), ["node-1"]);
}

#[test]
fn a_driver_may_keep_pods_off_the_nodes_that_lack_it() {
    let driver = |prevents: bool| {
        object("storage.k8s.io/v1", "CSIDriver", DRIVER)
            .with(json!({"spec": {"preventPodSchedulingIfMissing": prevents}}))
    };
    let running =
        |node: &str, drivers| object("storage.k8s.io/v1", "CSINode", node).with(json!({"spec": {"drivers": drivers}}));
    let cluster = nodes(3).and(storage_class(DRIVER)).and(running("node-1", json!(null)));
    let start = |prevents| {
        let mut world = World::new(cluster.clone().and(driver(prevents)).and(gang_with_claims("train", 1)));
        world.bind_claims();
        world
    };
    assert_eq!(start(false).bound("train"), 1);

    let mut world = start(true);
    let says = world.says("train");
    assert!(says.starts_with("NoFit") && says.contains(&format!("3 don't run the CSI driver {DRIVER}")), "{says}");
    world.create(running("node-2", json!([{"name": DRIVER}])));
    world.bind_claims();
    assert_eq!(world.nodes_of("train"), ["node-2"]);

    let mut world = start(true);
    world.remove(Kind::CsiDriver, DRIVER);
    world.bind_claims();
    assert_eq!(world.bound("train"), 1);
}
